"""Solves a model by strongly connected components, each after those that it leads to."""

from collections.abc import Callable

import numpy as np

from steepest._backends import graph
from steepest._backends.bellman.model import Model, reduce_segments, segments_at
from steepest._base.types import Indices, Vector

_SMALL = 64  # states, whose equations the kernel solves as a dense matrix
# With a larger share of the states in one component, the search stops early, and so costs little.
_LARGEST_SHARE = 1 / 32
# The pairs and entries that a model must have for each call of the general solver, to repay it.
_WORK_PER_CALL = 50_000


def solve_in_order(model: Model, solve_large: Callable[[Model], Vector]) -> Vector | None:
    """Return the optimal values, or None if the model does not fall into components that help.

    A model with no cycles but loops takes one exact pass. ``solve_large`` gets each large component
    as a model of its own, and returns its values.
    """
    # With no discount, a policy's equations may have no solution.
    small = _SMALL if model.discount < 1 else 1
    most_calls = (len(model.rewards) + len(model.successors)) // _WORK_PER_CALL
    limit = max(small, int(_LARGEST_SHARE * model.n_states)) if most_calls else small
    order, starts = graph.strong_components(model, None, limit)
    if len(order) == 0:
        return None
    large = (starts[1:] - starts[:-1] > small).nonzero()[0]
    if len(large) > most_calls:
        return None
    values = np.zeros(model.n_states)
    n_solved = 0
    for component in large.tolist():
        graph.solve_components(model, values, order, starts[n_solved : component + 1])
        states = np.sort(order[starts[component] : starts[component + 1]])
        values[states] = solve_large(_component_model(model, states, values))[: len(states)]
        n_solved = component + 1
    graph.solve_components(model, values, order, starts[n_solved:])
    # Within rounding of a discount of 1, a component's equations may be singular.
    return values if np.isfinite(values).all() else None


def _component_model(model: Model, states: Indices, values: Vector) -> Model:
    """Keep some sorted states, whose values are still 0.

    A step out of them earns the value there, and leads to one more state, which is terminal.
    """
    first_pair, pairs = segments_at(model.first_pair, states)
    kept_rows = model.rows_of(pairs)
    rows = None
    if model.rows is not None:
        kept_rows, inverse = np.unique(kept_rows, return_inverse=True)
        rows = inverse.astype(np.int32)
    first_entry, entries = segments_at(model.first_entry, kept_rows)
    successors = model.successors[entries]
    probabilities = model.probabilities[entries]
    expected = reduce_segments(np.add, probabilities * values[successors], first_entry, 0)
    places = np.full(states[-1] - states[0] + 3, len(states), np.int32)
    places[states - states[0] + 1] = np.arange(len(states))
    successors = places.take(successors - states[0] + 1, mode="clip")
    if (successors == len(states)).any():
        first_pair = np.append(first_pair, first_pair[-1])
    part = Model(
        first_pair,
        first_entry,
        successors,
        probabilities,
        model.rewards[pairs],
        model.discount,
        rows,
    )
    return part._replace(rewards=part.rewards + model.discount * part.by_pair(expected))
