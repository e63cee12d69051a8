"""Everything that depends on the version of JAX. Each entry says what goes wrong, and when to delete it.

They were found by measurement, and no upstream report of any of them is known.
"""

import functools
import math
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import jax
import jax.numpy as jnp
from jaxlib.xla_client import get_topology_for_devices

from jaxord.runtime.devices import on_cpu

if TYPE_CHECKING:
    from jax.extend.core import JaxprEqn

T = TypeVar("T")

HAS_OLDER_EMITTERS = jax.__version_info__ < (0, 11)
"""XLA still has its older code generator, which takes half as long, or a fifth unoptimised, for slower code.

Delete it, and the options that it guards, once JAX 0.11 is required.
"""


def has_scalar_logarithms(dtype: Any) -> bool:
    """On a CPU, XLA takes double-precision logarithms one at a time, which was half of the likelihood's time.

    Delete it, and the series in `distributions/logarithms.py`, once JAX 0.12 is required.
    """
    return jax.__version_info__ < (0, 12) and dtype == jnp.float64 and on_cpu()


def needs_narrow_vectors(steps: Sequence["JaxprEqn"]) -> bool:
    """XLA's arctangent is wrong on 512-bit vectors. Delete it once JAX 0.12 is required."""
    return jax.__version_info__ < (0, 12) and any(step.primitive.name in ("atan", "atan2") for step in steps)


def computed_once(values: T) -> T:
    """The same arrays, in memory. XLA would otherwise compute them again inside each loop that reads them.

    Before JAX 0.12 it drops a barrier before it fuses loops, but it cannot fuse through a branch. Once that version
    is required, this is `optimization_barrier`.
    """
    kept: T
    if jax.__version_info__ >= (0, 12) or not on_cpu():
        kept = jax.lax.optimization_barrier(values)
    else:
        always = jax.lax.optimization_barrier(True)
        kept = jax.lax.cond(always, lambda: values, lambda: jax.tree.map(jnp.zeros_like, values))
    return kept


UNSHARED_WORK = 100_000
"""Of a batch of factorisations, as the batch times the cube of the size. Up to this, one thread does it all."""
_sharing_threads = threading.Lock()


def may_deadlock(steps: Sequence["JaxprEqn"]) -> bool:
    """On a CPU, a large batch of factorisations is shared among XLA's threads, while one of those waits for it.

    If every thread is the one that waits, the process hangs, as was seen on JAX 0.10.2. So such programs run one at a
    time. Delete it once the oldest JAX required no longer blocks a thread of the pool on such a batch.
    """
    return any(map(_waits_for_threads, steps))


def run_alone(program: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    with _sharing_threads:
        return jax.block_until_ready(program(arguments))


def _waits_for_threads(step: "JaxprEqn") -> bool:
    if step.primitive.name not in ("cholesky", "eigh", "lu", "triangular_solve") or not on_cpu():
        return False
    *batch, size, _ = step.invars[0].aval.shape  # type: ignore[attr-defined]
    return math.prod(batch) > 1 and bool(math.prod(batch) * size**3 > UNSHARED_WORK)


@functools.cache
def link_lapack(device: Any) -> None:
    """JAX looks up LAPACK's routines when it first lowers one, and a loaded program would crash without them.

    Delete it once `deserialize_and_load` does that itself.
    """
    jax.jit(jax.lax.linalg.cholesky).lower(jax.ShapeDtypeStruct((2, 2), jnp.float32))


def processor_of(device: Any) -> int:
    """The fingerprint by which JAX's own cache tells machines apart. Use a public call, once there is one."""
    return int(get_topology_for_devices([device]).fingerprint())
