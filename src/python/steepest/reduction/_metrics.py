"""Distances under any of scikit-learn's metrics."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import pairwise_distances

from steepest._base.parameters import refusal
from steepest._base.types import Block, Matrix
from steepest._validation.arrays import finite_array
from steepest.reduction._base import as_dense

# The most points for a method that keeps the distance of every pair, at eight bytes each.
MAX_PAIRWISE = 30_000


Metric: TypeAlias = str | Callable[..., float]
MetricParams: TypeAlias = dict[str, object]


def check_metric(metric: object, params: object) -> tuple[Metric, MetricParams]:
    """Return the metric and its parameters, with every name for Euclid's as "euclidean"."""
    if not (isinstance(metric, str) or callable(metric)):
        raise refusal("metric", "the name of a metric, or a function", metric)
    if not isinstance(params, dict | None):
        raise refusal("metric_params", "a dict or None", params)
    params = dict(params or {})
    if metric == "minkowski" and params.keys() <= {"p"}:
        power = params.get("p", 2)
        if power == 1:
            return "manhattan", {}
        if power == 2:
            return "euclidean", {}
    if metric == "mahalanobis" and params.keys() == {"V"}:
        return metric, {"VI": _inverse_covariance(params["V"])}
    if params and metric in ("euclidean", "l2", "cosine", "precomputed"):
        raise ValueError(f"metric_params do not go with metric={metric!r}.")
    if metric == "l2":
        return "euclidean", {}
    return metric, params


def _inverse_covariance(covariance: object) -> Block:
    try:
        return np.linalg.inv(finite_array("metric_params['V']", covariance))
    except np.linalg.LinAlgError:
        raise refusal("metric_params['V']", "a matrix with an inverse", covariance) from None


def check_pairwise(n_points: int, remedy: str) -> None:
    if n_points > MAX_PAIRWISE:
        raise ValueError(
            f"X has {n_points:,} rows, and keeping all pairs allows {MAX_PAIRWISE:,}. {remedy}"
        )


def distances(X: Matrix, Y: Matrix, metric: Metric, params: MetricParams) -> Block:
    """Return the float64 distances from the rows of X to those of Y."""
    if metric == "precomputed":
        return as_dense(X).astype(np.float64)
    # Some metrics take their parameters from the data, but only if both sides are one array.
    is_same = Y is X
    X = X.astype(np.float64, copy=False)
    Y = X if is_same else Y.astype(np.float64, copy=False)
    if metric == "euclidean" and isinstance(X, np.ndarray) and isinstance(Y, np.ndarray):
        # Far from the origin, |x|^2 - 2 x.y + |y|^2 would lose its digits.
        origin = Y[0]
        X = X - origin
        Y = Y - origin
    try:
        found = pairwise_distances(_with_short_indices(X), _with_short_indices(Y), metric, **params)
    except TypeError as error:
        raise ValueError(f"metric: {error}") from None
    if not (np.isfinite(found).all() and found.min() >= 0):
        raise ValueError(
            "metric gives a distance between rows of X that is negative or not finite."
        )
    return found


def _with_short_indices(X: Matrix) -> Matrix:
    """scikit-learn's Manhattan distance takes no others."""
    if isinstance(X, np.ndarray) or X.nnz >= 2**31:
        return X
    parts = X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return sp.csr_array(parts, X.shape).sorted_indices()
