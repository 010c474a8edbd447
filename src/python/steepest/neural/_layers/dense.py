"""The dense layer."""

import math
from dataclasses import dataclass

from steepest._backends.neural.plan import Shape, Stage
from steepest._base.parameters import (
    check_integer,
)
from steepest.neural._graph import Graph
from steepest.neural._layers.base import (
    MAX_SIZE,
    ShapeError,
    Weighted,
    weights_and_bias,
)


@dataclass(frozen=True)
class Dense(Weighted):
    """``x @ weights + bias``, on a vector or at each position of a sequence.

    Parameters
    ----------
    units : int, optional
        By default as many as the targets need.
    """

    units: int | None = None
    _reads = "sequence"

    def _check(self) -> int | None:
        return None if self.units is None else check_integer("units", self.units, high=MAX_SIZE)

    def _stage(self, shape: Shape) -> Stage:
        if len(shape) > 2:
            raise ShapeError(f"a vector, such as {(math.prod(shape),)}. Put Flatten() before it")
        units = self._check()
        if units is None:
            raise ValueError("Dense needs its units, since there are no targets.")
        return Stage(
            "dense",
            shape,
            (*shape[:-1], units),
            parameters=weights_and_bias((), shape[-1], units),
            takes_sparse=len(shape) == 1,
        )

    def _onnx(self, graph: Graph, stage: Stage, x: str) -> str:
        weights, bias = graph.parameters(stage)
        if len(stage.input) == 1:
            return graph.node("Gemm", x, weights, bias)
        return graph.node("Add", graph.node("MatMul", x, weights), bias)
