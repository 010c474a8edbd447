"""Plots of what a penalty does."""

from collections.abc import Collection
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_classifier

from steepest._base.estimator import require_fit
from steepest._base.parameters import check_integer, check_numbers, refusal
from steepest._base.types import Block, Indices, MatrixLike
from steepest.plot._axes import add_legend, axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DEFAULT_PENALTIES = np.logspace(-3, 3, 19)
_LEAST_SIZE = 1e-300


def _penalty_name(estimator: BaseEstimator) -> str:
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    # A logistic regression has both, and refuses to have both set.
    if isinstance(parameters.get("C"), Real) and parameters.get("alpha", 1) == 1:
        return "C"
    if "alpha" in parameters:
        return "alpha"
    raise refusal("estimator", "a linear model with the parameter C or alpha", estimator)


def _largest_columns(path: Block, n: int) -> Indices:
    """Compare sizes at each penalty, so that a coefficient that enters early is among them."""
    sizes = np.abs(path)
    shares = sizes / np.maximum(sizes.max(axis=1, keepdims=True), _LEAST_SIZE)
    return np.argsort(-shares.sum(axis=0), kind="stable")[:n]


def _coefficient_names(
    model: BaseEstimator, features: Collection[object] | None, places: Indices
) -> list[str]:
    """Name the entries at these places of the flattened ``coef_``."""
    n_outputs, n_features = np.atleast_2d(model.coef_).shape
    if features is None:
        features = getattr(model, "feature_names_in_", range(n_features))
    features = list(features)
    if len(features) != n_features:
        raise ValueError(f"feature_names has {len(features)} names for {n_features} columns.")
    outputs = getattr(model, "classes_", range(n_outputs))
    names = []
    for place in places.tolist():
        output, feature = divmod(place, n_features)
        suffix = f": {outputs[output]}" if n_outputs > 1 else ""
        names.append(f"{features[feature]}{suffix}")
    return names


def regularization_path(
    estimator: BaseEstimator,
    X: MatrixLike,
    y: ArrayLike,
    values: ArrayLike | None = None,
    *,
    n: int = 10,
    feature_names: Collection[object] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Fit a copy of a linear model at each penalty, and draw its largest coefficients.

    Parameters
    ----------
    estimator : estimator
        A linear model with the parameter ``C`` or ``alpha``.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows to learn from.
    y : array-like
        The targets.
    values : array of float, optional
        The values of that parameter. By default 19, from 0.001 to 1,000.
    n : int
        How many coefficients to draw.
    feature_names : list of str, optional
        By default the names of the columns of X, or their numbers.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    name = _penalty_name(estimator)
    grid = _DEFAULT_PENALTIES if values is None else np.sort(check_numbers("values", values, "()"))
    n = check_integer("n", n)
    model = clone(estimator)
    rows = []
    for value in grid:
        model.set_params(**{name: value}).fit(X, y)
        if not hasattr(model, "coef_"):
            raise refusal("estimator", "a linear model, with coef_", estimator)
        # A copy, since a warm start may write over its coefficients.
        rows.append(np.array(model.coef_).ravel())
    path = np.array(rows)
    drawn = _largest_columns(path, n)
    names = _coefficient_names(model, feature_names, drawn)
    ax = axes(ax)
    lines = ax.plot(grid, path[:, drawn])
    add_legend(ax, lines, names)
    ax.set(xscale="log", xlabel=name, ylabel="coefficient")
    return ax


def alpha_search(model: BaseEstimator, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the held-out quality of each alpha that a review model or `RidgeCV` tried.

    Parameters
    ----------
    model : fitted review scorer or classifier, or RidgeCV
        A model whose fit searched for alpha.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    require_fit(model, "classes_" if is_classifier(model) else "alpha_")
    if not hasattr(model, "alphas_"):
        raise ValueError("model has no record of a search. Fit it with alpha='auto'.")
    has_errors = hasattr(model, "cv_errors_")
    order = np.argsort(model.alphas_)
    ax = axes(ax)
    quality = model.cv_errors_ if has_errors else model.cv_scores_
    ax.plot(model.alphas_[order], quality[order], "o-")
    for alpha in np.unique(model.alpha_):
        ax.axvline(alpha, color="grey", linestyle="--", label=f"chosen: {alpha:.3g}")
    ax.set(xscale="log", xlabel="alpha")
    error = "error" if is_classifier(model) else "mean squared error"
    ax.set_ylabel(f"held-out {error}" if has_errors else "held-out score")
    ax.legend()
    return ax
