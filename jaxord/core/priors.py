"""Prior distributions. Their parameters are in the units of the data, and may be traced."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxord.core.links import LINKS
from jaxord.core.tracing import as_array, is_concrete, pytree, static
from jaxord.errors import InputError, require_choice


def _store(prior: object, *, positive: tuple[str, ...] = (), **parameters: Any) -> None:
    for name, value in parameters.items():
        values = as_array(value)
        label = f"The {name} of a {type(prior).__name__} prior"
        if values.dtype.kind not in "iuf":
            raise InputError(f"{label} must be a number, not {value!r}.")
        if is_concrete(values):
            values = np.asarray(values, float)
            if not np.isfinite(values).all() or (name in positive and (values <= 0).any()):
                raise InputError(f"{label} must be finite{' and positive' * (name in positive)}: {value!r}.")
        vars(prior)[name] = values


class _Described:
    def __str__(self) -> str:
        def show(value: Any) -> str:
            return np.array2string(np.asarray(value), separator=", ", formatter={"float": "{:g}".format})

        shown = (f"{name}={show(value)}" for name, value in vars(self).items() if value is not None)
        return f"{type(self).__name__}({', '.join(shown)})"


@pytree
class Flat(_Described):
    """A constant density. It is improper, so the data must pin the parameter down."""

    def log_density(self, x: Array) -> Array:
        return jnp.zeros((), x.dtype)


@pytree
class Normal(_Described):
    """Independent normals; `mean` and `sd` are numbers, or have one value per parameter."""

    mean: Array
    sd: Array

    def __init__(self, mean: ArrayLike = 0.0, sd: ArrayLike = 1.0) -> None:
        _store(self, mean=mean, sd=sd, positive=("sd",))

    def log_density(self, x: Array) -> Array:
        return -jnp.square((x - self.mean) / self.sd).sum() / 2


@pytree
class StudentT(_Described):
    """Independent t distributions. `sd` is the scale, which nears the SD as `df` grows."""

    df: Array
    mean: Array
    sd: Array

    def __init__(self, df: ArrayLike, mean: ArrayLike = 0.0, sd: ArrayLike = 1.0) -> None:
        _store(self, df=df, mean=mean, sd=sd, positive=("df", "sd"))

    def log_density(self, x: Array) -> Array:
        return -((self.df + 1) / 2 * jnp.log1p(jnp.square((x - self.mean) / self.sd) / self.df)).sum()


@pytree
class MultivariateNormal(_Described):
    """A joint normal over all the coefficients, or all the thresholds."""

    mean: Array
    cov: Array

    def __init__(self, mean: ArrayLike, cov: ArrayLike) -> None:
        _store(self, mean=mean, cov=cov)
        if self.cov.ndim != 2 or self.cov.shape[0] != self.cov.shape[1]:
            raise InputError(f"The cov of a MultivariateNormal prior must be square, not {self.cov.shape}.")
        if is_concrete(self.cov):
            sd = np.sqrt(np.abs(np.diag(self.cov))) + 1e-150
            correlation = self.cov / np.outer(sd, sd)
            if not np.allclose(correlation, correlation.T) or np.linalg.eigvalsh(correlation)[0] <= 0:
                raise InputError("The cov of a MultivariateNormal prior must be symmetric positive definite.")

    def log_density(self, x: Array) -> Array:
        deviation: Array = jnp.linalg.inv(jnp.linalg.cholesky(self.cov)) @ (x - self.mean)
        return -deviation @ deviation / 2


@pytree
class Dirichlet(_Described):
    """Thresholds, through a Dirichlet on the level probabilities at the mean predictor.

    The probabilities are the model's own, unless `link` and `scale` name another noise to compute
    them with. A wider one makes the prior weaker: that is the default for thresholds.
    """

    concentration: Array
    scale: Array
    link: str | None = static()

    def __init__(self, concentration: ArrayLike = 1.0, scale: ArrayLike = 1.0, link: str | None = None) -> None:
        _store(self, concentration=concentration, scale=scale, positive=("concentration", "scale"))
        if link is not None:
            require_choice("link", link, LINKS)
        vars(self)["link"] = link


Density = Flat | Normal | StudentT | MultivariateNormal
Prior = Density | Dirichlet


@pytree
class Priors:
    """A problem's priors; None asks for the default.

    "Slopes" are `coef` followed by the rows of `nonparallel`. `single` holds priors for the slopes
    at `positions`, and `coef` covers the others.
    """

    coef: Density | None = None
    thresholds: Prior | None = None
    single: tuple[Density, ...] = ()
    positions: tuple[int, ...] = static(default=())

    @staticmethod
    def from_mapping(given: Mapping[Any, Any], num_slopes: int, num_levels: int) -> "Priors":
        """From a dict whose keys are "coef", "thresholds" or the position of one slope."""
        for key, prior in given.items():
            if key not in ("coef", "thresholds") and key not in range(num_slopes):
                raise InputError(
                    f"A prior's key must be 'coef', 'thresholds' or a position below {num_slopes}: {key!r}."
                )
            if not isinstance(prior, Prior if key == "thresholds" else Density):
                raise InputError(
                    f"{prior!r} cannot be the prior for {key!r}. Use Normal, StudentT, MultivariateNormal or "
                    "Flat from jaxord.priors, or Dirichlet for the thresholds."
                )
            size = {"coef": num_slopes, "thresholds": num_levels - 1 + isinstance(prior, Dirichlet)}.get(key, 1)
            for name, value in vars(prior).items():
                allowed: list[tuple[int, ...]] = (
                    [(size, size)] if name == "cov" else [()] if name == "scale" else [(), (size,)]
                )
                if name != "link" and value.shape not in allowed:
                    raise InputError(
                        f"The {name} of the prior for {key!r} has shape {value.shape}; it needs {allowed[-1]}."
                    )
        positions = tuple(sorted(int(key) for key in given if not isinstance(key, str)))
        if positions and isinstance(given.get("coef"), MultivariateNormal):
            raise InputError("A MultivariateNormal prior covers every coefficient; give none its own prior.")
        return Priors(given.get("coef"), given.get("thresholds"), tuple(given[j] for j in positions), positions)
