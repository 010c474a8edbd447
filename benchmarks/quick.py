"""Prints the headline rows for this machine, and changes no file."""

import sys
from pathlib import Path

import pytest

HEADLINES = [
    "test_text.py::test_vectorizers[words]",
    "test_text.py::test_scorer_fit[search]",
    "test_labels.py::test_fit[banking77]",
    "test_least_squares.py::test_ridge[1]",
    "test_least_squares.py::test_dense[Ridge-float64]",
    "test_logistic.py::test_text[1]",
    "test_logistic.py::test_softmax[float32]",
    "test_lasso.py::test_l1_logistic[IMDB-10]",
    "test_svm.py::test_default_fit[IMDB]",
    "test_sgd.py::test_imdb[hinge]",
    "test_small.py::test_class[LogisticRegression]",
    "test_small.py::test_class[Ridge]",
    "test_neural.py::test_epoch[small]",
    "test_neural.py::test_epoch[wide]",
    "test_mdp.py::test_models[queues]",
    "test_mdp.py::test_models[garnet]",
    "test_mdp.py::test_a_dense_model",
    "test_embedding.py::test_training[cbow]",
    "test_reduction.py::test_pca[784-1]",
    "test_reduction.py::test_tsne",
    "test_latent.py::test_kmeans",
    "test_latent.py::test_mixture[full]",
    "test_latent.py::test_hmm[5-1000]",
]

if __name__ == "__main__":
    tests = [f"{Path(__file__).parent}/{test}" for test in HEADLINES]
    options = ["--print-only", "-q", "-rsf", "-p", "no:cacheprovider"]
    sys.exit(pytest.main([*tests, *options, *sys.argv[1:]]))
