"""The epochs of a fit, and when to stop them."""

import functools
import math
from typing import TYPE_CHECKING

import numpy as np

from steepest._backends.neural.memory import PARAMETERS
from steepest._backends.neural.plan import Goal
from steepest._backends.random import random_permutation
from steepest._base.estimator import warn_unconverged
from steepest._base.monitor import DivergenceError, Monitor, divergence
from steepest._base.types import Floats, Indices, Matrix, Vector
from steepest.neural._batches import kernel_form
from steepest.neural._holdout import split_rows
from steepest.neural._scaling import Scaling
from steepest.neural._settings import Settings, optimizer_of, schedule_ends
from steepest.neural._state import Progress
from steepest.neural._training import Training

if TYPE_CHECKING:
    from steepest.neural._base import NeuralModel

_ADAPTIVE_DIVISOR = 5
_ADAPTIVE_FLOOR = 1e-6  # of the rate
# A loss above this share of a constant prediction's means that nothing has been learnt.
_NOTHING_LEARNT = 0.99
_LEAST_LOSS = 1e-12  # of a constant prediction, where y itself is not constant
_USUAL_TOL = 1e-4  # a larger one is the user's wish to stop early, learnt or not
# On few rows an epoch is a step or two, so a young network far from a good fit needs less gain.
_YOUNG_STEPS = 2000
_POOR_FIT = 0.5  # as a share of a constant prediction's loss
_YOUNG_TOL_SHARE = 0.01
# With a rare class, every loss is small. Below this loss of a constant, tol shrinks with it.
_USUAL_LOSS = 0.25
# Shuffles and dropout draw from different streams of the key.
_SHUFFLES = 0x5851F42D4C957F2D


def shuffled_order(progress: Progress, n_rows: int) -> Indices:
    """Return the order of the rows in the next epoch."""
    return random_permutation(progress.key ^ _SHUFFLES, progress.n_epochs << 32, n_rows)


class Trainer(Training):
    """Trains by epochs of small batches."""

    def __init__(
        self, model: "NeuralModel", X: Matrix, goal: Goal, settings: Settings, scaling: Scaling
    ) -> None:
        super().__init__(model, X, goal, settings, scaling)
        self._optimizer = optimizer_of(settings.rule, settings.alpha)
        self._state.use_rule(self._optimizer.update.kind)
        if settings.held_out:
            seed = self._state.progress.key % 2**32
            self._rows, self._held = split_rows(
                X, goal, settings.held_out, seed, self._task.classes
            )
            self._held_X = kernel_form(X[self._held], self._state)
        self._total_weight = float(goal.weights[self._rows].sum())
        self._plan_batches()
        self._best_arrays: tuple[Floats, ...] = ()
        self._best_score = -math.inf
        self._loss_at_best_score = self._least_held_loss = math.inf
        self._start_curves()

    def _plan_batches(self) -> None:
        n_rows = len(self._rows)
        self._batch_size = min(self._settings.batch_size, n_rows)
        self._state.require_batch_of(self._batch_size)
        self._n_batches = -(-n_rows // self._batch_size)
        # The statistics of a small last batch are noise, so it joins the one before.
        rest = n_rows % self._batch_size
        self._joins_last = 0 < rest <= self._batch_size / 2 and self._state.normalizes_over_rows
        if self._joins_last:
            self._n_batches -= 1

    def _start_curves(self) -> None:
        """Begin the records of a fit, or copy those of the fit that this one goes on from."""
        model = self._model
        model.t_ = getattr(model, "t_", 0)
        self._earlier_losses = getattr(model, "loss_curve_", [])
        self._best_loss = min(self._earlier_losses, default=math.inf)
        if self._settings.held_out:
            self._scores = list(getattr(model, "validation_scores_", None) or [])
            self._held_losses = list(getattr(model, "validation_loss_curve_", None) or [])
            model.validation_scores_ = self._scores
            model.validation_loss_curve_ = self._held_losses
            model.best_validation_score_ = self._best_score
            model.best_loss_ = None
        else:
            model.validation_scores_ = model.validation_loss_curve_ = None
            model.best_validation_score_ = None
            model.best_loss_ = self._best_loss

    @functools.cached_property
    def _constant_loss(self) -> float:
        targets = self._targets[self._rows]
        weights = self._goal.weights[self._rows]
        return self._task.constant_loss(targets, weights) * self._per_output

    def _steps(self, rows: Indices, batch_size: int, rates: Vector) -> Vector:
        """Return the weighted sum of the losses, and the sum of the penalties."""
        progress = self._state.progress
        first_step = progress.n_steps
        progress.n_steps += len(rates)
        arguments = self._goal, self._optimizer, rows, batch_size, rates, first_step, progress.key
        return np.array(self._state.engine.train(self._X, *arguments))

    def _epoch(self, first_step: int, horizon: int | None) -> None:
        model = self._model
        progress = self._state.progress
        rows = self._rows
        if self._settings.shuffle:
            rows = rows[shuffled_order(progress, len(rows))]
        rates = self._settings.rule._rates(first_step, self._n_batches, horizon)
        if progress.rate_factor != 1 or self._settings.power:
            rates = rates * progress.rate_factor / (model.t_ + 1) ** self._settings.power
        if self._joins_last:
            cut = (self._n_batches - 1) * self._batch_size
            sums = self._steps(rows[:cut], self._batch_size, rates[:-1]) if cut else np.zeros(2)
            sums += self._steps(rows[cut:], len(rows) - cut, rates[-1:])
        else:
            sums = self._steps(rows, self._batch_size, rates)
        progress.n_epochs += 1
        loss, penalty = sums.tolist()
        if not (math.isfinite(loss) and math.isfinite(penalty)):
            raise self._divergence("loss")
        self._loss = loss / self._total_weight * self._per_output
        self._penalty = penalty / self._total_weight
        model.loss_ = self._loss_in_units_of_y()
        model.t_ += len(rows)

    def _divergence(self, what: str) -> DivergenceError:
        return divergence(
            "Training",
            f"the {what} became NaN or infinite",
            f"Lower {self._settings.rate_name}.",
            place=f"in epoch {self._state.progress.n_epochs}",
        )

    def _is_gain(self, gain: float, *, of_loss: bool) -> bool:
        tol = self._settings.tol
        if tol is None:
            return gain > 0
        if of_loss and 0 < gain < tol <= _USUAL_TOL and self._constant_loss > 0:
            tol *= min(self._constant_loss / _USUAL_LOSS, 1)
            young = self._state.progress.n_steps < _YOUNG_STEPS
            if young and self._loss > _POOR_FIT * self._constant_loss:
                tol *= _YOUNG_TOL_SHARE
        return gain >= tol

    def _has_improved(self) -> bool:
        """Note the last epoch's results. Return whether they better the best by ``tol``."""
        if self._settings.held_out:
            return self._validate(record=True)
        model = self._model
        loss = self._loss + self._penalty
        best = self._best_loss if model._best_scaled_loss_ is None else model._best_scaled_loss_
        model._best_scaled_loss_ = min(best, loss)
        model.best_loss_ = self._best_loss = min(self._best_loss, model.loss_)
        return self._is_gain(best - loss, of_loss=True)

    def _learnt(self) -> tuple[Floats, ...]:
        return self._state.model.arrays[PARAMETERS], self._state.model.statistics

    def _validate(self, *, record: bool) -> bool:
        """Keep the weights if they are the best on the held-out rows. Return whether they gained.

        Accuracy can stand still for many epochs while the network learns, so for a classifier a
        fall of the loss is a gain too, and breaks ties.
        """
        targets = self._targets[self._held]
        weights = self._goal.weights[self._held]
        outputs = self._state.engine.predict(self._held_X).astype(np.float64)
        if not np.isfinite(outputs).all():
            raise self._divergence("outputs")
        loss, shown = self._mean_loss(outputs, self._held)
        score = self._task.score(outputs, targets, weights)
        score = -loss if score is None else score
        if record:
            self._held_losses.append(shown)
            self._scores.append(score)
        gained = self._is_gain(score - self._best_score, of_loss=False)
        # The loss of a lone class falls for ever, with nothing to learn.
        is_lone = self._task.classes is not None and len(self._task.classes) == 1
        if self._goal.loss != "squared_error" and not is_lone:
            gained |= self._is_gain(self._least_held_loss - loss, of_loss=True)
        self._least_held_loss = min(self._least_held_loss, loss)
        if (score, -loss) > (self._best_score, -self._loss_at_best_score):
            self._model.best_validation_score_ = self._best_score = score
            self._loss_at_best_score = loss
            self._best_arrays = tuple(array.copy() for array in self._learnt())
        return gained

    def _has_learnt_nothing(self) -> bool:
        return self._loss > _NOTHING_LEARNT * self._constant_loss > _LEAST_LOSS

    def _has_stalled(self, monitor: Monitor) -> bool:
        settings = self._settings
        progress = self._state.progress
        may_stop = settings.tol is not None or settings.held_out
        if not (may_stop and monitor.is_out_of_patience):
            return False
        rate = settings.rule.learning_rate * progress.rate_factor
        if settings.adaptive and rate > _ADAPTIVE_FLOOR:
            progress.rate_factor /= _ADAPTIVE_DIVISOR
            progress.n_stalls = monitor.n_stalls = 0
            return False
        # A plateau at the start of training is no convergence.
        return (settings.tol or 0) > _USUAL_TOL or not self._has_learnt_nothing()

    def train(self, *, once: bool) -> None:
        settings = self._settings
        if once and schedule_ends(settings.rule):
            raise ValueError(
                f"partial_fit has no end for schedule={settings.rule.schedule!r} to reach. "
                "Use fit, or a function as the schedule."
            )
        if settings.held_out and self._scores:
            # What this fit starts from is the best so far, on the rows that it holds out.
            self._validate(record=False)
        # As in scikit-learn, it takes one stall more than n_iter_no_change.
        with Monitor(
            settings.verbose, "training", "epochs", patience=settings.patience + 1
        ) as monitor:
            stopped = self._run_epochs(1 if once else settings.max_iter, monitor)
        self._settle_weights()
        if not (stopped or once or settings.tol is None):
            self._warn_of_max_iter(monitor)

    def _run_epochs(self, n_epochs: int, monitor: Monitor) -> bool:
        """Return whether a stall or a callback has stopped them."""
        model = self._model
        progress = self._state.progress
        origin = progress.n_steps if schedule_ends(self._settings.rule) else 0
        horizon = self._settings.max_iter * self._n_batches
        # The history and the stalls go on from one call to the next.
        monitor.history.extend(self._earlier_losses)
        monitor.n_stalls = progress.n_stalls
        model.loss_curve_ = monitor.history
        for epoch in monitor.over(range(n_epochs)):
            model.n_iter_ = epoch + 1
            self._epoch(progress.n_steps - origin, horizon)
            monitor.record(model.loss_)
            monitor.judge(self._has_improved())
            progress.n_stalls = monitor.n_stalls
            is_asked_to_stop = self._call_back()
            if self._has_stalled(monitor) or is_asked_to_stop:
                return True
        return False

    def _settle_weights(self) -> None:
        """Go back to the best weights, if rows were held out, and fold the scaling into them."""
        if not self._state.is_finite():
            raise self._divergence("weights")
        for array, best in zip(self._learnt(), self._best_arrays, strict=False):
            array[:] = best
        self._fold()

    def _warn_of_max_iter(self, monitor: Monitor) -> None:
        settings = self._settings
        if monitor.is_out_of_patience:
            warn_unconverged(
                f"After max_iter={settings.max_iter} epochs the network predicts no better than a "
                f"constant. X may say nothing of y, or {settings.rate_name} or alpha may not suit."
            )
        else:
            warn_unconverged(
                f"The network was still improving after max_iter={settings.max_iter} epochs."
            )
