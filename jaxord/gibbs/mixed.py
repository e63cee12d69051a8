"""The default kernel for a mixed model: each factor's effects, then the population block.

The population block moves with e held still, not the effects themselves. The effects then follow
the parameters as their conditional would, and the block behaves almost as if they were integrated out.
"""

from typing import NamedTuple

import jax
from jax import Array

from jaxord.core.mixed.modes import no_effects, with_effects
from jaxord.core.mixed.posterior import GivenEffects, MixedPosterior
from jaxord.core.posterior import Gaussian
from jaxord.core.tracing import compiled
from jaxord.gibbs.effects import effects_step
from jaxord.gibbs.hamiltonian import hamiltonian_step, kicks_for
from jaxord.gibbs.independence import independence_step
from jaxord.gibbs.recentering import Overlaps, recentering_step
from jaxord.gibbs.state import Info, State
from jaxord.gibbs.sweeps import jump_and_glide


class MixedBlocked(NamedTuple):
    posterior: MixedPosterior
    gaussian: Gaussian
    heavy_share: Array
    step_size: Array
    overlaps: Overlaps

    @compiled()
    def init(self, key: Array) -> State:
        """Dispersed parameters, with the effects where those lead one to expect them."""
        return State.at(GivenEffects(self.posterior, no_effects(self.posterior.problem)), self.gaussian.disperse(key))

    def jump(self, key: Array, state: State) -> tuple[State, Info]:
        key, target, state = self._update_effects(key, state)
        return independence_step(key, target, self.gaussian, self.heavy_share, state)

    def glide(self, key: Array, state: State) -> tuple[State, Info]:
        key, target, state = self._update_effects(key, state)
        return hamiltonian_step(key, target, self.gaussian, kicks_for(self.step_size), state)

    def step(self, key: Array, state: State) -> tuple[State, Info]:
        return jump_and_glide(key, self, state)

    def _update_effects(self, key: Array, state: State) -> tuple[Array, GivenEffects, State]:
        posterior, point = self.posterior, state.point
        _, params, roots = posterior.population(state.position)
        onward, trade_key, *keys = jax.random.split(key, len(roots) + 2)
        for f, key in enumerate(keys):
            point = effects_step(key, posterior, f, params, roots, point)
        u = recentering_step(trade_key, self.overlaps, roots, point.u)
        user = posterior.fixed.basis.mixed_to_user(posterior.problem, with_effects(params, roots, u), roots)
        point = point._replace(u=u, params=user)
        log_density, e = posterior.reweigh(state.position, point)
        return onward, GivenEffects(posterior, e), State(point, state.position, log_density)
