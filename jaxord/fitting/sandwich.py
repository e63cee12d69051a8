"""Errors from how the estimate moves with each cluster's weight: robust ones, and those of a survey's design.

If m_g is the estimate's derivative in cluster g's weight, the covariance is the sum of m_g m_g'. That is the sandwich
H^-1 (sum of s_g s_g') H^-1 of the clusters' scores s_g (Liang and Zeger, 1986).
"""

import numpy as np

from jaxord.errors import InputError, warn
from jaxord.fitting.clusters import count_clusters, degrees_of_freedom, holds_all, outermost_factor
from jaxord.fitting.preparation import prepare
from jaxord.fitting.refitting import Settings, cluster_derivatives, weight_derivatives
from jaxord.frames import ModelFrame
from jaxord.frames.survey import SurveyDesign
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.propagation import Asymptotic

_FEW_CLUSTERS = 20


def robust_errors(
    frame: ModelFrame, estimate: Floats, settings: Settings, cluster: str | None
) -> tuple[Asymptotic, str]:
    """With the factor G / (G - 1) for G clusters; and a description."""
    cluster, df = cluster or outermost_factor(frame), None
    if cluster is None and not frame.groupings:
        problem, count = prepare(frame).problem, frame.units
        moves = weight_derivatives(problem, np.eye(len(estimate)), settings) * np.sqrt(problem.weights)[:, None]
    elif cluster is not None and holds_all(frame, codes := frame.units_by(cluster)[0]):
        count, df = count_clusters(frame, codes), degrees_of_freedom(frame, codes)
        moves = cluster_derivatives(frame.problem, codes, settings)
    else:
        raise InputError("Robust errors need independent clusters, so every grouping factor must lie within them.")
    if count < 2:
        raise InputError(f"Robust errors need at least 2 clusters, and there is {count}.")
    if count < _FEW_CLUSTERS:
        warn(f"Robust errors from {count} clusters are themselves noisy. A random intercept for them is more precise.")
    errors = Asymptotic(estimate, _root(moves) * np.sqrt(count / (count - 1)), df)
    return errors, f"robust errors from {count:,} {f'clusters of {cluster}' if cluster else 'units'}"


def design_errors(
    frame: ModelFrame, design: SurveyDesign, estimate: Floats, settings: Settings
) -> tuple[Asymptotic, str]:
    """Taylor linearisation (Binder, 1983): each cluster's move, about the mean of its stratum."""
    prepared = prepare(frame)
    by_row = weight_derivatives(prepared.problem, np.eye(len(estimate)), settings)
    moves = prepared.by_observation(by_row) * frame.response.weight[:, None]
    totals = np.column_stack([np.bincount(design.cluster, column) for column in moves.T])
    errors = Asymptotic(estimate, _root(design.deviations(totals)), design.df)
    return errors, f"design-based errors on {design.df:,} degrees of freedom"


def _root(moves: Floats) -> Floats:
    return np.transpose(np.linalg.qr(moves, mode="r"))
