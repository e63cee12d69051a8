"""From draws, the delta method or replicates to the estimate and interval of any quantity."""
