"""Each class that a peer also has, on small data and one thread, where a call's cost shows most.

For one class, case by case: ``pytest -s 'benchmarks/test_small.py::test_class[PCA]'``.
"""

import math
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse as sp
import threadpoolctl
from sklearn.base import is_classifier

from benchmarks import small_answers as answers
from benchmarks import small_cases as cases
from benchmarks.report import seconds
from tests.upstream.peers import shared_classes

_MAX_ROUNDS = 15
# No further round of a case starts after this many seconds.
_CASE_TIME = 0.05
# A call that is quicker than this is run again whatever the time, so as to discount a cold start.
_COLD_TIME = 0.1
_MEAN_TARGET = 3
_WORST_TARGET = 1.1
_PREDICTIONS = ("predict", "predict_proba", "transform")
_PAIRS = shared_classes()


class Entry(NamedTuple):
    """``slack`` is how far our mean measure may trail. ``max_cells`` bounds the peer's time."""

    data: Callable
    measure: Callable = answers.score
    slack: float = 0.01
    max_cells: float = math.inf
    settings: dict | None = None


# Only a size is ever set, where the default is 1 or cannot be met on few columns.
_ENTRIES = {
    "LinearRegression": Entry(cases.targets),
    "Ridge": Entry(cases.targets, answers.ridge_objective, 1e-6),
    "RidgeCV": Entry(cases.targets),
    "Lasso": Entry(cases.targets),
    "LassoCV": Entry(cases.targets, max_cells=1e6),
    "ElasticNet": Entry(cases.targets),
    "ElasticNetCV": Entry(cases.targets, max_cells=1e6),
    "SGDRegressor": Entry(cases.targets),
    "MLPRegressor": Entry(cases.targets, max_cells=1e5),
    "LogisticRegression": Entry(cases.classes, answers.logistic_objective, 1e-6),
    "LogisticRegressionCV": Entry(cases.classes),
    "RidgeClassifier": Entry(cases.classes),
    "RidgeClassifierCV": Entry(cases.classes),
    "SGDClassifier": Entry(cases.classes),
    "LinearSVC": Entry(cases.classes),
    "MLPClassifier": Entry(cases.classes, max_cells=2e5),
    "BernoulliRBM": Entry(cases.unit_tables, answers.reconstruction, max_cells=2e5),
    "CountVectorizer": Entry(cases.texts, answers.features),
    "TfidfVectorizer": Entry(cases.texts, answers.features),
    "HashingVectorizer": Entry(cases.texts, answers.features),
    "TfidfTransformer": Entry(cases.counts, answers.features),
    "PCA": Entry(cases.tables, answers.explained_variance, 1e-5),
    "TruncatedSVD": Entry(cases.tables_and_text, answers.explained_variance, 1e-3),
    "GaussianRandomProjection": Entry(
        cases.tables_and_text, answers.kept_distances, 0.05, settings={"n_components": 20}
    ),
    "SparseRandomProjection": Entry(
        cases.tables_and_text, answers.kept_distances, 0.05, settings={"n_components": 20}
    ),
    "ClassicalMDS": Entry(cases.tables, answers.kept_neighbours, max_cells=1e5),
    "Isomap": Entry(cases.tables, answers.kept_neighbours, max_cells=1e5),
    "SpectralEmbedding": Entry(cases.tables, answers.kept_neighbours, max_cells=1e5),
    "TSNE": Entry(cases.tables, answers.kept_neighbours, max_cells=1e4),
    "KMeans": Entry(cases.tables_and_text, answers.inertia, 0.03),
    "GaussianMixture": Entry(
        cases.tables, answers.mean_density, 0.05, settings={"n_components": 3}
    ),
    "LatentDirichletAllocation": Entry(cases.counts, answers.perplexity, 0.05),
    "GaussianHMM": Entry(
        cases.signals, answers.sequence_density, 0.05, settings={"n_components": 3}
    ),
    "CategoricalHMM": Entry(
        cases.symbols, answers.sequence_density, 0.05, settings={"n_components": 3}
    ),
}


class Times(NamedTuple):
    ours: float
    theirs: float

    @property
    def ratio(self):
        return self.theirs / self.ours


@pytest.fixture(autouse=True)
def one_thread(same_threads):
    with threadpoolctl.threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        yield


@pytest.fixture(scope="module")
def all_times():
    return {}


def _wants_another_round(ours, theirs):
    spent = sum(ours) + sum(theirs)
    return spent < (_COLD_TIME if len(ours) < 3 else _CASE_TIME) and len(ours) < _MAX_ROUNDS


def _race(models, method, *arguments, **keywords):
    calls = [partial(getattr(model, method), *arguments, **keywords) for model in models]
    times = [], []
    while _wants_another_round(*times):
        for call, own in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
    return Times(*map(statistics.median_low, times))


def _new_models(name):
    models = [kind(**_ENTRIES[name].settings or {}) for kind in _PAIRS[name][:2]]
    for model in models:
        if hasattr(model, "random_state"):
            model.random_state = 0
    return models


def _time_case(name, X, y):
    """Return the time of each call that the peer offers, and the two fitted models."""
    models = _new_models(name)
    theirs = models[1]
    data = (X,) if y is None else (X, y)
    times = {"fit": _race(models, "fit", *data)}
    for method in filter(partial(hasattr, theirs), _PREDICTIONS):
        times[f"{method} of one row"] = _race(models, method, X[:1])
        times[f"{method} of all rows"] = _race(models, method, X)
    if hasattr(theirs, "partial_fit"):
        keywords = {"classes": np.unique(y)} if is_classifier(theirs) else {}
        times["partial_fit"] = _race(_new_models(name), "partial_fit", *data, **keywords)
    return times, models


def _lead(ours, theirs):
    if sp.issparse(ours):
        assert abs(ours - theirs).max() < 1e-12
        return 0
    return ours - theirs


def _means(times):
    return Times(*map(statistics.geometric_mean, zip(*times.values(), strict=True)))


def _record_times(record, work, times, peer, target, note):
    record(work, seconds(times.ours), "", peer, seconds(times.theirs), times.ratio, note)


def _from_worst(times):
    return sorted(times, key=lambda case: times[case].ratio)


@pytest.mark.parametrize("name", _PAIRS)
def test_class(name, record, all_times):
    entry = _ENTRIES[name]
    times, leads = {}, {}
    for case, (X, y) in entry.data().items():
        if isinstance(X, list) or math.prod(X.shape) <= entry.max_cells:
            by_call, models = _time_case(name, X, y)
            times |= {f"{call}, {case}": pair for call, pair in by_call.items()}
            leads[case] = _lead(*(entry.measure(model, X, y) for model in models))
    order = _from_worst(times)
    print()
    for case in order:
        ours, theirs = map(seconds, times[case])
        print(f"{times[case].ratio:6.2f}x {ours:>9} {theirs:>9}  {case}")
    assert statistics.fmean(leads.values()) >= -entry.slack, leads
    all_times |= {f"`{name}`, {case}": pair for case, pair in times.items()}
    peer = "hmmlearn" if name.endswith("HMM") else "scikit-learn"
    note = f"{len(times)} cases; worst {times[order[0]].ratio:.1f}x: {order[0]}"
    _record_times(record, f"`{name}`", _means(times), peer, _MEAN_TARGET, note)


def test_all_classes(record, all_times):
    if not all_times:
        pytest.skip("no class was timed")
    n_short = sum(times.ratio < _WORST_TARGET for times in all_times.values())
    note = f"{len(all_times):,} cases, of which {n_short} are under {_WORST_TARGET}x"
    _record_times(record, "all, geometric mean", _means(all_times), "both", _MEAN_TARGET, note)
    worst = _from_worst(all_times)[0]
    _record_times(record, "all, worst case", all_times[worst], "both", _WORST_TARGET, worst)
