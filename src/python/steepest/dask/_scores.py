"""Scores as sums over the shards."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from steepest._base.estimator import require_fit
from steepest._base.types import Floats, Matrix, Vector
from steepest.dask._shards import Shard, Shards
from steepest.dask._types import CheckY, Data


def _weighted_sums(
    shard: Shard, model: BaseEstimator, measure: Callable[..., NDArray[Any]], *arguments: object
) -> Vector:
    return np.einsum("i,i...->...", shard.weights, measure(model, shard.X, shard.y, *arguments))


def scored_shards(
    model: BaseEstimator,
    X: Data,
    y: "Data | None" = None,
    weights: "Data | None" = None,
    check_y: CheckY | None = None,
) -> Shards:
    """Check the names of a frame's columns, which the shards do not keep."""
    require_fit(model, "n_features_in_")
    if hasattr(X, "columns") and hasattr(model, "feature_names_in_"):
        validate_data(model, getattr(X, "_meta", X), reset=False, skip_check_array=True)
    return Shards(X, y, weights, check_y)


def mean_over(
    shards: Shards, model: BaseEstimator, measure: Callable[..., NDArray[Any]], *arguments: object
) -> Floats:
    """Return the weighted mean of ``measure(model, X, y, *arguments)``, a value for each row."""
    local = model._shallow()
    vars(local).pop("feature_names_in_", None)
    return shards.total(_weighted_sums, local, measure, *arguments) / shards.weight


def explained_share(errors: Floats, spreads: Floats) -> float:
    """Return R², averaged over the targets, from their squared errors and squared deviations."""
    shares = np.where(spreads > 0, errors / (spreads + (spreads == 0)), errors > 0)
    return float(np.mean(1 - shares))


def log_densities(model: BaseEstimator, X: Matrix, y: None) -> Vector:
    return model.score_samples(X)


def mean_log_density(self: BaseEstimator, X: Data, y: object = None) -> float:
    """Return the mean log density of the rows.

    Parameters
    ----------
    X : Dask array or frame, or array-like, of shape (n_rows, n_features)
        The rows to score, with the columns of the fit.
    y : None
        Ignored.
    """
    return float(mean_over(scored_shards(self, X), self, log_densities))
