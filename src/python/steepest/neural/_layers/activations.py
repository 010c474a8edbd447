"""The activations whose slope follows from their output, so that they join the stage before."""

from dataclasses import dataclass
from typing import ClassVar

from steepest._backends.neural.plan import Shape, Stage
from steepest._base.parameters import (
    check_number,
)
from steepest.neural._graph import Graph
from steepest.neural._layers.base import (
    Layer,
)


@dataclass(frozen=True)
class Activation(Layer):
    _name: ClassVar[str] = "identity"
    _passes_scaling = True  # that is, the stage does, before its activation

    def _check(self) -> float:
        """Return the slope below zero, which only `LeakyReLU` uses."""
        return 0.0

    def _stage(self, shape: Shape) -> Stage:
        return Stage("copy", shape, shape, activation=self._name, slope=self._check())

    def _onnx(self, graph: Graph, stage: Stage, x: str) -> str:
        return x


def copy_stage(shape: Shape) -> Stage:
    """Return a stage that changes nothing."""
    identity = Activation()
    return identity._stage(shape)._replace(layer=identity)


class ReLU(Activation):
    """The rectifier, ``max(x, 0)``."""

    _name = "relu"


@dataclass(frozen=True)
class LeakyReLU(Activation):
    """x if that is positive, and otherwise ``negative_slope * x``.

    Parameters
    ----------
    negative_slope : float
        The slope below zero. It may not be negative.
    """

    negative_slope: float = 0.01
    _name = "leaky_relu"

    def _check(self) -> float:
        return check_number("negative_slope", self.negative_slope)


class Tanh(Activation):
    """The hyperbolic tangent."""

    _name = "tanh"


class Sigmoid(Activation):
    """The logistic function, ``1 / (1 + exp(-x))``."""

    _name = "sigmoid"
