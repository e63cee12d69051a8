"""The default kernel for a mixed model: each factor's effects, then the population block.

The population block moves with e held still, not the effects themselves. The effects then follow
the parameters as their conditional would, and the block behaves almost as if they were integrated out.
"""

from typing import NamedTuple

import jax
from jax import Array

from jaxord.core.covariance import Effects, with_effects
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.gibbs.collapsed.effects import effects_step
from jaxord.gibbs.collapsed.hamiltonian import hamiltonian_step, kicks_for
from jaxord.gibbs.collapsed.independence import independence_step
from jaxord.gibbs.collapsed.moves import jump_and_glide
from jaxord.gibbs.collapsed.recentering import Overlaps, recentering_step
from jaxord.gibbs.state import Info, State, Target, starting_params
from jaxord.inference.mixed.modes import no_effects
from jaxord.inference.mixed.posterior import GivenEffects, MixedPosterior
from jaxord.inference.mixed.warp import Warp, Warped, warp_position
from jaxord.inference.posterior import Gaussian
from jaxord.runtime.compilation import compiled


class MixedBlocked(NamedTuple):
    posterior: MixedPosterior
    gaussian: Gaussian
    heavy_share: Array
    step_size: Array
    overlaps: Overlaps
    warp: Warp | None = None

    @property
    def problem(self) -> Problem:
        return self.posterior.problem

    def init(self, position: Params | Array, rng_key: Array | None = None) -> State:
        """Starts at these parameters or, given a key, dispersed. Effects not given start where they are expected."""
        params = starting_params(self.problem, position)
        return self._start(position if params is None else params)

    @compiled()
    def _start(self, where: Params | Array) -> State:
        if not isinstance(where, Params):
            return State.at(self._target(no_effects(self.problem)), self.gaussian.disperse(where))
        position, e = self.posterior.locate(where)
        if self.warp is None:
            return State.at(self._target(e), position)
        position, mode = warp_position(self.warp, position)
        e = self.warp.at_mode(self.posterior, mode).locate(where)[1]
        return State.pinned(Warped(self.posterior, self.warp, e), position, mode, 0.5)

    def _target(self, e: Effects) -> Target:
        return GivenEffects(self.posterior, e) if self.warp is None else Warped(self.posterior, self.warp, e)

    def jump(self, key: Array, state: State) -> tuple[State, Info]:
        key, target, state = self.update_effects(key, state)
        return independence_step(key, target, self.gaussian, self.heavy_share, state)

    def glide(self, key: Array, state: State) -> tuple[State, Info]:
        key, target, state = self.update_effects(key, state)
        return hamiltonian_step(key, target, self.gaussian, kicks_for(self.step_size), state)

    def step(self, key: Array, state: State) -> tuple[State, Info]:
        return jump_and_glide(key, self, state)

    def update_effects(self, key: Array, state: State) -> tuple[Array, Target, State]:
        posterior, point, position = self.posterior, state.point, state.position
        if self.warp is not None:
            posterior, position = self.warp.at_mode(posterior, point.mode), self.warp.positions(position)[point.mode]
        _, params, roots = posterior.population(position)
        onward, trade_key, *keys = jax.random.split(key, len(roots) + 2)
        for f, key in enumerate(keys):
            point = effects_step(key, posterior, f, params, roots, point)
        u = recentering_step(trade_key, self.overlaps, roots, point.u)
        user = posterior.fixed.basis.mixed_to_user(posterior.problem, with_effects(params, roots, u), roots)
        point = point._replace(u=u, params=user)
        log_density, e = posterior.reweigh(position, point)
        if self.warp is None:
            return onward, self._target(e), State(point, position, log_density)
        # New effects change every mode's chance, so the coordinate that picks this one is drawn again.
        onward, pick_key = jax.random.split(onward)
        target, quantile = Warped(self.posterior, self.warp, e), jax.random.uniform(pick_key, (), position.dtype)
        return onward, target, State.pinned(target, state.position, point.mode, quantile)
