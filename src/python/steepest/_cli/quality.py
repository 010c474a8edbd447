"""Says how well a model does on reviews that it did not learn from."""

import math
from typing import Any

import numpy as np
from scipy.special import stdtrit
from sklearn.base import clone

from steepest._types import Vector
from steepest.generalization import holdout_interval
from steepest.kernels.random import random_permutation
from steepest.text import ReviewClassifier


def describe_scorer(model: Any, scores: Vector) -> str:
    """From the folds of the search for alpha. They share data, so the interval is approximate."""
    judged = ~np.isnan(model.cv_predictions_)
    unit = np.ptp(scores) or 1
    squares = ((model.cv_predictions_ - scores)[judged] / unit) ** 2
    mean, count = squares.mean(), len(squares)
    margin = stdtrit(count - 1, 0.975) * squares.std(ddof=1) / math.sqrt(count)
    error, low, high = unit * np.sqrt(np.clip([mean, mean - margin, mean + margin], 0, 1))
    return (
        f"Held-out RMSE {error:.4g} (95% interval about {low:.4g} to {high:.4g}), "
        f"R2 {1 - mean / ((scores / unit).var() or 1):.3f}."
    )


def describe_classifier(model: ReviewClassifier, texts: list[str], labels: Vector) -> str:
    """Fit a second model to four fifths of the reviews, and count its errors on the rest."""
    order = random_permutation(0, 0, len(texts))
    test, train = np.split(order, [len(order) // 5])
    try:
        trial = clone(model).fit([texts[i] for i in train], labels[train])
        n_errors = int((trial.predict([texts[i] for i in test]) != labels[test]).sum())
    except ValueError:
        return "There are too few reviews to hold any out."
    return _accuracy(n_errors, len(test))


def describe_sample(model: Any) -> str:
    """From the folds of a hashed model's search, which saw only a sample."""
    targets = model.cv_targets_
    if hasattr(model, "classes_"):
        quality = _accuracy(int((model.cv_predictions_ != targets).sum()), len(targets))
    else:
        quality = describe_scorer(model, targets)
    return f"{quality} That is of models that learnt from a sample of {len(targets):,}."


def _accuracy(n_errors: int, count: int) -> str:
    low, high = holdout_interval(n_errors, count)
    return (
        f"Held-out accuracy {1 - n_errors / count:.3f} "
        f"(95% interval {1 - high:.3f} to {1 - low:.3f}) on {count:,} reviews."
    )
