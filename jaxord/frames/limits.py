"""Sizes past which jaxord refuses at once, before it takes the memory. docs/data.md lists them."""

MAX_LEVELS = 2_000
MAX_PARAMETERS = 5_000
MAX_DESIGN_CELLS = 500_000_000
MAX_COUPLED_EFFECTS = 3_000
"""The effects of all factors but the largest, which share one dense matrix."""
MAX_STORED_VALUES = 500_000_000
