"""Geweke's test (JASA 99, 2004, 799-804): alternating a step with fresh data must keep the joint distribution.

Many short chains start from exact draws of (parameters, data). They are independent, so the change in
any statistic has an exact standard error.
"""

import jax
import numpy as np
import oracle
import pytest
from tiny_models import ROWS, Fine, FineDirichlet, Tiny

from jaxord import gibbs
from jaxord.gibbs import steps
from jaxord.gibbs.collapsed.independence import Held
from jaxord.gibbs.collapsed.kernel import independence_chunk, kernel_of
from jaxord.inference.chains import Chunk
from jaxord.inference.knots import approximate_by_knots

ROUNDS = 6
FIXED, CROSSED = Tiny(), Tiny(factors=2)


def composed(*chosen):
    return lambda problem: gibbs.sweep(problem, chosen)


def with_softplus(problem):
    """The SDs' coordinates of a model with many groups."""
    kernel = gibbs.blocked(problem)
    return kernel._replace(posterior=kernel.posterior._replace(sd_scales=np.array([0.4, 1.5])))


def with_knots(problem):
    """The kernel of a model with many levels."""
    return kernel_of(*approximate_by_knots(problem, 3))


def gaps(key, kernel, params):
    return kernel.update_effects(key, kernel.init(params))[2].params


def by(method):
    return lambda key, kernel, params: getattr(kernel, method)(key, kernel.init(params))[0].params


def batch(key, kernel, params):
    """Independent proposals as `gibbs.run` makes them."""
    state = kernel.init(params)
    start = Held(state.position[None], state.log_density[None])
    flat = independence_chunk(key, Chunk(0, np.arange(1)), kernel, None, start, 1, 3)[1][0]
    return kernel.posterior.problem.unflatten(flat[0, -1])


STEP = by("step")
CASES = {
    "batched independence steps": (FIXED, gibbs.blocked, batch),
    "independence step": (FIXED, gibbs.blocked, by("independence")),
    "hamiltonian step": (FIXED, gibbs.blocked, by("hamiltonian")),
    "albert-chib": (FIXED, gibbs.albert_chib, STEP),
    "latent, coefficients": (FIXED, composed(steps.latent, steps.coefficients), STEP),
    "latent, thresholds": (FIXED, composed(steps.latent, steps.thresholds), STEP),
    "latent, coefficients, thresholds": (FIXED, composed(steps.latent, steps.coefficients, steps.thresholds), STEP),
    "collapsed thresholds": (FIXED, composed(steps.collapsed_thresholds), STEP),
    "collapsed": (FIXED, composed(steps.collapsed), STEP),
    "crossed: effects": (CROSSED, composed(steps.effects), STEP),
    "crossed: variances": (CROSSED, composed(steps.variances), STEP),
    "crossed: latent, coefficients, intercepts": (
        CROSSED,
        composed(steps.latent, steps.coefficients, steps.intercepts),
        STEP,
    ),
    "crossed: collapsed": (CROSSED, composed(steps.collapsed), STEP),
    "crossed: default sweep": (CROSSED, gibbs.blocked, STEP),
    "crossed: default sweep, with softplus SDs": (CROSSED, with_softplus, STEP),
    "crossed: albert-chib": (CROSSED, gibbs.albert_chib, STEP),
    "sequential: albert-chib": (Tiny("sequential", nonparallel=True, factors=1), gibbs.albert_chib, STEP),
    "sequential: latent, coefficients twice": (
        Tiny("sequential", nonparallel=True),
        composed(steps.latent, steps.coefficients, steps.coefficients),
        STEP,
    ),
    "crossing curves and scale": (Tiny(link="cloglog", nonparallel=True, scale=True), gibbs.blocked, STEP),
    "equidistant and crossing curves": (
        Tiny(link="logit", nonparallel=True, scale=True, thresholds="equidistant"),
        jax.jit(gibbs.blocked),  # traced, it always has the coordinates for several modes
        STEP,
    ),
    "adjacent, random slope and scale": (Tiny("adjacent", "logit", 1, "slope", scale=True), gibbs.blocked, STEP),
    "random scale": (Tiny(factors=1, second_term="scale"), gibbs.blocked, STEP),
    "censored: batched independence steps": (Tiny(censored=True), gibbs.blocked, batch),
    "censored: albert-chib": (Tiny(factors=1, censored=True), gibbs.albert_chib, STEP),
    "censored: latent, thresholds": (Tiny(censored=True), composed(steps.latent, steps.thresholds), STEP),
    "censored, sequential: albert-chib": (
        Tiny("sequential", factors=1, nonparallel=True, censored=True),
        gibbs.albert_chib,
        STEP,
    ),
    "censored, sequential: default sweep": (
        Tiny("sequential", "cloglog", 1, thresholds="equidistant", censored=True),
        gibbs.blocked,
        STEP,
    ),
    "censored, adjacent: default sweep": (Tiny("adjacent", "logit", 1, censored=True), gibbs.blocked, STEP),
    "censored, knots: default sweep": (FineDirichlet(censored=True), with_knots, STEP),
    "pattern": (Tiny(link="logit", factors=1, pattern=True), gibbs.blocked, STEP),
    "patterned thresholds, crossing curves": (
        Tiny(factors=1, nonparallel=True, thresholds="patterned", pattern=True),
        gibbs.blocked,
        STEP,
    ),
    "pattern beside equidistant thresholds": (
        Tiny(thresholds="equidistant", pattern=True, censored=True),
        gibbs.blocked,
        batch,
    ),
    "patterns, censored, sequential: albert-chib": (
        Tiny("sequential", thresholds="patterned", pattern=True, censored=True),
        gibbs.albert_chib,
        STEP,
    ),
    "order at a switched row": (Tiny(nonparallel=True, switched=True), gibbs.blocked, STEP),
    "prior on a contrast, with scale": (Tiny(scale=True, contrast=True), gibbs.blocked, STEP),
    "prior on a contrast: albert-chib": (Tiny(contrast=True), gibbs.albert_chib, STEP),
    "knots: gaps": (Fine(), with_knots, gaps),
    "knots: gaps, under a Dirichlet": (FineDirichlet(), with_knots, gaps),
    "knots: independence step": (FineDirichlet(), with_knots, by("independence")),
    "knots: hamiltonian step": (FineDirichlet(), with_knots, by("hamiltonian")),
    "knots: default sweep, with scale": (Fine(link="logit", scale=True), with_knots, STEP),
}
QUICK = ("batched independence steps", "latent, coefficients, thresholds")


def largest_z(name, chains):
    """Over the statistics; and the share of chains that moved, as standing still would pass too."""
    (model, build, step), rng = CASES[name], np.random.default_rng(0)
    marker = (np.arange(ROWS, dtype=np.int32) * 7 // 5) % (len(model.centers) + 1)
    # A sequential model's conjugate step holds the numbers at risk, so it too must be built for each data set.
    rebuilt = (build is gibbs.blocked and not (model.factors or model.scale)) or name.endswith(
        "sequential: albert-chib"
    )
    leaves, structure = jax.tree.flatten(None if rebuilt else build(model.problem(marker)))

    def with_data(leaf, y):
        ends = zip(model.ranges(marker), model.ranges(y), strict=True)
        return next((new for old, new in ends if np.array_equal(leaf, old)), leaf)

    @jax.jit
    @jax.vmap
    def advance(key, params, y):
        if rebuilt:
            return step(key, build(model.problem(y)), params)
        # A dearer kernel keeps the proposals that it built for other data. A right step is right with any.
        return step(key, structure.unflatten([with_data(leaf, y) for leaf in leaves]), params)

    params = model.prior(rng, chains)
    start = model.features(params, y := model.data(rng, params))
    for key in jax.random.split(jax.random.key(0), ROUNDS):
        params = jax.tree.map(np.asarray, advance(jax.random.split(key, chains), params, y))
        end, y = model.features(params, y), model.data(rng, params)

    center, spread = np.median(start, 0), start.std(0)
    before, after = (np.tanh((part - center) / spread) for part in (start, end))
    change = np.hstack([after - before, after**2 - before**2])
    change = change[:, change.std(0) > 1e-9]
    z = change.mean(0) / change.std(0) * np.sqrt(chains)
    return np.abs(z).max(), np.mean(np.abs(end - start)[:, :-1].max(1) > 1e-6)


@pytest.mark.parametrize(
    ("name", "chains"),
    [*((name, 4000) for name in QUICK), *(pytest.param(name, 40_000, marks=pytest.mark.slow) for name in CASES)],
)
def test_a_step_keeps_the_joint_distribution(name, chains, x64, report):
    z, moved = largest_z(name, chains)
    report(f"largest |z| {z:.1f}, {moved:.0%} moved")
    assert z < oracle.Z_LIMIT
    assert moved > 0.5


@pytest.mark.parametrize(
    ("fault", "name"),
    [
        ("a dropped Jacobian", "independence step"),
        pytest.param("no proposal density in the ratio", "batched independence steps", marks=pytest.mark.slow),
        pytest.param("no proposal density in the effects' ratio", "crossed: effects", marks=pytest.mark.slow),
        pytest.param("no proposal density in the gaps' ratio", "knots: gaps", marks=pytest.mark.slow),
        ("no prior ratio in the conjugate step", "albert-chib"),
    ],
)
def test_a_planted_fault_is_caught(fault, name, plant, x64, report):
    plant(fault)
    z = largest_z(name, 4000)[0]
    report(f"largest |z| {z:.1f}")
    assert z > oracle.Z_LIMIT
