"""The marginal likelihood of a model: its likelihood averaged over its prior.

jaxord's densities leave their constants out, so it is a ratio of two integrals of the samplers' own density: one with
the likelihood (`posterior_mass.py`) and one without (`prior_mass.py`). Whatever restricts the prior, such as the order
of the thresholds, is then in both.
"""

from jaxord.checks.evidence.results import BayesFactor, MarginalLikelihood, marginal_likelihood

__all__ = ["BayesFactor", "MarginalLikelihood", "marginal_likelihood"]
