"""How much spare room a problem gets. A quick fit spends most of its time compiling, so it is rounded up generously.

None means that a problem can have no spare columns or levels.
"""

from jaxord.core.likelihood import newton_cost
from jaxord.core.many_levels import is_banded
from jaxord.core.problem import Problem
from jaxord.core.room import Room
from jaxord.gibbs.collapsed.tuning import TUNING
from jaxord.inference.mixed.quadrature import default_nodes
from jaxord.inference.restarts import has_heavy_priors, likelihood_is_concave

_QUICK_CLIMB = 5e6
"""In row evaluations."""
_QUICK_STEPS, _QUICK_ROWS = 8192, 8192
_ROW_SIZES = (128, 256, 512)
"""Beyond these, `padded_size` is coarse enough."""


def is_quick_to_maximize(problem: Problem) -> bool:
    return newton_cost(problem, default_nodes(problem) if problem.factors else 1) <= _QUICK_CLIMB


def room_to_maximize(problem: Problem, like: Problem | None = None) -> Room | None:
    """For a likelihood without a penalty. A refit takes at least the room of the fit that it is `like`."""
    if not (_can_widen(problem) and problem.level_counts(exact=True).all()):
        return None
    room = Room.of(problem)
    if is_quick_to_maximize(problem):
        # Scales of up to 7 points then share a program, and so do those of up to 13.
        cuts, parallel = _rounded_up(room.cuts, 6), _rounded_up(max(room.parallel, 1), 8)
        room = Room(_rows(problem), cuts, parallel, _rounded_up(room.nonparallel, 4))
    other = None if like is None else room_to_maximize(like)
    return room if other is None else room.at_least(other)


def room_to_sample(problem: Problem, steps: int) -> Room | None:
    """A spare coefficient follows its default prior. Each one thins the proposal's heavy tail, so there are few."""
    priors = problem.priors
    has_default = priors.coef is None and not (priors.positions or priors.contrasts)
    if not (_can_widen(problem) and has_default) or has_heavy_priors(problem):
        return None
    if steps > _QUICK_STEPS or problem.num_rows > _QUICK_ROWS or problem.num_free <= TUNING.tiny_parameters:
        return None
    return Room.of(problem)._replace(rows=_rows(problem), parallel=_rounded_up(max(problem.X.shape[1], 1), 4))


def _can_widen(problem: Problem) -> bool:
    """Restarts go in random directions, which spare columns would change. Spare levels need dense matrices."""
    is_plain = problem.structure == "flexible" and problem.rows.patterns is None
    return likelihood_is_concave(problem) and is_plain and not is_banded(problem)


def _rows(problem: Problem) -> int:
    return next((size for size in _ROW_SIZES if size >= problem.num_rows), problem.num_rows)


def _rounded_up(count: int, step: int) -> int:
    return -(-count // step) * step
