"""Solves a model whose discount is below 1."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from steepest._backends import bellman
from steepest._backends.bellman.model import Model
from steepest._base.types import Indices, Vector
from steepest.mdp._auto import auto
from steepest.mdp._bounds import SLACK, UNIT, Precision, recentred, shifted
from steepest.mdp._iteration import Budget, Iteration

_MAX_REFINEMENTS = 4


class Answer(NamedTuple):
    values: Vector
    choices: Indices
    error_bound: float
    method: str


def solve_discounted(
    model: Model,
    precision: Precision,
    method: Callable[[Iteration], None],
    tol: float,
    budget: Budget,
    start: Vector | None = None,
) -> Answer:
    """Where rounding stops a run short, solve for the error of its values, and add that."""
    run = Iteration(model, precision, tol, budget)
    run.will_be_refined = True
    if start is not None:
        run.visit(start)
    method(run)
    values = shifted(model, run.step.values, run.shift)
    bound = run.distance
    if bound <= tol or budget.spent:
        return Answer(values, run.choices, bound, run.method)
    refine = auto if run.method == "linear_program" else method
    for _ in range(_MAX_REFINEMENTS):
        rounding = 2 * UNIT * float(np.abs(values).max())
        finer = Iteration(
            *recentred(model, precision, values), max(tol - rounding, rounding), budget
        )
        refine(finer)
        better = values + shifted(model, finer.step.values, finer.shift)
        distance = finer.distance + SLACK * UNIT * float(np.abs(better).max())
        gained = distance < bound / 2
        if distance < bound:
            values = better
            bound = distance
        budget.revise(bound)
        if bound <= tol or budget.spent or not gained:
            break
    return Answer(values, bellman.backup(model, values).choices, bound, run.method)
