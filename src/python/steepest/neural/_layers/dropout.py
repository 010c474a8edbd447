"""Dropout."""

from dataclasses import dataclass

from steepest._backends.neural.plan import Shape, Stage
from steepest._base.parameters import (
    check_number,
)
from steepest.neural._graph import Graph
from steepest.neural._layers.base import (
    Layer,
)


@dataclass(frozen=True)
class Dropout(Layer):
    """In training, sets values to zero at random, and scales up the others.

    Parameters
    ----------
    rate : float
        The probability that a value is set to zero.
    """

    rate: float = 0.5
    _passes_scaling = True

    def _check(self) -> float:
        return check_number("rate", self.rate, 0, 1)

    def _stage(self, shape: Shape) -> Stage:
        return Stage("dropout", shape, shape, {"rate": self._check()})

    def _onnx(self, graph: Graph, stage: Stage, x: str) -> str:
        return x
