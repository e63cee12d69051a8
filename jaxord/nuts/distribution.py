"""An ordinal outcome as a NumPyro distribution."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

# Not `from numpyro.distributions import`: after ArviZ has registered NumPyro lazily, that loads it twice.
from numpyro import distributions

from jaxord.core import distribution

constraints = distributions.constraints


class Ordinal(distributions.Distribution):  # type: ignore[misc]
    """Levels 0..K-1 given a linear predictor and K - 1 thresholds, accurate in the far tails."""

    arg_constraints: ClassVar[dict[str, Any]] = {
        "eta": constraints.real,
        "thresholds": constraints.real_vector,
        "scale": constraints.positive,
    }
    pytree_aux_fields = ("family", "link")
    has_enumerate_support = True

    def __init__(
        self,
        eta: ArrayLike,
        thresholds: ArrayLike,
        family: str = "cumulative",
        link: str = "logit",
        scale: ArrayLike = 1.0,
        *,
        validate_args: bool | None = None,
    ) -> None:
        distribution.look_up(family, link)
        self.eta, self.thresholds, self.scale = jnp.asarray(eta), jnp.asarray(thresholds), jnp.asarray(scale)
        self.family, self.link = family, link
        shape = jnp.broadcast_shapes(self.eta.shape, self.thresholds.shape[:-1], self.scale.shape)
        super().__init__(shape, validate_args=validate_args)

    @property
    def _arguments(self) -> tuple[Array, Array, str, str, Array]:
        return self.eta, self.thresholds, self.family, self.link, self.scale

    @constraints.dependent_property(is_discrete=True, event_dim=0)  # type: ignore[untyped-decorator]
    def support(self) -> Any:
        return constraints.integer_interval(0, self.thresholds.shape[-1])

    @property
    def probs(self) -> Array:
        return distribution.probs(*self._arguments)

    def log_prob(self, value: ArrayLike) -> Array:
        return distribution.log_prob(value, *self._arguments)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return distribution.sample(key, *self._arguments, shape=sample_shape + self.batch_shape)

    def enumerate_support(self, expand: bool = True) -> Array:
        levels = jnp.arange(self.thresholds.shape[-1] + 1).reshape((-1,) + (1,) * len(self.batch_shape))
        return jnp.broadcast_to(levels, levels.shape[:1] + self.batch_shape) if expand else levels
