"""An epoch of stochastic gradient descent, for users."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from steepest._backends import sgd as kernels
from steepest._base.monitor import DivergenceError, divergence
from steepest._base.parameters import check_number
from steepest._base.types import Indices, MatrixLike, Vector, contiguous
from steepest._validation.arrays import real_view, shaped
from steepest._validation.data import check_matrix, check_targets
from steepest.linear._sgd.losses import check_loss, total_losses


def sgd_epoch(
    X: MatrixLike,
    y: ArrayLike,
    coef: ArrayLike,
    intercept: float | None = None,
    *,
    learning_rate: ArrayLike,
    loss: str | tuple[Callable[..., float], Callable[..., float]] = "squared_error",
    epsilon: float = 0.1,
    alpha: float = 0.0,
    order: ArrayLike | None = None,
) -> tuple[Vector, float | None, float]:
    """Take a step of stochastic gradient descent on each row. No argument is changed.

    With ``slope`` the derivative of the loss at the prediction ``x @ coef + intercept``, a step
    sets ``coef`` to ``max(1 - rate * alpha, 0) * coef - rate * slope * x``, and takes
    ``rate * slope`` from the intercept.

    Parameters
    ----------
    X : array or SciPy sparse matrix
        The rows to learn from.
    y : array
        The target of each row. A classifier's loss needs -1 and 1.
    coef : array
        The weight of each column at the start.
    intercept : float or None
        None is a model with no intercept.
    learning_rate : float or array
        One rate, or one for each step.
    loss : str or (value, derivative)
        As for `steepest.linear.SGDClassifier`.
    epsilon : float
        The width of the Huber and epsilon-insensitive losses.
    alpha : float
        The strength of the penalty ``alpha * |coef|^2 / 2``.
    order : array of int or None
        The row of each step. Rows may repeat or be left out. None is each row in turn.

    Returns
    -------
    coef : ndarray of float64
        The weights after the last step.
    intercept : float or None
        The intercept after the last step, or None if the model has none.
    loss : float
        The mean loss, with each row's taken just before its step.

    Raises
    ------
    ValueError
        If an argument is wrong, or the steps overflow.

    Examples
    --------
    >>> sgd_epoch([[1, 0], [0, 2]], [2, 4], [0, 0], learning_rate=0.25)
    (array([0.5, 2. ]), None, 5.0)
    """
    matrix = check_matrix("X", X)
    n_rows, n_columns = matrix.shape
    targets = contiguous(check_targets(y, n_rows, several=False), np.float64)
    checked_loss = check_loss(loss, epsilon)
    if checked_loss.kind >= kernels.Kind.HINGE and (np.abs(targets) != 1).any():
        raise ValueError(f"y must hold only -1 and 1 for loss={loss!r}.")
    fit_intercept = intercept is not None
    start = check_number("intercept", intercept, -math.inf, ends="()") if fit_intercept else 0.0
    weights = np.append(shaped("coef", coef, (n_columns,)), start)
    rows = np.arange(n_rows) if order is None else _check_order(order, n_rows)
    rates = _check_rates(learning_rate, len(rows))
    steps = kernels.Steps(rows, rates, l2=check_number("alpha", alpha), fit_intercept=fit_intercept)
    task = kernels.Task(targets, np.ones(n_rows))
    models = kernels.Models.plain(weights[None])
    A = kernels.rows_of(matrix, once=True)
    outcomes = kernels.sgd_epoch(A, checked_loss, task, steps, models, np.ones(1))
    try:
        (total,) = total_losses(checked_loss, outcomes)
    except DivergenceError as evidence:
        raise _diverged(str(evidence)) from None
    if not np.isfinite(weights).all():
        raise _diverged("the weights overflowed")
    new_intercept = float(weights[-1]) if fit_intercept else None
    return weights[:-1], new_intercept, float(total / len(rows))


def _diverged(evidence: str) -> DivergenceError:
    return divergence("The epoch", evidence, "Scale the columns of X, or lower learning_rate.")


def _check_rates(learning_rate: ArrayLike, n_steps: int) -> Vector:
    if real_view("learning_rate", learning_rate).ndim == 0:
        return np.full(n_steps, check_number("learning_rate", learning_rate))
    rates = shaped("learning_rate", learning_rate, (n_steps,))
    if rates.min() < 0:
        raise ValueError(f"learning_rate is negative at step {rates.argmin()}.")
    return rates


def _check_order(order: ArrayLike, n_rows: int) -> Indices:
    rows = real_view("order", order)
    if rows.ndim != 1 or not rows.size or rows.dtype.kind not in "iu":
        raise ValueError("order must be a vector of one integer or more.")
    if rows.min() < 0 or rows.max() >= n_rows:
        raise ValueError(f"order must hold rows of X, from 0 to {n_rows - 1}.")
    # A copy, so that another thread cannot send the kernel out of bounds.
    return rows.astype(np.int64)
