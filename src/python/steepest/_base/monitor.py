"""Follows an iterative run: its progress, its history, its patience and its divergence."""

from collections.abc import Iterable, Iterator, Sized
from numbers import Integral
from typing import Self, TypeVar

import numpy as np

from steepest._base.parameters import refusal

Item = TypeVar("Item")


class DivergenceError(ValueError):
    """The steps were too long for the data."""


def check_verbose(verbose: object) -> bool:
    if not isinstance(verbose, (int, Integral, np.bool_)):
        raise refusal("verbose", "True, False or an integer", verbose)
    return bool(verbose)


class Monitor:
    """The record of one run. ``Monitor()`` is silent, and needs no ``with``.

    Parameters
    ----------
    verbose : bool or int
        Whether to show a bar on standard error, inside a ``with`` block.
    task, unit : str
        What the run does, as "training", and what it counts, as "epochs".
    total : int, optional
        The count at which the bar is full.
    measure : str
        The name of the values in ``history``, for the bar.
    patience : int, optional
        The number of stalls after which `is_out_of_patience` holds.
    """

    def __init__(
        self,
        verbose: object = False,
        task: str = "solving",
        unit: str = "steps",
        *,
        total: int | None = None,
        measure: str = "loss",
        patience: int | None = None,
    ) -> None:
        self.count = 0
        self.history: list[float] = []
        self.n_stalls = 0
        self._measure = measure
        self._patience = patience
        self._bar = None
        # Even a disabled tqdm is slow to import, starts a thread and makes a lock.
        if check_verbose(verbose):
            from tqdm import tqdm

            self._bar = tqdm(desc=task, unit=f" {unit}", total=total, leave=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, n: int = 1) -> None:
        self.count += n
        if self._bar is not None:
            self._bar.update(n)

    def over(self, items: Iterable[Item]) -> Iterable[Item]:
        """Return the items, which advance any bar as they are taken."""
        if self._bar is None:
            return items
        if self._bar.total is None and isinstance(items, Sized):
            self._bar.reset(total=len(items))
        return self._advancing(items)

    def _advancing(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            yield item
            self.advance()

    def record(self, value: float) -> None:
        """Add a value to the history, and show it."""
        self.history.append(float(value))
        if self._bar is not None:
            self._bar.set_postfix_str(f"{self._measure} {value:.6g}", refresh=False)

    def judge(self, improved: bool) -> None:
        """Count the steps in a row that have not improved."""
        self.n_stalls = 0 if improved else self.n_stalls + 1

    @property
    def is_out_of_patience(self) -> bool:
        return self._patience is not None and self.n_stalls >= self._patience


def divergence(run: str, evidence: str, remedy: str, place: str = "") -> DivergenceError:
    """Return an error such as "Training diverged in epoch 3: <evidence>. <remedy>"."""
    where = f" {place}" if place else ""
    return DivergenceError(f"{run} diverged{where}: {evidence}. {remedy}")
