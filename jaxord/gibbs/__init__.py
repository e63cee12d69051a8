"""Gibbs samplers: pure `init` and `step` functions, scanned over draws and vmapped over chains."""

from jaxord.gibbs import steps
from jaxord.gibbs.adaptation import adapt
from jaxord.gibbs.collapsed.kernel import Blocked, blocked
from jaxord.gibbs.composition import Sweep, SweepState, sweep
from jaxord.gibbs.conjugate.kernel import AlbertChib, albert_chib
from jaxord.gibbs.driver import run
from jaxord.gibbs.state import Continued, Info, State

__all__ = [
    "AlbertChib",
    "Blocked",
    "Continued",
    "Info",
    "State",
    "Sweep",
    "SweepState",
    "adapt",
    "albert_chib",
    "blocked",
    "run",
    "steps",
    "sweep",
]
