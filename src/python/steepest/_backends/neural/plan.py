"""A network as every backend sees it: a tree of stages, each of a kind that names its kernel."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp

from steepest._backends.update import Update
from steepest._base.types import Floats, Indices, Integers, Vector

# The shape of one sample: (features,), (length, channels) or (height, width, channels).
Shape: TypeAlias = tuple[int, ...]
ANY_LENGTH = -1  # of packed sequences, each of which has its own
IDS: Shape = (ANY_LENGTH,)


class Draw(NamedTuple):
    """What first values are drawn with."""

    source: "np.random.RandomState"
    gain: float  # the numerator under the root of Glorot's bound


class Parameter(NamedTuple):
    """An array that a layer learns, or one of its running statistics."""

    name: str
    shape: Shape
    start: float | Callable[[Floats, Draw], None] = 0.0  # a function fills the array
    penalized: bool = False
    lazy: bool = False  # a step moves only the rows that a backward pass has touched


class Stage(NamedTuple):
    """A layer, and then an activation."""

    kind: str
    input: Shape
    output: Shape
    settings: Mapping[str, float | tuple[int, ...]] = {}
    parameters: tuple[Parameter, ...] = ()
    statistics: tuple[Parameter, ...] = ()
    branches: tuple[tuple["Stage", ...], ...] = ()
    function: "Callable[[Call, Floats], Result] | None" = None  # stands in for a kind's kernel
    takes_sparse: bool = False
    keeps_lengths: bool = True  # of packed sequences
    activation: str = "identity"
    slope: float = 0.0
    # The planner sets these two.
    number: int = 0  # its place in `every_stage`, which also decides its random draws
    layer: object = None

    def pair(self, setting: str) -> tuple[int, int]:
        value = self.settings[setting]
        assert isinstance(value, tuple)
        return value[0], value[1]

    def real(self, setting: str) -> float:
        value = self.settings[setting]
        assert not isinstance(value, tuple)
        return value


def every_stage(stages: Iterable[Stage]) -> Iterator[Stage]:
    """Yield each stage, and after it those of its branches."""
    for stage in stages:
        yield stage
        for branch in stage.branches:
            yield from every_stage(branch)


def is_sequence(shape: Shape) -> bool:
    return len(shape) == 2 or shape == IDS


def batch_shape(shape: Shape) -> Shape:
    """Return the shape of a batch. Sequences lie end to end, whether or not their lengths vary."""
    return (-1, *shape[is_sequence(shape) :])


class Rows(NamedTuple):
    """The gradient by a lazy parameter: the rows that are touched, each once."""

    indices: Indices
    values: Floats


# Only a stage that says so gets a sparse batch.
Batch: TypeAlias = Floats | sp.csr_array
Gradients: TypeAlias = Sequence[Floats | Rows]  # by each parameter
# Takes the gradient by the output, and returns those by the input, if any, and by the parameters.
Backward: TypeAlias = Callable[[Floats], tuple[Floats | None, Gradients]]


class Result(NamedTuple):
    output: Floats
    backward: Backward
    starts: Indices | None = None  # of the output's sequences, if their lengths have changed


class Call(NamedTuple):
    """What the definition of a layer gets, apart from its input."""

    stage: Stage
    parameters: list[Floats]
    statistics: list[Floats]
    training: bool
    key: int
    starts: Indices  # sample i has the positions from starts[i] to starts[i + 1]
    product: Callable[[Floats, Floats], Floats] = np.matmul
    # A function for each branch, whose backward pass itself records the gradients by parameters.
    branches: Sequence[Callable[[Batch], Result]] = ()


class Optimizer(NamedTuple):
    update: Update
    clip_norm: float  # zero for none
    alpha: float


class Goal(NamedTuple):
    loss: str
    # The classes' numbers for cross-entropy, and otherwise rows of floats.
    targets: Floats | Integers
    weights: Vector
