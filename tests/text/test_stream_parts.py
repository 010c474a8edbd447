"""The files and the descent of the streamed trainer, on any number of threads."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest._base.monitor import Monitor
from steepest.linear._losses.regression import Squared
from steepest.linear._solvers.dual.targets import one_score
from steepest.text._reviews.contract import Features
from steepest.text._reviews.stream import spool
from steepest.text._reviews.stream.descent import Descent, Examples, choose_bands
from steepest.text._reviews.stream.row_files import RowSpool
from steepest.text._reviews.stream.rows import Rows

THREADS = [1, 3, 16, 64]


@pytest.fixture(params=THREADS)
def n_threads(request):
    with steepest.config_context(n_threads=request.param):
        yield request.param


@pytest.mark.usefixtures("n_threads")
def test_a_tape_gives_back_any_of_its_bytes(rng, monkeypatch, tmp_path):
    monkeypatch.setattr(spool, "_GRAIN", 10)
    chunks = [rng.bytes(size) for size in (0, 5, 1000, 0, 33, 87, 1)]
    whole = b"".join(chunks)
    places = [range(*sorted(rng.integers(0, len(whole) + 1, 2))) for _ in range(50)]
    with spool.Tape(tmp_path) as tape:
        written = [tape.append(memoryview(chunk)) for chunk in chunks]
        assert [tape.read([place]).tobytes() for place in written] == chunks
        assert tape.read(places).tobytes() == b"".join(whole[p.start : p.stop] for p in places)
        assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("n_threads")
@pytest.mark.parametrize("make", [str, lambda text: (text, "", text[::-1])])
def test_spooled_rows_come_back_in_their_parts(make, rng):
    texts = [make("é好\ud83d 👍x"[: row % 8] * row) for row in range(400)]
    labels = rng.integers(0, 256, (400, 3), np.uint8)
    rows = Rows.of(texts, rng.integers(0, 2**64, 400, np.uint64), labels, rng.random(400))
    with spool.Tape(None) as tape:
        parts = RowSpool(tape)
        parts.append(rows.take(slice(390)), [1, 300, 89])
        parts.append(rows.take(slice(390, None)), [10])
        for found in (list(parts), [parts[number] for number in range(len(parts))]):
            assert [len(part.texts) for part in found] == [1, 300, 89, 10]
            for column, expected in zip(Rows.stacked(found), rows, strict=True):
                assert_array_equal(column, expected)
        assert_array_equal(Rows.stacked(parts.without_texts()).targets, labels)


def test_the_descent_finds_the_ridge_fit_though_half_its_rows_share_rare_terms(n_threads, rng):
    """The bands are chosen as if no two rows overlapped, and so each round is crowded."""
    n_rows, n_terms = 600, 40_000
    columns = rng.integers(0, n_terms, (n_rows, 60))
    columns[:300, 3:] = columns[0, 3:]
    ones = sp.csr_array((np.ones(columns.size), columns.ravel(), 60 * np.arange(n_rows + 1)))
    ones.resize(n_rows, n_terms)
    ones.sum_duplicates()
    features = Features(None, None, rng.uniform(0.5, 1, n_terms), np.full(n_terms, 60 / n_terms))
    assert (len(choose_bands(features, 1).bounds) > 2) == (n_threads > 1)
    rows = ones.indptr.astype(np.int64), ones.indices.astype(np.int32)
    scores, costs = rng.random(n_rows), rng.uniform(0.1, 0.3, n_rows)
    with Descent(features, np.zeros(1), Squared(), None, 0) as descent:
        descent.add([Examples(*rows, one_score(scores), costs)])
        for _ in range(300):
            descent.sweep(Monitor())
        outputs, weights = descent.outputs(*rows)[:, 0], descent.take_weights()[:, 0]

    X = ones.sign().multiply(features.emphasis).tocsr()
    X = sp.diags_array(X.power(2).sum(axis=1) ** -0.5) @ X
    residuals = costs * (scores - X @ weights - descent.intercepts)
    assert_allclose(outputs, X @ weights + descent.intercepts, atol=1e-5)
    assert_allclose(weights, X.T @ residuals, atol=1e-3)
    assert abs(residuals.sum()) < 1e-2
