"""What every way of training shares: the scaled problem, and its figures in the user's units."""

import functools
import math
from typing import TYPE_CHECKING

import numpy as np

from steepest._backends.neural.losses import losses
from steepest._backends.neural.plan import Goal
from steepest._base.types import Block, Indices, Matrix
from steepest.neural._batches import kernel_form
from steepest.neural._scaling import Scaling
from steepest.neural._settings import Settings
from steepest.neural._state import State
from steepest.neural._targets import Targets, Task

if TYPE_CHECKING:
    from steepest.neural._base import NeuralModel


class Training:
    """One call of fit or partial_fit. It keeps the model's attributes current for callbacks.

    X and the goal are scaled. Stopping goes by their loss, but the curves are in the units of y.
    """

    def __init__(
        self, model: "NeuralModel", X: Matrix, goal: Goal, settings: Settings, scaling: Scaling
    ) -> None:
        self._model = model
        self._goal = goal
        self._targets: Targets = goal.targets
        self._settings = settings
        self._scaling = scaling
        self._state: State = model._state_
        self._task: Task = model._task_
        self._X = kernel_form(X, self._state)
        self._rows: Indices = np.arange(X.shape[0])  # to learn from
        self._per_output = 1 / self._task.n_outputs if settings.mean_of_outputs else 1.0
        self._loss = math.inf  # of the last pass over the rows
        self._penalty = 0.0

    @functools.cached_property
    def _loss_factors(self) -> list[float]:
        with np.errstate(over="ignore"):
            return self._task.loss_factors(self._scaling.targets.frame.scale).tolist()

    def _loss_in_units_of_y(self) -> float:
        factors = self._loss_factors
        if min(factors) == max(factors):
            return float(self._loss + self._penalty) * factors[0]
        # The kernels sum over the targets, so targets of different scales take another pass.
        outputs = self._state.engine.predict(self._X)[self._rows]
        _, shown = self._mean_loss(outputs, self._rows)
        return shown + float(self._penalty) * sum(factors) / len(factors)

    @np.errstate(over="ignore", invalid="ignore")
    def _mean_loss(self, outputs: Block, rows: Indices) -> tuple[float, float]:
        """Return the loss on the scaled targets, and that in the units of y."""
        loss = self._goal.loss
        targets = self._targets[rows]
        weights = self._goal.weights[rows]
        scaled = shown = np.average(losses(loss, outputs, targets)[0], weights=weights)
        frame = self._scaling.targets.frame
        if not frame.is_identity:
            of_entries, _ = losses(loss, outputs.reshape(-1, 1), targets.reshape(-1, 1))
            row_losses = of_entries.reshape(targets.shape) @ self._task.loss_factors(frame.scale)
            shown = np.average(row_losses, weights=weights)
        return float(scaled) * self._per_output, float(shown) * self._per_output

    def _call_back(self) -> bool:
        """Return whether a callback asks to stop."""
        if not self._settings.callbacks:
            return False
        with self._scaling.folded():
            self._model._scaled_weights_ = self._scaling.kept
            answers = [callback(self._model) for callback in self._settings.callbacks]
        return any(answer is True or answer is np.True_ for answer in answers)

    def _fold(self) -> None:
        self._scaling.fold()
        if self._scaling.kept is not None and not self._state.is_finite():
            raise ValueError(
                f"The scale of X or y needs weights too large for {self._state.dtype}."
            )
