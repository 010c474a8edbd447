"""For each parameter of the estimators: another value, and what else it needs in order to matter.

A key is a parameter's name, or "Class.name" where one class differs from the others.
"""

import io
from pathlib import Path

import gymnasium
import numpy as np
import scipy.sparse as sp

from steepest import neural, text

# These choose how the work is done or the form of its result, and leave the numbers alone.
SAME_RESULT = {
    "copy": False,
    "copy_X": False,
    "copy_x": False,
    "dense_output": True,
    "dual": True,
    "gcv_mode": "svd",
    "implementation": "log",
    "Isomap.eigen_solver": "dense",
    "KMeans.algorithm": "elkan",
    "n_jobs": 1,
    "neighbors_algorithm": "kd_tree",
    "path_method": "FW",
    "precompute": True,
    "power_iteration_normalizer": "QR",
    "SpectralEmbedding.eigen_solver": "lobpcg",
    "spool_folder": ".",
    "verbose_interval": 1,
}
REFUSED = {
    "multi_class": "crammer_singer",
}
_REVIEWS = ("ReviewScorer", "ReviewClassifier", "HashedReviewScorer", "HashedReviewClassifier")
_OF_ITERATIONS = ("algorithm", "n_iter", "n_oversamples", "random_state", "tol")
_LASSOS = ("Lasso", "ElasticNet", "LassoCV", "ElasticNetCV")

_LAYERS = [neural.Dense(3), neural.Tanh()]
# Where flipping a flag or scaling a number gives no other value that matters.
VALUES = {
    "activation": "tanh",
    "affinity": "rbf",
    "algorithm": "map",
    "TruncatedSVD.algorithm": "arpack",
    "alpha": 30.0,
    "alphas": [50.0],
    "analyzer": "char",
    "average": True,
    "batch_size": 7,
    "callbacks": [lambda model: True],
    "characters": False,
    "class_weight": {0: 1, 1: 5},
    "HashedReviewClassifier.class_weight": "balanced",
    "ReviewClassifier.class_weight": "balanced",
    "clip_norm": 1e-3,
    "covariance_type": "tied",
    "covars_prior": 5.0,
    "Cs": [1e-3],
    "cv": 4,
    "decode_error": "ignore",
    "decoder": _LAYERS,
    "density": 1.0,
    "discount": 0.3,
    "discriminator": _LAYERS,
    "doc_topic_prior": 5.0,
    "dtype": np.float32,
    "GAN.dtype": np.float64,
    "SelfSupervisedEncoder.dtype": np.float64,
    "VAE.dtype": np.float64,
    "eigen_tol": 0.5,
    "encoder": _LAYERS,
    **{f"{name}.encoder": text.HashingVectorizer(n_features=8) for name in _REVIEWS},
    "encoding": "cp1252",
    "gamma": 5.0,
    "generator": _LAYERS,
    "hidden_layer_sizes": [3],
    "init": "moments",
    "KMeans.init": "random",
    "TSNE.init": "pca",
    "init_params": "random",
    "CategoricalHMM.init_params": "e",
    "GaussianHMM.init_params": "mc",
    "input": "file",
    "intercept_scaling": 0.1,
    "iterated_power": 0,
    "keep": "end",
    "l1_ratios": [1.0],
    "layers": [neural.Dense()],
    "learning_method": "online",
    "MLPClassifier.learning_rate": "invscaling",
    "MLPRegressor.learning_rate": "invscaling",
    "SGDClassifier.learning_rate": "constant",
    "SGDRegressor.learning_rate": "constant",
    "likelihood": "gaussian",
    "loss": "huber",
    "LinearModel.loss": "squared_error",
    "LinearModel.positive": True,
    "LinearModel.solver": "proximal-gradient",
    "LinearSVC.loss": "hinge",
    "MLPRegressor.loss": "poisson",
    "Network.loss": "squared_error",
    "mask": "random",
    "max_df": 0.2,
    "max_features": 2,
    "max_fun": 2,
    "max_iter": 1,
    "TSNE.max_iter": 300,
    "max_words": 3,
    "means_init": np.eye(2, 5),
    "method": "skipgram",
    "TSNE.method": "exact",
    "metric": "manhattan",
    "metric_params": {"p": 1},
    "min_df": 10,
    "CategoricalHMM.n_features": 5,
    "n_init": 20,
    "n_iter_no_change": 1,
    "ngram_range": (2, 2),
    "norm": "l1",
    "optimizer": neural.SGD(0.01),
    "params": "s",
    "penalty": "l1",
    "precisions_init": np.stack([np.eye(5)] * 2),
    "preprocessor": lambda text: text[:9],
    "random_state": 7,
    "schedule": "cosine",
    "scoring": "neg_mean_absolute_error",
    "solver": "sparse_cg",
    "LogisticRegression.solver": "newton-cg",
    "LogisticRegressionCV.solver": "newton-cg",
    "MLPClassifier.solver": "sgd",
    "MLPRegressor.solver": "sgd",
    "selection": "random",
    "split": "words",
    "stop_words": ["great", "w2"],
    "strip_accents": "ascii",
    "svd_solver": "randomized",
    "token_pattern": r"\d+",
    "tokenizer": list,
    "topic_word_prior": 5.0,
    "use_legacy_attributes": False,
    "vocabulary": ["w2"],
    "weights_init": [0.1, 0.9],
}

_BY_CG, _BY_SGD = {"solver": "sparse_cg"}, {"solver": "sgd"}
_ONLINE, _RANDOMIZED = (
    {"learning_method": "online"},
    {"svd_solver": "randomized", "random_state": 0},
)
_BY_ARPACK = {"eigen_solver": "arpack"}
NEEDS = {
    "use_legacy_attributes": {"use_legacy_attributes": True},
    "alpha_per_target": {"alphas": [0.1, 1000.0]},
    "entropy_weight": {"learning_rate": 0.1, "n_epochs": 10},
    "svd_solver": {"svd_solver": "full", "random_state": 0},
    "double": {"target_update_interval": 1000, "learning_rate": 0.1, "gradient_steps": 20},
    "clip_range": {"learning_rate": 0.1, "n_epochs": 10},
    "LatentDirichletAllocation.batch_size": _ONLINE,
    "eigen_tol": _BY_ARPACK,
    "eps": {"n_components": "auto", "eps": 0.99},
    "SGDClassifier.epsilon": {"loss": "huber"},
    "SGDRegressor.epsilon": {"loss": "huber"},
    "SpectralEmbedding.gamma": {"affinity": "rbf"},
    "iterated_power": _RANDOMIZED | {"n_oversamples": 1},
    "LogisticRegression.intercept_scaling": {"solver": "liblinear"},
    "LogisticRegressionCV.alphas": {"Cs": 10},
    "LogisticRegressionCV.intercept_scaling": {"solver": "liblinear"},
    "LinearModel.l1_ratio": {"penalty": "elasticnet"},
    "LinearModel.random_state": {"loss": "squared_error"},
    "SGDClassifier.l1_ratio": {"penalty": "elasticnet"},
    "SGDRegressor.l1_ratio": {"penalty": "elasticnet"},
    "learning_decay": _ONLINE,
    "learning_offset": _ONLINE,
    "MLPClassifier.learning_rate": _BY_SGD,
    "MLPRegressor.learning_rate": _BY_SGD,
    "Ridge.max_iter": _BY_CG,
    "RidgeClassifier.max_iter": _BY_CG,
    "Isomap.max_iter": _BY_ARPACK,
    "max_fun": {"solver": "lbfgs"},
    "means_prior": {"means_weight": 5},
    "metric_params": {"metric": "minkowski"},
    "momentum": _BY_SGD,
    "n_iter_no_change": {"tol": 0.1, "n_iter_no_change": 20},
    "n_iter_without_progress": {"max_iter": 2000, "min_grad_norm": 0},
    "PCA.n_oversamples": _RANDOMIZED | {"n_oversamples": 1},
    "nesterovs_momentum": _BY_SGD,
    "perp_tol": {"evaluate_every": 1, "learning_method": "batch"},
    "SGDClassifier.eta0": {"learning_rate": "constant"},
    "SGDClassifier.power_t": {"learning_rate": "invscaling"},
    "MLPClassifier.power_t": _BY_SGD | {"learning_rate": "invscaling"},
    "MLPRegressor.power_t": _BY_SGD | {"learning_rate": "invscaling"},
    "radius": {"n_neighbors": None, "radius": 1.5},
    "Isomap.random_state": {"n_landmarks": 20, "random_state": 0},
    "PCA.random_state": _RANDOMIZED,
    "Word2Vec.sample": {"sample": 0.01},
    "Ridge.tol": _BY_CG,
    "RidgeClassifier.tol": _BY_CG,
    "Isomap.tol": _BY_ARPACK,
    "PCA.tol": {"svd_solver": "arpack", "random_state": 0},
    "TruncatedSVD.tol": {"algorithm": "arpack"},
    "validation_fraction": {"early_stopping": True},
    "Ridge.verbose": _BY_CG,
    "RidgeClassifier.verbose": _BY_CG,
}
NEEDS |= {f"{name}.random_state": {"selection": "random"} for name in _LASSOS}
NEEDS |= {f"{name}.eps": {} for name in _LASSOS}
NEEDS |= {f"{name}.warm_start": {"max_iter": 1} for name in _LASSOS}


def _wide(X, y):
    return np.random.default_rng(0).random((len(X), 700)), y


def _square(X, y):
    return np.random.default_rng(0).normal(size=(300, 300)), None


def _like_text(X, y):
    """Rows that are many and sparse, which iterative solvers take."""
    rng = np.random.default_rng(0)
    rows = sp.random_array((6000, 360), density=0.008, format="csr", random_state=rng) / 2
    return rows, rng.integers(0, 2, 6000)


def _two_targets(X, y):
    return X, np.column_stack([y, np.random.default_rng(0).normal(size=len(y))])


def _in_french(texts, y):
    return [f"Café, {text}" + " cafe" * (row % 2) for row, text in enumerate(texts)], y


def _as_bytes(texts, y):
    return [f"éé {text}".encode() for text in texts], y


def _as_one_file(texts, y):
    path = Path("corpus.txt")
    path.write_text("\n".join(f"café {text}" for text in texts), "utf-8")
    return path, y


def _as_counts(X, y):
    return np.random.default_rng(0).poisson(2, (200, 10)), None


def _many_points(X, y):
    return np.random.default_rng(0).random((700, 5)), None


def _close_eigenvalues(X, y):
    return np.random.default_rng(0).random((700, 60)), None


def _overlapping_states(X, lengths):
    return np.random.default_rng(0).normal(size=X.shape), lengths


def _as_files(texts, y):
    return [io.StringIO(text) for text in texts], y


def _with_a_stray_byte(texts, y):
    return [text.encode() + b" caf\xe9s" for text in texts], y


# Data on which the parameter matters, made from the estimator's usual data.
DATA = {
    # On more texts, an encoder that knows no more than the terms is dropped.
    **{f"{name}.encoder": lambda X, y: (X[:12], y[:12]) for name in _REVIEWS},
    "alpha_per_target": _two_targets,
    "decode_error": _with_a_stray_byte,
    "encoding": _as_bytes,
    "eps": _wide,
    "input": _as_files,
    "lowercase": _in_french,
    "MLPRegressor.loss": lambda X, y: (X, np.abs(y)),
    "split": _in_french,
    "strip_accents": _in_french,
    "LinearModel.random_state": _like_text,
    "LinearRegression.tol": _like_text,
    "LinearSVC.max_iter": _like_text,
    "LinearSVC.random_state": _like_text,
    "LinearSVC.tol": _like_text,
    "LogisticRegression.random_state": _like_text,
    "LogisticRegression.solver": _like_text,
    "LogisticRegressionCV.random_state": _like_text,
    "LogisticRegressionCV.solver": _like_text,
    "Ridge.random_state": _like_text,
    "RidgeClassifier.random_state": _like_text,
    "PCA.iterated_power": _wide,
    "PCA.n_oversamples": _wide,
    "PCA.svd_solver": _wide,
    "PCA.tol": _square,
    "LinearModel.tol": _like_text,
    "LogisticRegression.tol": _like_text,
    "LogisticRegressionCV.tol": _like_text,
    "angle": _many_points,
    "eigen_tol": _many_points,
    "Isomap.max_iter": _close_eigenvalues,
    "Isomap.tol": _many_points,
    "KMeans.tol": _many_points,
    "SpectralEmbedding.random_state": _many_points,
    "LatentDirichletAllocation.init": _as_counts,
    "HierarchicalLDA.n_init": _as_counts,
    "TfidfTransformer.sublinear_tf": _as_counts,
    "GaussianHMM.algorithm": _overlapping_states,
    "GaussianHMM.n_init": _overlapping_states,
    "DQN.normalize": lambda _, n_steps: (gymnasium.make("CartPole-v1"), n_steps),
    "Word2Vec.encoding": _as_one_file,
    **{f"TruncatedSVD.{own}": _square for own in _OF_ITERATIONS},
}
DATA |= {f"{name}.{own}": _wide for name in _LASSOS for own in ("max_iter", "tol", "warm_start")}
