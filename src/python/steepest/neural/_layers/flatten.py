"""From an image or a sequence to a vector."""

import math
from dataclasses import dataclass

from steepest._backends.neural.plan import ANY_LENGTH, Shape, Stage
from steepest.neural._graph import Graph
from steepest.neural._layers.base import (
    Layer,
    ShapeError,
)


@dataclass(frozen=True)
class Flatten(Layer):
    """Turns an image into a vector, in the order of (height, width, channels)."""

    _reads = "image"
    _passes_scaling = True

    def _stage(self, shape: Shape) -> Stage:
        if shape[0] == ANY_LENGTH:
            raise ShapeError("samples of one length. Use GlobalMaxPool() or GlobalAvgPool()")
        return Stage("copy", shape, (math.prod(shape),))

    def _onnx(self, graph: Graph, stage: Stage, x: str) -> str:
        return graph.node("Flatten", x)
