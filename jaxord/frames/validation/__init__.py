"""Reasons to refuse a model: it is ambiguous, cannot be identified, or is too large."""
