"""Sweeps over the states of a decision process. `reference` defines each."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeAlias, TypeVar, Unpack

from steepest._backends.bellman.model import CHOICES, GAPS, Kept, Model, Rows, Sorted, Source
from steepest._backends.dispatch import Dispatcher
from steepest._base.types import Indices, Integers, Mask, Vector


class Backup(NamedTuple):
    values: Vector
    choices: Indices
    gaps: Vector
    least_change: float
    most_change: float
    magnitude: float  # of the largest value, before or after


BackupFields: TypeAlias = tuple[Unpack[Backup]]  # noqa: UP044
KeptFields: TypeAlias = tuple[Unpack[Kept]]  # noqa: UP044
RowsFields: TypeAlias = tuple[Unpack[Rows]]  # noqa: UP044
SortedFields: TypeAlias = tuple[Unpack[Sorted]]  # noqa: UP044
# Whatever makes the backend's backups of one model quicker.
Tiling = TypeVar("Tiling")


class Kernels(Protocol[Tiling]):
    def sort_pairs(
        self, states: Indices, actions: Indices, n_states: int, /
    ) -> SortedFields | None: ...

    def keep_pairs(
        self,
        first_pair: Indices,
        actions: Indices | None,
        rewards: Vector,
        rows: Indices | None,
        allowed: Mask | None,
        terminal: Mask,
        n_rows: int,
        sign: float,
        /,
    ) -> KeptFields: ...

    def share_rows(
        self, sources: Sequence[Source], rows: Indices | None, n_columns: int, /
    ) -> tuple[Indices, Indices] | None: ...

    def gather_rows(
        self, sources: Sequence[Source], rows: Indices | None, n_columns: int, tolerance: float, /
    ) -> RowsFields: ...

    def action_values(self, model: Model, values: Vector, /) -> Vector: ...

    def shaped_rewards(
        self, model: Model, rates: Vector, inside: Mask, weight: float, /
    ) -> Vector: ...

    def arrange(self, model: Model, /) -> Tiling: ...

    def backup(
        self, model: Model, values: Vector, detail: int, tiling: Tiling | None, /
    ) -> BackupFields: ...

    def walk(
        self, model: Model, weights: Vector, starts: Indices, n_steps: int, key: int, /
    ) -> tuple[Integers, Integers]: ...


_dispatcher: Dispatcher[Kernels[object]] = Dispatcher("bellman")


def sort_pairs(states: Indices, actions: Indices, n_states: int) -> Sorted | None:
    found = _dispatcher.active().sort_pairs(states, actions, n_states)
    return None if found is None else Sorted(*found)


def keep_pairs(
    first_pair: Indices,
    actions: Indices | None,
    rewards: Vector,
    rows: Indices | None,
    allowed: Mask | None,
    terminal: Mask,
    n_rows: int,
    sign: float,
) -> Kept:
    offered = first_pair, actions, rewards, rows, allowed
    return Kept(*_dispatcher.active().keep_pairs(*offered, terminal, n_rows, sign))


def share_rows(
    sources: Sequence[Source], rows: Indices | None, n_columns: int
) -> tuple[Indices, Indices] | None:
    return _dispatcher.active().share_rows(sources, rows, n_columns)


def gather_rows(
    sources: Sequence[Source], rows: Indices | None, n_columns: int, tolerance: float = 0.0
) -> Rows:
    return Rows(*_dispatcher.active().gather_rows(sources, rows, n_columns, tolerance))


def action_values(model: Model, values: Vector) -> Vector:
    return _dispatcher.active().action_values(model, values)


def shaped_rewards(model: Model, rates: Vector, inside: Mask, weight: float) -> Vector:
    return _dispatcher.active().shaped_rewards(model, rates, inside, weight)


def arrange(model: Model) -> object:
    return _dispatcher.active().arrange(model)


def backup(model: Model, values: Vector, detail: int = CHOICES, tiling: object = None) -> Backup:
    return Backup(*_dispatcher.active().backup(model, values, detail, tiling))


class Sweeper:
    """Backs up one model again and again, and arranges it once that is likely to pay."""

    def __init__(self, model: Model, patience: int = 8) -> None:
        self.model = model
        self._patience = patience
        self._tiling: object = None

    def __call__(self, values: Vector, detail: int = CHOICES) -> Backup:
        if detail != GAPS and self._tiling is None:
            self._patience -= 1
            if self._patience < 0:
                self._tiling = arrange(self.model)
        return backup(self.model, values, detail, self._tiling)


def walk(
    model: Model, weights: Vector, starts: Indices, n_steps: int, key: int
) -> tuple[Integers, Integers]:
    return _dispatcher.active().walk(model, weights, starts, n_steps, key)
