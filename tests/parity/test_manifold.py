import numpy as np
import pytest
import scipy.sparse as sp

from steepest._backends import manifold
from steepest._backends.manifold import reference
from tests.parity.harness import accumulated, assert_parity

floats = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.mark.parametrize(("n", "leaf"), [(1, 16), (17, 16), (5000, 16), (700, 256), (40, 1)])
def test_spatial_order(rng, n, leaf):
    points = rng.integers(-20, 20, (n, 3)) * [1, 2, -0.5]
    assert_parity(lambda: manifold.spatial_order(points, leaf))


@floats
@pytest.mark.parametrize(
    ("n", "d", "k", "n_probes"),
    [(1, 1, 1, 9), (65, 2, 65, 9), (3000, 2, 7, 99), (1300, 17, 300, 99), (2100, 9, 5, 2)],
)
def test_nearest_neighbors_with_many_ties(rng, dtype, n, d, k, n_probes):
    points, queries = (rng.integers(0, 30, (size, d)).astype(dtype) for size in (n, 261))
    order = manifold.spatial_order(points, manifold.CELL)
    assert_parity(lambda: manifold.nearest_neighbors(queries, points, order, k, n_probes), 0)


@pytest.mark.parametrize("n_sources", [1, 17, 300])
def test_shortest_paths(rng, n_sources):
    graph = sp.random_array((200, 200), density=0.015, format="csr", random_state=rng)
    graph.data[::7] = 0
    sources = rng.integers(0, 200, n_sources)

    def call():
        paths = manifold.shortest_paths(graph, sources)
        return np.isinf(paths), np.nan_to_num(paths, posinf=0)

    assert_parity(call)


@pytest.mark.parametrize(("k", "perplexity"), [(1, 1), (15, 5), (91, 30), (33, 32.5)])
def test_calibrate(rng, k, perplexity):
    distances = rng.random((600, k)) * 10.0 ** rng.integers(-9, 9, (600, 1))
    distances[0] = 3
    # Two bisections may part at their last stride in the log of the precision, and a probability
    # changes by less than that log does.
    last_stride = 20 / 2**19
    allowed = 2 * last_stride / np.finfo(np.float32).eps + accumulated(k)
    assert_parity(lambda: manifold.calibrate(distances, perplexity), allowed)


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize(("n", "m"), [(1, 1), (1100, 333)])
def test_forces(rng, d, n, m):
    targets, sources = (rng.normal(0, 3, (size, d)).astype(np.float32) for size in (n, m))
    P = sp.csr_array(
        rng.random((n, m), np.float32) * (rng.random((n, m)) < rng.random((n, 1)) + 0.1)
    )
    springs = P.indptr.astype(np.int64), P.indices, P.data
    orders = rng.permutation(n), manifold.spatial_order(sources, manifold.LEAF)

    def call():
        forces, loss = manifold.attraction(springs, targets, sources, True)
        return (
            forces,
            np.float32(loss),
            manifold.repulsion(targets, orders[0], sources, orders[1], 0),
        )

    assert_parity(call)


@pytest.mark.parametrize("d", [2, 3])
@pytest.mark.parametrize("scale", [1e-4, 1, 30])
@pytest.mark.parametrize(("angle", "allowed"), [(0.2, 0.003), (0.5, 0.03)])
def test_barnes_and_huts_error_is_small(rng, d, scale, angle, allowed):
    centres = rng.normal(size=(10, d))
    Y = (scale * (centres[rng.integers(0, 10, 1500)] + rng.normal(0, 0.2, (1500, d)))).astype("f4")
    order = manifold.spatial_order(Y, manifold.LEAF)
    found = manifold.repulsion(Y, order, Y, order, angle)
    for own, exact in zip(found, reference.repulsion(Y, order, Y, order, 0), strict=True):
        assert np.linalg.norm(own - exact) < allowed * np.linalg.norm(exact)


@pytest.mark.parametrize("n", [1, 9001])
@pytest.mark.parametrize(("largest", "within"), [(9, True), (200, False), (np.nan, False)])
def test_step_map(rng, n, largest, within):
    start = rng.normal(size=(4, n, 2)).astype(np.float32)
    start[2] = np.abs(start[2]) / 10
    start[0, -1, -1] = largest

    def call():
        arrays = start.copy()
        assert manifold.step_map(*arrays, 0.8, 3, 100) is within
        return np.nan_to_num(arrays)

    assert_parity(call)
