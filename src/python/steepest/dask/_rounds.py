"""Blocks that stay on the workers, the rounds that sum over them, and the count of what travels."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp

from steepest._base.extras import import_extra
from steepest.dask._collections import constant, dask_module, task
from steepest.dask._placement import Homes, on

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


def in_tree(merge: Callable[..., object], parts: "Sequence[Delayed]") -> "Sequence[Delayed]":
    """Merge neighbours, until there are few enough results for one more merge."""
    while len(parts) > FAN_IN:
        groups = (parts[first : first + FAN_IN] for first in range(0, len(parts), FAN_IN))
        parts = [task(merge)(*group) for group in groups]
    return parts


def results(*started: "Delayed") -> list[Any]:
    """Wait for persisted values. To compute them would send the scheduler another graph."""
    futures = import_extra("distributed", "dask").futures_of(started)
    if not futures:
        return list(dask_module().compute(*started))
    by_key = {future.key: future for future in futures}
    return futures[0].client.gather([by_key[each.key] for each in started])


class Blocks:
    """They are persisted with their lineage, so Dask makes those of a lost worker again."""

    def __init__(
        self, blocks: "Sequence[Delayed]", homes: Homes, traffic: Traffic | None = None
    ) -> None:
        self.homes, self.traffic = homes, traffic or Traffic()
        self.blocks: list[Delayed] = list(dask_module().persist(*blocks))

    def at_home(self, make: "Callable[[int, Delayed], Delayed]") -> "list[Delayed]":
        """Return the task ``make(number, block)`` of each block, for the block's own worker."""
        self.homes.update(self.blocks)
        tasks = []
        for number, worker in enumerate(self.homes.workers):
            with on(worker):
                tasks.append(make(number, self.blocks[number]))
        return tasks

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
        tasks = self.at_home(lambda _, block: task(call, function)(function, block, shared, given))
        return Blocks(tasks, self.homes, self.traffic)

    def total(
        self,
        function: Callable[..., Summary],
        *arguments: object,
        shared: "Delayed | tuple[()]" = (),
        merge: Callable[[Summary, Summary], Summary] = add,
    ) -> Summary:
        """One round: merge ``function(block, [shared,] *arguments)`` over the blocks, in a tree."""
        parts = self._answers(function, arguments, shared, merge)
        answer = _merged(merge, *dask_module().compute(*parts))
        self.traffic.n_bytes += answer.n_bytes
        return answer.summary

    def gathered(
        self,
        function: Callable[..., Summary],
        *arguments: object,
        merge: Callable[[Summary, Summary], Summary],
    ) -> "Delayed":
        """As `total`, but the `Answer` is lazy, for the first worker. The caller counts bytes."""
        parts = self._answers(function, arguments, (), merge)
        with on(self.homes.first):
            return task(functools.partial(_merged, merge))(*parts)

    def _answers(
        self,
        function: Callable[..., Summary],
        arguments: tuple[object, ...],
        shared: "Delayed | tuple[()]",
        merge: Callable[[Summary, Summary], Summary],
    ) -> "Sequence[Delayed]":
        self.traffic.n_rounds += 1
        self.traffic.n_bytes += count_bytes(arguments)
        given = constant(arguments)
        answer = task(_answer, function)
        parts = self.at_home(lambda _, block: answer(function, block, shared, given))
        return in_tree(functools.partial(_merged, merge), parts)
