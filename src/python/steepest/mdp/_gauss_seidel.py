"""Gauss-Seidel iteration, in an order that carries values from where they are earned."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steepest._backends import graph
from steepest._backends.bellman.model import Model
from steepest._backends.graph import Window
from steepest._base.config import get_config
from steepest._base.types import Indices, Mask, Vector
from steepest.mdp._graph import LIKELY_SHARE, mask_of
from steepest.mdp._iteration import Iteration

LEVELS = 24  # of the search, in a window
MAX_PASS_SWEEPS = 40.0  # the work that a pass may take
_BLOCK_SIZE = 128
_MOST_PARTS = LEVELS // 4  # since each has two segments, which must be wider than a step
GOOD_PASS = 100  # the factor by which a pass in a good order lowers the bound


class Layout(NamedTuple):
    order: Indices
    ends: Indices  # of the window, for each block of the order
    level: float  # the states in a typical state's level of the search


def first_layout(run: Iteration) -> Layout:
    return layout_from(run.model, run.best_states)


def layout_from(model: Model, seeds: Indices, usable: Mask | None = None) -> Layout:
    """Order the states by their likely steps to a seed."""
    usable = mask_of(model) if usable is None else usable
    order, ways, starts = graph.search_by_levels(model, usable, seeds, LIKELY_SHARE)
    sizes = np.diff(starts, append=len(order))
    # States that cannot reach a seed come first, since others may lead to them.
    roots = np.flatnonzero(ways[order[starts]] < 0)
    if len(seeds) and len(roots) > 1:
        order = np.roll(order, -starts[roots[1]])
        sizes = np.roll(sizes, -roots[1])
    level_ends = np.cumsum(sizes)
    block_ends = np.arange(_BLOCK_SIZE, len(order) + _BLOCK_SIZE, _BLOCK_SIZE)
    last_levels = np.searchsorted(level_ends, block_ends) + LEVELS
    ends = -(-level_ends.take(last_levels, mode="clip") // _BLOCK_SIZE)
    return Layout(order, ends, float(np.square(sizes).sum() / len(order)))


def sweep_in_place(
    model: Model,
    values: Vector,
    layout: Layout,
    threshold: float,
    max_sweeps: float = MAX_PASS_SWEEPS,
    relative: float = 0.0,
    pending: Mask | None = None,
) -> float:
    """Slide a window along the layout once, and return the work in sweeps.

    It leaves a state whose value v changes by no more than ``threshold + relative * abs(v)``.
    States that ``pending`` does not flag may be skipped, if those before them have not changed.
    """
    n_parts = min(get_config()["n_threads"], _MOST_PARTS)
    blocks = np.ones(len(layout.ends), bool)
    if pending is not None and not pending.all():
        starts = np.arange(0, model.n_states, _BLOCK_SIZE)
        blocks = np.logical_or.reduceat(pending[layout.order], starts)
    window = Window(_BLOCK_SIZE, layout.ends, blocks, n_parts, threshold, relative, max_sweeps)
    return graph.gauss_seidel(model, values, layout.order, window)


def passes(
    run: Iteration, layout: Layout, max_sweeps: float = MAX_PASS_SWEEPS
) -> Iterator[tuple[float, float]]:
    """Slide the window along, and after each pass yield the bound before it and its sweeps."""
    run.method = "gauss_seidel"
    for n_passes in itertools.count(1):
        values = _from_below(run) if n_passes == 1 else run.step.values
        before = run.distance
        threshold = run.residual_goal
        pending = np.abs(values - run.values) > threshold
        n_sweeps = sweep_in_place(run.model, values, layout, threshold, max_sweeps, pending=pending)
        run.visit(values, n_sweeps)
        if not run.is_unfinished:
            return
        yield before, n_sweeps
        # Values may flow from elsewhere than the best reward. The policy shows from where.
        is_power_of_two = n_passes.bit_count() == 1
        if is_power_of_two and run.distance > before / GOOD_PASS:
            layout = _policy_layout(run)


def _from_below(run: Iteration) -> Vector:
    """Lower the latest values to a bound on the optimum, if they may be above it.

    From above, the best action leads away from the settled states, and a pass gains little.
    """
    model, step = run.model, run.step
    if model.discount == 1 or step.least_change >= -run.residual_goal:
        return step.values
    lowest = step.values + step.least_change * model.discount / (1 - model.discount)
    return np.maximum(lowest, run.low_values(), out=lowest)


def _policy_layout(run: Iteration) -> Layout:
    model = run.model
    return layout_from(model, np.flatnonzero(model.terminal), mask_of(model, run.pairs))


def look_ahead(run: Iteration) -> None:
    """Sweep once against the policy's order and once along it.

    A greedy step moves the border between two ways of acting by one state. This moves it far.
    """
    values = run.step.values
    layout = _policy_layout(run)
    one_block = np.arange(1, len(layout.ends) + 1)
    for order in (layout.order[::-1].copy(), layout.order):
        sweep_in_place(run.model, values, Layout(order, one_block, layout.level), 0.0, 0.0)
    run.visit(values, 2)


def gauss_seidel(run: Iteration) -> None:
    run.method = "gauss_seidel"
    run.visit(run.low_values())
    if run.is_unfinished:
        for _ in passes(run, first_layout(run)):
            pass
