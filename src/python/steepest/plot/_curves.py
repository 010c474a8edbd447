"""Plots of progress, by iteration or by the amount of data."""

from collections.abc import Callable, Mapping, Sized
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult
from sklearn import model_selection
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_consistent_length

from steepest._base.estimator import require_fit
from steepest._base.parameters import check_number, refusal
from steepest._base.types import Indices, Vector
from steepest._validation.copies import first_copies
from steepest._validation.splits import check_scoring
from steepest.plot._axes import add_band, add_legend, axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _history(run: object) -> Vector:
    values = np.asarray(getattr(run, "history", getattr(run, "loss_curve_", run)))
    if values.ndim != 1 or values.dtype.kind not in "iuf" or not np.isfinite(values).any():
        raise refusal(
            "runs", "a result of minimize, a fitted model with loss_curve_, or numbers", run
        )
    return values


def convergence(runs: object, *, minimum: float | None = None, ax: "Axes | None" = None) -> "Axes":
    """Draw how far the objective is above its minimum, at each iteration.

    Parameters
    ----------
    runs : result, model, array-like or dict
        A result of `steepest.optimize.minimize`, a fitted model with ``loss_curve_``, a list of
        values, or a dict from names to any of these. For results of `steepest.mdp.solve`, it
        draws the error bound.
    minimum : float, optional
        By default the least value that any run reached.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    names = []
    listed = [runs]
    if isinstance(runs, Mapping) and runs and not isinstance(runs, OptimizeResult):
        names = list(runs)
        listed = list(runs.values())
    histories = [_history(run) for run in listed]
    are_bounds = all(hasattr(run, "error_bound") for run in listed)
    if minimum is not None:
        minimum = check_number("minimum", minimum, -np.inf, ends="()")
    elif are_bounds:
        minimum = 0.0
    else:
        minimum = min(float(history[np.isfinite(history)].min()) for history in histories)
    ax = axes(ax)
    lines = []
    for history in histories:
        lines += ax.plot(np.where(history > minimum, history - minimum, np.nan))
    if any((history > minimum).any() for history in histories):
        ax.set_yscale("log")
    ax.set(
        xlabel="iteration", ylabel="error bound" if are_bounds else "objective above the minimum"
    )
    if names:
        add_legend(ax, lines, names)
    return ax


def _folds(
    estimator: BaseEstimator, X: Sized, y: ArrayLike | None, cv: object
) -> list[tuple[Indices, Indices]]:
    """Split the different rows at random, and send each copy after its original."""
    check_consistent_length(X, y)
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
    targets = np.zeros(n_rows) if y is None else np.asarray(y)
    firsts = first_copies([X], targets.reshape(n_rows, -1))
    originals = np.unique(firsts)
    ordered = model_selection.check_cv(cv, targets[originals], classifier=is_classifier(estimator))
    shuffled = type(ordered)(ordered.n_splits, shuffle=True, random_state=0)
    folds = []
    for _, test in shuffled.split(originals, targets[originals]):
        held_out = np.isin(firsts, originals[test])
        folds.append((np.flatnonzero(~held_out), np.flatnonzero(held_out)))
    # scikit-learn takes the sizes from the first fold, and labels a shorter fold with them too.
    return sorted(folds, key=lambda fold: len(fold[0]))


def learning_curve(
    estimator: BaseEstimator,
    X: Sized,
    y: ArrayLike | None,
    *,
    train_sizes: ArrayLike = (0.1, 0.2, 0.4, 0.7, 1.0),
    cv: object = None,
    scoring: str | Callable[..., float] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Fit copies of an estimator to more and more rows, and draw their scores.

    A line is the mean of the folds, on the training rows or the held-out ones, and a band is their
    standard deviation.

    Parameters
    ----------
    estimator : estimator
        The model to copy. It is not fitted itself.
    X, y : array-like
        The rows and their targets, as the estimator takes them.
    train_sizes : array-like
        Shares of the training rows, or numbers of them.
    cv : int, splitter or iterable of splits, optional
        With a number of folds, or None for five, the rows are shuffled and copies share a fold.
    scoring : str or callable, optional
        As in scikit-learn. By default the estimator's own score.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    if cv is None or isinstance(cv, Integral):
        cv = _folds(estimator, X, y, cv)
    sizes, train_scores, test_scores = model_selection.learning_curve(
        estimator,
        X,
        y,
        train_sizes=train_sizes,
        cv=cv,
        scoring=check_scoring(scoring),
        shuffle=True,
        random_state=0,
        error_score="raise",
    )
    ax = axes(ax)
    add_band(ax, sizes, train_scores.T, "training", "o-")
    add_band(ax, sizes, test_scores.T, "held out", "o-")
    ax.set(xlabel="training rows", ylabel=scoring if isinstance(scoring, str) else "score")
    ax.legend()
    return ax


def loss_curves(model: BaseEstimator, *, ax: "Axes | None" = None) -> "Axes":
    """Draw a model's training loss in each epoch, and any held-out or discriminator's loss.

    Parameters
    ----------
    model : estimator
        A fitted model with ``loss_curve_``.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    require_fit(model, "loss_curve_")
    ax = axes(ax)
    end = len(model.loss_curve_) + 1
    discriminator = getattr(model, "discriminator_loss_curve_", None)
    curves = {
        "generator" if discriminator else "training": model.loss_curve_,
        "discriminator": discriminator,
        "held out": getattr(model, "validation_loss_curve_", None),
    }
    for name, curve in curves.items():
        if curve:
            ax.plot(range(end - len(curve), end), curve, ".-", label=name)
    ax.set(xlabel="epoch", ylabel="loss")
    ax.locator_params(axis="x", integer=True)
    ax.legend()
    return ax
