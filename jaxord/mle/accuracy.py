"""How far a mixed model's estimate lies from the one that exact integration would give.

Each factor in turn gets a finer rule, with the other factors' effects held at their modes. The gradient of what that
adds to the log-likelihood gives the Newton step that the estimate would take, which is measured in standard errors.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.covariance import with_effects
from jaxord.core.likelihood import random_parts
from jaxord.core.problem import Problem
from jaxord.distributions.links import LINKS
from jaxord.inference.mixed.marginal import log_marginals
from jaxord.inference.mixed.modes import find_modes, no_effects
from jaxord.inference.mixed.quadrature import outer_nodes
from jaxord.inference.restarts import likelihood_is_concave
from jaxord.mle.objective import Objective
from jaxord.runtime.compilation import compiled

NEGLIGIBLE, TOLERABLE = 0.05, 0.3
"""In standard errors. Above the first, more nodes are tried. Above the second, there is no estimate."""
_NARROW_SD = {1: 2.5, 2: 1.5}
"""On the logit scale, by the number of terms: up to here, a lone factor's default nodes are ample."""


class Errors(NamedTuple):
    of_quadrature: Array
    """What more nodes would mend."""
    in_all: Array
    """With that of Laplace's approximation, for the factors that have it."""


def is_plainly_accurate(problem: Problem, position: np.ndarray) -> bool:
    """Whether measuring can be spared. In standard units, the roots' norm is the SD of eta's random part."""
    if len(problem.factors) > 1 or not likelihood_is_concave(problem):
        return False
    sd = np.linalg.norm(position[problem.free_layout.num_fixed :])
    return bool(sd <= _NARROW_SD.get(problem.factors[0].terms, 0) * LINKS[problem.link].width)


@compiled("nodes", "sparse")
def integration_errors(problem: Problem, nodes: int, sparse: bool, position: Array, root: Array) -> Errors:
    """`root` is a square root of the covariance of the optimiser's `position`."""
    objective = Objective.of(problem, nodes, False, sparse)
    problem, used = objective.problem, dict.fromkeys(range(len(problem.factors)), 1)
    used[problem.inner[0]] = nodes
    if len(problem.inner) > 1:
        used[problem.inner[1]] = outer_nodes(problem, nodes)
    modes = find_modes(problem, *objective.unpack(position), no_effects(problem))

    def gain(free: Array, f: int) -> Array:
        params, roots = objective.unpack(free)
        parts = random_parts(problem.rows, with_effects(params, roots, modes).effects)
        alone = problem.with_factors((f,)).with_rows(offset=problem.rows.offset + sum(parts[:f] + parts[f + 1 :]))
        rules = (_finer(problem.factors[f].terms, used[f]), used[f])
        finer, plain = (log_marginals(alone, params, (roots[f],), (modes[f],), rule)[0].sum() for rule in rules)
        return finer - plain

    steps = jnp.stack([jax.grad(gain)(position, f) @ root for f in used])
    return Errors(jnp.linalg.norm(steps[np.array(problem.inner)].sum(0)), jnp.linalg.norm(steps.sum(0)))


def _finer(terms: int, nodes: int) -> int:
    return max({1: 15, 2: 7, 3: 5, 4: 5}.get(terms, 9), min(3 * nodes // 2 | 1, 149))
