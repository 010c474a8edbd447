"""What a layer is. Each only describes itself: a network holds the weights."""

import math
from numbers import Number
from typing import ClassVar, Literal

import numpy as np

from steepest._backends.neural.memory import Model
from steepest._backends.neural.plan import ANY_LENGTH, Draw, Parameter, Shape, Stage
from steepest._base.fields import Fields
from steepest._base.types import Floats, Vector
from steepest.neural._graph import Graph

MAX_SIZE = 2**28  # of one sample's values in any layer
_DRAWS_AT_ONCE = 2**14  # which stay in cache


class ShapeError(ValueError):
    """Says what shape a layer needs."""


def shown(shape: Shape) -> str:
    """Return a shape as an error gives it."""
    return str(shape).replace(str(ANY_LENGTH), "length")


def _same(first: object, second: object) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    return first is second or first == second


class Layer:
    """The base of all layers. Subclass it, as a plain class or a dataclass, to try your own.

    Define ``forward(x)``, which returns the output for a batch, and ``backward(x, gradient)``,
    which returns the gradient by x from that by the output. `check_gradients` compares the two.
    Two more methods are optional:

    - ``parameters(shape, rng)`` returns a dict of arrays for the network to train. The passes get
      them as arguments of those names, and ``backward`` returns their gradients after that by x.
    - ``output_shape(shape)`` declares what is otherwise found by a trial call of ``forward``.

    A pass may also take ``training``, ``rng``, ``memo``, ``mask`` and, in ``backward``, ``output``.
    It may neither change its arguments nor keep an array in ``self``.

    Examples
    --------
    >>> from steepest.neural import Network
    >>> class Square(Layer):
    ...     def forward(self, x):
    ...         return x * x
    ...
    ...     def backward(self, x, gradient):
    ...         return 2 * x * gradient
    >>> Network([Square()], random_state=0).forward([[3.0, -1.0]]).tolist()
    [[9.0, 1.0]]
    """

    _saved_fields: ClassVar[Fields] = {}
    _takes_ids: ClassVar[bool] = False
    # What it takes a sample with two axes for. None leaves that to the layers after it.
    _reads: ClassVar[Literal["image", "sequence"] | None] = None
    # Whether it gives ``centre + scale * y`` for ``centre + scale * x``, channel by channel.
    _passes_scaling: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self._check()

    # A dataclass replaces these three, which serve a user's plain class.
    def __repr__(self) -> str:
        settings = [
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if not name.startswith("_") and isinstance(value, Number | str | None)
        ]
        return f"{type(self).__name__}({', '.join(settings)})"

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self) or vars(self).keys() != vars(other).keys():
            return False
        return all(_same(value, vars(other)[name]) for name, value in vars(self).items())

    def __hash__(self) -> int:
        return hash(type(self))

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
