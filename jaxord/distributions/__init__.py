"""The distribution of an ordinal outcome given its linear predictor: links, families, and averages over an effect."""
