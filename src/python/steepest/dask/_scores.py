"""Scores as sums over the shards."""

from typing import Any

import numpy as np

from steepest._estimator import require_fit
from steepest._types import Vector
from steepest.dask._shards import Shard, Shards


def _weighted_sums(shard: Shard, model: Any, measure: Any, *arguments: Any) -> Vector:
    return np.einsum("i,i...->...", shard.weights, measure(model, shard.X, shard.y, *arguments))


def mean_over(shards: Shards, model: Any, measure: Any, *arguments: Any) -> Any:
    """Return the weighted mean of ``measure(model, X, y, *arguments)``, a value for each row."""
    require_fit(model, "n_features_in_")
    local = model._shallow()
    vars(local).pop("feature_names_in_", None)
    return shards.total(_weighted_sums, local, measure, *arguments) / shards.weight


def log_densities(model: Any, X: Any, y: None) -> Vector:
    return model.score_samples(X)


def mean_log_density(model: Any, X: Any, y: Any = None) -> float:
    """Return the mean log density of the rows."""
    return float(mean_over(Shards(X), model, log_densities))
