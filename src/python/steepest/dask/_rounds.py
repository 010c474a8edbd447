"""Blocks that stay on the workers, the rounds that sum over them, and the count of what travels."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp

from steepest._base.extras import import_extra
from steepest.dask._collections import constant, dask_module, task

if TYPE_CHECKING:
    from dask.delayed import Delayed

Summary = TypeVar("Summary")

# The most results that one task merges.
FAN_IN = 8


def realigned(value: Any) -> Any:
    """An array that has travelled may lie at any address, which the kernels refuse."""
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)(map(realigned, value))
    if isinstance(value, list):
        return list(map(realigned, value))
    if isinstance(value, sp.csr_array | sp.csr_matrix):
        return type(value)(realigned((value.data, value.indices, value.indptr)), shape=value.shape)
    return np.require(value, requirements="A") if isinstance(value, np.ndarray) else value


def add(a: Any, b: Any) -> Any:
    return tuple(map(add, a, b)) if isinstance(a, tuple) else a + b


def count_bytes(value: object) -> int:
    """Count the arrays and the texts in a value."""
    if isinstance(value, str):
        return len(value) if value.isascii() else len(value.encode(errors="replace"))
    if isinstance(value, np.ndarray) and value.dtype == object:
        return sum(map(count_bytes, value.flat))
    if isinstance(value, tuple | list):
        return sum(map(count_bytes, value))
    return getattr(value, "nbytes", 0)


@dataclasses.dataclass
class Traffic:
    """The rounds so far, and the bytes that the busiest block of each got and gave."""

    n_rounds: int = 0
    n_bytes: int = 0


class Answer(NamedTuple):
    """What some blocks gave in a round."""

    summary: Any
    n_bytes: int  # the most that one of them gave


def call(function: Callable[..., Summary], block: object, *arguments: tuple[Any, ...]) -> Summary:
    """The arguments come in tuples, each of which has travelled as one."""
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        return function(block, *realigned(sum(arguments, ())))


def _answer(function: Callable[..., object], block: object, *arguments: tuple[Any, ...]) -> Answer:
    summary = call(function, block, *arguments)
    return Answer(summary, count_bytes(summary))


def _merged(merge: Callable[[Summary, Summary], Summary], *answers: Answer) -> Answer:
    summaries, sizes = zip(*realigned(answers), strict=True)
    return Answer(functools.reduce(merge, summaries), max(sizes))


def in_tree(
    merge: Callable[..., object], parts: "Sequence[Delayed]", most: int = FAN_IN
) -> "Sequence[Delayed]":
    """Merge neighbours, until at most so many results are left."""
    while len(parts) > most:
        groups = (parts[first : first + FAN_IN] for first in range(0, len(parts), FAN_IN))
        parts = [task(merge)(*group) for group in groups]
    return parts


class Blocks:
    """They are persisted with their lineage, so Dask makes those of a lost worker again."""

    def __init__(self, blocks: "Sequence[Delayed]", traffic: Traffic | None = None) -> None:
        self.traffic = traffic or Traffic()
        self.blocks: list[Delayed] = list(dask_module().persist(*blocks))

    def share(self, value: object) -> "Delayed":
        """Send a value once, for many rounds."""
        self.traffic.n_bytes += count_bytes(value)
        return dask_module().persist(constant((value,)))[0]

    def mapped(
        self,
        function: Callable[..., object],
        *arguments: object,
        shared: "Delayed | tuple[()]" = (),
    ) -> "Blocks":
        """Start to make ``function(block, [shared,] *arguments)`` of each block, where it lies."""
        self.traffic.n_bytes += count_bytes(arguments)
        given = constant(arguments)
        tasks = [task(call, function)(function, block, shared, given) for block in self.blocks]
        return Blocks(tasks, self.traffic)

    def total(
        self,
        function: Callable[..., Summary],
        *arguments: object,
        shared: "Delayed | tuple[()]" = (),
        merge: Callable[[Summary, Summary], Summary] = add,
    ) -> Summary:
        """One round: merge ``function(block, [shared,] *arguments)`` over the blocks, in a tree."""
        parts = self._answers(function, arguments, shared, merge, FAN_IN)
        answer = _merged(merge, *dask_module().compute(*parts))
        self.traffic.n_bytes += answer.n_bytes
        return answer.summary

    def gathered(
        self,
        function: Callable[..., Summary],
        *arguments: object,
        merge: Callable[[Summary, Summary], Summary],
    ) -> "Delayed":
        """As `total`, but the `Answer` is lazy, and the caller counts its bytes."""
        return self._answers(function, arguments, (), merge, 1)[0]

    def _answers(
        self,
        function: Callable[..., Summary],
        arguments: tuple[object, ...],
        shared: "Delayed | tuple[()]",
        merge: Callable[[Summary, Summary], Summary],
        most: int,
    ) -> "Sequence[Delayed]":
        self.traffic.n_rounds += 1
        self.traffic.n_bytes += count_bytes(arguments)
        given = constant(arguments)
        parts = [task(_answer, function)(function, block, shared, given) for block in self.blocks]
        return in_tree(functools.partial(_merged, merge), parts, most)

    def by_worker(self) -> list[list[int]]:
        """Return the numbers of the blocks that each worker holds. With no cluster, it is one."""
        distributed = import_extra("distributed", "dask")
        futures = distributed.futures_of(self.blocks)
        holders = futures[0].client.who_has(futures) if futures else {}
        groups: dict[str, list[int]] = {}
        for number, block in enumerate(self.blocks):
            groups.setdefault(min(holders.get(block.key, ()), default=""), []).append(number)
        return list(groups.values())
