"""Trains a perceptron by L-BFGS, on the gradient of all its rows."""

import functools
import math
from typing import TYPE_CHECKING

import numpy as np
import scipy.optimize

from steepest._backends.neural.memory import GRADIENT, PARAMETERS
from steepest._backends.neural.plan import Goal, every_stage
from steepest._base.estimator import warn_unconverged
from steepest._base.monitor import Monitor
from steepest._base.types import Matrix, Vector
from steepest.neural._scaling import Scaling
from steepest.neural._settings import Settings
from steepest.neural._training import Training

if TYPE_CHECKING:
    from steepest.neural._base import NeuralModel

# Rows in memory at a time. The gradient does not depend on this.
_BATCH_SIZE = 512
# Of the objective in an iteration, or relative to it where it is above 1. As in scikit-learn.
_LEAST_FALL = 1e7 * math.ulp(1)
_LIMIT_REACHED = 1  # SciPy's status


class LbfgsTrainer(Training):
    """Minimises the weighted sum of the losses plus the penalty, over the sum of the weights."""

    def __init__(
        self, model: "NeuralModel", X: Matrix, goal: Goal, settings: Settings, scaling: Scaling
    ) -> None:
        super().__init__(model, X, goal, settings, scaling)
        self._rows = np.flatnonzero(goal.weights)
        self._unit = 1 / float(goal.weights.sum())
        self._parameters = self._state.views(PARAMETERS)
        self._gradients = self._state.views(GRADIENT)
        stages = every_stage(self._state.model.stages)
        is_penalized = [own.penalized for stage in stages for own in stage.parameters]
        sizes = [array.size for array in self._parameters]
        self._alphas = np.repeat(settings.alpha * self._unit * np.array(is_penalized), sizes)

    def _move_to(self, point: Vector) -> None:
        start = 0
        for array in self._parameters:
            array[...] = point[start : start + array.size].reshape(array.shape)
            start += array.size

    @np.errstate(over="ignore", invalid="ignore")
    def _objective(self, point: Vector) -> tuple[float, Vector]:
        """Return its value and its gradient."""
        self._move_to(point)
        batch_size = min(_BATCH_SIZE, len(self._rows))
        engine = self._state.engine
        loss = self._unit * engine.accumulate(
            self._X, self._goal, self._rows, batch_size, self._unit
        )
        gradient = self._alphas * point
        self._penalty = float(np.einsum("i,i", gradient, point)) / 2
        self._loss = loss * self._per_output
        gradient += np.concatenate(self._gradients, axis=None)
        self._state.model.arrays[GRADIENT] = 0
        return loss + self._penalty, gradient

    def _after_iteration(self, monitor: Monitor, point: Vector) -> None:
        """The last evaluation was at this point."""
        model = self._model
        model.n_iter_ += 1
        model.loss_ = self._loss_in_units_of_y()
        monitor.record(model.loss_)
        monitor.advance()
        if self._call_back():
            raise StopIteration

    def _start_records(self, monitor: Monitor) -> None:
        model = self._model
        monitor.history.extend(getattr(model, "loss_curve_", []))
        model.loss_curve_ = monitor.history
        model.n_iter_ = 0
        model.t_ = getattr(model, "t_", 0)
        model.validation_scores_ = model.validation_loss_curve_ = None
        model.best_loss_ = model.best_validation_score_ = None

    def train(self) -> None:
        settings = self._settings
        self._state.use_rule("lbfgs")
        with Monitor(
            settings.verbose, "training", "iterations", total=settings.max_iter
        ) as monitor:
            self._start_records(monitor)
            result = scipy.optimize.minimize(
                self._objective,
                np.concatenate(self._parameters, axis=None, dtype=np.float64),
                method="L-BFGS-B",
                jac=True,
                callback=functools.partial(self._after_iteration, monitor),
                options={
                    "maxiter": settings.max_iter,
                    "maxfun": settings.max_evaluations,
                    "gtol": settings.tol or 0.0,
                    "ftol": 0.0 if settings.tol is None else _LEAST_FALL,
                },
            )
        # A search that finds no lower point leaves the network at its last trial.
        value, _ = self._objective(result.x)
        if not math.isfinite(value):
            raise ValueError(f"The loss is too large for {self._state.dtype}. Scale X and y.")
        self._model.loss_ = self._loss_in_units_of_y()
        self._fold()
        if result.status == _LIMIT_REACHED and settings.tol is not None:
            self._warn_of_limit()

    def _warn_of_limit(self) -> None:
        settings = self._settings
        limit = f"max_fun={settings.max_evaluations} evaluations"
        if self._model.n_iter_ == settings.max_iter:
            limit = f"max_iter={settings.max_iter} iterations"
        warn_unconverged(f"The network was still improving after {limit} of L-BFGS.")
