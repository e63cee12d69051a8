"""Faults to plant in the samplers, to show that the tests can fail."""

import jax
import jax.numpy as jnp
import pytest

from jaxord.gibbs.collapsed import effects, gaps, independence
from jaxord.gibbs.conjugate import coefficients
from jaxord.inference.coordinates import Coordinates
from jaxord.runtime import programs


def drop_the_jacobian(monkeypatch):
    right = Coordinates.to_params

    def to_params(*arguments):
        params, log_jacobian = right(*arguments)
        return params, jnp.where(log_jacobian == -jnp.inf, -jnp.inf, 0 * log_jacobian)

    monkeypatch.setattr(Coordinates, "to_params", to_params)


FAULTS = {
    "a dropped Jacobian": drop_the_jacobian,
    "no proposal density in the ratio": lambda m: m.setattr(
        independence, "_log_weight", lambda _, __, s: s.log_density
    ),
    "no proposal density in the effects' ratio": lambda m: m.setattr(
        effects, "log_mixture", lambda z, _: 0 * z[..., 0]
    ),
    "no proposal density in the gaps' ratio": lambda m: m.setattr(
        gaps, "log_proposal", lambda spans, fractions: 0 * spans.sums(fractions[1:])
    ),
    "no prior ratio in the conjugate step": lambda m: m.setattr(
        coefficients, "metropolis", lambda _, __, new, ___: new
    ),
}


def forget_compiled_code():
    programs.forget_all()
    jax.clear_caches()


@pytest.fixture
def plant(monkeypatch):
    def plant(fault):
        FAULTS[fault](monkeypatch)
        forget_compiled_code()

    yield plant
    forget_compiled_code()
