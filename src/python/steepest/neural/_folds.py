"""Finds the parameters that can take in the scaling of X or of y.

A scaling passes through a `Residual` if its branch takes it in at one end and gives it out at the
other, since ``c + s * (x + f(x))`` is the sum of ``c + s * x`` and ``s * f(x)``.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steepest._backends.neural.memory import Model
from steepest._backends.neural.plan import ANY_LENGTH, Stage
from steepest._base.types import Indices
from steepest.neural._columns import Frame
from steepest.neural._layers.base import Affine, Layer
from steepest.neural._layers.lists import Parallel, Residual

_UNSCALED = -1  # in place of a column
_RECTIFIERS = ("relu", "leaky_relu")  # which keep a scale, but not a shift


class Fold(NamedTuple):
    """One side of a stage, and the column of the frame that each of its channels has."""

    layer: Affine
    stage: Stage
    is_input: bool
    columns: Indices
    shifts: bool  # whether it takes the centre as well as the scale

    def absorb(self, model: Model, frame: Frame) -> None:
        centre = np.append(frame.centre, 0)[self.columns] * self.shifts
        scale = np.append(frame.scale, 1)[self.columns]
        absorb = self.layer._absorb_input if self.is_input else self.layer._absorb_output
        absorb(model, self.stage, centre, scale)


class Route(NamedTuple):
    """It has no folds if a layer hides the weights from the data."""

    folds: Sequence[Fold] = ()
    may_shift: bool = False


class _BlockedError(Exception):
    pass


def _require(condition: bool) -> None:
    if not condition:
        raise _BlockedError


def _passes(stage: Stage) -> bool:
    assert isinstance(stage.layer, Layer)
    return stage.layer._passes_scaling and stage.activation == "identity"


class _Search:
    def __init__(self) -> None:
        self.folds: list[Fold] = []
        self.may_shift = True

    def push(self, stages: Sequence[Stage], columns: Indices, shifts: bool) -> Indices:
        """Carry a scaling from the input on. Return what is left of it at the output."""
        absorbed = np.full(stages[-1].output[-1], _UNSCALED)
        for stage in stages:
            if (columns == _UNSCALED).all():
                return absorbed
            if isinstance(stage.layer, Affine):
                self.folds.append(Fold(stage.layer, stage, True, columns, shifts))
                self.may_shift &= not shifts or stage.layer._takes_shift(stage)
                return absorbed
            if isinstance(stage.layer, Residual):
                self._cross_residual(stage, columns, shifts)
            elif isinstance(stage.layer, Parallel):
                columns = np.concatenate(
                    [self.push(own, columns, shifts) for own in stage.branches]
                )
                if (columns != _UNSCALED).any():
                    self._cross_activation(stage, shifts)
            else:
                _require(_passes(stage))
                columns = np.tile(columns, stage.output[-1] // len(columns))
        return columns

    def absorb_input(self, stages: Sequence[Stage], columns: Indices, shifts: bool) -> None:
        _require(bool((self.push(stages, columns, shifts) == _UNSCALED).all()))

    def absorb_output(self, stages: Sequence[Stage], columns: Indices, shifts: bool) -> None:
        for stage in reversed(stages):
            if isinstance(stage.layer, Affine):
                self._cross_activation(stage, shifts)
                self.folds.append(Fold(stage.layer, stage, False, columns, shifts))
                return
            if isinstance(stage.layer, Parallel):
                self._cross_activation(stage, shifts)
                ends = np.cumsum([branch[-1].output[-1] for branch in stage.branches])
                for branch, own in zip(stage.branches, np.split(columns, ends[:-1]), strict=True):
                    self.absorb_output(branch, own, shifts)
                return
            if isinstance(stage.layer, Residual):
                self._cross_residual(stage, columns, shifts)
            else:
                _require(_passes(stage) and stage.input[-1] == stage.output[-1])
                # An empty sequence pools to zeros, which a shift would not move.
                self.may_shift &= not (shifts and stage.input[0] == ANY_LENGTH)
        raise _BlockedError

    def _cross_residual(self, stage: Stage, columns: Indices, shifts: bool) -> None:
        (branch,) = stage.branches
        self.absorb_input(branch, columns, shifts)
        self.absorb_output(branch, columns, shifts=False)
        self._cross_activation(stage, shifts)

    def _cross_activation(self, stage: Stage, shifts: bool) -> None:
        if stage.activation != "identity":
            _require(stage.activation in _RECTIFIERS)
            self.may_shift &= not shifts


def route_of(stages: Sequence[Stage], n_columns: int, *, of_input: bool) -> Route:
    search = _Search()
    absorb = search.absorb_input if of_input else search.absorb_output
    try:
        absorb(stages, np.arange(n_columns), shifts=True)
    except _BlockedError:
        return Route()
    return Route(search.folds, search.may_shift)
