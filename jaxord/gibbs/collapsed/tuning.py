"""Warm-up's constants. They set the sampler's speed and never its posterior.

Each names what to run after changing it: a benchmark (`python -m benchmarks NAME`), or a file in tests/gibbs/.
"""

import math
from typing import NamedTuple


class Tuning(NamedTuple):
    # The first guesses, which are all that a kernel has outside `gibbs.run`: test_embedding.py.
    heavy_share: float = 0.15
    """Of independent proposals that come from the t."""
    step_size: float = math.pi / 16
    """Of the Hamiltonian step: eight gradients to a quarter turn."""
    usual_draws: int = 1000
    """Of each chain: the run that `gibbs.adapt` compiles for."""

    # Pilot rounds of independent proposals: sampling:rare, sampling:wide and default-length.
    pilot_cost: int = 2**21
    """Row evaluations in a round, so that small data, which needs long pilots, gets them."""
    pilot_draws: tuple[int, int] = (500, 4000)
    """The least and the most in a round, over all chains."""
    rounds: tuple[int, int] = (3, 6)
    """How many are tried without progress, and how many at most."""
    enough_steps: float = 0.8
    """Steps needed per draw at which the rounds end."""
    progress: float = 0.8
    """A round has made progress if it multiplies the steps needed by less than this."""
    heavy_shares: tuple[float, ...] = (0.05, 0.15, 0.4, 0.8)
    """Those that a round chooses among."""

    # When independence steps are kept, without random effects: sampling:pneumo and test_hard_posteriors.py.
    affordable_steps: tuple[int, int] = (3, 32)
    """Per draw: for any model, and at most for a tiny one."""
    affordable_cost: int = 2**15
    """Row evaluations per draw that a tiny model may spend."""
    tiny_parameters: int = 4
    """In more dimensions, uneven weights mean that the pilot has not seen the worst."""
    uneven_steps: float = 0.7
    """A pilot misses the rarest heavy weights. So above this need, small data takes `margin` times the steps."""
    margin: int = 3

    # When they are kept in a mixed model: sampling:groups, sampling:crossed and test_mixed.py.
    mixed_steps: float = 4
    """The most per draw."""
    most_excess: float = 1.25
    """Of `Joint.excess`. A group with nearly all its units at one end has a long tail, which a pilot can miss."""
    mixed_acceptance: float = 0.4
    """Less means that the proposal misses part of the posterior, however the draws look."""

    # Windows of draws, for Hamiltonian steps and for mixed models: sampling:scores and test_hard_posteriors.py.
    learning_rates: tuple[float, ...] = (0.6, 0.3, 0.08)
    """Of the log step size, one for each window."""
    window: int = 100
    small_window: int = 300
    """Small data has the slowest tails, and can afford longer windows and one more step per draw."""
    small_rows: int = 2048
    small_parameters: int = 50
    step_margin: float = 1.4
    """Times the steps that a window shows to be needed, unless rounding them up gives fewer."""
    target_acceptance: float = 0.82
    step_size_range: tuple[float, float] = (0.005, 2)
    most_hamiltonian_steps: int = 16
    """Per draw."""


TUNING = Tuning()
