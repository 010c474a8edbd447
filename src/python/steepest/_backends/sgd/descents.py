"""The definitions of the two runs of epochs, over any backend's `sgd_epoch`."""

import itertools
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from steepest._backends.random import random_permutation, random_uniform
from steepest._backends.sgd import (
    Course,
    Decay,
    Loss,
    Models,
    Rates,
    RecordFields,
    Rescaling,
    Steps,
    Task,
)
from steepest._base.types import Block, Indices, Mask, Vector

# `sgd_epoch` on one matrix.
RunEpoch: TypeAlias = Callable[[Loss, Task, Steps, Models, Vector], Block]

# The adaptive schedule divides a rate by this, until it is no more than the floor.
_ADAPTIVE_DIVISOR = 5
_ADAPTIVE_FLOOR = 1e-6
# After this many epochs with no progress, a rescaled descent divides its rate by the divisor.
_RESCALED_PATIENCE = 2
_RESCALED_DIVISOR = 3


class _NotFiniteError(Exception):
    """Its arguments are the score and the target at which a model stopped."""


class _Progress:
    """Each model's least error, and the epochs in a row that have not bettered it by enough."""

    def __init__(self, n_models: int) -> None:
        self._least = np.full(n_models, np.inf)
        self.n_stalls = np.zeros(n_models, int)

    def judge(self, errors: Vector, tol: float) -> None:
        self.n_stalls = np.where(errors > self._least - tol, self.n_stalls + 1, 0)
        self._least = np.minimum(self._least, errors)


class _Descent:
    """What the two descents share. A model is active while its factor is not zero."""

    def __init__(
        self, run: RunEpoch, loss: Loss, task: Task, rule: Steps, models: Models, course: Course
    ) -> None:
        self.run = run
        self.loss = loss
        self.task = task
        self.rule = rule
        self.models = models
        self.course = course
        self.n_rows = len(rule.order)
        self.n_taken = course.n_taken
        self.factors = np.ones(len(models.weights))
        self.losses = np.zeros(len(models.weights))
        self.intercept_sums = np.zeros(len(models.weights))
        self.loss_curve: list[float] = []

    @property
    def active(self) -> Mask:
        return self.factors != 0

    def repeat(self, epoch: Callable[[], None]) -> RecordFields:
        failure = None
        try:
            while self.active.any() and len(self.loss_curve) < self.course.max_iter:
                epoch()
        except _NotFiniteError as error:
            failure = error.args[0], error.args[1]
        return self.loss_curve, self.intercept_sums.tolist(), not self.active.any(), failure

    def _pass(self, loss: Loss, task: Task, steps: Steps, models: Models) -> Block:
        outcomes = self.run(loss, task, steps, models, self.factors)
        for total, _, score, target in outcomes.tolist():
            if not np.isfinite(total):
                raise _NotFiniteError(score, target)
        return outcomes

    def step(self, steps: Steps) -> None:
        n_steps = len(steps.order)
        first_summed = min(max(self.course.average - 1 - self.n_taken, 0), n_steps)
        steps = steps._replace(first_summed=first_summed)
        outcomes = self._pass(self.loss, self.task, steps, self.models)
        self.losses[self.active] = outcomes[self.active, 0]
        self.intercept_sums[self.active] = outcomes[self.active, 1]
        if self.course.average:
            self.course.n_summed[self.active] += n_steps - first_summed
        self.n_taken += n_steps

    def _total_losses(self, loss: Loss, task: Task, rows: Indices, weights: Block) -> Vector:
        standing_still = Steps(rows, np.zeros(len(rows)))
        return self._pass(loss, task, standing_still, Models.plain(weights))[:, 0]

    def measure_losses(self) -> None:
        totals = self._total_losses(self.loss, self.task, self.rule.order, self.models.weights)
        self.losses[self.active] = totals[self.active]

    def held_out_errors(self) -> Vector:
        """Score each model's averaged weights or, if it has none yet, its latest."""
        assert self.course.held_out is not None
        loss, row_weights, rows, divisors = self.course.held_out
        weights = self.models.weights.copy()
        for model in np.flatnonzero(self.course.n_summed):
            weights[model] = self.models.sums[model] / self.course.n_summed[model]
        task = Task(self.task.targets, row_weights, self.task.classes, np.ones(len(weights)))
        return self._total_losses(loss, task, rows, weights) / divisors

    def objectives(self, scales: Vector | float) -> Vector:
        return self.losses + self.n_rows * self.rule.penalties(self.models.weights[:, :-1] / scales)

    def note_mean_loss(self, counted: Mask) -> None:
        mean = float(self.losses[counted].sum() / self.course.total_weights[counted].sum())
        self.loss_curve.append(mean)
        if self.course.report is not None:
            self.course.report(mean)

    def shuffled_places(self) -> Indices:
        """Return the places of the training rows, as runs of neighbours in a random order."""
        length = self.course.run_length
        if length == 0:
            return np.arange(self.n_rows)
        runs = random_permutation(self.course.key, self.n_taken, -(-self.n_rows // length))
        places = (runs[:, None] * length + np.arange(length)).ravel()
        return places[places < self.n_rows]


def descend(
    run: RunEpoch, loss: Loss, task: Task, rule: Steps, models: Models, course: Course, rates: Rates
) -> RecordFields:
    """Follow a schedule. A model that stalls is stopped or, on the adaptive one, slowed."""
    descent = _Descent(run, loss, task, rule, models, course)
    progress = _Progress(len(models.weights))

    def epoch() -> None:
        order = rule.order[descent.shuffled_places()]
        descent.step(rule._replace(order=order, rates=rates.after(descent.n_taken, len(order))))
        descent.note_mean_loss(descent.active)
        if course.tol is None:
            return
        if course.held_out is None:
            progress.judge(descent.objectives(1.0) / course.total_weights, course.tol)
        else:
            progress.judge(descent.held_out_errors(), course.tol)
        stalled = progress.n_stalls >= course.patience
        progress.n_stalls[stalled] = 0
        factors = descent.factors[stalled]
        slows = (rates.decay == Decay.ADAPTIVE) & (rates.eta0 * factors > _ADAPTIVE_FLOOR)
        descent.factors[stalled] = np.where(slows, factors / _ADAPTIVE_DIVISOR, 0)

    return descent.repeat(epoch)


def _rescaled_epoch(descent: _Descent, plan: Rescaling) -> None:
    """Draw each row about as often as its chance says. Charge the penalty after each stretch."""
    rule, n_rows = descent.rule, descent.n_rows
    points = (np.arange(n_rows) + random_uniform(descent.course.key, descent.n_taken, 1)) / n_rows
    drawn = np.searchsorted(plan.bounds[:-1], points * plan.bounds[-1])[descent.shuffled_places()]
    coef = descent.models.weights[:, :-1]
    cuts = n_rows * np.arange(plan.n_stretches + 1) // plan.n_stretches
    for begin, end in itertools.pairwise(cuts):
        places = drawn[begin:end]
        rates = plan.corrections[places]
        descent.step(rule._replace(order=rule.order[places], rates=rates, l1=0.0, l2=0.0))
        lengths = len(places) * descent.factors[:, None] / plan.scales
        if rule.l1:
            coef -= coef.clip(-rule.l1 * lengths, rule.l1 * lengths)
        coef /= 1 + lengths * rule.l2 / plan.scales
    descent.measure_losses()
    descent.note_mean_loss(np.ones(len(coef), bool))


class _Standings:
    """Each model's best weights, to which it goes back at a lower rate when its progress stops."""

    def __init__(self, descent: _Descent, plan: Rescaling) -> None:
        descent.measure_losses()
        self._descent = descent
        self._plan = plan
        self.best = descent.models.weights.copy()
        self._lowest = descent.objectives(plan.scales)
        self._n_stalls = np.zeros(len(self.best), int)
        self._n_stalls_at_rate = np.zeros(len(self.best), int)
        self._is_slowest = np.zeros(len(self.best), bool)
        self._held_out = _Progress(len(self.best))

    def judge(self) -> None:
        descent, plan, course = self._descent, self._plan, self._descent.course
        weights, rates = descent.models.weights, descent.factors
        tol = course.tol or 0.0
        reached = descent.objectives(plan.scales)
        improved = reached < self._lowest - tol * (np.abs(self._lowest) + plan.negligible)
        if course.held_out is not None:
            self._held_out.judge(descent.held_out_errors(), tol)
            improved &= self._held_out.n_stalls < course.patience
        better = descent.active & (reached < self._lowest)
        self.best[better] = weights[better]
        self._lowest[better] = reached[better]
        self._n_stalls = np.where(improved, 0, self._n_stalls + 1)
        self._n_stalls_at_rate = np.where(improved, 0, self._n_stalls_at_rate + 1)
        patience = min(_RESCALED_PATIENCE, course.patience)
        stalled = descent.active & (self._n_stalls_at_rate >= patience)
        self._n_stalls_at_rate[stalled] = 0
        weights[stalled] = self.best[stalled]
        self._is_slowest |= stalled & (rates / _RESCALED_DIVISOR < plan.last_rate)
        rates[stalled] = np.maximum(rates[stalled] / _RESCALED_DIVISOR, plan.last_rate)
        if course.tol is not None:
            may_stop = self._is_slowest | (self._lowest < plan.near_zero)
            rates[may_stop & (self._n_stalls >= course.patience)] = 0


def descend_rescaled(
    run: RunEpoch,
    loss: Loss,
    task: Task,
    rule: Steps,
    models: Models,
    course: Course,
    plan: Rescaling,
) -> RecordFields:
    """Step each model at a rate of its own, on columns that have been divided by their scales."""
    descent = _Descent(run, loss, task, rule, models, course)
    descent.factors[:] = plan.first_rate
    standings: _Standings | None = None

    def epoch() -> None:
        nonlocal standings
        if len(plan.negligible) and standings is None:
            standings = _Standings(descent, plan)
        _rescaled_epoch(descent, plan)
        if standings is not None:
            standings.judge()

    record = descent.repeat(epoch)
    if standings is not None:
        models.weights[:] = standings.best
    return record
