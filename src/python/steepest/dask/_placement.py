"""Which worker runs each block's tasks.

Left to itself, Dask sends a task to any worker that holds one of its arguments and seems less busy.
The block then travels after it, and the rounds that follow wait for the worker with most blocks.
"""

import contextlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

from steepest._base.extras import import_extra

if TYPE_CHECKING:
    from dask.delayed import Delayed

# An address, or None where Dask decides.
Worker: TypeAlias = str | None

# A block moves only if that shortens its worker's round by this share of the block's own time.
_LEAST_SAVING = 0.5


def on(worker: Worker) -> contextlib.AbstractContextManager[object]:
    """The tasks that are made within prefer a worker. If it is lost or behind, others run them."""
    if worker is None:
        return contextlib.nullcontext()
    return import_extra("dask", "dask").annotate(workers=[worker], allow_other_workers=True)


class Homes:
    """A worker for each block. There is none without a cluster, or if the user has named some."""

    def __init__(self, lengths: list[int]) -> None:
        self.lengths = lengths
        self._is_left_to_dask = "workers" in import_extra("dask", "dask").get_annotations()
        self.workers: list[Worker] = [None] * len(lengths)

    def update(self, blocks: "Sequence[Delayed]") -> None:
        """Follow the blocks that Dask has moved, and the workers that have come or gone."""
        futures = import_extra("distributed", "dask").futures_of(blocks)
        if self._is_left_to_dask or not futures:
            return
        holders, threads = futures[0].client.who_has(futures), futures[0].client.nthreads()
        found: list[Worker] = []
        for block, home in zip(blocks, self.workers, strict=True):
            own = holders.get(block.key) or [home]
            found.append(home if home in own else min(own))
        self.workers = balanced(found, self.lengths, threads) if threads else found

    def groups(self) -> dict[Worker, list[int]]:
        """Return the numbers of each worker's blocks."""
        groups: dict[Worker, list[int]] = {}
        for number, worker in enumerate(self.workers):
            groups.setdefault(worker, []).append(number)
        return groups

    @property
    def first(self) -> Worker:
        return self.workers[0]

    @property
    def second(self) -> Worker:
        """Another than the first, if another has blocks."""
        return next((worker for worker in self.workers if worker != self.first), self.first)


def balanced(homes: list[Worker], lengths: list[int], threads: Mapping[str, int]) -> list[Worker]:
    """Move few blocks, so that each thread has about as many rows. A home may be gone."""
    loads, result = dict.fromkeys(threads, 0.0), list(homes)
    for home, length in zip(homes, lengths, strict=True):
        if home is not None and home in threads:
            loads[home] += length / threads[home]
    for number in sorted(range(len(homes)), key=lengths.__getitem__, reverse=True):
        home, length = homes[number], lengths[number]
        idlest = min(loads, key=loads.__getitem__)
        later = loads[idlest] + length / threads[idlest]
        if home is not None and home in threads:
            if loads[home] - later < _LEAST_SAVING * length / threads[home]:
                continue
            loads[home] -= length / threads[home]
        result[number], loads[idlest] = idlest, later
    return result
