"""Training restricted Boltzmann machines."""

from steepest._types import Block
from steepest.kernels._family import backend_of
from steepest.kernels.boltzmann.reference import Machine, Schedule

__all__ = ["Machine", "Schedule"]


def contrastive_steps(machine: Machine, X: Block, schedule: Schedule) -> None:
    backend_of("boltzmann").contrastive_steps(*machine, X, *schedule)
