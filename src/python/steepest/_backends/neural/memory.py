"""Where the engines keep a network's numbers. Everything else sees them through views."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from steepest._backends.neural.plan import Parameter, Stage, every_stage
from steepest._backends.sizes import round_up
from steepest._base.types import Block, Floats, aligned_zeros

PARAMETERS, FIRST, SECOND, GRADIENT = range(4)

# How many numbers of float32 fill a cache line, and a page.
_LINE = 16
_PAGE = 1024
# Rows that lie a multiple of this far apart would crowd a few sets of the cache.
_CROWDED_STRIDE = 128
# The four arrays start this far apart within a page, or loads would wait for stores.
_PAGE_STAGGER = 17 * _LINE


class Slot(NamedTuple):
    """A parameter as a matrix, whose columns are its last axis and whose rows are padded."""

    offset: int
    rows: int
    columns: int
    stride: int
    penalized: bool
    marks: slice | None  # of a lazy one, in `Model.touched`


class Layout(NamedTuple):
    parameters: list[Slot]
    statistics: list[slice]


def _matrix_of(parameter: Parameter) -> tuple[int, int, int]:
    """Return the rows, the columns, and the distance between rows in whole cache lines."""
    *leading, columns = parameter.shape or (1,)
    stride = round_up(columns, _LINE)
    if stride % _CROWDED_STRIDE == 0:
        stride += _LINE
    return math.prod(leading), columns, stride


def room_for(parameter: Parameter) -> int:
    """Return how many numbers a parameter takes, with its padding."""
    rows, _, stride = _matrix_of(parameter)
    return rows * stride


class Model:
    """Stages and their numbers, which start at zero. Every backend works on them in place."""

    def __init__(self, stages: Iterable[Stage], dtype: DTypeLike) -> None:
        self.stages = tuple(stages)
        self.layouts: list[Layout] = []  # by a stage's number
        size = n_statistics = n_marks = 0
        for stage in every_stage(self.stages):
            layout = Layout([], [])
            for parameter in stage.parameters:
                rows, columns, stride = _matrix_of(parameter)
                marks = None
                if parameter.lazy:
                    marks = slice(n_marks, n_marks + rows)
                    n_marks = marks.stop
                slot = Slot(size, rows, columns, stride, parameter.penalized, marks)
                layout.parameters.append(slot)
                size += rows * stride
            for statistic in stage.statistics:
                part = slice(n_statistics, n_statistics + math.prod(statistic.shape))
                layout.statistics.append(part)
                n_statistics = part.stop
            self.layouts.append(layout)
        size += (_PAGE_STAGGER - size) % _PAGE
        # The parameters, their two moments and their gradient.
        self.arrays: Block = aligned_zeros((4, size), dtype)
        self.statistics = np.zeros(n_statistics, dtype)
        # Whether each row of the lazy parameters has a gradient that waits for its step.
        self.touched = np.zeros(n_marks, np.uint8)

    @property
    def slots(self) -> list[Slot]:
        return [slot for layout in self.layouts for slot in layout.parameters]

    def matrix(self, slot: Slot, array: int) -> Block:
        own = self.arrays[array, slot.offset : slot.offset + slot.rows * slot.stride]
        return own.reshape(slot.rows, slot.stride)[:, : slot.columns]

    def views(self, stage: Stage, array: int = PARAMETERS) -> list[Floats]:
        """Return a stage's parameters, or their part of another of the four arrays."""
        pairs = zip(stage.parameters, self.layouts[stage.number].parameters, strict=True)
        return [self.matrix(slot, array).reshape(parameter.shape) for parameter, slot in pairs]

    def statistics_of(self, stage: Stage) -> list[Floats]:
        pairs = zip(stage.statistics, self.layouts[stage.number].statistics, strict=True)
        return [self.statistics[part].reshape(statistic.shape) for statistic, part in pairs]

    def touch_nonzero_rows(self) -> None:
        """Make the next step move each lazy row that has a gradient, whoever wrote that."""
        for slot in self.slots:
            if slot.marks:
                self.touched[slot.marks] |= self.matrix(slot, GRADIENT).any(axis=1)
