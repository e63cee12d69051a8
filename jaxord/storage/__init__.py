"""A fit as one netCDF file. docs/saving.md describes the format."""

from jaxord.storage.file import read, write

__all__ = ["read", "write"]
