"""Everything that depends on the version of JAX. Each entry says what goes wrong, and when to delete it.

They were found by measurement, and no upstream report of any of them is known.
"""

import functools
import math
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jaxlib.xla_client import get_topology_for_devices

from jaxord.runtime.devices import on_cpu

if TYPE_CHECKING:
    from jax.extend.core import JaxprEqn

UNSHARED_WORK = 100_000
"""Of a batch of factorisations, as the batch times the cube of the size. Up to this, one thread does it all."""
_sharing_threads = threading.Lock()


def may_deadlock(steps: Sequence["JaxprEqn"]) -> bool:
    """On a CPU, a large batch of factorisations is shared among XLA's threads, while one of those waits for it.

    If every thread is the one that waits, the process hangs. So such programs run one at a time.
    Delete it once JAX no longer blocks a thread of the pool on such a batch.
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
