"""A kernel made of steps: those of `gibbs.steps`, and the caller's own."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from jaxord.core.many_levels import require_few_levels
from jaxord.core.params import Params
from jaxord.core.problem import Problem, check_problem, for_sampling
from jaxord.errors import InputError
from jaxord.gibbs.collapsed.kernel import Blocked, blocked_unpadded
from jaxord.inference.mixed.by_group import group_scores
from jaxord.inference.posterior import Posterior
from jaxord.runtime.compilation import compiled
from jaxord.runtime.tracing import as_array, as_data, evolve, pytree, static


class SweepState(NamedTuple):
    """What the steps of a sweep hand on.

    Attributes:
        params: in the user's units.
        own: the caller's own unknowns: any pytree of arrays.
        latent: set by `steps.latent`, until the sweep ends or a step that integrates it out makes it stale.
    """

    params: Params
    own: Any = None
    latent: Array | None = None


Step = Callable[[Array, "Sweep", SweepState], tuple[SweepState, Any]]


@pytree
class Sweep:
    """The kernel that `sweep` makes. Its fields are internal."""

    problem: Problem
    kernel: Blocked
    """Built once, at the starting values of `own`. It shapes proposals, and never the target."""
    start: Any
    priors: Partial | None
    offset: Partial | None
    predictors: Partial | None
    steps: tuple[Partial, ...]
    names: tuple[str, ...] = static()

    def init(self, position: Params | Array, rng_key: Array | None = None) -> SweepState:
        """Starts a chain. Random effects that are not given start where they are expected.

        Args:
            position: a `core.Params` to start from, or a key for a dispersed start.
            rng_key: unused; it is there for BlackJAX's protocol.

        Returns:
            Its state, with the parameters in `params`.
        """
        return SweepState(self.kernel.init(position).params, self.start)

    @compiled()
    def step(self, rng_key: Array, state: SweepState) -> tuple[SweepState, dict[str, Any]]:
        """Takes every step in turn.

        Args:
            rng_key: a JAX key.
            state: where the chain stands.

        Returns:
            The new state, and each step's info under its name, with the caller's unknowns under "own".
        """
        infos = {}
        for name, step, step_key in zip(
            self.names, self.steps, jax.random.split(rng_key, len(self.steps)), strict=True
        ):
            result = step(step_key, self, state)
            if isinstance(result, SweepState) or not (isinstance(result, tuple) and isinstance(result[0], SweepState)):
                raise InputError(f"The step '{name}' must return (state, info); the info may be None.")
            state, infos[name] = result
        return state._replace(latent=None), infos | {"own": state.own}

    def problem_at(self, own: Any) -> Problem:
        """The current problem, for a Metropolis step of the caller's own.

        Args:
            own: the caller's unknowns, as in `state.own`.

        Returns:
            The problem with the priors, the offset and the predictors that those give.
        """
        return _given(self.problem, self.priors, self.offset, self.predictors, own)

    def kernel_at(self, own: Any) -> Blocked:
        kernel, current = self.kernel, self.problem_at(own)
        fixed = kernel.posterior.fixed
        # The default on the thresholds stays as it was set up: centred on the starting offset.
        priors = evolve(current.priors, thresholds=current.priors.thresholds or fixed.problem.priors.thresholds)
        change = current.rows.offset - self.problem.rows.offset
        shifted = fixed.problem.with_rows(offset=fixed.problem.rows.offset + change)
        if self.predictors is not None:
            # The basis, and so the default priors, stay those of the starting predictors.
            q = current.rows.num_nonparallel
            moved = (current.X - self.problem.X) @ fixed.basis.unmix[q:, q:]
            shifted = shifted.with_rows(X=shifted.X + jnp.where(current.weights[:, None] > 0, moved, 0))
        fixed = fixed._replace(problem=evolve(shifted, priors=priors))
        if isinstance(kernel.posterior, Posterior):
            return kernel._replace(posterior=fixed)
        guide = kernel.posterior.guide
        if self.offset is not None and guide.curvature.ndim == 1:
            from_others = tuple(
                group_scores(fixed.problem, f, guide.curvature * change) for f in range(len(current.factors))
            )
            tables = (guide.score_alone, guide.score_jointly)
            alone, jointly = (
                jax.tree.map(lambda table, drop: table.at[0].add(-drop), part, from_others) for part in tables
            )
            guide = guide._replace(score_alone=alone, score_jointly=jointly)
        return kernel._replace(posterior=kernel.posterior._replace(fixed=fixed, guide=guide))


def sweep(
    problem: Problem,
    steps: Sequence[Step],
    own: Any = None,
    priors: Callable[[Any], Mapping[str, Any]] | None = None,
    offset: Callable[[Any], Array] | None = None,
    predictors: Callable[[Any], Array] | None = None,
) -> Sweep:
    """A kernel that takes steps in turn. Each is `step(key, sweep, state) -> (state, info)`.

    Args:
        problem: the data and the model.
        steps: functions, such as those of `gibbs.steps`.
        own: starting values of the caller's unknowns, which the caller's steps update in `state.own`.
        priors: from those to priors, such as {"coef": Normal(0, sd)}, in place of the problem's.
        offset: from those to the linear predictor of the caller's own model, in place of the problem's offset.
        predictors: from those to a matrix in place of the problem's `X`, as a missing or latent predictor needs.

    Returns:
        The kernel.
    """
    check_problem(problem)
    require_few_levels(problem, "A sweep", "Use gibbs.blocked.")
    if not (isinstance(steps, Sequence) and steps and all(map(callable, steps))):
        raise InputError("steps must be a list of functions, such as [gibbs.steps.collapsed].")
    if not all(given is None or callable(given) for given in (priors, offset, predictors)):
        raise InputError("priors, offset and predictors must be functions of `own`. Fixed ones belong in the Problem.")
    # A Python number is weakly typed, and would change its type in the first sweep.
    own = jax.tree.map(lambda leaf: jnp.asarray(leaf, problem.weights.dtype if isinstance(leaf, float) else None), own)
    priors, offset, predictors = (None if given is None else as_data(given) for given in (priors, offset, predictors))
    if predictors is not None and problem.rows.patterns is not None:
        raise InputError("Predictors that follow a pattern over the cutpoints cannot change within a sweep.")
    problem = evolve(problem, scaled_offset=problem.scaled_offset or bool(offset and problem.num_scales))
    problem = _given(problem, priors, offset, predictors, own)
    names = [getattr(getattr(step, "func", step), "__name__", "step") for step in steps]
    unique = (name + f"_{i}" * (name in [*names[:i], "own", "states"]) for i, name in enumerate(names))
    kernel = blocked_unpadded(for_sampling(problem), warped=False)
    return Sweep(problem, kernel, own, priors, offset, predictors, tuple(map(as_data, steps)), tuple(unique))


def _given(problem: Problem, priors: Any, offset: Any, predictors: Any, own: Any) -> Problem:
    if predictors is not None:
        X = as_array(predictors(own))
        if X.shape != problem.X.shape:
            raise InputError(f"predictors must give a matrix like the problem's X, {problem.X.shape}, not {X.shape}.")
        problem = problem.with_rows(X=X.astype(problem.weights.dtype))
    if offset is not None:
        values = as_array(offset(own))
        if values.shape != problem.y.shape:
            raise InputError(f"offset must give one value per row, {problem.y.shape}, not {values.shape}.")
        problem = problem.with_rows(offset=values.astype(problem.weights.dtype))
    if priors is None:
        return problem
    stated = {name: value for name, value in vars(problem.checked_priors(priors(own))).items() if value}
    return evolve(problem, priors=evolve(problem.priors, **stated))
