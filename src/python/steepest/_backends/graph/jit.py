"""The updates in place, in Numba. The other kernels of the family are the reference's."""

from steepest._backends.bellman.model import Model
from steepest._backends.compiled import compiled
from steepest._backends.graph import Window, reference
from steepest._backends.graph.reference import (
    keep_states,
    permute_states,
    search_backward,
    search_by_levels,
    search_forward,
    strong_components,
)
from steepest._base.types import Indices, Vector

__all__ = [
    "gauss_seidel",
    "keep_states",
    "permute_states",
    "search_backward",
    "search_by_levels",
    "search_forward",
    "solve_components",
    "strong_components",
    "sweep_in_order",
]

_update_states = compiled(reference.update_states)


def gauss_seidel(model: Model, values: Vector, order: Indices, window: Window) -> float:
    return reference.gauss_seidel(model, values, order, window, _update_states)


def sweep_in_order(model: Model, values: Vector, order: Indices) -> None:
    reference.sweep_in_order(model, values, order, _update_states)


def solve_components(model: Model, values: Vector, order: Indices, starts: Indices) -> None:
    reference.solve_components(model, values, order, starts, _update_states)
