"""What a layer is. Each only describes itself: a network holds the weights."""

import math
from typing import ClassVar

import numpy as np

from steepest._backends.neural.memory import Model
from steepest._backends.neural.plan import ANY_LENGTH, Draw, Parameter, Shape, Stage
from steepest._base.fields import Fields
from steepest._base.types import Floats, Vector
from steepest.neural._graph import Graph

MAX_SIZE = 2**28  # of one sample's values in any layer
_DRAWS_AT_ONCE = 2**20


class ShapeError(ValueError):
    """Says what shape a layer needs."""


def shown(shape: Shape) -> str:
    """Return a shape as an error gives it."""
    return str(shape).replace(str(ANY_LENGTH), "length")


class Layer:
    _saved_fields: ClassVar[Fields] = {}
    _takes_ids: ClassVar[bool] = False
    # Whether it gives ``centre + scale * y`` for ``centre + scale * x``, channel by channel.
    _passes_scaling: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self._check()

    def _check(self) -> object:
        """Check the fields, and return them in the form that `_stage` uses."""

    def _stage(self, shape: Shape) -> Stage:
        """Return what the kernels run on samples of this shape."""
        raise NotImplementedError

    def _onnx(self, graph: Graph, stage: Stage, x: str) -> str:
        """Add the nodes of a stage, without its activation, and return the output's name."""
        raise NotImplementedError


class Affine(Layer):
    """A layer whose parameters can take in the scaling of its input or of its output."""

    def _takes_shift(self, stage: Stage) -> bool:
        return True

    def _absorb_input(self, model: Model, stage: Stage, centre: Vector, scale: Vector) -> None:
        """Make the stage do to x what it did to ``(x - centre) / scale``, channel by channel."""
        raise NotImplementedError

    def _absorb_output(self, model: Model, stage: Stage, centre: Vector, scale: Vector) -> None:
        """Make the stage give ``centre + scale * z`` where it gave z."""
        factors, shift = model.views(stage)
        factors *= scale
        shift *= scale
        shift += centre


class Weighted(Affine):
    """A layer with a bias, and weights of the shape (..., channels, outputs)."""

    def _absorb_input(self, model: Model, stage: Stage, centre: Vector, scale: Vector) -> None:
        weights, bias = model.views(stage)
        weights /= scale[:, None]
        rows = weights.reshape(-1, len(bias))
        bias -= np.einsum("i,ij->j", np.tile(centre, len(rows) // len(centre)), rows)


def weights_and_bias(window: Shape, channels: int, n_outputs: int) -> tuple[Parameter, Parameter]:
    """Both start uniform, within Glorot's bound."""
    fans = math.prod(window) * (channels + n_outputs)

    def start(array: Floats, draw: Draw) -> None:
        bound = math.sqrt(draw.gain / fans)
        for part in np.array_split(array.reshape(-1, n_outputs), array.size // _DRAWS_AT_ONCE + 1):
            part[:] = draw.source.uniform(-bound, bound, part.shape)

    return (
        Parameter("weights", (*window, channels, n_outputs), start, penalized=True),
        Parameter("bias", (n_outputs,), start),
    )
