"""A prior over thresholds as a NumPyro distribution."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln
from jax.typing import ArrayLike
from numpyro import distributions

from jaxord.distributions.dirichlet import log_dirichlet, shares_of_thresholds, thresholds_for_shares
from jaxord.distributions.numerics import as_floats
from jaxord.distributions.ordinal import common_shape, look_up
from jaxord.errors import InputError
from jaxord.nuts.distribution import constraints, vmap_over, with_axes, with_rank
from jaxord.runtime.tracing import as_array, is_concrete


class OrderedThresholds(distributions.Distribution):  # type: ignore[misc]
    """A prior on K - 1 thresholds, under which the K levels' probabilities are Dirichlet.

    They increase in the cumulative family, and are free in the others.

    Args:
        concentration: one value for each level, on a last axis.
        family: "cumulative", "sequential" or "adjacent".
        link: "logit", "probit", "cloglog", "loglog" or "cauchit".
        anchor: the eta at which the probabilities are Dirichlet.
        scale: one above the outcome's own spreads the thresholds wider.
        validate_args: as in NumPyro.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {
        "concentration": constraints.independent(constraints.positive, 1),
        "anchor": constraints.real,
        "scale": constraints.positive,
    }
    pytree_aux_fields = ("family", "link")
    reparametrized_params: ClassVar[list[str]] = ["concentration", "anchor", "scale"]

    def __init__(
        self,
        concentration: ArrayLike,
        family: str = "cumulative",
        link: str = "logit",
        anchor: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        *,
        validate_args: bool | None = None,
    ) -> None:
        look_up(family, link)
        shape = as_array(concentration).shape
        if not shape or shape[-1] < 2:
            raise InputError(f"concentration needs one value per level on its last axis, but has shape {shape}.")
        if any(is_concrete(part) and not (np.asarray(part) > 0).all() for part in (concentration, scale)):
            raise InputError("concentration and scale must be positive.")
        concentration, anchor, scale = as_floats(concentration, anchor, scale)
        batch = common_shape("concentration, anchor and scale", shape[:-1], anchor.shape, scale.shape)
        self.anchor, self.scale = with_rank(anchor, len(batch)), with_rank(scale, len(batch))
        self.concentration, self.family, self.link = with_rank(concentration, len(batch) + 1), family, link
        super().__init__(batch, (shape[-1] - 1,), validate_args=validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=1)  # type: ignore[untyped-decorator]
    def support(self) -> Any:
        return constraints.ordered_vector if look_up(self.family, self.link)[0].ordered else constraints.real_vector

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        shape, dtype = (*sample_shape, *self.batch_shape), self.concentration.dtype
        shares = jax.random.dirichlet(key, self.concentration, shape, dtype)
        thresholds = thresholds_for_shares(self.family, self.link, shares)
        return self.anchor[..., None] + self.scale[..., None] * thresholds

    def log_prob(self, value: ArrayLike) -> Array:
        family, alpha = look_up(self.family, self.link)[0], self.concentration
        if as_array(value).shape[-1:] != self.event_shape:
            raise InputError(f"These are {self.event_shape[0]} thresholds, but the value has shape {np.shape(value)}.")
        t = (as_array(value) - self.anchor[..., None]) / self.scale[..., None]
        log_shares, log_jacobian = shares_of_thresholds(self.family, self.link, t)
        constant = gammaln(alpha.sum(-1)) - gammaln(alpha).sum(-1) - t.shape[-1] * jnp.log(self.scale)
        total = log_dirichlet(alpha, log_shares) + log_jacobian + constant
        return jnp.where((jnp.diff(t) <= 0).any(-1) & family.ordered, -jnp.inf, total)


vmap_over.register(OrderedThresholds, with_axes)
