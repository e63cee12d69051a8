"""Whole jobs on real data: what a user waits for, from starting the interpreter to the last table."""
