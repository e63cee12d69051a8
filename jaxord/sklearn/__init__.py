"""Ordinal regression for scikit-learn, which is an extra: `pip install "jaxord[sklearn]"`."""

from jaxord.sklearn.classifier import OrdinalClassifier
from jaxord.sklearn.scoring import rps_scorer

__all__ = ["OrdinalClassifier", "rps_scorer"]
