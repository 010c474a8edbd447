"""Rows to learn from, and a run of epochs over them."""

import math
from functools import cached_property

import numpy as np

from steepest._backends.sgd import (
    Course,
    HeldOut,
    Kind,
    Loss,
    Models,
    Rates,
    Record,
    Rescaling,
    Rows,
    Steps,
    Task,
    sgd_descend,
    sgd_epoch,
)
from steepest._base.monitor import Monitor
from steepest._base.types import Block, Indices, Matrix, Vector
from steepest.linear._sgd.columns import row_squares
from steepest.linear._sgd.losses import total_losses
from steepest.linear._sgd.settings import Settings
from steepest.linear._sgd.state import Descent

# A classifier's intercept is its mean over the last of this many parts of an epoch.
_EPOCH_PARTS = 10
_TINY = np.finfo(np.float64).tiny


class Sample:
    """Some rows of the data, and what to learn from them.

    If the rows are in a random order already, a shuffle may keep ``run_length`` of them together.
    """

    def __init__(self, task: Task, rows: Indices, run_length: int = 1) -> None:
        self.task = task
        self.rows = rows
        self.run_length = run_length
        self.is_classification = len(task.classes) > 0
        self.n_models = max(len(task.classes), 1)
        self.weights = task.row_weights[rows]
        self.targets = task.targets[rows]
        self.total_weight = float(self.weights.sum())
        self._constant_losses: dict[tuple[Loss, float], Vector] = {}

    def shares(self) -> Vector:
        """Return the part of the whole weight that each row of the data has."""
        shares = np.zeros(len(self.task.targets))
        shares[self.rows] = self.weights / self.total_weight
        return shares

    @cached_property
    def mean_target(self) -> float:
        return float((self.targets * self.weights).sum() / self.total_weight)

    @cached_property
    def total_weights(self) -> Vector:
        """The total weight of the rows, as each model weighs them."""
        if not self.is_classification:
            return np.array([self.total_weight])
        return self.total_weight + (self.task.class_weights - 1) * self._class_totals

    @cached_property
    def _class_totals(self) -> Vector:
        classes = self.task.classes.astype(int)
        return np.bincount(self.targets.astype(int), self.weights, classes[-1] + 1)[classes]

    @property
    def smaller_shares(self) -> Vector:
        """For each classifier, the share of the weight that its class or the rest has, if less."""
        own = self.task.class_weights * self._class_totals / np.maximum(self.total_weights, _TINY)
        return np.minimum(own, 1 - own)

    def losses(self, A: Rows, loss: Loss, weights: Block) -> Vector:
        """Return each model's weighted sum of losses, from an epoch at a rate of zero."""
        steps = Steps(self.rows, np.zeros(len(self.rows)))
        factors = np.ones(len(weights))
        outcomes = sgd_epoch(A, loss, self.task, steps, Models.plain(weights), factors)
        totals = outcomes[:, 0]
        return totals if math.isfinite(sum(totals.tolist())) else total_losses(loss, outcomes)

    def constant_losses(self, loss: Loss, score: float) -> Vector:
        """Return the same for models that give every row one score."""
        if (loss, score) not in self._constant_losses:
            no_columns = np.empty((len(self.task.targets), 0))
            weights = np.full((self.n_models, 1), score)
            self._constant_losses[loss, score] = self.losses(no_columns, loss, weights)
        return self._constant_losses[loss, score]


def run_epochs(
    X: Matrix,
    A: Rows,
    train: Sample,
    held_out: Sample | None,
    settings: Settings,
    state: Descent,
) -> Record:
    """Follow the schedule in place. A is X as the kernels read it."""
    rule = settings.rule(train.rows)
    if settings.passive:
        rule = rule._replace(passive=settings.passive, row_squares=row_squares(X))
    if train.is_classification and settings.shuffle and settings.fit_intercept:
        # Every step moves the intercept, so beside small or rare features it jumps about, and costs
        # accuracy. In a shuffled order the jumps are noise, which a mean removes.
        rule = rule._replace(n_tail=len(train.rows) // _EPOCH_PARTS)
    record = descend(A, train, held_out, settings, state, rule, state.models, settings.rates)
    if rule.n_tail:
        state.steadying = np.divide(record.intercept_sums, rule.n_tail) - state.weights[:, -1]
    return record


def descend(
    A: Rows,
    train: Sample,
    held_out: Sample | None,
    settings: Settings,
    state: Descent,
    rule: Steps,
    models: Models,
    plan: Rates | Rescaling,
) -> Record:
    """Step the models until each has stopped, and count the steps in the state."""
    with Monitor(settings.verbose, "SGD", "epochs", total=settings.max_iter) as monitor:

        def report(loss: float) -> None:
            monitor.record(loss)
            monitor.advance()

        course = Course(
            key=state.key,
            n_taken=state.n_steps,
            run_length=train.run_length if settings.shuffle else 0,
            average=settings.average,
            n_summed=state.n_summed,
            max_iter=settings.max_iter,
            tol=settings.tol,
            patience=settings.patience,
            total_weights=np.maximum(train.total_weights, _TINY),
            held_out=None if held_out is None else _scoring(held_out),
            report=report if settings.verbose else None,
        )
        record = sgd_descend(A, settings.loss, train.task, rule, models, course, plan)
    if record.failure is not None:
        total_losses(settings.loss, np.array([[np.nan, 0, *record.failure]]))
    state.n_steps += len(record.loss_curve) * len(train.rows)
    return record


def _scoring(held_out: Sample) -> HeldOut:
    """The error is one minus the accuracy of each classifier, or one minus the regressor's R^2."""
    loss, divisors = Loss(Kind.MISTAKE), held_out.total_weights
    if not held_out.is_classification:
        loss = Loss(Kind.SQUARED_ERROR)
        spread = held_out.constant_losses(loss, held_out.mean_target)
        divisors = spread if spread.any() else divisors
    return HeldOut(loss, held_out.task.row_weights, held_out.rows, divisors)
