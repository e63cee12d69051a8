"""A user's frame and its columns, before any formula is applied."""
