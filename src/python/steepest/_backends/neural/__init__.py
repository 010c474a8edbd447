"""The passes of a neural network."""

from collections.abc import Callable
from typing import Protocol, TypeAlias

from steepest._backends.dispatch import Dispatcher
from steepest._backends.neural.memory import Model
from steepest._backends.neural.plan import Goal, Optimizer
from steepest._backends.sparse import CsrArrays
from steepest._base.types import Block, Floats, Indices, Integers, Vector

Inputs: TypeAlias = Floats | Integers | CsrArrays


class Engine(Protocol):
    """Runs the passes of one model. `reference.Engine` defines each."""

    def predict(self, X: Inputs, /) -> Block: ...

    def forward(self, X: Inputs, training: bool, key: int, /) -> Block: ...

    def recall(self, X: Inputs, outputs: Block, /) -> None: ...

    def backward(
        self, gradient: Floats, accumulate: bool, input_wanted: bool, /
    ) -> Block | None: ...

    def update(self, optimizer: Optimizer, rate: float, t: int, unit: float, /) -> None: ...

    def descend(
        self,
        aim: Goal | Block,
        unit: float,
        optimizer: Optimizer | None,
        rate: float,
        t: int,
        input_wanted: bool,
        /,
    ) -> tuple[float, Block]: ...

    def accumulate(
        self, X: Inputs, goal: Goal, rows: Indices, batch_size: int, unit: float, /
    ) -> float: ...

    def train(
        self,
        X: Inputs,
        goal: Goal,
        optimizer: Optimizer,
        order: Indices,
        batch_size: int,
        rates: Vector,
        n_steps: int,
        key: int,
        /,
    ) -> tuple[float, float]: ...


EngineClass: TypeAlias = Callable[[Model], Engine]


class Kernels(Protocol):
    @property
    def Engine(self) -> EngineClass: ...


_dispatcher: Dispatcher[Kernels] = Dispatcher("neural")


def engine_of(model: Model) -> Engine:
    """Return an engine that reads and changes the model's arrays where they lie."""
    return _dispatcher.active().Engine(model)
