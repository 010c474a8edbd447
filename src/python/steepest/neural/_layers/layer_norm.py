"""Layer normalisation."""

from dataclasses import dataclass

import numpy as np

from steepest._backends.neural.plan import Parameter, Shape, Stage
from steepest._base.parameters import check_positive
from steepest.neural._graph import Graph
from steepest.neural._layers.base import Layer, ShapeError


@dataclass(frozen=True)
class LayerNorm(Layer):
    """Standardises the features of each sample, or the channels of each position.

    It then scales and shifts each of them. The variance is the biased one, as in PyTorch.

    Parameters
    ----------
    epsilon : float
        Added to a variance.
    """

    epsilon: float = 1e-5
    _reads = "sequence"

    def _check(self) -> float:
        return check_positive("epsilon", self.epsilon)

    def _stage(self, shape: Shape) -> Stage:
        if shape[-1] == 1:
            raise ShapeError("two or more values along the last axis, since one alone becomes zero")
        parameters = Parameter("scale", shape[-1:], 1.0), Parameter("shift", shape[-1:])
        return Stage("layer_norm", shape, shape, {"epsilon": self._check()}, parameters)

    def _onnx(self, graph: Graph, stage: Stage, x: str) -> str:
        """ONNX's own operator rounds epsilon to float32, and loses a spread beside a large mean."""
        scale, shift = graph.parameters(stage)
        last = [len(stage.input)]
        x = graph.node("Sub", x, graph.node("Gather", x, np.zeros(1, np.int64), axis=last[0]))
        unit = graph.node("Max", graph.node("ReduceMax", graph.node("Abs", x), axes=last), 1.0)
        x = graph.node("Div", x, unit)
        x = graph.node("Sub", x, graph.node("ReduceMean", x, axes=last))
        variance = graph.node("ReduceMean", graph.node("Mul", x, x), axes=last)
        epsilon = graph.node("Div", stage.real("epsilon"), graph.node("Mul", unit, unit))
        standard = graph.node("Div", x, graph.node("Sqrt", graph.node("Add", variance, epsilon)))
        return graph.node("Add", graph.node("Mul", standard, scale), shift)
