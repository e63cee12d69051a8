"""An ordinal outcome as a NumPyro distribution."""

import copy
import importlib
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

# Not `from numpyro.distributions import`: after ArviZ has registered NumPyro lazily, that loads it twice.
from numpyro import distributions

from jaxord.distributions import ordinal
from jaxord.distributions.numerics import as_floats
from jaxord.runtime.tracing import as_array

constraints = distributions.constraints
vmap_over = importlib.import_module("numpyro.distributions.batch_util").vmap_over


def with_rank(values: Array, rank: int) -> Array:
    """NumPyro's `scan` stacks a distribution's parameters on a new first axis, which lines up only at equal ranks."""
    return values.reshape((1,) * (rank - values.ndim) + values.shape)


class Ordinal(distributions.Distribution):  # type: ignore[misc]
    """Levels 0..K-1 given a linear predictor and K - 1 thresholds, accurate in the far tails.

    Args:
        eta: the linear predictor, of any shape.
        thresholds: K - 1 values on a last axis; the other axes broadcast with `eta`.
        family: "cumulative", "sequential" or "adjacent".
        link: "logit", "probit", "cloglog", "loglog" or "cauchit".
        scale: of the noise; it broadcasts with `eta`.
        validate_args: as in NumPyro.
    """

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
        ordered = ordinal.look_up(family, link)[0].ordered
        eta, thresholds, scale = as_floats(*ordinal.prepare(ordered, eta, thresholds, scale))
        shape = jnp.broadcast_shapes(eta.shape, thresholds.shape[:-1], scale.shape)
        self.eta, self.scale = with_rank(eta, len(shape)), with_rank(scale, len(shape))
        self.thresholds, self.family, self.link = with_rank(thresholds, len(shape) + 1), family, link
        super().__init__(shape, validate_args=validate_args)

    @property
    def _arguments(self) -> tuple[Array, Array, str, str, Array]:
        return self.eta, self.thresholds, self.family, self.link, self.scale

    @constraints.dependent_property(is_discrete=True, event_dim=0)  # type: ignore[untyped-decorator]
    def support(self) -> Any:
        return constraints.integer_interval(0, self.thresholds.shape[-1])

    @property
    def probs(self) -> Array:
        return ordinal.probs(*self._arguments)

    @property
    def mean(self) -> Array:
        return self.probs @ self._levels

    @property
    def variance(self) -> Array:
        return (self.probs * jnp.square(self._levels - self.mean[..., None])).sum(-1)

    @property
    def mode(self) -> Array:
        return self.probs.argmax(-1)

    @property
    def _levels(self) -> Array:
        return jnp.arange(self.thresholds.shape[-1] + 1)

    def cdf(self, value: ArrayLike) -> Array:
        return jnp.where(self._levels <= jnp.expand_dims(value, -1), self.probs, 0).sum(-1)

    def icdf(self, q: ArrayLike) -> Array:
        return (jnp.cumsum(self.probs, -1)[..., :-1] < jnp.expand_dims(q, -1)).sum(-1)

    def entropy(self) -> Array:
        log_probs = ordinal.log_probs(*self._arguments)
        return -(jnp.exp(log_probs) * jnp.where(log_probs == -jnp.inf, 0, log_probs)).sum(-1)

    def log_prob(self, value: ArrayLike) -> Array:
        # A column of values, as in an enumeration, is meant to meet every row.
        value = as_array(value)
        if value.ndim == 2 and self.eta.ndim == 1:
            return ordinal.log_prob(value[..., None, :], *self._arguments)[..., 0, :]
        return ordinal.log_prob(value, *self._arguments)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return ordinal.sample(key, *self._arguments, shape=(*sample_shape, *self.batch_shape))

    def enumerate_support(self, expand: bool = True) -> Array:
        levels = self._levels.reshape((-1,) + (1,) * len(self.batch_shape))
        return jnp.broadcast_to(levels, levels.shape[:1] + self.batch_shape) if expand else levels


def with_axes(law: Any, **axes: Any) -> Any:
    """For NumPyro's `vmap_over`: a copy that holds, in place of each parameter, the axis to map over."""
    copied = copy.copy(law)
    vars(copied).update({name: axes.get(name) for name in law.arg_constraints})
    return copied


vmap_over.register(Ordinal, with_axes)
