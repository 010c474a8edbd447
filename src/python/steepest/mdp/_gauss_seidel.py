"""Gauss-Seidel iteration, in an order that carries values from where they are earned."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steepest._backends import bellman
from steepest._backends.bellman import Window
from steepest._backends.bellman.model import Model
from steepest._base.types import Indices, Mask
from steepest.mdp._graph import LIKELY_SHARE, mask_of
from steepest.mdp._iteration import Iteration

_BLOCK_SIZE = 128
LEVELS = 24  # of the search, in a window
_ROUNDS = 64  # that a pass may spend on each state
_SAMPLE = 256  # states, which measure the levels
_LEVEL_QUANTILE = 0.75
_GOOD_PASS = 100  # the factor by which a pass in a good order lowers the bound


class Layout(NamedTuple):
    order: Indices
    level: float  # how far back in the order a state's likely successor lies


def _search(model: Model, usable: Mask, seeds: Indices) -> tuple[Indices, Indices]:
    """Order the states by their likely steps to a seed. Return the pairs that found them too."""
    order, ways = bellman.search_backward(model, usable, seeds, LIKELY_SHARE, "cover")
    # States that cannot reach a seed come first, since others may lead to them.
    missed = ways[order[len(seeds) :]] < 0
    if missed.any() and len(seeds):
        order = np.roll(order, -(len(seeds) + int(missed.argmax())))
    return order, ways


def first_layout(run: Iteration) -> Layout:
    return layout_from(run.model, run.best_states)


def layout_from(model: Model, seeds: Indices) -> Layout:
    order, ways = _search(model, mask_of(model), seeds)
    sample = np.linspace(0, len(order) - 1, _SAMPLE).astype(int)
    sample = sample[ways[order[sample]] >= 0]
    if len(sample) == 0:
        return Layout(order, len(order))
    places = np.empty_like(order)
    places[order] = np.arange(len(order), dtype=order.dtype)
    source = model.first_entry, model.successors, model.probabilities
    rows = bellman.gather_rows([source], model.rows_of(ways[order[sample]]), model.n_states)
    by_probability = np.lexsort((rows.probabilities, np.repeat(sample, np.diff(rows.first_entry))))
    last_entries = rows.first_entry[1:] - 1
    successors = rows.successors[by_probability[last_entries]]
    distances = np.abs(sample - places[successors])
    return Layout(order, float(np.quantile(distances, _LEVEL_QUANTILE)))


def window_of(layout: Layout, threshold: float) -> Window:
    width = math.ceil(min(LEVELS * layout.level + 2 * _BLOCK_SIZE, len(layout.order)) / _BLOCK_SIZE)
    return Window(_BLOCK_SIZE, width, width / _ROUNDS, threshold)


def passes(run: Iteration, layout: Layout) -> Iterator[tuple[float, float]]:
    """Slide the window along, and after each pass yield the bound before it and its sweeps."""
    run.method = "gauss_seidel"
    model = run.model
    order = layout.order
    window = window_of(layout, run.residual_goal)
    for n_passes in itertools.count(1):
        values = run.step.values
        before = run.distance
        n_sweeps = bellman.gauss_seidel(model, values, order, window) / model.n_states
        run.visit(values, n_sweeps)
        if not run.is_unfinished:
            return
        yield before, n_sweeps
        # Values may flow from elsewhere than the best reward. The policy shows from where.
        is_power_of_two = n_passes.bit_count() == 1
        if is_power_of_two and run.distance > before / _GOOD_PASS:
            order = _policy_order(run)


def _policy_order(run: Iteration) -> Indices:
    order, _ = _search(run.model, mask_of(run.model, run.pairs), np.flatnonzero(run.model.terminal))
    return order


def look_ahead(run: Iteration) -> None:
    """Sweep once against the policy's order and once along it.

    A greedy step moves the border between two ways of acting by one state. This moves it far.
    """
    values = run.step.values
    order = _policy_order(run)
    for states in (order[::-1].copy(), order):
        bellman.gauss_seidel(run.model, values, states, Window(_BLOCK_SIZE, 1, 1.0, 0.0))
    run.visit(values, 2)


def gauss_seidel(run: Iteration) -> None:
    run.method = "gauss_seidel"
    run.visit(run.low_values())
    if run.is_unfinished:
        for _ in passes(run, first_layout(run)):
            pass
