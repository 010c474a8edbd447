"""Sweeps over the states of a decision process. `reference` defines each."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeAlias, TypeVar, Unpack

from steepest._backends.bellman.model import CHOICES, GAPS, Model, Rows
from steepest._backends.dispatch import Dispatcher
from steepest._backends.sparse import CsrArrays
from steepest._base.types import Indices, Integers, Vector


class Backup(NamedTuple):
    values: Vector
    choices: Indices
    gaps: Vector
    least_change: float
    most_change: float
    magnitude: float  # of the largest value, before or after


BackupFields: TypeAlias = tuple[Unpack[Backup]]  # noqa: UP044
# Whatever makes the backend's backups of one model quicker.
Tiling = TypeVar("Tiling")


class Kernels(Protocol[Tiling]):
    def gather_rows(
        self, sources: Sequence[CsrArrays], rows: Indices, n_columns: int, /
    ) -> tuple[Indices, Indices, Vector, Vector]: ...

    def action_values(self, model: Model, values: Vector, /) -> Vector: ...

    def arrange(self, model: Model, /) -> Tiling: ...

    def backup(
        self, model: Model, values: Vector, detail: int, tiling: Tiling | None, /
    ) -> BackupFields: ...

    def walk(
        self, model: Model, weights: Vector, starts: Indices, n_steps: int, key: int, /
    ) -> tuple[Integers, Integers]: ...


_dispatcher: Dispatcher[Kernels[object]] = Dispatcher("bellman")


def gather_rows(sources: Sequence[CsrArrays], rows: Indices, n_columns: int) -> Rows:
    return Rows(*_dispatcher.active().gather_rows(sources, rows, n_columns))


def action_values(model: Model, values: Vector) -> Vector:
    return _dispatcher.active().action_values(model, values)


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
