"""Opens a saved fit."""

import os

from jaxord import storage
from jaxord.api.fit import Fit
from jaxord.api.pooling import pool


def load(path: str | os.PathLike[str]) -> Fit:
    """Reads a saved fit. No code in the file is run.

    Args:
        path: a file that `Fit.save` wrote, in this release or an earlier one.

    Returns:
        The fit, as it was.
    """
    parts = [Fit(*contents) for contents in storage.read(path)]
    return parts[0] if len(parts) == 1 else pool(parts)
