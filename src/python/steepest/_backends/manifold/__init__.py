"""Neighbours, paths through them, and the forces of t-SNE."""

from typing import Protocol

import numpy as np

from steepest._backends.dispatch import Dispatcher
from steepest._backends.sparse import offsets_of
from steepest._base.types import Block, Csr, Indices, Integers, Vector, contiguous

CELL = 256  # points in a cell of the search for neighbours
LEAF = 16  # points in a leaf of t-SNE's tree
_MAX_NATIVE_MAP_DIMENSIONS = 3


class Kernels(Protocol):
    def spatial_order(self, points: Block, leaf: int, /) -> Indices: ...

    def nearest_neighbors(
        self, queries: Block, points: Block, order: Indices, k: int, n_probes: int, /
    ) -> tuple[Integers, Block]: ...

    def shortest_paths(
        self, indptr: Indices, indices: Indices, lengths: Vector, sources: Indices, /
    ) -> Block: ...

    def calibrate(self, distances: Block, perplexity: float, /) -> Block: ...

    def attraction(
        self,
        indptr: Indices,
        indices: Indices,
        weights: Vector,
        targets: Block,
        sources: Block,
        with_loss: bool,
        /,
    ) -> tuple[Block, float]: ...

    def repulsion(
        self,
        targets: Block,
        target_order: Indices,
        sources: Block,
        source_order: Indices,
        angle: float,
        /,
    ) -> tuple[Block, Vector]: ...

    def step_map(
        self,
        Y: Vector,
        step: Vector,
        gains: Vector,
        gradient: Vector,
        momentum: float,
        rate: float,
        limit: float,
        /,
    ) -> bool: ...


_dispatcher: Dispatcher[Kernels] = Dispatcher("manifold")


def spatial_order(points: Block, leaf: int) -> Indices:
    return _dispatcher.active().spatial_order(contiguous(points, np.float32), leaf)


def nearest_neighbors(
    queries: Block, points: Block, order: Indices, k: int, n_probes: int
) -> tuple[Integers, Block]:
    return _dispatcher.active().nearest_neighbors(queries, points, order, k, n_probes)


def shortest_paths(graph: Csr, sources: Indices) -> Block:
    edges = offsets_of(graph), contiguous(graph.indices, np.int32), graph.data
    return _dispatcher.active().shortest_paths(*edges, contiguous(sources, np.int64))


def calibrate(distances: Block, perplexity: float) -> Block:
    return _dispatcher.active().calibrate(contiguous(distances, np.float32), perplexity)


def _backend_for(points: Block) -> Kernels:
    if points.shape[1] > _MAX_NATIVE_MAP_DIMENSIONS:
        return _dispatcher.reference()
    return _dispatcher.active()


# The backends take maps of two dimensions or three. A line is a flat plane.
def _plane(points: Block) -> Block:
    return np.c_[points, np.zeros_like(points)] if points.shape[1] == 1 else points


def attraction(
    springs: tuple[Indices, Indices, Vector], targets: Block, sources: Block, with_loss: bool
) -> tuple[Block, float]:
    backend = _backend_for(targets)
    forces, loss = backend.attraction(*springs, _plane(targets), _plane(sources), with_loss)
    return forces[:, : targets.shape[1]], loss


def repulsion(
    targets: Block, target_order: Indices, sources: Block, source_order: Indices, angle: float
) -> tuple[Block, Vector]:
    backend = _backend_for(targets)
    forces, totals = backend.repulsion(
        _plane(targets), target_order, _plane(sources), source_order, angle
    )
    return forces[:, : targets.shape[1]], totals


def step_map(
    Y: Block, step: Block, gains: Block, gradient: Block, momentum: float, rate: float, limit: float
) -> bool:
    """The four arrays are contiguous, since they change in place."""
    return _dispatcher.active().step_map(
        Y.ravel(), step.ravel(), gains.ravel(), gradient.ravel(), momentum, rate, limit
    )
