"""Peers that have scikit-learn's interface."""

import functools
import importlib
import os

import joblib

from benchmarks.racing import Peer
from benchmarks.report import THREADS

INTELEX = "scikit-learn-intelex"
_INTELEX_MODULES = {
    "LinearRegression": "linear_model",
    "Ridge": "linear_model",
    "LogisticRegression": "linear_model",
    "LogisticRegressionCV": "preview.linear_model",
    "Lasso": "preview.linear_model",
    "ElasticNet": "preview.linear_model",
    "PCA": "decomposition",
    "KMeans": "cluster",
    "TSNE": "manifold",
}
_WARM_UP_ROWS = 200


def intelex_class(name):
    """Return scikit-learn-intelex's estimator of that name, or None."""
    if name not in _INTELEX_MODULES:
        return None
    os.environ["SKLEARNEX_PREVIEW"] = "1"  # which lets it use all its solvers
    return getattr(importlib.import_module(f"sklearnex.{_INTELEX_MODULES[name]}"), name)


def _prepare_intelex(name, data, settings):
    new = functools.partial(intelex_class(name), n_jobs=THREADS, **settings)
    briefly = {"max_iter": 2} if "max_iter" in settings else {}
    new(**briefly).fit(*(part[:_WARM_UP_ROWS] for part in data))
    return lambda: new().fit(*data)


def intelex(name, *data, in_child=False, **settings):
    """A fit of scikit-learn-intelex's estimator."""
    return Peer("sklearnex", functools.partial(_prepare_intelex, name, data, settings), in_child)


def _prepare_fit(model, data):
    return lambda: model.fit(*data)


def stoppable_fit(model, *data):
    """A fit of scikit-learn's that is one long native call."""
    return Peer("sklearn", functools.partial(_prepare_fit, model, data), in_child=True)


def with_workers(call):
    """A peer whose joblib processes have started, and imported scikit-learn, beforehand."""

    def prepare():
        job = joblib.delayed(exec)("import sklearn.decomposition, sklearn.model_selection")
        joblib.Parallel(THREADS)([job] * (4 * THREADS))
        return call

    return Peer("sklearn", prepare)
