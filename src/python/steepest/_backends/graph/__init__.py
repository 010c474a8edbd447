"""Kernels that use the graph of a decision process. `reference` defines each."""

from typing import NamedTuple, Protocol, TypeAlias, Unpack

from steepest._backends.bellman.model import Model
from steepest._backends.dispatch import Dispatcher
from steepest._base.types import Indices, Mask, Vector


class Window(NamedTuple):
    """How `gauss_seidel` moves along its order, which it cuts into blocks of states."""

    block_size: int
    ends: Indices  # where the window ends when each block is its first. They never fall.
    level_starts: Indices  # in the order, from 0 to the number of states
    n_lanes: int  # that are updated at once. Each has an even share of every level.
    least_width: int  # of such a share, so that a small level has fewer lanes
    # A block is settled if no value v changes by more than threshold + relative * |v|.
    threshold: float
    relative: float
    max_sweeps: float  # of work, beyond which each block is updated only as it enters
    # Values from before. A block that is within the threshold of them may be skipped.
    earlier: Vector | None = None


ModelFields: TypeAlias = tuple[Unpack[Model]]  # noqa: UP044


class Kernels(Protocol):
    def gauss_seidel(
        self, model: Model, values: Vector, order: Indices, window: Window, /
    ) -> float: ...

    def search_backward(
        self, model: Model, usable: Mask, seeds: Indices, share: float, rule: str, /
    ) -> tuple[Indices, Indices]: ...

    def search_by_levels(
        self, model: Model, usable: Mask, seeds: Indices, share: float, /
    ) -> tuple[Indices, Indices, int]: ...

    def strong_components(
        self, model: Model, usable: Mask | None, limit: int, /
    ) -> tuple[Indices, Indices]: ...

    def solve_components(
        self, model: Model, values: Vector, order: Indices, starts: Indices, /
    ) -> None: ...

    def sweep_in_order(self, model: Model, values: Vector, order: Indices, /) -> None: ...

    def search_forward(self, model: Model, widest: int, /) -> Indices: ...

    def permute_states(self, model: Model, order: Indices, /) -> ModelFields: ...

    def keep_states(self, model: Model, inside: Mask, /) -> ModelFields: ...


_dispatcher: Dispatcher[Kernels] = Dispatcher("graph")


def gauss_seidel(model: Model, values: Vector, order: Indices, window: Window) -> float:
    return _dispatcher.active().gauss_seidel(model, values, order, window)


def search_backward(
    model: Model, usable: Mask, seeds: Indices, share: float = 0.0, rule: str = "any"
) -> tuple[Indices, Indices]:
    return _dispatcher.active().search_backward(model, usable, seeds, share, rule)


def search_by_levels(
    model: Model, usable: Mask, seeds: Indices, share: float
) -> tuple[Indices, Indices, int]:
    return _dispatcher.active().search_by_levels(model, usable, seeds, share)


def strong_components(model: Model, usable: Mask | None, limit: int) -> tuple[Indices, Indices]:
    return _dispatcher.active().strong_components(model, usable, limit)


def solve_components(model: Model, values: Vector, order: Indices, starts: Indices) -> None:
    _dispatcher.active().solve_components(model, values, order, starts)


def sweep_in_order(model: Model, values: Vector, order: Indices) -> None:
    _dispatcher.active().sweep_in_order(model, values, order)


def search_forward(model: Model, widest: int) -> Indices:
    return _dispatcher.active().search_forward(model, widest)


def keep_states(model: Model, inside: Mask) -> Model:
    return Model(*_dispatcher.active().keep_states(model, inside))


def permute_states(model: Model, order: Indices) -> Model:
    return Model(*_dispatcher.active().permute_states(model, order))
