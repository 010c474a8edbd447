"""The Gaussian error linear unit."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from steepest._backends.neural.plan import Shape, Stage
from steepest._base.types import Vector
from steepest.neural._graph import Graph
from steepest.neural._layers.base import Layer

# The normal tail above a is exp(-a^2 / 2) p(u) / (a + _CENTRE), where u = (a - _CENTRE) /
# (a + _CENTRE), and to float64's precision p is a polynomial of this degree.
_CENTRE = 5.0
_DEGREE = 22


def _tail_factor(u: Vector) -> Vector:
    a = _CENTRE * (1 + u) / (1 - u)
    return erfcx(a / math.sqrt(2)) / 2 * (a + _CENTRE)


@dataclass(frozen=True)
class GELU(Layer):
    """x times the standard normal distribution function of x: the exact form, with erf."""

    def _stage(self, shape: Shape) -> Stage:
        return Stage("gelu", shape, shape)

    def _onnx(self, graph: Graph, stage: Stage, x: str) -> str:
        if graph.dtype == np.float32:
            erf = graph.node("Erf", graph.node("Div", x, math.sqrt(2)))
            return graph.node("Mul", graph.node("Mul", x, 0.5), graph.node("Add", erf, 1.0))
        # ONNX Runtime has Erf in float32 only.
        a = graph.node("Abs", x)
        moved = graph.node("Add", a, _CENTRE)
        u = graph.node("Div", graph.node("Sub", a, _CENTRE), moved)
        terms = Chebyshev.interpolate(_tail_factor, _DEGREE).convert(kind=Polynomial).coef
        factor = terms[-1]
        for term in terms[-2::-1]:
            factor = graph.node("Add", graph.node("Mul", u, factor), term)
        bell = graph.node("Exp", graph.node("Mul", graph.node("Mul", a, a), -0.5))
        tail = graph.node("Mul", bell, graph.node("Div", factor, moved))
        return graph.node("Sub", graph.node("Relu", x), graph.node("Mul", a, tail))
