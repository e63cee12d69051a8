"""The table that every estimand is reported in."""

from typing import Any

import numpy as np
import pandas as pd

from jaxord.uncertainty.blocks import Floats

COLUMNS = ["estimate", "sd", "lower", "upper"]


def as_table(summary: Floats, index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(summary.reshape(-1, len(COLUMNS)), index=index, columns=COLUMNS)


def crossed_index(rows: pd.Index, name: str, labels: Any) -> pd.MultiIndex:
    """Each row with each label, the labels staying in their own order."""
    outer = (
        rows.to_frame(index=False) if rows.names == ["row", "level"] else pd.DataFrame({"row": rows.to_flat_index()})
    )
    codes, uniques = zip(*(pd.factorize(outer[column], use_na_sentinel=False) for column in outer), strict=True)
    return pd.MultiIndex(
        [*uniques, pd.Index(labels)],
        [*(np.repeat(code, len(labels)) for code in codes), np.tile(np.arange(len(labels)), len(rows))],
        names=[*outer.columns, name],
    )
