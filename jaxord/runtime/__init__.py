"""How code runs: tracing, compilation, threads and devices. Nothing here knows about ordinal models."""
