"""Estimators for Dask collections. Each block runs steepest's kernels, and only sums travel."""

from steepest.dask._hashing import HashingVectorizer
from steepest.dask._logistic import LogisticRegression
from steepest.dask._mixture import GaussianMixture
from steepest.dask._pca import PCA
from steepest.dask._reviews import ReviewClassifier, ReviewScorer
from steepest.dask._ridge import Ridge

__all__ = [
    "PCA",
    "GaussianMixture",
    "HashingVectorizer",
    "LogisticRegression",
    "ReviewClassifier",
    "ReviewScorer",
    "Ridge",
]
