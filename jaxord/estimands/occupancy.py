"""States over time from a transition model, and the mean time in some of them."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxord.core.many_levels import MANY_LEVELS
from jaxord.core.problem import Problem
from jaxord.distributions.effects import Rule, normal_grid
from jaxord.errors import InputError, listing
from jaxord.estimands.averaging import Averaging, warn_of_crossing, with_rule
from jaxord.estimands.estimate import Estimate, caption, labelled
from jaxord.estimands.paths import Paths, occupancies, time_spent
from jaxord.estimands.settings import observed_values
from jaxord.frames import ModelFrame
from jaxord.frames.data.columns import codes_in, is_number, tidy, unseen_levels
from jaxord.frames.data.table import NOTE, require_columns
from jaxord.frames.validation.limits import check_output
from jaxord.frames.visits import GAP, PREVIOUS, state_codes
from jaxord.runtime.progress import tracked
from jaxord.uncertainty.blocks import Floats, take_rows
from jaxord.uncertainty.interpolation import Accuracy
from jaxord.uncertainty.rowwise import row_total

_MOST_ARMS, _MOST_DIMENSIONS, _MOST_NODES = 30, 3, 20_000
_ACCURACY = Accuracy(of_sd=0.0, of_size=1e-5, nodes=14, rows=4096)
"""Of interpolating patients. Each node costs a whole recursion, so it is no finer than the integral over effects."""
_REACH = 5.5
"""In SDs. The mass beyond it is about a millionth in three dimensions, and less in fewer."""


class _Schedule(NamedTuple):
    column: str
    times: Floats
    gaps: Floats
    can_leave: list[int]


def occupancy(
    averaging: Averaging,
    start: Any,
    *,
    time: str,
    times: Any,
    absorbing: Any,
    compare: str | None,
    states: Any,
    origin: float | None,
) -> Estimate:
    frame = averaging.frame
    if len(frame.levels) > MANY_LEVELS:
        raise InputError(f"A transition model takes up to {MANY_LEVELS} states, and this has {len(frame.levels):,}.")
    schedule, start = _schedule(frame, time, times, absorbing, origin, states is not None), frame.rows_to_predict(start)
    require_columns(start, [PREVIOUS])
    chosen = state_codes("states", states, frame.levels)
    if states is not None and not chosen:
        raise InputError("states must name one state or more.")
    arms = {(value,): {compare: value} for value in _arms(frame, compare, time)} if compare else {(): {}}
    worth = None if states is None else np.outer(schedule.gaps, np.isin(np.arange(len(frame.levels)), chosen))
    results = np.stack([_average(averaging, start.assign(**arm), schedule, worth) for arm in tracked(arms.values())])
    if frame.problem.can_cross and np.isnan(results).any():
        warn_of_crossing("on the way")

    names, rows = [compare] * bool(compare), f"{averaging.estimand}; averaged over {len(start):,} patients"
    if states is None:
        keys = [(*arm, tidy(each)) for arm in arms for each in schedule.times]
        index = labelled(keys, [*names, time], pd.Index(frame.levels, name="level"))
        about = {"caption": f"Probability of each state, {rows}", "null": None}
        propagated = results.reshape(len(index), -1)
        return Estimate(averaging.uncertainty, propagated, index, "logit", "state occupancy", about)

    labels = [arm[0] if arm else "all" for arm in arms]
    index = pd.Index([*labels, *(f"{label} vs {labels[0]}" for label in labels[1:])], object, name=compare)
    words = f"mean time in {listing([frame.levels[code] for code in chosen])}"
    span = f"{time} {schedule.times[0] - schedule.gaps[0]:g} to {schedule.times[-1]:g}"
    estimands = [words] * len(labels) + [f"difference in the {words}"] * (len(labels) - 1)
    propagated, about = np.vstack([results, results[1:] - results[0]]), {"caption": caption(f"{words}, {span}, {rows}")}
    return Estimate(averaging.uncertainty, propagated, index, "identity", estimands, about, untested=len(labels))


def _arms(frame: ModelFrame, compare: str, time: str) -> list[Any]:
    frame.is_continuous(compare)  # refuses what is no predictor
    if compare in (time, PREVIOUS, GAP):
        raise InputError(f"'{compare}' changes along the way, so it cannot be compared.")
    if len(values := observed_values(frame, compare)) > _MOST_ARMS:
        raise InputError(f"'{compare}' takes {len(values):,} values. Set it in `start`, and call once for each.")
    return values


def _schedule(frame: ModelFrame, time: str, times: Any, absorbing: Any, origin: Any, is_timed: bool) -> _Schedule:
    given = list(times) if np.iterable(times) else []
    if not given or not all(map(is_number, given)) or not (np.diff(np.array(given, float), append=np.inf) > 0).all():
        raise InputError(f"times must be numbers that increase, such as range(1, 29), not {times!r}.")
    if time not in frame.data and NOTE not in frame.data.attrs:  # a loaded fit has only the model's columns
        require_columns(frame.data, [time])
    steps = np.array(given, float)
    if origin is None:
        origin = steps[0] - (_first_gap(frame, time, steps) if is_timed or GAP in frame.predictors else 1)
    if not is_number(origin) or not origin < steps[0]:
        raise InputError(f"origin, the time of the first state, must be a number below {steps[0]:g}, not {origin!r}.")

    ends = state_codes("absorbing", absorbing, frame.levels)
    can_leave = [code for code in range(len(frame.levels)) if code not in ends]
    if not can_leave:
        raise InputError("Every state is absorbing, so nobody moves.")
    if PREVIOUS not in frame.predictors:
        raise InputError(f"This is no transition model: '{PREVIOUS}' is not a predictor. See jo.transitions.")
    left = observed_values(frame, PREVIOUS)
    if unseen := [frame.levels[code] for code in can_leave if frame.levels[code] not in left]:
        raise InputError(f"No transition in the data starts from {listing(unseen)}. Is it `absorbing`?")
    if seen := [frame.levels[code] for code in ends if frame.levels[code] in left]:
        raise InputError(f"{listing(seen)} cannot be absorbing: the data has transitions that start from it.")
    return _Schedule(time, steps, np.diff(steps, prepend=origin), can_leave)


def _first_gap(frame: ModelFrame, time: str, times: Floats) -> float:
    """The commonest among the data's visits at that time; without those, the step of a count such as 1, 2, 3."""
    data = frame.data
    if GAP in data and time in data and len(gaps := data[GAP][data[time] == times[0]]):
        return float(gaps.mode().iloc[0])
    steps = np.diff(times)
    if steps.size and (np.allclose(steps, 1) or np.allclose(steps, times[0])):
        return float(steps[0])
    raise InputError(f"The data does not say how long before {time} {times[0]:g} the first state is. Give `origin`.")


def _average(averaging: Averaging, start: pd.DataFrame, schedule: _Schedule, worth: Floats | None) -> Floats:
    """Over the patients: the (times, levels, ...) probabilities, or with `worth` the time spent."""
    problem, paths = _paths(averaging, start, schedule)
    rule = _rule(averaging, problem, paths)
    quantity = with_rule(occupancies, rule, paths) if worth is None else with_rule(time_spent, rule, paths, worth)
    return row_total(averaging.uncertainty, quantity, problem, _ACCURACY)


def _paths(averaging: Averaging, start: pd.DataFrame, schedule: _Schedule) -> tuple[Problem, Paths]:
    frame = averaging.frame
    groups = [name for each in frame.groupings for name in each.columns] * (averaging.effects == "fitted")
    columns = [name for name in dict.fromkeys([*frame.predictors, *groups]) if name not in (schedule.column, GAP)]
    require_columns(start, columns)
    which = start.groupby(columns, observed=True, dropna=False).ngroup().to_numpy()
    start, weights = start[columns].iloc[np.unique(which, return_index=True)[1]], np.bincount(which) / len(which)
    if ((first := codes_in(frame.levels, start[PREVIOUS])) < 0).any():
        raise unseen_levels(f"Column '{PREVIOUS}'", start[PREVIOUS][first < 0].unique(), frame.levels)

    shape = (len(start), len(schedule.times), len(schedule.can_leave))
    check_output(8 * int(np.prod(shape)) * (len(frame.design.names) + 2), "Use fewer patients, or fewer times.")
    patient, step, state = np.indices(shape).reshape(3, -1)
    states = pd.Index(frame.levels)[schedule.can_leave][state]
    changing = {schedule.column: schedule.times[step], GAP: schedule.gaps[step], PREVIOUS: states}
    steps = frame.at(start.iloc[patient].assign(**changing), weights[patient], **averaging.random_parts)

    rows = steps.rows
    random, of_terms = _distinct_columns(np.hstack([np.zeros((len(patient), 0)), *rows.designs]))
    if averaging.effects == "fitted" and np.ptp(random.reshape(len(start), -1, random.shape[1]), axis=1).any():
        raise InputError("With random terms that change along the way, effects must be 'average' or 'zero'.")
    if averaging.effects != "average":
        random, of_terms = np.ones((len(patient), 1)), np.zeros((0, 1))
    parts: list[Any] = [np.column_stack([rows.offset, rows.X]), rows.Z, rows.W, random]
    moves, *others = (np.asarray(part).reshape(*shape, part.shape[1]) for part in parts)
    parts = [moves - moves[:, :1, :1], *others]

    traits = np.column_stack([first, *(part.reshape(len(start), -1) for part in parts)])
    kind = pd.factorize(np.array([row.tobytes() for row in traits], object))[0]
    example = np.unique(kind, return_index=True)[1]
    by_kind: Any = (np.moveaxis(part[example], 0, 2) for part in parts)
    paths = Paths(*by_kind, of_terms, np.eye(len(frame.levels))[first[example]], np.array(schedule.can_leave))  # type: ignore[call-arg]
    own = take_rows(steps, np.arange(len(start)) * shape[1] * shape[2], len(start)).with_rows(y=kind.astype(np.int32))
    return own, paths


def _distinct_columns(design: Floats) -> tuple[Floats, Floats]:
    """Factors' intercepts add up to one effect, so they need only one dimension of the integral."""
    which = pd.factorize(np.array([column.tobytes() for column in design.T], object))[0]
    first = np.unique(which, return_index=True)[1]
    return design[:, first], np.eye(len(first))[which]


def _rule(averaging: Averaging, problem: Problem, paths: Paths) -> Rule:
    """Its nodes are vectors. For the fit's own effects it is the trapezoid rule on a ball."""
    if averaging.effects != "average":
        rule = averaging.rule(problem)
        return Rule(np.asarray(rule.nodes)[:, None], rule.log_weights)
    extremes = averaging.uncertainty.extremes(problem).points
    params: Any = problem.unflatten(extremes)
    sds = np.sqrt(np.square(params.sd).max(0) @ paths.columns)
    least_scale = np.exp((paths.W @ params.scale.T).min()) if problem.num_scales else 1
    reaches = np.abs(paths.random).max((0, 1, 2)) * sds / least_scale
    # By Cholesky's root, a dimension moves its own column and the later ones.
    # An absorbing state fills as the cloglog does, so that link's finer grid is taken, at half its digits.
    grids = [normal_grid(min(reaches[j:].sum(), 100) / 1.5, "cloglog", _REACH).nodes for j in range(len(reaches))]
    if len(grids) > _MOST_DIMENSIONS or np.prod([len(grid) for grid in grids], dtype=float) > _MOST_NODES:
        raise InputError("There are too many random terms, or too wide ones, to integrate over. Use effects='zero'.")
    nodes = np.array(list(itertools.product(*grids)))
    nodes = nodes[np.linalg.norm(nodes, axis=1) <= _REACH]
    log_weights = -np.square(nodes).sum(1) / 2
    return Rule(nodes, log_weights - np.log(np.exp(log_weights).sum()))
