"""Whether a design can tell its random terms' variances apart, and whether one set of terms holds another.

The covariance of the units' latent values is linear in the random terms' variances and covariances: each adds a known
pattern, beside the noise's identity matrix. They can be estimated just if those patterns are linearly independent.
"""

from collections.abc import Sequence
from itertools import combinations, combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from jaxord.core.groups import Factor, Groups, lies_within
from jaxord.core.problem import Problem
from jaxord.errors import InputError, listing
from jaxord.frames.design import Matrix
from jaxord.frames.grouping import Grouping
from jaxord.frames.validation.identifiability import check_columns

_LEAST_EIGENVALUE = 1e-11


class _Terms(NamedTuple):
    codes: NDArray[np.int32]
    design: Matrix
    """Orthonormal within each block, so that neither units, origin nor coding matter."""
    pairs: NDArray[np.intp]
    """(parameters, 2): the two columns of each variance or covariance."""

    @staticmethod
    def of(codes: Any, design: Matrix, blocks: tuple[int, ...]) -> "_Terms":
        parts = np.split(design, np.cumsum(blocks)[:-1], axis=1)
        pairs = [(j, j) for j in range(design.shape[1])] + Factor(0, blocks, False).pairs
        return _Terms(codes, np.hstack([np.linalg.qr(part)[0] for part in parts]), np.array(pairs))


class Nesting(NamedTuple):
    holds: bool
    on_boundary: bool
    """Whether the larger model needs some variance to be zero, to become the smaller."""


def check_variances(
    groupings: Sequence[Grouping], groups: Sequence[Groups], weights: Matrix, fixed: Matrix, scales: Matrix
) -> None:
    if not groupings:
        return
    used = np.flatnonzero(weights)
    units, fixed, factors = _units(weights[used]), fixed[used], []
    for grouping, each in zip(groupings, groups, strict=True):
        codes, design = np.asarray(each.codes)[used], np.asarray(each.design)[used]
        _check_terms(grouping, codes, design, units, fixed)
        factors.append(_Terms.of(codes, design, grouping.blocks))
    for (one, a), (other, b) in combinations(zip(groupings, factors, strict=True), 2):
        if set(one.terms) & set(other.terms) and lies_within(a.codes, b.codes) and lies_within(b.codes, a.codes):
            raise InputError(f"'{one.name}' and '{other.name}' are the same groups, so keep one of them.")
    if sum(len(factor.pairs) for factor in factors) > 1 or scales.shape[1]:
        _check_patterns(groupings, factors, units, scales[used])


def random_nesting(small: Problem, small_rows: Any, large: Problem, large_rows: Any) -> Nesting:
    """Whether one model's random terms can reproduce another's, however each is coded. The rows pair the two up."""
    own, other = (
        [
            _Terms.of(np.asarray(codes)[rows], np.asarray(design)[rows], factor.blocks)
            for codes, design, factor in zip(each.rows.codes, each.rows.designs, each.factors, strict=True)
        ]
        for each, rows in ((small, small_rows), (large, large_rows))
    )
    if not (own and other):
        return Nesting(not own, bool(other))
    units = _units(np.asarray(small.weights)[small_rows])
    mine, cross, theirs = (
        np.block([[_inner_products(a, b, units) for b in right] for a in left])
        for left, right in ((own, own), (other, own), (other, other))
    )
    mixtures = np.linalg.lstsq(theirs, cross, rcond=None)[0]
    holds = np.allclose((mixtures * cross).sum(0), np.diag(mine), rtol=1e-8, atol=0)

    # The larger model's covariances, when the smaller's are the identity.
    values = mixtures @ np.concatenate([terms.pairs[:, 0] == terms.pairs[:, 1] for terms in own])
    spectra: list[float] = []
    for terms, part in zip(other, np.split(values, np.cumsum([len(t.pairs) for t in other])[:-1]), strict=True):
        matrix = np.zeros((terms.design.shape[1],) * 2)
        matrix[*terms.pairs.T] = part
        spectra.extend(np.linalg.eigvalsh(matrix + matrix.T))
    return Nesting(holds, bool(min(spectra) < 1e-6 * max(spectra)))


def _units(weights: Matrix) -> Matrix:
    """However small its weight, a row is an observation. More than two copies of one show nothing new."""
    return weights.clip(1, 2)


def _check_terms(grouping: Grouping, codes: Any, design: Matrix, units: Matrix, fixed: Matrix) -> None:
    name, terms = grouping.name, grouping.terms
    if (count := len(np.unique(codes))) < 2:
        raise InputError(f"'{name}' has 1 group, and a variance between groups needs at least 2.")
    if np.bincount(codes, units).max() <= 1:
        raise InputError(f"'{name}' has one observation per group, so its variance cannot be told from noise.")
    if len(set(terms)) < len(terms):
        raise InputError(f"The formula gives '{name}' the same random term twice: {listing(terms)}.")
    if grouping.designs[0].intercept:
        check_columns(design[:, 1:], units, [f"{term}|{name}" for term in terms[1:]])
    elif (empty := ~design.any(0)).any():
        raise InputError(f"The random term '{terms[empty.argmax()]}|{name}' is zero in every row that counts.")
    for term, column in zip(terms, design.T, strict=True):
        if count <= fixed.shape[1] + 1 and _explains(fixed, codes, column):
            what = name if term == "Intercept" else f"{name}:{term}"
            raise InputError(f"'{what}' is a fixed effect too, which leaves nothing for its variance. Keep one.")

    blocks = np.split(design / np.abs(design).max(0), np.cumsum(grouping.blocks)[:-1], axis=1)
    if any(np.linalg.matrix_rank(block) < block.shape[1] for block in blocks):
        raise InputError(f"The random terms of '{name}' are collinear: {listing(terms)}. Remove one of them.")


def _explains(fixed: Matrix, codes: NDArray[np.int32], term: Matrix) -> bool:
    columns = (codes[:, None] == np.unique(codes)) * (term / np.abs(term).max())[:, None]
    columns, basis = columns - columns.mean(0), np.linalg.qr(fixed - fixed.mean(0))[0]
    return bool(np.abs(columns - basis @ (basis.T @ columns)).max() < 1e-6)


def _check_patterns(groupings: Sequence[Grouping], factors: list[_Terms], units: Matrix, scales: Matrix) -> None:
    """By the rank of the patterns' inner products, which need only sums over groups."""
    noise = np.linalg.qr(np.column_stack([np.ones(len(units)), scales - scales.mean(0)]))[0]
    blocks: dict[tuple[int, int], Matrix] = {(-1, -1): noise.T @ (units[:, None] * noise)}
    for f, (_, design, pairs) in enumerate(factors):
        blocks[-1, f] = np.array([(design.T @ ((units * part)[:, None] * design))[*pairs.T] for part in noise.T])
    for f, g in combinations_with_replacement(range(len(factors)), 2):
        blocks[f, g] = _inner_products(factors[f], factors[g], units)
    order = range(-1, len(factors))
    gram = np.block([[blocks[f, g] if f <= g else blocks[g, f].T for g in order] for f in order])

    sizes = np.sqrt(np.maximum(np.diag(gram), 1e-14 * gram.max()))
    values, vectors = np.linalg.eigh(gram / np.outer(sizes, sizes))
    if values[0] > _LEAST_EIGENVALUE:
        return
    owner = np.repeat(order, [noise.shape[1], *(len(factor.pairs) for factor in factors)])
    involved = set(owner[np.abs(vectors[:, 0]) > 1e-4])
    raise _unidentified([(groupings[f], factors[f]) for f in sorted(involved - {-1})], with_noise=-1 in involved)


def _inner_products(first: _Terms, second: _Terms, units: Matrix) -> Matrix:
    cell = pd.factorize(first.codes.astype(np.int64) * (second.codes.max() + 1) + second.codes)[0]
    totals = sparse.csr_array((units, (cell, np.arange(len(cell)))))
    cross = np.stack([totals @ (column[:, None] * second.design) for column in first.design.T], 1)
    moments = np.tensordot(cross, cross, (0, 0))
    (a, b), (c, d) = first.pairs.T[:, :, None], second.pairs.T[:, None, :]
    return np.asarray((moments[a, c, b, d] + moments[a, d, b, c]) / 2)


def _unidentified(involved: list[tuple[Grouping, _Terms]], with_noise: bool) -> InputError:
    what = " and ".join(f"{listing(grouping.terms)} by '{grouping.name}'" for grouping, _ in involved)
    if with_noise:
        return InputError(
            f"The variances of {what} cannot be told from noise: a group has too few observations for its random "
            "terms. Remove a random slope."
        )
    return InputError(
        f"The design cannot tell apart the variances and correlations of {what}. The usual cause is a random slope "
        "that never varies within a group: remove it, or write (0 + g || group) for one variance at each level of g."
    )
