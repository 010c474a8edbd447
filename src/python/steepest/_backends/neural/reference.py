"""The definition of a network's passes. The package `layers` defines each kind of stage."""

import functools
import importlib
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from steepest._backends.neural import Inputs
from steepest._backends.neural.activations import activate, differentiate
from steepest._backends.neural.losses import losses
from steepest._backends.neural.memory import FIRST, GRADIENT, PARAMETERS, SECOND, Model, Slot
from steepest._backends.neural.plan import (
    ANY_LENGTH,
    IDS,
    Batch,
    Call,
    Goal,
    Gradients,
    Optimizer,
    Result,
    Rows,
    Stage,
    batch_shape,
)
from steepest._backends.random.reference import random_word
from steepest._backends.update import apply_update
from steepest._base.types import Block, Floats, Indices, Integers, Vector

# Rows that `predict` takes at a time, to bound the memory of its tape.
_PREDICTED_ROWS = 256

_quiet = np.errstate(all="ignore")


class _Pass(NamedTuple):
    n_samples: int
    training: bool
    key: int


def _definition_of(stage: Stage) -> Callable[..., Result]:
    if stage.function:
        return stage.function
    return importlib.import_module(f"steepest._backends.neural.layers.{stage.kind}").forward


def _even_starts(n_samples: int, shape: tuple[int, ...]) -> Indices:
    return np.arange(n_samples + 1) * math.prod(shape[:-1])


class Engine:
    """X is an array of rows or the three arrays of a CSR matrix. Every result has flat rows."""

    product: Callable[[Floats, Floats], Floats] = staticmethod(np.matmul)

    def __init__(self, model: Model) -> None:
        self._model = model
        self._stages = model.stages
        self._dtype = model.arrays.dtype
        self._n_outputs = math.prod(self._stages[-1].output)
        self._tape: Result | None = None  # of the last forward pass
        self._accumulates = False

    def _rows(self, X: Inputs) -> Batch | Integers:
        if not isinstance(X, tuple):
            return X
        if not self._stages[0].takes_sparse:
            raise ValueError("sparse rows do not fit the first layer")
        indptr, indices, data = X
        shape = len(indptr) - 1, self._stages[0].input[-1]
        return sp.csr_array((data, indices, indptr), shape=shape)

    def _run_stage(self, stage: Stage, run: _Pass, starts: Indices, x: Batch) -> Result:
        call = Call(
            stage,
            self._model.views(stage),
            self._model.statistics_of(stage),
            run.training,
            random_word(run.key, stage.number),
            starts,
            self.product,
            [functools.partial(self._run_list, branch, run, starts) for branch in stage.branches],
        )
        inner = _definition_of(stage)(call, x)
        if stage.output[0] != ANY_LENGTH:
            starts = _even_starts(run.n_samples, stage.output)
        elif inner.starts is not None:
            starts = inner.starts
        y = activate(stage.activation, stage.slope, inner.output.reshape(batch_shape(stage.output)))
        return Result(y, functools.partial(self._go_back, stage, inner, y), starts)

    def _go_back(
        self, stage: Stage, inner: Result, y: Floats, gradient: Floats
    ) -> tuple[Floats | None, Gradients]:
        by_z = differentiate(stage.activation, stage.slope, y, gradient.reshape(y.shape))
        by_x, by_parameters = inner.backward(by_z)
        if self._accumulates:
            slots = self._model.layouts[stage.number].parameters
            for slot, term in zip(slots, by_parameters, strict=True):
                self._accumulate(slot, term)
        return None if by_x is None else by_x.reshape(batch_shape(stage.input)), []

    def _accumulate(self, slot: Slot, term: Floats | Rows) -> None:
        sums = self._model.matrix(slot, GRADIENT)
        if isinstance(term, Rows):
            sums[term.indices] += term.values
            self._model.touched[slot.marks][term.indices] = 1
        else:
            sums += term.reshape(sums.shape)

    def _run_list(self, stages: tuple[Stage, ...], run: _Pass, starts: Indices, x: Batch) -> Result:
        results = []
        for stage in stages:
            result = self._run_stage(stage, run, starts, x)
            results.append(result)
            assert result.starts is not None
            x, starts = result.output, result.starts

        def backward(gradient: Floats) -> tuple[Floats | None, Gradients]:
            for result in reversed(results):
                by_x, _ = result.backward(gradient)
                if by_x is None:  # the input is sparse, or ids
                    return None, []
                gradient = by_x
            return gradient, []

        return Result(results[-1].output, backward, starts)

    @_quiet
    def _run(self, x: Batch | Integers, training: bool, key: int) -> Result:
        """Return the outputs as flat rows, and the backward pass."""
        shape = self._stages[0].input
        run = _Pass(x.shape[0], training, key)
        starts = _even_starts(run.n_samples, shape)
        if shape == IDS:
            x = np.asarray(x)
            starts = np.concatenate([[0], np.count_nonzero(x, axis=1).cumsum()])
            x = x[x != 0].astype(np.int64)
        elif isinstance(x, np.ndarray):
            x = x.astype(self._dtype).reshape(batch_shape(shape))
            if not np.isfinite(x).all():
                raise ValueError(
                    "X contains NaN, infinity or a value too large for the network's dtype."
                )
        result = self._run_list(self._stages, run, starts, x)
        return result._replace(output=result.output.reshape(-1, self._n_outputs))

    def predict(self, X: Inputs) -> Block:
        rows = self._rows(X)
        outputs = np.empty((rows.shape[0], self._n_outputs), self._dtype)
        for first in range(0, len(outputs), _PREDICTED_ROWS):
            batch = slice(first, first + _PREDICTED_ROWS)
            outputs[batch] = self._run(rows[batch], training=False, key=0).output
        return outputs

    def forward(self, X: Inputs, training: bool, key: int) -> Block:
        """Return the outputs, and keep what `backward` needs. The key decides any dropout."""
        self._tape = self._run(self._rows(X), training, key)
        return self._tape.output.copy()

    def recall(self, X: Inputs, outputs: Block) -> None:
        """Stand in for the forward pass of a network of one stage, whose outputs are known."""
        (stage,) = self._stages
        call = Call(stage, self._model.views(stage), [], False, 0, np.arange(len(outputs) + 1))
        inner = _definition_of(stage)(call, self._rows(X))
        self._tape = Result(outputs, functools.partial(self._go_back, stage, inner, outputs))

    @_quiet
    def backward(self, gradient: Floats, accumulate: bool, input_wanted: bool) -> Block | None:
        """Add to the parameters' gradient if ``accumulate``, and return the input's if wanted."""
        if self._tape is None:
            raise ValueError("backward needs the batch of a forward pass. Call forward first.")
        if not np.isfinite(gradient).all():
            raise ValueError("gradient contains NaN or infinity.")
        self._accumulates = accumulate
        by_input, _ = self._tape.backward(gradient)
        if by_input is None or not input_wanted:
            return None
        return by_input.reshape(len(gradient), -1).copy()

    def _waiting_rows(self) -> list[tuple[Slot, Indices | slice]]:
        """Return each parameter, with those of its rows that the next step moves."""
        touched = self._model.touched
        return [
            (slot, np.flatnonzero(touched[slot.marks]) if slot.marks else slice(None))
            for slot in self._model.slots
        ]

    def _sum_of_squares(self, array: int, *, penalized_only: bool) -> float:
        return sum(
            float(np.square(self._model.matrix(slot, array)[rows], dtype=np.float64).sum())
            for slot, rows in self._waiting_rows()
            if slot.penalized or not penalized_only
        )

    @_quiet
    def update(self, optimizer: Optimizer, rate: float, t: int, unit: float) -> None:
        """Clip the gradient, add ``alpha * unit`` times the weights, take step t, and clear it."""
        scale = 1.0
        if optimizer.clip_norm:
            length = math.sqrt(self._sum_of_squares(GRADIENT, penalized_only=False))
            scale = optimizer.clip_norm / max(length, optimizer.clip_norm)
        for slot, rows in self._waiting_rows():
            wholes = [self._model.matrix(slot, array) for array in (PARAMETERS, FIRST, SECOND)]
            sums = self._model.matrix(slot, GRADIENT)
            values, first, second = parts = [whole[rows] for whole in wholes]
            gradient = scale * sums[rows]
            if slot.penalized:
                gradient += optimizer.alpha * unit * values
            apply_update(optimizer.update, rate, t, values, gradient, first, second)
            for whole, part in zip(wholes, parts, strict=True):
                whole[rows] = part
            sums[rows] = 0
        self._model.touched[:] = 0
        self._tape = None

    @_quiet
    def descend(
        self,
        aim: Goal | Block,
        unit: float,
        optimizer: Optimizer | None,
        rate: float,
        t: int,
        input_wanted: bool,
    ) -> tuple[float, Block]:
        """Go back through the last forward pass, and take step t if there is an optimiser.

        The aim is ``unit`` times a goal's weighted loss, or else a gradient by the outputs. Returns
        that loss or zero, and the input's gradient or no rows. NaN stands for an aim that is not
        finite, after which the weights mean nothing.
        """
        if self._tape is None:
            raise ValueError("descend needs the batch of a forward pass.")
        scores = self._tape.output
        if isinstance(aim, tuple):
            values, slopes = losses(aim.loss, scores, aim.targets)
            loss = float(aim.weights @ values)
            gradient = (slopes * (unit * aim.weights)[:, None]).astype(scores.dtype)
        else:
            loss = 0.0
            gradient = aim.astype(scores.dtype)
        if not np.isfinite(gradient).all():
            loss = math.nan
            gradient = np.zeros_like(gradient)
        by_input = self.backward(gradient, optimizer is not None, input_wanted)
        if optimizer is not None:
            self.update(optimizer, rate, t, unit)
        self._tape = None
        if by_input is None:
            by_input = np.empty((0, max(math.prod(self._stages[0].input), 0)), scores.dtype)
        return loss, by_input

    @_quiet
    def accumulate(
        self, X: Inputs, goal: Goal, rows: Indices, batch_size: int, unit: float
    ) -> float:
        """Add the gradient of ``unit`` times the weighted loss of some rows, and return that loss.

        The gradient means nothing if the loss is not finite.
        """
        samples = self._rows(X)
        total_loss = 0.0
        for first in range(0, len(rows), batch_size):
            batch = rows[first : first + batch_size]
            self._tape = self._run(samples[batch], training=True, key=0)
            values, slopes = losses(goal.loss, self._tape.output, goal.targets[batch])
            weights = goal.weights[batch]
            total_loss += float(weights @ values)
            if not np.isfinite(total_loss):
                break
            gradient = (slopes * (unit * weights)[:, None]).astype(self._dtype)
            self.backward(gradient, accumulate=True, input_wanted=False)
        self._tape = None
        return total_loss

    @_quiet
    def train(
        self,
        X: Inputs,
        goal: Goal,
        optimizer: Optimizer,
        order: Indices,
        batch_size: int,
        rates: Vector,
        n_steps: int,
        key: int,
    ) -> tuple[float, float]:
        """Take a step on each batch's weighted mean loss. ``n_steps`` were taken before.

        Return the weighted sum of the losses, and the sum of the batches' penalties.
        """
        rows = self._rows(X)
        total_loss = penalty = 0.0
        for number, rate in enumerate(rates.tolist()):
            t = n_steps + number
            batch = order[number * batch_size : (number + 1) * batch_size]
            self._tape = self._run(rows[batch], training=True, key=random_word(key, t))
            scores = self._tape.output
            values, slopes = losses(goal.loss, scores, goal.targets[batch])
            weights = goal.weights[batch]
            total_loss += float(weights @ values)
            if not np.isfinite(total_loss):
                break
            unit = 1 / float(weights.sum()) if weights.any() else 0.0
            gradient = (slopes * (unit * weights)[:, None]).astype(scores.dtype)
            self.backward(gradient, accumulate=True, input_wanted=False)
            if unit and optimizer.alpha:
                squares = self._sum_of_squares(PARAMETERS, penalized_only=True)
                penalty += optimizer.alpha / 2 * squares
            self.update(optimizer, rate, t + 1, unit)
        return total_loss, penalty
