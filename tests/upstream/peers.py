"""The classes that steepest shares with scikit-learn and hmmlearn, and their test files."""

import importlib
from types import ModuleType
from typing import NamedTuple

_FAMILIES = {
    "sklearn.linear_model": ["linear"],
    "sklearn.svm": ["linear"],
    "sklearn.feature_extraction.text": ["text"],
    "sklearn.neural_network": ["neural", "generative"],
    "sklearn.decomposition": ["reduction", "latent"],
    "sklearn.manifold": ["reduction"],
    "sklearn.random_projection": ["reduction"],
    "sklearn.cluster": ["latent"],
    "sklearn.mixture": ["latent"],
    "hmmlearn.hmm": ["latent"],
}

# The files of the classes that most programs use. Their share of passes is the headline.
MAIN_FILES = [
    "sklearn.linear_model.tests.test_base",
    "sklearn.linear_model.tests.test_ridge",
    "sklearn.linear_model.tests.test_logistic",
    "sklearn.linear_model.tests.test_sgd",
    "sklearn.feature_extraction.tests.test_text",
    "sklearn.neural_network.tests.test_mlp",
]
FILES = [
    *MAIN_FILES,
    "sklearn.linear_model.tests.test_coordinate_descent",
    "sklearn.linear_model.tests.test_sparse_coordinate_descent",
    "sklearn.linear_model.tests.test_common",
    "sklearn.svm.tests.test_svm",
    "sklearn.svm.tests.test_sparse",
    "sklearn.neural_network.tests.test_rbm",
    "sklearn.decomposition.tests.test_pca",
    "sklearn.decomposition.tests.test_truncated_svd",
    "sklearn.decomposition.tests.test_online_lda",
    "sklearn.manifold.tests.test_classical_mds",
    "sklearn.manifold.tests.test_isomap",
    "sklearn.manifold.tests.test_spectral_embedding",
    "sklearn.manifold.tests.test_t_sne",
    "sklearn.tests.test_random_projection",
    "sklearn.cluster.tests.test_k_means",
    "sklearn.mixture.tests.test_mixture",
    "sklearn.mixture.tests.test_gaussian_mixture",
    "hmmlearn.tests.test_categorical_hmm",
    "hmmlearn.tests.test_gaussian_hmm",
]


class Pair(NamedTuple):
    ours: type
    theirs: type
    peer_module: ModuleType


def shared_classes():
    """Return a `Pair` for each name that a peer's module and our matching one both export."""
    pairs = {}
    for peer_name, families in _FAMILIES.items():
        peer = importlib.import_module(peer_name)
        for family in families:
            module = importlib.import_module(f"steepest.{family}")
            for name in module.__all__:
                theirs = getattr(peer, name, None)
                if isinstance(theirs, type):
                    pairs[name] = Pair(getattr(module, name), theirs, peer)
    return pairs
