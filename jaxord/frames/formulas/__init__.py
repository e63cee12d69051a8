"""A formula's text, and the functions that it may call."""
