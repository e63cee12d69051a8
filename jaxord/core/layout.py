"""Where each block of parameters lies in a flat vector."""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.groups import split
from jaxord.core.params import BLOCKS, FIXED_BLOCKS, Params
from jaxord.runtime.tracing import namespace


class Layout(NamedTuple):
    shapes: Mapping[str, tuple[int, ...]]
    slices: Mapping[str, slice]
    num_fixed: int
    num_params: int

    def size(self, name: str) -> int:
        return math.prod(self.shapes[name])

    def positions(self, *names: str) -> np.ndarray:
        return np.concatenate([np.arange(self.num_params)[self.slices[name]] for name in names])

    def unflatten(self, flat: Any) -> Params:
        """A vector that ends after the fixed blocks leaves the others out."""
        blocks = BLOCKS if flat.shape[-1] > self.num_fixed else FIXED_BLOCKS
        parts = zip(blocks, split(flat, [self.size(block.name) for block in blocks]), strict=True)
        present = ((block.name, part) for block, part in parts if self.size(block.name) or not block.optional)
        return Params(**{name: part.reshape(flat.shape[:-1] + self.shapes[name]) for name, part in present})

    def map_cutpoints(self, values: Any, matrix: np.ndarray) -> Array:
        """With every run along the cutpoints multiplied by `matrix`. What follows the fixed blocks stays as it is."""
        runs: list[tuple[int, bool]] = []
        for block in FIXED_BLOCKS:
            *others, last = self.shapes[block.name]
            runs += [(last, block.axes[-1] == "cutpoint")] * math.prod(others)
        *parts, rest = split(values, [*(length for length, _ in runs), values.shape[-1]])
        matrix = matrix.astype(values.dtype)
        mapped = [part @ matrix if along else part for part, (_, along) in zip(parts, runs, strict=True)]
        joined: Array = namespace(values).concatenate([*mapped, rest], -1)
        return joined


@functools.lru_cache(maxsize=256)
def layout_of(**axis_sizes: int) -> Layout:
    shapes, slices, end = {}, {}, 0
    for block in BLOCKS:
        shapes[block.name] = tuple(axis_sizes[axis] for axis in block.axes)
        slices[block.name] = slice(end, end := end + math.prod(shapes[block.name]))
    return Layout(shapes, slices, slices[FIXED_BLOCKS[-1].name].stop, end)


def symmetric_matrix(parts: Mapping[tuple[str, str], Array]) -> Array:
    """From its part for each pair of blocks, in either order. It covers the blocks that have a part with themselves."""
    names = [block.name for block in BLOCKS if (block.name, block.name) in parts]
    return jnp.block([[parts[a, b] if (a, b) in parts else parts[b, a].T for b in names] for a in names])
