"""Runs stochastic gradient descent, and replaces or refuses steps that do not suit the data.

Steps that are too long need not overflow. So the final model is compared with the model of zeros,
whose objective the optimum cannot exceed.
"""

import contextlib
import dataclasses
import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from steepest._backends.sgd import Kind, Record, Rows, rows_of
from steepest._base.estimator import warn_unconverged
from steepest._base.monitor import DivergenceError, divergence
from steepest._base.types import Block, Matrix, Vector
from steepest._linalg.centred import subtract_row
from steepest.linear._sgd.columns import (
    Columns,
    has_unit_rows,
    has_usual_columns,
    is_own_sample,
    large_means,
    mean_row_square,
    mean_squares,
    measure_columns,
    without_empty_columns,
)
from steepest.linear._sgd.epochs import Sample, run_epochs
from steepest.linear._sgd.rescaled import Rescaled, constant_score
from steepest.linear._sgd.rows import arranged
from steepest.linear._sgd.settings import Settings
from steepest.linear._sgd.state import Descent


class LossLimits(NamedTuple):
    """How many times the loss of zeros brings a warning, and how many an error."""

    warning: float
    error: float


_REGRESSOR_LIMITS = LossLimits(2, 100)
# A classifier may be accurate with scores that are far too large, since it needs only their signs.
_CLASSIFIER_LIMITS = LossLimits(1e3, 1e9)
# One hard row in a small batch is no evidence, so a batch has the allowance of this many rows.
_LEAST_BATCH = 1000
# A stream's steps are fitted to a batch only if it has this many rows.
_TELLING_BATCH = 30
# The default schedules are made for weights near 1, and targets that lie about 1 from zero.
_USUAL_WEIGHTS = (0.5, 2.0)
_USUAL_TARGETS = (0.5, 5.0)
# A classifier that stops at a higher rate than this, as on few rows, is still jumping about.
_STEADY_RATE = 0.1
# On thousands of rows, a classifier's schedule stops after about this many epochs.
_USUAL_EPOCHS = 50
# Its schedule cannot settle if a step still moves a row's score by this many margins by then.
_WILD_STEP = 4
# Shorter rows, such as TF-IDF gives, are judged by their columns however few they are.
_LONG_ROW_SQUARE = 10
# Fitted steps can be trusted alone with at most this many columns, and this many rows for each.
_FEW_COLUMNS = 256
_ROWS_PER_COLUMN = 2
# A default schedule's model stands unless it loses by this share of a constant model's objective.
_NEAR_ENOUGH = 0.01
_QUADRATIC = (Kind.SQUARED_ERROR, Kind.SQUARED_EPSILON_INSENSITIVE, Kind.SQUARED_HINGE)
_SCALE = "Scale the columns of X, as StandardScaler or MaxAbsScaler does"


class Result(NamedTuple):
    state: Descent
    coef: Block
    intercept: Vector
    loss_curve: list[float]
    converged: bool
    # The loss as a multiple of that of zeros, if that calls for a warning.
    excess: float | None


@dataclasses.dataclass
class _Attempts:
    """The runs that one fit may make, each from the same start."""

    X: Matrix
    # As it was given, with any empty columns that X leaves out.
    X_whole: Matrix
    train: Sample
    held_out: Sample | None
    settings: Settings
    start: Descent
    given: bool

    def _allowed(self) -> float:
        """Return the loss that the user's own start has."""
        if not self.given:
            return 0.0
        A = rows_of(self.X, once=True)
        return float(self.train.losses(A, self.settings.loss, self.start.weights).sum())

    def _run(self, state: Descent) -> Result:
        allowed = self._allowed()
        X = subtract_row(self.X, state.offsets)
        A, train = arranged(X, self.train, self.settings, state.key)
        record = run_epochs(X, A, train, self.held_out, self.settings, state)
        return _checked_result(A, X.dtype, train, self.settings, state, record, allowed=allowed)

    @cached_property
    def _columns(self) -> Columns:
        return measure_columns(self.X, self.train.shares(), self.settings.fit_intercept)

    @cached_property
    def _rescaled(self) -> Result:
        train, settings = self.train, self.settings
        allowed = self._allowed()
        descent = Rescaled.fitted_to(self._columns, train, settings, self.start)
        record = descent.run(self.held_out)
        # The best weights are no worse than a constant model, but their mean may be.
        A = rows_of(self._columns.centred, once=True) if settings.average else None
        state = descent.state
        return _checked_result(A, self.X.dtype, train, settings, state, record, allowed=allowed)

    def _has_usual_columns(self) -> bool:
        if is_own_sample(self.X) and self.settings.fit_intercept:
            return self._columns.are_usual()
        return has_usual_columns(self.X)

    def _steps_needed(self) -> float:
        """Return how long the schedule must run to be trusted. It is infinite on unusual data."""
        train, settings = self.train, self.settings
        # With no tolerance the user has asked for so many epochs, and nothing claims convergence.
        if not settings.may_rescale or settings.tol is None:
            return 0
        if not (_has_usual_weights(train) and _has_usual_targets(train, settings)):
            return math.inf
        if train.is_classification and has_unit_rows(self.X_whole):
            return 0
        if not self._has_usual_columns():
            return math.inf
        alpha = settings.rates.alpha
        return (1 / _STEADY_RATE - alpha**0.25) / alpha if train.is_classification else 0

    def _has_wild_steps(self) -> bool:
        """Say whether the rows are too long for a classifier's schedule, as raw word counts are."""
        train, settings = self.train, self.settings
        if not (train.is_classification and settings.may_rescale and settings.tol is not None):
            return False
        last_rate = 1 / (settings.rates.alpha * _USUAL_EPOCHS * len(train.rows))
        square = mean_row_square(self.X)
        return square > _LONG_ROW_SQUARE and last_rate * square > _WILD_STEP

    def _trusts_fitted_steps(self) -> bool:
        """Say whether a run of them that converges leaves a hopeless schedule nothing to add."""
        if _has_few_columns(self.X_whole, self.train):
            return True
        # On such rows a regressor's schedule creeps for hundreds of epochs.
        return not self.train.is_classification and has_unit_rows(self.X_whole)

    def best(self) -> Result:
        """Follow the schedule, unless steps that are fitted to the data do better."""
        X, train, settings = self.X, self.train, self.settings
        is_wild = self._has_wild_steps()
        needed = math.inf if is_wild else self._steps_needed()
        is_hopeless = needed > _USUAL_EPOCHS * len(train.rows)
        if is_hopeless and settings.shuffle and (is_wild or self._trusts_fitted_steps()):
            # A user's loss may be undefined at the scores that fitted steps try.
            with contextlib.suppress(ValueError):
                if self._rescaled.converged and self._rescaled.excess is None:
                    return self._rescaled
        if needed == math.inf and train.is_classification and settings.shuffle:
            with contextlib.suppress(ValueError):
                if _is_near_zero(X, train, settings, self._rescaled):
                    return self._rescaled
        plain = self._run(self.start.copy_for(settings))
        if settings.may_rescale and (plain.excess is not None or plain.state.n_steps < needed):
            with contextlib.suppress(ValueError):
                return _better(X, train, settings, plain, self._rescaled)
        return plain

    def after_divergence(self) -> Result | None:
        """Return another run, if any may do better."""
        if self.settings.may_rescale:
            return self._rescaled
        # Columns far from zero make steps unstable whatever their spread. The intercept can absorb
        # their means, which changes the path but not the objective.
        n_rows = self.X.shape[0]
        shares = np.full(n_rows, 1 / n_rows)
        offsets = large_means(self.X, shares, mean_squares(self.X, shares))
        if not (self.settings.fit_intercept and offsets.any()):
            return None
        state = self.start.copy_for(self.settings)
        state.shift(offsets)
        return self._run(state)


def fit_all(
    X: Matrix,
    train: Sample,
    held_out: Sample | None,
    settings: Settings,
    start: Descent,
    given: bool,
) -> Result:
    """``given`` says that the user chose the start, so that a model no worse is acceptable."""
    used, X_used = without_empty_columns(X, start.weights[:, :-1]) or (None, X)
    if used is not None:
        start = start.moved_to(start.weights[:, used], start.weights[:, -1])
    attempts = _Attempts(X_used, X, train, held_out, settings, start, given)
    with np.errstate(over="ignore", invalid="ignore"):
        try:
            result = attempts.best()
        except DivergenceError as error:
            second = None
            with contextlib.suppress(DivergenceError):
                second = attempts.after_divergence()
            if second is None:
                raise _divergence(str(error), settings) from None
            result = second
    if used is not None:
        state = result.state.widened(used, X.shape[1])
        coef, intercept = state.coef_and_intercept(X.dtype)
        result = result._replace(state=state, coef=coef, intercept=intercept)
    if result.excess is None and settings.tol is not None and not result.converged:
        warn_unconverged(
            f"SGD was still improving after max_iter={settings.max_iter} epochs. Raise max_iter."
        )
    return _with_warning(result, settings)


def _has_few_columns(X: Matrix, train: Sample) -> bool:
    return bool(X.shape[1] <= min(_FEW_COLUMNS, len(train.rows) / _ROWS_PER_COLUMN))


def _has_usual_weights(sample: Sample) -> bool:
    low, high = _USUAL_WEIGHTS
    n_rows = len(sample.rows)
    return low * n_rows <= sample.total_weight and _mean_square(sample.weights) <= high**2


def _has_usual_targets(sample: Sample, settings: Settings) -> bool:
    is_quadratic = settings.loss.kind in _QUADRATIC
    if sample.is_classification:
        return not is_quadratic
    low, high = _USUAL_TARGETS
    variance = _mean_square(sample.targets - sample.mean_target)
    # A squared error's steps grow with the targets.
    unit_square = variance if is_quadratic else 1
    return low**2 <= variance and _mean_square(sample.targets) <= high**2 * unit_square


def _mean_square(values: Vector) -> float:
    return float(np.einsum("i,i", values, values)) / len(values)


def _objective(X: Matrix, train: Sample, settings: Settings, result: Result) -> float:
    weights = result.state.unshifted().weights
    losses = train.losses(rows_of(X, once=True), settings.loss, weights)
    penalties = settings.rule(train.rows).penalties(weights[:, :-1])
    return float(np.sum(losses + len(train.rows) * penalties))


def _margin(train: Sample, settings: Settings) -> float:
    """Return the difference between two objectives that is too small to matter."""
    centre = constant_score(train, settings)
    return _NEAR_ENOUGH * abs(float(train.constant_losses(settings.loss, centre).sum()))


def _is_near_zero(X: Matrix, train: Sample, settings: Settings, result: Result) -> bool:
    """Say whether no other run can do clearly better, as when the classes are separable."""
    # A user's loss may be negative.
    if settings.loss.kind == Kind.CUSTOM or not result.converged or result.excess is not None:
        return False
    return _objective(X, train, settings, result) <= _margin(train, settings)


def _better(X: Matrix, train: Sample, settings: Settings, plain: Result, other: Result) -> Result:
    """Return the ``other`` result, unless the ``plain`` one is about as good."""
    if plain.excess is not None or (other.converged and not plain.converged):
        return other
    excess = _objective(X, train, settings, plain) - _objective(X, train, settings, other)
    return plain if excess <= _margin(train, settings) else other


def fit_batch(X: Matrix, batch: Sample, settings: Settings, start: Descent) -> Result:
    """Run one epoch, with steps that are fitted to the batch if the present ones do not suit it."""
    result = try_batch(X, batch, settings, start)
    if result is not None:
        return result
    with np.errstate(over="ignore", invalid="ignore"):
        try:
            columns = measure_columns(X, batch.shares(), settings.fit_intercept)
            fitted = Rescaled.fitted_to(columns, batch, settings, start)
            result = _run_batch(X, batch, settings, fitted.state)
        except DivergenceError as error:
            raise _divergence(str(error), settings) from None
    return _with_warning(result, settings)


def try_batch(X: Matrix, batch: Sample, settings: Settings, start: Descent) -> Result | None:
    """Run one epoch with the present steps. Return None if they should be fitted to the batch."""
    n_weighted = np.count_nonzero(batch.task.row_weights)
    may_refit = settings.may_rescale and n_weighted >= _TELLING_BATCH
    with np.errstate(over="ignore", invalid="ignore"):
        try:
            result = _run_batch(X, batch, settings, start)
        except DivergenceError as error:
            if may_refit:
                return None
            raise _divergence(str(error), settings) from None
    if may_refit and result.excess is not None:
        return None
    return _with_warning(result, settings)


def _run_batch(X: Matrix, batch: Sample, settings: Settings, start: Descent) -> Result:
    settings = settings._replace(max_iter=1, tol=None)
    state = start.copy_for(settings)
    X_read = subtract_row(X, state.offsets)
    A = rows_of(X_read, once=True)
    if settings.may_rescale and state.scales is not None:
        record = Rescaled(X_read, batch, settings, state).run_batch()
    else:
        record = run_epochs(X_read, A, batch, None, settings, state)
    slack = max(_LEAST_BATCH / len(batch.rows), 1)
    return _checked_result(A, X.dtype, batch, settings, state, record, slack=slack)


def _checked_result(
    A: Rows | None,
    dtype: np.dtype,
    sample: Sample,
    settings: Settings,
    state: Descent,
    record: Record,
    *,
    allowed: float = 0.0,
    slack: float = 1.0,
) -> Result:
    """With no A, the loss is known not to be excessive."""
    coef, intercept = state.coef_and_intercept(dtype)
    # A weight that is not finite spoils any sum that it is in.
    if not all(math.isfinite(part.sum(dtype=np.float64)) for part in (coef, intercept)):
        raise DivergenceError("the weights overflowed")
    weight = sum(sample.total_weights.tolist())
    # A user's loss may be negative, and the perceptron's loss of zeros is zero.
    zero_loss = abs(sum(sample.constant_losses(settings.loss, 0.0).tolist()))
    if sample.is_classification:
        zero_loss = max(zero_loss, weight)
    state.zero_loss += zero_loss
    state.total_weight += weight
    usual = state.zero_loss * (weight / state.total_weight) if weight else 0.0
    baseline = max(zero_loss, usual, allowed)
    loss = 0.0 if A is None else sample.losses(A, settings.loss, state.best_weights()).sum()
    excess = float(loss / baseline) if baseline else 0.0
    limits = _CLASSIFIER_LIMITS if sample.is_classification else _REGRESSOR_LIMITS
    if excess > limits.error * slack:
        raise DivergenceError(f"its loss is {excess:.2g} times that of predicting zero")
    is_excessive = excess > limits.warning * slack
    curve, converged = record.loss_curve, record.converged
    return Result(state, coef, intercept, curve, converged, excess if is_excessive else None)


def _remedy(settings: Settings) -> str:
    shorter = "lower eta0"
    if settings.schedule == "optimal":
        shorter = "set learning_rate='adaptive' with a small eta0"
        if settings.loss.kind in _QUADRATIC:
            return (
                f"learning_rate='optimal' starts too fast for this loss. {_SCALE}, and {shorter}."
            )
    return f"{_SCALE}, or {shorter}."


def _divergence(evidence: str, settings: Settings) -> DivergenceError:
    return divergence("SGD", evidence, _remedy(settings))


def _with_warning(result: Result, settings: Settings) -> Result:
    if result.excess is not None:
        # No figure, so that Python shows the warning once for a loop of partial_fit.
        warn_unconverged(
            "SGD ended with a loss far above that of predicting zero, because its steps are too "
            f"long for the data. {_remedy(settings)}"
        )
    return result
