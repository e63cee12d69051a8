"""A survey's design: its primary sampling units ("clusters"), the strata that hold them, and how many were sampled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxord.errors import InputError, listing
from jaxord.frames.data.table import complete_rows
from jaxord.frames.grouping import Grouping
from jaxord.frames.weights import Survey, non_negative


class SurveyDesign(NamedTuple):
    """It lists only the clusters and strata of the rows in use, but its counts are of the whole sample."""

    cluster: NDArray[np.int32]
    """Of each row."""
    stratum: NDArray[np.int32]
    """Of each cluster."""
    sampled: NDArray[np.int64]
    """Clusters in each stratum."""
    fraction: NDArray[np.float64]
    """Of each stratum's population that was sampled; zero without a finite population correction."""
    df: int
    """Clusters less strata."""

    def deviations(self, totals: NDArray[np.float64]) -> NDArray[np.float64]:
        """From each cluster's part of some sums, to rows whose outer products add up to the sums' covariance."""
        means = np.column_stack([np.bincount(self.stratum, column) for column in totals.T]) / self.sampled[:, None]
        # A cluster whose rows were all dropped adds nothing, and so lies a whole mean away.
        absent = self.sampled - np.bincount(self.stratum)
        stretch = np.sqrt((1 - self.fraction) * self.sampled / np.maximum(self.sampled - 1, 1))[:, None]
        present = (totals - means[self.stratum]) * stretch[self.stratum]
        return np.vstack([present, means * stretch * np.sqrt(absent)[:, None]])


def read_design(survey: Survey, everyone: pd.DataFrame, used: pd.DataFrame) -> SurveyDesign:
    """A row that was dropped for a gap was still sampled, so its cluster stays in the design."""
    strata = [] if survey.strata is None else [survey.strata]
    clusters = [] if survey.cluster is None else list(dict.fromkeys([*strata, survey.cluster]))
    everyone = complete_rows(everyone, clusters or [*strata, survey.column], "drop")
    labels, stratum_of_row, own = ["all"], np.zeros(len(everyone), np.int32), np.zeros(len(used), np.int32)
    if strata:
        grouping = Grouping.build(tuple(strata), everyone)
        labels, stratum_of_row, own = grouping.groups, grouping.codes(everyone), grouping.codes(used)
    first_rows = np.unique(_clusters(clusters, everyone), return_index=True)[1]
    sampled = np.bincount(stratum_of_row[first_rows])

    present, own_stratum = np.unique(own, return_inverse=True)
    cluster = _clusters(clusters, used)
    counts, names = sampled[present], [labels[h] for h in present]
    fraction = (
        np.zeros(len(present)) if survey.fpc is None else _fractions(used[survey.fpc], own_stratum, counts, names)
    )
    stratum = own_stratum[np.unique(cluster, return_index=True)[1]].astype(np.int32)
    return SurveyDesign(cluster, stratum, counts, fraction, int(sampled.sum() - len(sampled)))


def check_design(survey: Survey, design: SurveyDesign, used: pd.DataFrame) -> None:
    if (lonely := (design.sampled < 2) & (design.fraction < 1)).any():
        if survey.strata is None:
            raise InputError("The survey has 1 cluster, and a variance between clusters needs at least 2.")
        names = used[survey.strata][lonely[design.stratum[design.cluster]]].unique()
        raise InputError(
            f"The stratum {listing(names)} of '{survey.strata}' has 1 cluster, and a variance between clusters needs "
            "at least 2. Merge it with a similar stratum."
        )
    if design.df < 1 or (design.fraction == 1).all():
        raise InputError(
            f"By '{survey.fpc}' the whole population was sampled, so there is no sampling error. Leave fpc out."
        )


def _clusters(columns: list[str], frame: pd.DataFrame) -> NDArray[np.int32]:
    return Grouping.build(tuple(columns), frame).codes(frame) if columns else np.arange(len(frame), dtype=np.int32)


def _fractions(
    column: pd.Series, stratum: NDArray[np.intp], sampled: NDArray[np.int64], labels: Sequence[object]
) -> NDArray[np.float64]:
    by_stratum = pd.Series(non_negative(column)).groupby(stratum)
    least, most = by_stratum.min().to_numpy(), by_stratum.max().to_numpy()
    if (varies := most - least > 1e-9 * most).any():
        raise InputError(
            f"The fpc '{column.name}' must be the same throughout a stratum, but varies in '{labels[varies.argmax()]}'."
        )
    fraction = most if (most <= 1).all() else sampled / np.maximum(most, 1e-300)
    if (over := fraction > 1).any():
        raise InputError(
            f"The fpc '{column.name}' is {most[over.argmax()]:g} in the stratum '{labels[over.argmax()]}', where "
            f"{sampled[over.argmax()]:,} clusters were sampled. It must count the population's clusters, or be a share."
        )
    return np.asarray(fraction)
