"""The inner loop of modified policy iteration. `reference` defines it."""

from typing import NamedTuple, Protocol

from steepest._backends.bellman import Backup
from steepest._backends.bellman.model import Model
from steepest._backends.dispatch import Dispatcher
from steepest._base.types import Indices, Vector


class Limits(NamedTuple):
    nearness: float  # the largest gap of a pair that contends, as a share of the changes' spread
    goal: float  # for the spread of a sweep's changes
    max_work: float
    effort: float = 1.0  # the factor on an evaluation's work, while many states switch


class Rounds(NamedTuple):
    values: Vector
    work: float
    n_sweeps: int


class Kernels(Protocol):
    def policy_rounds(
        self,
        model: Model,
        values: Vector,
        best: Vector,
        choices: Indices,
        gaps: Vector,
        nearness: float,
        goal: float,
        max_work: float,
        effort: float,
        /,
    ) -> tuple[Vector, float, int]: ...


_dispatcher: Dispatcher[Kernels] = Dispatcher("improvement")


def backup_work(model: Model) -> int:
    """Return the work of a full backup. The unit is the time that one of its entries takes."""
    return len(model.successors) + 2 * (len(model.rewards) + model.n_states)


def policy_rounds(model: Model, values: Vector, step: Backup, limits: Limits) -> Rounds:
    """``step`` is the backup of ``values``."""
    kernel = _dispatcher.active().policy_rounds
    return Rounds(*kernel(model, values, step.values, step.choices, step.gaps, *limits))
