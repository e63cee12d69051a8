"""Prior distributions. Their parameters are in the units of the data, and may be traced."""

from collections.abc import Mapping
from typing import Any, get_args

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxord.distributions.links import LINKS
from jaxord.errors import InputError, listing, require_choice
from jaxord.runtime.tracing import as_array, is_concrete, pytree, static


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
        elif name in positive:
            values = jnp.where(values > 0, values, jnp.nan)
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
    """Independent normals, in the data's own units.

    Args:
        mean: the centre. A number, or one value for each parameter.
        sd: the SD. A number, or one value for each parameter.
    """

    mean: Array
    sd: Array

    def __init__(self, mean: ArrayLike = 0.0, sd: ArrayLike = 1.0) -> None:
        _store(self, mean=mean, sd=sd, positive=("sd",))

    def log_density(self, x: Array) -> Array:
        return -jnp.square((x - self.mean) / self.sd).sum() / 2


@pytree
class StudentT(_Described):
    """Independent t distributions, in the data's own units.

    Args:
        df: the degrees of freedom. A number, or one value for each parameter.
        mean: the centre. A number, or one value for each parameter.
        sd: the scale, which nears the SD as `df` grows. A number, or one value for each parameter.
    """

    df: Array
    mean: Array
    sd: Array

    def __init__(self, df: ArrayLike, mean: ArrayLike = 0.0, sd: ArrayLike = 1.0) -> None:
        _store(self, df=df, mean=mean, sd=sd, positive=("df", "sd"))

    def log_density(self, x: Array) -> Array:
        return -((self.df + 1) / 2 * jnp.log1p(jnp.square((x - self.mean) / self.sd) / self.df)).sum()


@pytree
class MultivariateNormal(_Described):
    """A joint normal over all the coefficients, or all the thresholds.

    Args:
        mean: the centre. A number, or one value for each parameter.
        cov: the covariance matrix, in the order of the summary.
    """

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
    """Thresholds, through a Dirichlet on the levels' probabilities at the typical rows' mean predictor.

    Args:
        concentration: a number, or one value for each level.
        scale: of the noise that the probabilities are computed with. A wider one makes the prior weaker.
        link: that noise's distribution; by default the model's own.
    """

    concentration: Array
    scale: Array
    link: str | None = static()

    def __init__(self, concentration: ArrayLike = 1.0, scale: ArrayLike = 1.0, link: str | None = None) -> None:
        _store(self, concentration=concentration, scale=scale, positive=("concentration", "scale"))
        if link is not None:
            require_choice("link", link, LINKS)
        vars(self)["link"] = link


@pytree
class NestedDirichlet(Dirichlet):
    """The `pooled` levels together have the concentration `total`; their own only say how they divide that share."""

    pooled: Array
    total: Array

    def __init__(self, plain: Dirichlet, pooled: Array, total: Array) -> None:
        vars(self).update(vars(plain), pooled=pooled, total=total)


@pytree
class HalfNormal(_Described):
    """For the SDs of random effects.

    Args:
        sd: the scale: a number, or one value for each SD.
    """

    sd: Array

    def __init__(self, sd: ArrayLike = 1.0) -> None:
        _store(self, sd=sd, positive=("sd",))

    def log_density(self, x: Array) -> Array:
        return -jnp.square(x / self.sd).sum() / 2


@pytree
class LKJ(_Described):
    """For correlation matrices of random effects.

    Args:
        eta: uniform at 1, and nearer the identity above.
    """

    eta: Array

    def __init__(self, eta: ArrayLike = 2.0) -> None:
        _store(self, eta=eta, positive=("eta",))


@pytree
class Contrast:
    """A prior on eta at one setting of the predictors, less eta at another. It goes in a list, under "contrasts".

    The difference is averaged over the rows, and over the cutpoints if an effect is not parallel. The prior takes the
    place of what the default would say of that difference, and multiplies any that is given for coefficients.

    Args:
        first: from variables to their values, as {"arm": "b"}; the others stay as in each row. For a `core.Problem`, a
            vector with a value for each column of `X` and then of `nonparallel`.
        second: the same, for the setting that is subtracted.
        prior: a `Normal` or a `StudentT`.
    """

    first: Any
    second: Any
    prior: Normal | StudentT

    def __init__(self, first: Any, second: Any, prior: Normal | StudentT) -> None:
        if not isinstance(prior, Normal | StudentT):
            raise InputError(f"The prior of a Contrast must be Normal or StudentT, from jo.priors, not {prior}.")
        _check_shapes("contrasts", prior, 1)
        sides = (dict(side) if isinstance(side, Mapping) else as_array(side) for side in (first, second))
        vars(self).update(zip(("first", "second"), sides, strict=True), prior=prior)

    def __str__(self) -> str:
        return f"{self.first} against {self.second}, {self.prior}"


def is_proper(given: Any) -> bool:
    """Whether a prior from the user holds a coefficient that the data cannot. A default is scaled by the data."""
    return isinstance(given, Normal | StudentT | MultivariateNormal)


def listed_contrasts(given: Any) -> tuple[Contrast, ...]:
    contrasts = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(each, Contrast) for each in contrasts):
        raise InputError(f"The priors for 'contrasts' must be a list of jo.priors.Contrast, not {given}.")
    return contrasts


Density = Flat | Normal | StudentT | MultivariateNormal
Prior = Density | Dirichlet


@pytree
class Priors:
    """A problem's priors; None asks for the default.

    "Slopes" are `coef` followed by the rows of `nonparallel` and by `pattern`.
    `single` holds priors for the slopes,
    or the scale coefficients after them, at `positions`; `coef` and `scale` cover the others.
    """

    coef: Density | None = None
    thresholds: Prior | None = None
    scale: Density | None = None
    sd: HalfNormal | Normal | StudentT | None = None
    corr: LKJ | None = None
    single: tuple[Density, ...] = ()
    contrasts: tuple[Contrast, ...] = ()
    positions: tuple[int, ...] = static(default=())

    @staticmethod
    def from_mapping(given: Any, num_slopes: int, num_scales: int, num_levels: int, num_sds: int) -> "Priors":
        """From a dict whose keys are the fields' names, or the position of one coefficient."""
        if not isinstance(given, Mapping):
            raise InputError("priors must be a dict, such as {'coef': jo.priors.Normal(0, 1)}.")
        given = dict(given)
        contrasts, count = listed_contrasts(given.pop("contrasts", ())), num_slopes + num_scales
        slots: dict[Any, tuple[Any, int]] = {
            "coef": (Density, num_slopes),
            "thresholds": (Prior, num_levels - 1),
            "scale": (Density, num_scales),
            "sd": (HalfNormal | Normal | StudentT, num_sds),
            "corr": (LKJ, 1),
        }
        for key, prior in given.items():
            if key not in slots and key not in range(count):
                raise InputError(
                    f"A prior's key must be {listing([*slots, 'contrasts'])} or a position below {count}: {key!r}."
                )
            kinds, size = slots.get(key, (Density, 1))
            if not isinstance(prior, kinds):
                allowed = ", ".join(kind.__name__ for kind in get_args(kinds) or [kinds])
                raise InputError(f"{prior} cannot be the prior for {key!r}. Use one of jaxord.priors: {allowed}.")
            _check_shapes(key, prior, size + isinstance(prior, Dirichlet))
        positions = tuple(sorted(int(key) for key in given if key not in slots))
        if any(isinstance(given.get("coef" if j < num_slopes else "scale"), MultivariateNormal) for j in positions):
            raise InputError("A MultivariateNormal prior covers every coefficient; give none its own prior.")
        named = {key: given.get(key) for key in slots}
        return Priors(**named, single=tuple(given[j] for j in positions), contrasts=contrasts, positions=positions)


def _check_shapes(key: Any, prior: object, size: int) -> None:
    shapes: dict[str, list[tuple[int, ...]]] = {"cov": [(size, size)], "scale": [()], "eta": [()]}
    for name, value in vars(prior).items():
        allowed = shapes.get(name, [(), (size,)])
        if name != "link" and value.shape not in allowed:
            raise InputError(f"The {name} of the prior for {key!r} has shape {value.shape}; it needs {allowed[-1]}.")
