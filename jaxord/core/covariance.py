"""The covariance of random effects in its three forms: SDs and correlations, roots, and free numbers."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.groups import Factor, split
from jaxord.core.params import Params
from jaxord.distributions.numerics import safe_sqrt

Roots = tuple[Array, ...]
FEW_TERMS = 4
"""Up to this many, a group's algebra is written out term by term. For more, that takes minutes to compile."""


def _by_factor(factors: Sequence[Factor], values: Array) -> list[tuple[Factor, Array, Array]]:
    """Splits a vector of all diagonal values, then all off-diagonal ones."""
    parts = split(values, [factor.terms for factor in factors] + [len(factor.pairs) for factor in factors])
    return list(zip(factors, parts, parts[len(factors) :], strict=False))


def _lower(factor: Factor, values: Array) -> Array:
    matrix = jnp.zeros((factor.terms,) * 2, values.dtype)
    return matrix.at[_below(factor)].set(values) if factor.pairs else matrix


def _below(factor: Factor) -> tuple[Any, ...]:
    """Where each correlation stands, under the diagonal."""
    return tuple(np.array(factor.pairs, np.intp).reshape(-1, 2).T[::-1])


def roots_from_entries(factors: Sequence[Factor], entries: Array) -> Roots:
    """For maximum likelihood: with no constraint on signs, an SD of zero is an ordinary maximum."""
    return tuple(jnp.diag(diagonal) + _lower(factor, below) for factor, diagonal, below in _by_factor(factors, entries))


def roots_from_free(factors: Sequence[Factor], free: Array) -> Roots:
    """For samplers: from log SDs, and partial correlations on Fisher's z scale."""
    roots = []
    for factor, log_sd, z in _by_factor(factors, free):
        z = _lower(factor, z)
        left = jnp.cumprod(1 / jnp.cosh(z), 1) * jnp.cosh(z)
        roots.append(jnp.exp(log_sd)[:, None] * (jnp.tanh(z) + jnp.eye(factor.terms, dtype=z.dtype)) * left)
    return tuple(roots)


def free_from_roots(factors: Sequence[Factor], roots: Roots) -> Array:
    """Undoes `roots_from_free`."""
    log_sds, angles = [], []
    for factor, root in zip(factors, roots, strict=True):
        remaining = jax.lax.cumsum(root * root, 1, reverse=True)
        log_sds.append(jnp.log(remaining[:, 0]) / 2)
        angles.append(jnp.arctanh(root[_below(factor)] / jnp.sqrt(remaining[_below(factor)])))
    return jnp.concatenate(log_sds + angles)


def lkj_shapes(factor: Factor, eta: Any) -> Any:
    """Under LKJ, each partial correlation has a beta distribution on (-1, 1) with both shapes equal to this."""
    return eta + np.array([factor.same_block[i, i:].sum() - 2 for i, _ in factor.pairs], np.float32) / 2


def log_lkj(factors: Sequence[Factor], free: Array, eta: Array | float) -> Array:
    """The LKJ density in the coordinates of `roots_from_free`, where the partial correlations are independent."""
    total = jnp.zeros((), free.dtype)
    for factor, _, z in _by_factor(factors, free):
        total -= (2 * lkj_shapes(factor, eta) * jnp.logaddexp(z, -z)).sum().astype(z.dtype)
    return total


def sd_and_corr(factors: Sequence[Factor], roots: Roots) -> tuple[Array, Array]:
    """A term with no variance has a correlation of zero."""
    sds, corrs = [], []
    for factor, root in zip(factors, roots, strict=True):
        sds.append(sd := safe_sqrt(jnp.square(root).sum(1)))
        unit = root / jnp.where(sd > 0, sd, 1)[:, None]
        corrs.append((unit @ unit.T)[_below(factor)] if factor.pairs else sd[:0])
    return jnp.concatenate(sds), jnp.concatenate(corrs)


def covariances(factors: Sequence[Factor], sd: Array, corr: Array) -> list[Array]:
    matrices = []
    for factor, scale, values in _by_factor(factors, jnp.concatenate([sd, corr])):
        below = _lower(factor, values)
        matrices.append(jnp.outer(scale, scale) * (jnp.eye(factor.terms, dtype=sd.dtype) + below + below.T))
    return matrices


def roots_of(factors: Sequence[Factor], sd: Array, corr: Array) -> Roots:
    """Square roots that exist on the boundary too; they are not triangular."""
    spectra = [jnp.linalg.eigh(cov) for cov in covariances(factors, jnp.ones_like(sd), corr)]
    scales = split(sd, [factor.terms for factor in factors])
    return tuple(s[:, None] * vectors * safe_sqrt(values) for s, (values, vectors) in zip(scales, spectra, strict=True))


Effects = tuple[Array, ...]
"""One (groups, q) array per factor."""


def apply(matrices: Array, vectors: Array) -> Array:
    """Each group's small matrix times its vector. XLA is slow at batches of tiny products."""
    if vectors.shape[-1] > FEW_TERMS:
        return jnp.einsum("...ij,...j->...i", matrices, vectors)
    return sum(
        (matrices[..., j] * vectors[..., None, j] for j in range(1, vectors.shape[-1])),
        matrices[..., 0] * vectors[..., :1],
    )


def with_effects(params: Params, roots: Roots, u: Effects) -> Params:
    return params._replace(effects=tuple(apply(root, part) for root, part in zip(roots, u, strict=True)))
