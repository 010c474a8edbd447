"""Stochastic gradient descent whose steps are fitted to the scale of the data.

The objective is the user's. The steps are taken on centred and scaled columns, where each
coefficient has a penalty of its own, which is charged after every few hundred rows. A row is drawn
more often, for a shorter step, the heavier or longer it is, so that none can throw the model off.
"""

import contextlib
import math
from typing import Self

import numpy as np

from steepest._backends.sgd import Kind, Loss, Models, Record, Rescaling
from steepest._base.monitor import DivergenceError
from steepest._base.types import Block, Matrix, Vector
from steepest.linear._sgd.columns import Columns, count_entries, row_squares, scaled
from steepest.linear._sgd.epochs import Sample, descend
from steepest.linear._sgd.rows import float64_rows
from steepest.linear._sgd.settings import Settings
from steepest.linear._sgd.state import Descent

# The share of a typical row's squared error that a step removes: at first, and in a stream.
_FIRST_STEP = 0.25
_STREAM_STEP = 0.025
# With more columns than rows, a step on one row disturbs the others little.
_FIRST_WIDE_STEP = 1.0
# Where the slope is bounded, a step that is too long cannot run away, so the first is longer.
_LONG_FIRST_STEPS = {Kind.HINGE: 2.0, Kind.LOG_LOSS: 2.0, Kind.MODIFIED_HUBER: 1.0}
# A stretch is the rows between two charges of the penalty. Charging it late is a bias, unless all
# the steps of a stretch are this short together.
_LAST_STRETCH = 0.02
_LEAST_STRETCH = 256
_MAX_STRETCHES = 64
# A charge visits every coefficient, so a stretch has at least this many entries for each.
_ENTRIES_PER_CHARGE = 4
# Progress below tol times this share of a constant model's objective does not count.
_NEGLIGIBLE = 1e-3
_NEGLIGIBLE_TO_CLASSIFIER = 0.5
# Below tol times this multiple of that objective, a lower rate has little left to gain.
_NEAR_ZERO = 10
# Centring leaves at most this share of a constant column, as rounding.
_ROUNDING = 1e-13
_LOG_LOSS_CURVATURE = 0.25


def constant_score(sample: Sample, settings: Settings) -> float:
    """Return the mean target for a regressor, and for a classifier the score of no opinion."""
    if settings.fit_intercept and not sample.is_classification:
        return sample.mean_target
    return 0.0


def _inverse_curvature(sample: Sample, settings: Settings) -> float:
    """Return about one over the loss's curvature, for errors as large as the targets' spread."""
    if sample.is_classification:
        return 1 / _LOG_LOSS_CURVATURE if settings.loss.kind == Kind.LOG_LOSS else 1.0
    if settings.loss.kind == Kind.SQUARED_ERROR:
        return 1.0
    centre = constant_score(sample, settings)
    (squares,) = sample.constant_losses(Loss(Kind.SQUARED_ERROR), centre)
    (losses,) = sample.constant_losses(settings.loss, centre)
    return float(squares / losses) if squares > 0 and losses > 0 else 1.0


class Rescaled:
    """The rows as a state's scales make them. Its models' weights are in the same units."""

    @classmethod
    def fitted_to(
        cls, columns: Columns, sample: Sample, settings: Settings, start: Descent
    ) -> Self:
        """Copy the models into a state whose offsets, scales and rate suit these rows."""
        offsets, centred, sizes = columns
        state = (start if start.is_plain else start.unshifted()).copy_for(settings)
        state.shift(offsets)
        mean_weight = sample.total_weight / len(sample.rows)
        inverse_curvature = _inverse_curvature(sample, settings) / mean_weight
        # What rounding leaves of a constant column must not be magnified.
        distances = np.abs(offsets)
        sizes = np.where(sizes > _ROUNDING * distances, sizes, 1 + distances)
        state.scales = np.hypot(sizes, math.sqrt(settings.l2 * inverse_curvature))
        rescaled = cls(centred, sample, settings, state)
        state.rate = _STREAM_STEP * inverse_curvature / rescaled._mean_square
        return rescaled

    def __init__(self, centred: Matrix, sample: Sample, settings: Settings, state: Descent) -> None:
        assert state.scales is not None
        self._sample = sample
        self._settings = settings
        self.state = state
        self._scales = state.scales
        self._units = np.concatenate([state.scales, [1.0]])
        X_scaled = scaled(centred, state.scales)
        self._A = float64_rows(X_scaled)
        n_rows = len(sample.rows)
        # The intercept has a column of ones.
        squares = row_squares(X_scaled)[sample.rows] + settings.fit_intercept
        weighted = float((squares * sample.weights).sum())
        self._mean_square = weighted / sample.total_weight if weighted else 1.0
        chances = sample.weights * (squares + self._mean_square)
        self._bounds = chances.cumsum()
        # The kernel multiplies by a row's weight, and these undo the chance of drawing it.
        self._corrections = np.divide(
            self._bounds[-1] / n_rows, chances, out=np.zeros(n_rows), where=chances > 0
        )
        self._n_stretches = 1
        if n_rows >= 2 * _LEAST_STRETCH:
            affordable = count_entries(X_scaled) // (_ENTRIES_PER_CHARGE * centred.shape[1])
            self._n_stretches = max(min(n_rows // _LEAST_STRETCH, affordable, _MAX_STRETCHES), 1)
        self._weights = state.weights * self._units

    def _objectives(self, weights: Block) -> Vector:
        sample = self._sample
        penalties = self._settings.rule(sample.rows).penalties(weights[:, :-1] / self._scales)
        return sample.losses(self._A, self._settings.loss, weights) + len(sample.rows) * penalties

    def _plan(self, first_rate: float, last_rate: float) -> Rescaling:
        return Rescaling(
            self._scales, self._bounds, self._corrections, self._n_stretches, first_rate, last_rate
        )

    def _descend(self, held_out: Sample | None, plan: Rescaling) -> Record:
        sample, settings, state = self._sample, self._settings, self.state
        models = Models.plain(self._weights)
        if settings.average:
            models = models._replace(sums=state.sums * self._units)
        rule = settings.rule(sample.rows)
        record = descend(self._A, sample, held_out, settings, state, rule, models, plan)
        state.weights = models.weights / self._units
        if settings.average:
            state.sums = models.sums / self._units
        return record

    def run_batch(self) -> Record:
        """Run at the state's own rate."""
        return self._descend(None, self._plan(self.state.rate, self.state.rate))

    def _start_no_worse_than_constant(self) -> Vector:
        """Replace each model that a constant one beats. Return the constant ones' objectives."""
        score = constant_score(self._sample, self._settings)
        objectives = self._sample.constant_losses(self._settings.loss, score)
        if not np.count_nonzero(self._weights):
            self._weights[:, -1] = score
            return objectives
        useless = np.ones(len(objectives), bool)
        with contextlib.suppress(DivergenceError):
            useless = self._objectives(self._weights) >= objectives
        self._weights[useless] = 0
        self._weights[useless, -1] = score
        return objectives

    def _first_step(self) -> float:
        kind = self._settings.loss.kind
        # An average would keep the noise of long steps.
        if self._settings.average:
            return _FIRST_STEP
        if kind == Kind.SQUARED_ERROR and len(self._scales) > len(self._bounds):
            return _FIRST_WIDE_STEP
        return _LONG_FIRST_STEPS.get(kind, _FIRST_STEP)

    def _first_and_last_rate(self) -> tuple[float, float]:
        whole_step = self.state.rate / _STREAM_STEP
        stretch = max(len(self._bounds) / self._n_stretches, _LEAST_STRETCH)
        return whole_step * self._first_step(), whole_step * _LAST_STRETCH / stretch

    def run(self, held_out: Sample | None) -> Record:
        """Lower each model's rate whenever its progress stops. Keep the best weights of each."""
        settings = self._settings
        objectives = np.abs(self._start_no_worse_than_constant())
        negligible = _NEGLIGIBLE * objectives
        near_zero = np.full(len(objectives), -np.inf)
        # A user's loss may be negative.
        if self._sample.is_classification and settings.loss.kind != Kind.CUSTOM:
            # To predict the larger side alone does this much better than to have no opinion.
            objectives = objectives * 2 * self._sample.smaller_shares
            negligible = np.maximum(negligible, _NEGLIGIBLE_TO_CLASSIFIER * objectives)
            near_zero = _NEAR_ZERO * (settings.tol or 0) * objectives
        plan = self._plan(*self._first_and_last_rate())
        return self._descend(held_out, plan._replace(negligible=negligible, near_zero=near_zero))
