"""Repeated visits as transitions: each beside the state and the time of the one before."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxord.errors import InputError, listing, require_choice
from jaxord.frames.data.columns import as_numbers, codes_in, observed_labels, reject_near_duplicates, tidy
from jaxord.frames.data.table import as_pandas, complete_rows, require_columns, rows_of, without_padding

PREVIOUS, GAP = "previous", "gap"


def transitions(
    data: Any, state: str, id: str, time: str, absorbing: Any = (), *, missing: str = "error"
) -> pd.DataFrame:
    """Turns visits into the rows of a first-order transition model, such as `y ~ C(previous) + day * arm`.

    Args:
        data: a pandas, polars or Arrow frame with one row for each visit, in order of time within each patient.
        state: the column of the response.
        id: the column that tells the patients apart.
        time: the column of the visits' times, as numbers.
        absorbing: the states that nobody leaves, such as death. No visit may follow one.
        missing: "error", or "drop" to take a visit with a gap in those columns as missed.

    Returns:
        Every visit but each patient's first, with the columns `previous` (the state at the visit before) and `gap`
        (the time since then).

    Example:
        >>> visits = {"who": [1, 1, 1], "day": [0, 1, 4], "y": [2, 3, 1]}
        >>> jo.transitions(visits, state="y", id="who", time="day")[["previous", "gap"]].to_numpy().tolist()
        [[2, 1], [3, 3]]
    """
    require_choice("missing", missing, ("error", "drop"))
    names = [state, id, time]
    if not all(isinstance(name, str) for name in names) or len(set(names)) < 3:
        raise InputError("state, id and time must be the names of three different columns.")
    require_columns(data := without_padding(as_pandas(data), names), names)
    if taken := [name for name in (PREVIOUS, GAP) if name in data]:
        raise InputError(f"The data has a column {listing(taken)} already, which would be lost. Rename it.")
    data = complete_rows(data, names, missing)
    for name in (state, id):
        reject_near_duplicates(name, (label for label in observed_labels(data[name]) if isinstance(label, str)))
    ends = state_codes("absorbing", absorbing, _known_states(data[state]))
    times = as_numbers(data[time])

    before = pd.Series(np.arange(len(data))).groupby(pd.factorize(data[id])[0]).shift().dropna()
    steps, earlier = data.iloc[before.index], before.to_numpy(int)
    if len(steps) == 0:
        raise InputError(f"No value of '{id}' has two visits, so there are no transitions.")
    gaps = times[before.index] - times[earlier]
    if (wrong := ~((gaps > 0) & np.isfinite(gaps))).any():
        raise InputError(
            f"The visits of {id} {listing(map(tidy, steps[id][wrong].unique()))} are out of order, or two share a "
            f"'{time}' ({rows_of(steps, wrong)}). Sort by '{time}', and keep one row for each visit."
        )
    previous = data[state].iloc[earlier]
    if (wrong := np.isin(codes_in(_known_states(data[state]), previous), ends)).any():
        raise InputError(
            f"There are visits of {id} {listing(map(tidy, steps[id][wrong].unique()))} after an absorbing state "
            f"({rows_of(steps, wrong)}). If they only carry it forward, leave them out."
        )
    return steps.assign(**{PREVIOUS: previous.array, GAP: gaps.astype(int) if (gaps % 1 == 0).all() else gaps})


def _known_states(column: pd.Series) -> list[Any]:
    """A categorical may list a state that nobody reached."""
    return list(map(tidy, column.cat.categories)) if column.dtype == "category" else observed_labels(column)


def state_codes(argument: str, given: Any, states: Sequence[Any]) -> list[int]:
    """The positions of one state, or of several."""
    wanted = [] if given is None else list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    if unknown := [each for each in wanted if np.ndim(each) or tidy(each) not in states]:
        raise InputError(f"{argument} names {listing(unknown)}, but the states are {listing(states, 20)}.")
    return sorted({list(states).index(tidy(each)) for each in wanted})
