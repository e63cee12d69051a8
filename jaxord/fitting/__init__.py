"""Runs an engine on a model frame, and words its status; refits for robust errors and the bootstrap."""
