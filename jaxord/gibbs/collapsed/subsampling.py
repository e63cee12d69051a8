"""The likelihood of large data from a few of its rows, without changing the posterior.

The log-likelihood is a quadratic about the mode, summed once, plus a remainder r_i for each row, whose
size has a known bound b_i. Pick row i a Poisson(b_i) number of times. The product of 1 + r_i / b_i over
the picks is then positive, and its mean is exactly exp(sum of all r_i). A Metropolis chain that keeps the
estimate of its current state has the exact posterior as its marginal (Andrieu and Roberts, 2009). The
control variates and their bounds are those of scalable Metropolis-Hastings (Cornish and others, 2019).
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxord.core.likelihood import block_size, cells_per_row, map_over_blocks, pass_cost, predictors
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.core.rows import Rows
from jaxord.distributions.numerics import open_uniform
from jaxord.distributions.ordinal import look_up
from jaxord.inference.derivatives import Expansion, expand_likelihood, sampling_likelihood
from jaxord.inference.posterior import Posterior
from jaxord.runtime.compilation import compiled
from jaxord.runtime.rehearsal import end_rehearsal
from jaxord.runtime.tracing import evolve, is_eager, pytree, static, to_device, to_host

_LEAST_WORK, _WARMUP_STEPS = 2.5e8, 1000
"""Row evaluations in a whole run, below which compiling takes longer than subsampling saves."""
_PICK_COST = 25
"""A pick takes about as long as this many rows of a full pass."""
_LEAST_GAIN = 3


@pytree
class Subsample:
    center: Array
    """The free parameters at the mode."""
    root: Array
    """Of the information there. It measures a point's distance from the centre, in standard errors."""
    rough: Rows
    """The rows that are evaluated every time, since they would be picked so often."""
    quadratic: Expansion
    """Of the other rows."""
    bounds: Array
    """The running sum of their bounds at a distance of one. Bounds grow with the cube of the distance."""
    picks: int = static()
    """How many a typical point needs, rounded up."""

    def log_likelihoods(self, key: Array, problem: Problem, params: Params) -> Array:
        """For a batch of standard parameters: independent estimates, each unbiased before its log is taken."""
        step = problem.narrow(params.flatten()) - self.center
        distance = jnp.linalg.norm(step @ self.root, axis=1)
        near = distance <= _radius(problem)
        value, gradient, hessian, _ = self.quadratic
        estimates = value + ((gradient + step @ hessian / 2) * step).sum(1)
        estimates += self._remainders(key, problem, params, jnp.where(near, distance**3, 0))
        rough = evolve(problem, rows=self.rough, mesh=None)
        estimates += jax.vmap(lambda each: sampling_likelihood(rough, each, len(step)))(params)

        def take_all_rows(state: tuple[Array, Array]) -> tuple[Array, Array]:
            done, estimates = state
            far = done.argmin()
            exact = sampling_likelihood(problem, jax.tree.map(lambda a: a[far], params), 1)
            return done.at[far].set(True), estimates.at[far].set(exact)

        totals: Array = jax.lax.while_loop(lambda state: ~state[0].all(), take_all_rows, (near, estimates))[1]
        return totals

    def _remainders(self, key: Array, problem: Problem, params: Params, growth: Array) -> Array:
        """The bounds of all points and rows are laid end to end, and one Poisson process makes the picks."""
        ends = jnp.cumsum(growth * self.bounds[-1])
        # An accelerator's block holds far more picks than a batch needs.
        count = min(self.picks * len(growth), block_size(16 * cells_per_row(problem)))
        center = problem.unpack(self.center)[0]

        def pick(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            number, start, totals = state
            u = open_uniform(jax.random.uniform(jax.random.fold_in(key, number), (count,), ends.dtype))
            arrivals = start - jnp.cumsum(jnp.log(u))
            point = jnp.minimum(jnp.searchsorted(ends, arrivals), len(ends) - 1)
            row = jnp.searchsorted(self.bounds, (ends[point] - arrivals) / growth[point])
            bound = growth[point] * (self.bounds[row] - jnp.where(row > 0, self.bounds[row - 1], 0))
            rows = jax.tree.map(lambda a: a[row], problem.rows)
            remainder = _remainder(problem, rows, center, jax.tree.map(lambda a: a[point], params))
            # Picks past the end are dropped. Adding zeros for them would make a GPU's threads queue at one address.
            owner = jnp.where(arrivals < ends[-1], point, len(ends))
            totals = totals.at[owner].add(jnp.log1p(remainder / bound), indices_are_sorted=True, mode="drop")
            return number + 1, arrivals[-1], totals

        first = (jnp.zeros((), jnp.int32), jnp.zeros_like(ends[0]), jnp.zeros_like(ends))
        return jax.lax.while_loop(lambda state: state[1] < ends[-1], pick, first)[2]


def _radius(problem: Problem) -> float:
    """The bounds hold within this distance. Only the proposal's heavy tail goes further, and gets a full pass."""
    return 3 * math.sqrt(problem.num_free) + 3


def _remainder(problem: Problem, rows: Rows, center: Params, params: Params) -> Array:
    """Each row's weighted log-probability at its own row of `params`, less its quadratic."""
    family, link = look_up(problem.family, problem.link)
    log_prob, t, parts = family.derivatives(link, rows.y, *predictors(rows, center), rows.highest)
    eta, cuts = jax.vmap(lambda row, own: predictors(row, own)[:2])(rows, params)
    moved_log_prob, moved_t, _ = family.derivatives(link, rows.y, eta, cuts, highest=rows.highest)
    step = moved_t - t
    return rows.weights * (moved_log_prob - log_prob - ((parts.gradient + parts.hessian_times(step) / 2) * step).sum(1))


def plan_subsample(posterior: Posterior, position: Array, steps: int) -> Subsample | None:
    """A subsample about this position, if that is much cheaper than a full pass."""
    problem = posterior.problem
    # Scale terms bend the path from parameters to cuts, and single precision would drown the remainders.
    suits = not (problem.num_scales or problem.prior_only) and position.dtype == np.float64
    large = (steps + _WARMUP_STEPS) * pass_cost(problem) >= _LEAST_WORK
    if not (suits and large) or not is_eager(posterior, position):
        return None
    end_rehearsal()
    center, whole = _expand(posterior, position)
    root, bounds = to_host(_row_bounds(problem, center, whole.hessian))
    typical_growth = (problem.num_free + 2) ** 1.5
    costs = _PICK_COST * bounds * typical_growth
    is_rough = ~(costs < 1)
    # The next roughest rows fill the spare places.
    count = max(_power_of_four_above(is_rough.sum()), 64)
    if count + costs[~is_rough].sum() > problem.num_rows / _LEAST_GAIN:
        return None
    chosen = np.argpartition(costs, -count)[-count:]
    bounds = bounds.copy()
    bounds[chosen] = 0
    rough, others = _set_apart(problem.rows, chosen)
    quadratic = _expand(posterior._replace(problem=problem.with_rows(weights=others)), position)[1]
    picks = max(_power_of_four_above(bounds.sum() * typical_growth), 4)
    return to_device(Subsample(center, root, rough, quadratic, bounds.cumsum(), picks))


def _power_of_four_above(number: float) -> int:
    """Few sizes, so that similar data shares compiled code."""
    return 1 << 2 * -(-int(number).bit_length() // 2)


@compiled()
def _expand(posterior: Posterior, position: Array) -> tuple[Array, Expansion]:
    center = posterior.problem.narrow(posterior.standard_params(position).flatten())
    return center, expand_likelihood(posterior.problem, center)


@compiled()
def _set_apart(rows: Rows, chosen: np.ndarray) -> tuple[Rows, Array]:
    return jax.tree.map(lambda a: a[chosen], rows), rows.weights.at[chosen].set(0)


@compiled()
def _row_bounds(problem: Problem, center: Array, hessian: Array) -> tuple[Array, Array]:
    """The information's root, and Taylor's bound on each row's remainder at a distance of one."""
    family, link = look_up(problem.family, problem.link)
    root = jnp.linalg.cholesky(-hessian)
    directions = problem.unpack(solve_triangular(root, jnp.eye(len(root), dtype=root.dtype), lower=True))[0]

    def of_block(rows: Rows) -> Array:
        moves = jax.vmap(lambda direction: predictors(rows._replace(offset=0 * rows.offset), direction)[:2])(directions)
        here = predictors(rows, problem.unpack(center)[0])[:2]
        third = family.roughness(link, rows.y, *here, moves, _radius(problem), rows.highest)
        return jnp.where(rows.weights == 0, 0, rows.weights * third / 6)

    return root, map_over_blocks(of_block, problem, block_size(len(root) * cells_per_row(problem)))
