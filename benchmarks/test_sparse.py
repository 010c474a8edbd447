import numpy as np
import pytest

from benchmarks.matrices import character_ngrams, imdb_tfidf, tenfold
from benchmarks.report import THREADS, read_bandwidth
from steepest.kernels import SparseOperator

torch = pytest.importorskip("torch")
torch.set_num_threads(THREADS)

MATRICES = {
    "words": imdb_tfidf,
    "character n-grams": character_ngrams,
    "ten times the rows": lambda: tenfold(*imdb_tfidf()),
}
BYTES_PER_ENTRY = 10


def mkl_matrix(X):
    arrays = map(torch.from_numpy, (X.indptr, X.indices, X.data))
    return torch.sparse_csr_tensor(*arrays, X.shape)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("name", MATRICES)
def test_products(name, transposed, race):
    X, _ = MATRICES[name]()
    A = SparseOperator(X)
    peer = mkl_matrix(X.T.tocsr() if transposed else X)
    vector = np.random.default_rng(0).normal(size=peer.shape[1])
    tensor = torch.from_numpy(vector)

    def check(ours, theirs):
        np.testing.assert_allclose(ours, theirs.numpy(), atol=1e-9)
        limit = read_bandwidth()
        return lambda took: f"{BYTES_PER_ENTRY * X.nnz / took / limit:.0%} of memory's rate"

    race(
        f"`A.T @ r`, {name}" if transposed else f"`A @ w`, {name}",
        lambda: (A.T if transposed else A) @ vector,
        {"MKL": lambda: peer @ tensor},
        check,
        repeats=10 if name == "ten times the rows" else 100,
    )
