"""Example data. data/README.md gives the sources."""

from pathlib import Path

import pandas as pd


def _read(name: str) -> pd.DataFrame:
    # The wheel carries the folder inside the package; a checkout keeps it at the top.
    package = Path(__file__).parent
    folder = package / "data" if (package / "data").is_dir() else package.parent / "data"
    return pd.read_csv(folder / f"{name}.csv")


def pneumo(long: bool = False) -> pd.DataFrame:
    """Pneumoconiosis in 371 coal miners, by years of exposure (Ashford 1959, Biometrics 15, 573-581).

    Args:
        long: whether to give one row for each exposure and level.

    Returns:
        One row per exposure, with the counts `normal`, `mild` and `severe`. With `long`, the columns are `exposure`, an
        ordered `severity`, and `count`.
    """
    table = _read("pneumo")
    if not long:
        return table
    cells = table.melt("exposure", var_name="severity", value_name="count")
    cells["severity"] = pd.Categorical(cells.severity, table.columns[1:], ordered=True)
    return cells.sort_values(["exposure", "severity"], ignore_index=True)


def wine() -> pd.DataFrame:
    """The bitterness of wine, from 1 to 5, by 9 judges (Randall 1989, Biometrical Journal 31, 781-793).

    Each judge rated 8 bottles: two for each `temp` at crushing and `contact` with the skins.

    Returns:
        72 rows.
    """
    return _read("wine")
