import numpy as np
import pytest
import scipy.sparse as sp

import steepest
from steepest._backends import sparse
from tests.parity.harness import ENGINES, assert_parity, running_on
from tests.samples import random_csr

# More products with the transpose than the native kernels make before they copy it.
PRODUCTS_TO_COPY = 40


def all_products(X, rng, n_vectors, transpose=False):
    n_rows, n_columns = X.shape[::-1] if transpose else X.shape
    right, left = rng.normal(size=(n_columns, n_vectors)), rng.normal(size=(n_rows, n_vectors))
    offsets = rng.normal(size=n_vectors)

    def call():
        A = sparse.pack(X, transpose=transpose)
        return (
            A.multiply(right),
            A.row_squares(),
            A.multiply_transposed(left),
            A.multiply_transposed(left, squared=True),
            A.multiply_gram(right, np.abs(left), offsets),
        )

    return call


@pytest.mark.parametrize("n_vectors", [0, 1, 2, 3, 5, 8, 9, 17, 41, 330])
@pytest.mark.parametrize("transpose", [False, True])
def test_block_products_of_every_width(n_vectors, transpose, rng):
    assert_parity(all_products(random_csr(rng, 70, 90, per_row=20), rng, n_vectors, transpose))


@pytest.mark.parametrize("values", ["ones", "whole", "float32", "float64"])
@pytest.mark.parametrize("transpose", [False, True])
def test_products_past_16_bit_indices(values, transpose, rng):
    X = random_csr(rng, 70_000, 200_000, 4, np.float32 if values == "float32" else np.float64)
    if values in ("ones", "whole"):
        X.data = np.ones_like(X.data) if values == "ones" else np.ceil(X.data * 3)
    assert len(np.unique(X.indices)) > 2**16
    for n_vectors in (1, 2, 17) if values == "float64" and not transpose else (1, 2):
        assert_parity(all_products(X, rng, n_vectors, transpose), roundings=1000)


def uneven_csr(rng, n_rows, n_columns, per_row, values="float64"):
    """Rows from empty to very long, of columns from rare to common, unsorted and repeated."""
    lengths = rng.poisson(per_row * rng.exponential(size=n_rows))
    lengths[n_rows // 2] = 3000
    indptr = np.r_[0, np.cumsum(lengths)]
    indices = (n_columns * rng.random(indptr[-1]) ** 1.5).astype(np.int32)
    data = (
        np.ones(len(indices)) if values == "ones" else rng.normal(size=len(indices)).astype(values)
    )
    return sp.csr_array((data, indices, indptr), shape=(n_rows, n_columns))


@pytest.mark.parametrize("n_vectors", [1, 19])
@pytest.mark.parametrize("n_columns", [40, 6000])
def test_products_of_uneven_rows(n_columns, n_vectors, rng):
    X = uneven_csr(rng, 3000, n_columns, 25)
    assert_parity(all_products(X, rng, n_vectors), roundings=1000)


@pytest.mark.parametrize(
    ("shape", "values"),
    [
        ((5, 3, 2), "float64"),
        ((70_000, 500, 3), "ones"),
        ((70_000, 500, 3), "float32"),
        ((3000, 70_000, 400), "float64"),
    ],
)
def test_the_transposed_copy_changes_no_bit(shape, values, rng):
    X = uneven_csr(rng, *shape, values)
    vector = rng.normal(size=(X.shape[0], 1))
    vector[[0, -1]] = np.inf
    for engine in (engine for engine in ENGINES if engine[0] == "native"):
        with running_on(*engine):
            A = sparse.pack(X)
            first, *_, last = (A.multiply_transposed(vector) for _ in range(PRODUCTS_TO_COPY))
        np.testing.assert_array_equal(last, first)
        np.testing.assert_allclose(last, X.T @ vector, atol=1e-10)


@pytest.mark.parametrize("n_vectors", [1, 5, 8, 19])
@pytest.mark.parametrize(
    ("shape", "values"),
    [((3000, 150_000, 100), "float64"), ((140_000, 40, 2), "float32"), ((9, 9000, 40_000), "ones")],
)
def test_products_on_many_threads_repeat_and_agree(shape, values, n_vectors, rng):
    X = uneven_csr(rng, *shape, values)
    for transpose in (False, True):
        products = all_products(X, rng, n_vectors, transpose)
        found = []
        for n_threads in (1, 3, 16, 64, 64):
            with steepest.config_context(backend="native", n_threads=n_threads):
                *blocks, gram = products()
            found.append([block.ravel() for block in (*blocks, *gram)])
        for first, *others in zip(*found, strict=True):
            np.testing.assert_array_equal(others[-1], others[-2])
            assert np.abs(others - first).max() <= 1e-11 * np.abs(first).max()


def test_the_transposed_copy_follows_a_change_of_values_or_threads(rng):
    X = uneven_csr(rng, 20_000, 500, 6, "ones")
    vector, rows = rng.normal(size=(20_000, 1)), rng.random(20_000).astype(np.float32)
    with steepest.config_context(backend="native", n_threads=2):
        A = sparse.pack(X)
        for _ in range(PRODUCTS_TO_COPY):
            A.multiply_transposed(vector)
        with steepest.config_context(n_threads=1):
            np.testing.assert_array_equal(
                A.multiply_transposed(vector), sparse.pack(X).multiply_transposed(vector)
            )
        A.scale(rows.astype(np.float64), np.ones(500))
        np.testing.assert_allclose(A.multiply_transposed(vector), X.T @ (rows[:, None] * vector))


@pytest.mark.parametrize("n_classes", [2, 3, 5, 28, 330])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scores_do_not_depend_on_the_order_of_the_weights(n_classes, dtype, rng):
    X = uneven_csr(rng, 200, 2000, 10)
    weights = rng.normal(size=(n_classes, 2000)).astype(dtype)

    def score(order):
        stored = np.asarray(weights, order=order)
        return sparse.score_rows(sparse.offsets_of(X), X.indices, X.data, stored)

    assert_parity(lambda: score("F"))
    np.testing.assert_array_equal(score("F"), score("C"))


@pytest.mark.parametrize("column", [-1, 3, 2**32])
def test_a_column_without_weights_is_refused(column):
    arrays = np.array([0, 1]), np.array([column]), np.ones(1)
    with steepest.config_context(backend="native"), pytest.raises(ValueError, match="no weight"):
        sparse.score_rows(*arrays, np.ones((2, 3), order="F"))


@pytest.mark.parametrize("shape", [(30, 40), (70_000, 200_000)])
def test_a_scaled_pattern(shape, rng):
    X = random_csr(rng, *shape, 4).astype(bool)
    rows, columns, vectors = rng.random(shape[0]), rng.random(shape[1]), rng.random((shape[1], 2))

    def call():
        A = sparse.pack(X)
        A.scale(1 - rows, 1 - columns)
        A.scale(rows, columns)
        return A.multiply(vectors)

    assert_parity(call)
    np.testing.assert_allclose(call(), rows[:, None] * (X @ (columns[:, None] * vectors)), 1e-6)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (4, 5)])
@pytest.mark.parametrize("transpose", [False, True])
def test_products_with_no_entries(shape, transpose, rng):
    assert_parity(all_products(sp.csr_array(shape), rng, 3, transpose))


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_unpacked_kernels(index_type, dtype, rng):
    X = random_csr(rng, 20_000, 300, per_row=12, dtype=dtype)
    indices, weights = X.indices.astype(index_type), rng.normal(size=(3, 300)).astype(dtype)
    assert_parity(lambda: sparse.score_rows(sparse.offsets_of(X), indices, X.data, weights))
    for size in (0, 3, 500):
        a, b = (np.sort(rng.choice(1000, n, False)).astype(index_type) for n in (size, 700))
        assert_parity(lambda a=a, b=b: sparse.sparse_dot(a, X.data[: len(a)], b, X.data[:700]))


@pytest.mark.parametrize(
    ("row", "verdict"),
    [
        ([0, 1, 4], "distinct"),
        ([4, 0, 1], "distinct"),
        ([1, 1, 2], "repeated"),
        ([2, 0, 2], "repeated"),
        ([0, 1, 5], "out_of_range"),
        ([-1, 1, 2], "out_of_range"),
        ([3, 9, 2], "out_of_range"),
    ],
)
def test_inspection_of_indices(row, verdict, backend):
    X = sp.csr_array((np.ones(6), [4, 1, 0, *row], [0, 3, 3, 6]), shape=(3, 5))
    assert sparse.inspect_indices(X) == verdict


@pytest.mark.parametrize(("row", "verdict"), [([4, 0, 1], "distinct"), ([2, 0, 2], "repeated")])
def test_inspection_of_a_wide_matrix(row, verdict, backend):
    X = sp.csr_array((np.ones(6), [4, 1, 0, *row], [0, 3, 3, 6]), shape=(3, 10**6))
    assert sparse.inspect_indices(X) == verdict
