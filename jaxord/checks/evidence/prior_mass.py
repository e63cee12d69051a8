"""The integral of the prior, over the samplers' coordinates and any random effects.

Parts that are independent of the rest are exchanged for easier ones, whose integrals differ from theirs by a known
factor. What remains is usually normal. If it is not, as when curves may not cross, it is sampled and bridged.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular
from jax.tree_util import Partial

from jaxord.checks.evidence.bridge import LogMass, log_integral
from jaxord.checks.evidence.constants import LOG_ROOT_TWO_PI, dirichlet_mass, random_mass, student_mass
from jaxord.checks.evidence.whitened import BATCH, Density, Whitened
from jaxord.core.priors import Dirichlet, StudentT
from jaxord.core.problem import Problem
from jaxord.core.simulation import has_independent_thresholds, with_easy_thresholds
from jaxord.distributions.dirichlet import log_dirichlet, shares_of_thresholds
from jaxord.errors import FitError
from jaxord.inference.basis import standardize
from jaxord.inference.derivatives import Expansion
from jaxord.inference.mixed.posterior import approximate_prior
from jaxord.inference.posterior import Gaussian, Posterior
from jaxord.inference.prior_density import log_prior_parts
from jaxord.runtime.compilation import compiled, sized_for
from jaxord.runtime.tracing import evolve, to_device, to_host
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.chain_statistics import r_hat

_AS_NORMAL = 1e10
"""Degrees of freedom."""
_PROBES, _ROUNDING = 8, 1e-4
_CHAINS, _DRAWS = 4 * BATCH, 16
_STEPS_PER_DRAW = (1, 2, 4, 8)
_MOST_BETWEEN = 0.25
"""The variance between chains over that within them, beyond what independent draws would give."""
_MOST_HULL_COLUMNS = 4


def prior_mass(rng: np.random.Generator, problem: Problem) -> LogMass:
    """The thresholds' default prior must be filled in."""
    known = random_mass(problem)
    problem, excess = _with_light_tails(_without_stretch(problem.with_factors(())))
    known += excess
    if has_independent_thresholds(problem):
        easy = with_easy_thresholds(problem)
        known += _thresholds_mass(problem) - _thresholds_mass(easy)
        problem = easy
    rest = _if_normal(rng, problem) or _by_sampling(rng, problem)
    return LogMass(known + rest.estimate, rest.se)


def _thresholds_mass(problem: Problem) -> float:
    assert isinstance(problem.priors.thresholds, Dirichlet)
    return dirichlet_mass(problem.priors.thresholds, problem.num_levels)


def _without_stretch(problem: Problem) -> Problem:
    """Scale terms whose mean is not zero stretch the standard units. Priors have its Jacobian, so it cancels."""
    rows: Any = problem.rows
    if problem.scaled_offset or not _independent_coefficients(problem).all():
        return problem
    return problem.with_rows(W=rows.W - np.average(rows.W, 0, rows.weights * rows.typical))


def _independent_coefficients(problem: Problem) -> Any:
    """Which of the slopes and scale coefficients neither the order of the cuts nor a structure restricts."""
    independent = np.ones(problem.num_slopes + problem.num_scales, bool)
    independent[problem.X.shape[1] : problem.num_slopes] = not (problem.can_cross or problem.num_tied)
    return independent


def _with_light_tails(problem: Problem) -> tuple[Problem, float]:
    """With normals for the t's of independent coefficients; and by how much the log integral fell."""
    priors, independent = problem.priors, _independent_coefficients(problem)
    if priors.contrasts:  # which tie the coefficients together
        return problem, 0.0
    shared = independent.copy()
    shared[list(priors.positions)] = False

    coef, coef_excess = _lightened(priors.coef, shared[: problem.num_slopes])
    scale, scale_excess = _lightened(priors.scale, shared[problem.num_slopes :])
    singles = [_lightened(prior, independent[[j]]) for j, prior in zip(priors.positions, priors.single, strict=True)]
    priors = evolve(priors, coef=coef, scale=scale, single=tuple(prior for prior, _ in singles))
    return evolve(problem, priors=priors), coef_excess + scale_excess + sum(excess for _, excess in singles)


def _lightened(prior: Any, where: Any) -> tuple[Any, float]:
    if not isinstance(prior, StudentT):
        return prior, 0.0
    df = np.where(where, _AS_NORMAL, prior.df)
    return evolve(prior, df=df), float((student_mass(prior.df) - student_mass(df)).sum())


def _if_normal(rng: np.random.Generator, problem: Problem) -> LogMass | None:
    """The exact integral, if the prior is normal but for independent thresholds."""
    held = has_independent_thresholds(problem)
    if problem.ordered and problem.num_levels > 2 and not held:
        return None
    size = problem.num_free - held * (problem.num_levels - 1)
    with sized_for(problem.X.size):
        masses = to_host(_masses_by_laplace(problem, rng.standard_normal((_PROBES, size)), held))
    if not np.ptp(masses) < _ROUNDING:
        return None
    return LogMass(float(masses.mean()) + (_thresholds_mass(problem) if held else 0))


@compiled("held")
def _masses_by_laplace(problem: Problem, z: Any, held: bool) -> Array:
    """The density over its normal approximation, at points from that. Only for a normal are those all the integral."""
    problem, basis = standardize(problem)
    thresholds = jnp.linspace(-1, 1, held * (problem.num_levels - 1))
    log_held = jnp.zeros(())
    if held:
        log_shares, log_jacobian = shares_of_thresholds(problem.family, problem.link, thresholds)
        log_held = log_dirichlet(problem.priors.thresholds.concentration, log_shares) + log_jacobian  # type: ignore[union-attr]

    def log_prior(rest: Array) -> Array:
        params = problem.unpack(jnp.append(thresholds, rest))[0]
        return jnp.add(*log_prior_parts(problem, basis, params)) - log_held

    if not z.size:
        return log_prior(z[0])[None]
    _, gradient, hessian, _ = Expansion.of(log_prior, 0 * z[0])
    root = jnp.linalg.cholesky(-hessian)
    points = cho_solve((root, True), gradient) + solve_triangular(root, z.T, trans=1, lower=True).T
    log_normal: Array = jnp.log(jnp.diag(root)).sum() - (z * z / 2 + LOG_ROOT_TWO_PI).sum(1)
    return jax.vmap(log_prior)(points) - log_normal


def _by_sampling(rng: np.random.Generator, problem: Problem) -> LogMass:
    with sized_for(problem.X.size):
        posterior, normal = to_host(_approximate(problem))
    posterior = posterior._replace(problem=_with_outermost_rows(posterior.problem))
    cost = posterior.problem.num_rows * problem.num_levels + problem.num_free
    density = Density(Partial(_log_prior, to_device(posterior)), cost, problem.num_free, _CHAINS)
    start = normal.color(rng.standard_normal((_CHAINS, problem.num_free)))
    with sized_for(cost * _CHAINS * _DRAWS * 20):
        sd = np.linalg.norm(normal.root, axis=1)
        whitened = Whitened(density, normal.center, sd, normal.root / sd[:, None])
        return log_integral(rng, density, _draw(rng, whitened, start))


@compiled()
def _approximate(problem: Problem) -> tuple[Posterior, Gaussian]:
    return approximate_prior(problem)[1:]


def _log_prior(posterior: Posterior, position: Array) -> Array:
    return posterior.log_prior(position)[0]


def _with_outermost_rows(problem: Problem) -> Problem:
    """A prior sees the rows only to keep curves from crossing, which they do first at a corner of the data."""
    from scipy.spatial import ConvexHull  # slow to import

    distinct, kept = np.unique(problem.rows.Z, axis=0, return_index=True)
    if distinct.shape[1] == 1:
        kept = kept[[0, -1]]
    elif len(kept) > BATCH and distinct.shape[1] <= _MOST_HULL_COLUMNS:
        kept = kept[ConvexHull(distinct, qhull_options="QJ").vertices]
    return evolve(problem, rows=jax.tree.map(lambda a: a[kept], problem.rows))


def _draw(rng: np.random.Generator, whitened: Whitened, points: Floats) -> Floats:
    """Many short chains, end to end. Each run is the warm-up of a longer one, until one has mixed."""
    for run, steps in enumerate(_STEPS_PER_DRAW):
        particles = whitened.particles(whitened.whiten(points))
        leapfrogs = whitened.leapfrogs_for(rng, particles)
        trace = []
        for _ in range(_DRAWS):
            for _ in range(steps):
                particles = whitened.step(rng, particles, 1.0, leapfrogs)[0]
            trace.append(whitened.color(particles.z))
        chains, points = np.stack(trace, 1), trace[-1]
        draws = chains.reshape(-1, chains.shape[-1])
        between = r_hat(np.moveaxis(chains, -1, 0)).max() ** 2 - 1
        if run and between < _MOST_BETWEEN:
            return draws
        if run and not between * steps / _STEPS_PER_DRAW[-1] < _MOST_BETWEEN:
            break  # not even the longest run would do
        whitened = Whitened.fitted(whitened.density, draws)
    raise FitError(
        "The prior's constant has no closed form here, and its draws do not mix. Give the thresholds a prior such as "
        "Dirichlet(1), use lighter tails, or write scale terms as center(...). Or compare by LOO."
    )
