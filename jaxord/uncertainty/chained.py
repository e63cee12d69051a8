"""The delta method with very many thresholds, at a cost in proportion to their number.

Given the coefficients, the thresholds' errors have a tridiagonal precision, so they are a Markov chain. Two columns of
a root can then hold each one's variance and its covariance with the next (`BorderedRoot.chain`), which fix the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax import Array
from scipy.linalg import lapack

from jaxord.core.problem import Problem
from jaxord.errors import InputError
from jaxord.runtime.compilation import compiled
from jaxord.runtime.tracing import as_data, evolve
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.propagation import Asymptotic, Quantity, Uncertainty

_MOST_DERIVATIVES = 100_000_000


@dataclass(frozen=True, eq=False)
class _WithChain(Asymptotic):
    @property
    def _chain(self) -> Floats:
        return self.root[: len(self.root) - (self.root.shape[1] - 2), -2:]

    @cached_property
    def _links(self) -> tuple[Floats, Floats]:
        """Threshold k's error is slopes[k] times the next one's, plus noise with the SD sds[k]."""
        points = self._chain @ [1, 1j]
        ratios = points[:-1] / points[1:]
        return np.append(ratios.real, 0), np.abs(np.append(ratios.imag * points[1:], points[-1]))

    def _own_slopes(self, by_cut: Floats) -> Floats:
        """Of (cutpoints, directions) quantities that each see only their own threshold: the derivative in that."""
        return np.asarray(np.vecdot(by_cut[:, -2:], self._chain) / np.vecdot(self._chain, self._chain))

    def _solve(self, right: Floats, trans: str) -> Floats:
        """With the bidiagonal matrix that takes the chain's errors to its independent noise, or its transpose."""
        bands = np.stack([np.ones_like(self._links[0]), -self._links[0]])
        return np.asarray(lapack.dtbtrs(bands, right, uplo="L", trans=trans, diag="U")[0])


@dataclass(frozen=True, eq=False)
class Chained(_WithChain):
    """Its root has a column for each coefficient, and then the chain's two.

    That is exact for a value that sees one threshold, or two neighbours. Any other must go by `spanning`.
    """

    def head(self, count: int) -> "Chained":
        """There are no random effects to leave out."""
        return self

    def simulated_errors(self, propagated: Floats, count: int) -> Floats:
        """Of one quantity for each cutpoint."""
        noise = np.random.default_rng(1).standard_normal((len(self._chain), count)) * self._links[1][:, None]
        chain = self._own_slopes(propagated)[:, None] * self._solve(noise, "T")
        return super().simulated_errors(propagated[:, :-2], count) + chain


def spanning(uncertainty: Uncertainty) -> Uncertainty:
    """For results that may each see every threshold, and that are final: their errors can no longer be combined."""
    return _Spanning(uncertainty.flat, uncertainty.root) if isinstance(uncertainty, Chained) else uncertainty


@dataclass(frozen=True, eq=False)
class _Spanning(_WithChain):
    """It differentiates backwards, so each result costs one pass over the thresholds."""

    def propagate(self, quantity: Quantity, problem: Problem) -> Floats:
        """Of a quantity with one value for each row; or with one row, of a vector."""
        values, gradients = map(np.asarray, _gradients_by_row(as_data(quantity), problem, self.flat))
        chain_sd = self._chain_sd(gradients[:, : len(self._chain)])
        return np.column_stack([values, gradients @ self.root[:, :-2], chain_sd])

    def apply(self, function: Callable[..., Array], *inputs: Floats) -> Floats:
        """To one number, from inputs that `Chained` propagated and that each see only their own cutpoint."""
        value, slopes = _gradient(as_data(function), tuple(each[..., 0] for each in inputs))
        terms = (np.asarray(slope)[..., None] * each[..., 1:] for slope, each in zip(slopes, inputs, strict=True))
        by_cut = np.sum([term.reshape(-1, *term.shape[-2:]).sum(0) for term in terms], 0)
        gradient = self._own_slopes(by_cut)
        return np.concatenate([np.asarray(value)[None], by_cut[:, :-2].sum(0), self._chain_sd(gradient[None])])

    def _chain_sd(self, gradients: Floats) -> Floats:
        """Of sums of the chain's errors, with these (sums, thresholds) weights."""
        return np.asarray(np.linalg.norm(self._solve(gradients.T, "N").T * self._links[1], axis=1))


@compiled()
def _gradients_by_row(quantity: Quantity, problem: Problem, flat: Any) -> tuple[Array, Array]:
    def of_row(row: Any) -> tuple[Array, Array]:
        alone = evolve(problem, rows=jax.tree.map(lambda a: a[None], row))
        values, backwards = jax.vjp(lambda flat: quantity(alone, alone.unflatten(flat)), flat)
        if values.size > (most := _MOST_DERIVATIVES // flat.size):
            raise InputError(
                f"With {problem.num_levels:,} levels, the delta method takes up to {most:,} values at a time, "
                f"not {values.size:,}. The thresholds' own errors are in summary(thresholds=True)."
            )
        return values, jax.vmap(backwards)(jax.numpy.eye(values.size, dtype=values.dtype))[0]

    values, gradients = jax.vmap(of_row)(problem.rows)
    return values.ravel(), gradients.reshape(values.size, -1)


@compiled()
def _gradient(function: Callable[..., Array], inputs: tuple[Any, ...]) -> Any:
    return jax.value_and_grad(lambda values: function(*values))(inputs)
