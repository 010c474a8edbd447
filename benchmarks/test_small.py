"""Each class that a peer also has, on small data and one thread, where a call's cost shows most.

For one class, case by case: ``pytest -s 'benchmarks/test_small.py::test_class[PCA]'``.
"""

import importlib.util
import math
import statistics
import time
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
from benchmarks.estimators import INTELEX, intelex_class
from benchmarks.report import seconds, times_as_fast
from tests.upstream.peers import shared_classes

_MAX_ROUNDS = 15
# No further round of a case starts after this many seconds.
_CASE_TIME = 0.06
# A call that is quicker than this is run again whatever the time, so as to discount a cold start.
_COLD_TIME = 0.1
_PREDICTIONS = ("predict", "predict_proba", "transform")
pytest.importorskip("hmmlearn")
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
    peer: str = ""

    @property
    def ratio(self):
        return self.theirs / self.ours


@pytest.fixture(autouse=True)
def one_thread(same_threads):
    with threadpoolctl.threadpool_limits(1):
        yield


def _wants_another_round(n_rounds, spent):
    return spent < (_COLD_TIME if n_rounds < 3 else _CASE_TIME) and n_rounds < _MAX_ROUNDS


def _race(models, method, *arguments, **keywords):
    """Return our time and the fastest peer's."""
    times = {library: [] for library in models}
    while _wants_another_round(len(times["steepest"]), sum(map(sum, times.values()))):
        for library, model in models.items():
            call = partial(getattr(model, method), *arguments, **keywords)
            start = time.perf_counter()
            call()
            times[library].append(time.perf_counter() - start)
    medians = {library: statistics.median_low(own) for library, own in times.items()}
    ours = medians.pop("steepest")
    fastest = min(medians, key=medians.get)
    return Times(ours, medians[fastest], fastest)


def _new_models(name):
    """Return ours, then that of the library whose interface we follow, then any other."""
    ours, theirs, _ = _PAIRS[name]
    kinds = {"steepest": ours, "hmmlearn" if name.endswith("HMM") else "scikit-learn": theirs}
    if importlib.util.find_spec("sklearnex") and intelex_class(name):
        kinds[INTELEX] = partial(intelex_class(name), n_jobs=1)
    models = {library: kind(**_ENTRIES[name].settings or {}) for library, kind in kinds.items()}
    for model in models.values():
        if hasattr(model, "random_state"):
            model.random_state = 0
    return models


def _time_case(name, X, y):
    """Return the time of each call that the peers offer, and the first two fitted models."""
    models = _new_models(name)
    ours, theirs, *_ = models.values()
    data = (X,) if y is None else (X, y)
    times = {"fit": _race(models, "fit", *data)}
    for method in filter(partial(hasattr, theirs), _PREDICTIONS):
        times[f"{method} of one row"] = _race(models, method, X[:1])
        times[f"{method} of all rows"] = _race(models, method, X)
    if hasattr(theirs, "partial_fit"):
        keywords = {"classes": np.unique(y)} if is_classifier(theirs) else {}
        times["partial_fit"] = _race(_new_models(name), "partial_fit", *data, **keywords)
    return times, (ours, theirs)


def _lead(ours, theirs):
    if sp.issparse(ours):
        assert abs(ours - theirs).max() < 1e-12
        return 0
    return ours - theirs


def _record_means(record, work, times, note):
    ours, theirs, peers = zip(*times.values(), strict=True)
    means = Times(statistics.geometric_mean(ours), statistics.geometric_mean(theirs))
    n_slower = sum(own.ratio < 1 for own in times.values())
    note = f"{len(times):,} cases, {n_slower} slower{note}"
    winners = " or ".join(sorted(set(peers)))
    record(work, seconds(means.ours), "", winners, seconds(means.theirs), means.ratio, note)


def _from_worst(times):
    return sorted(times, key=lambda case: times[case].ratio)


@pytest.mark.parametrize("name", _PAIRS)
def test_class(name, record):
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
        ours, theirs = map(seconds, times[case][:2])
        print(f"{times[case].ratio:6.2f}x {ours:>9} {theirs:>9}  {times[case].peer}: {case}")
    assert statistics.fmean(leads.values()) >= -entry.slack, leads
    worst = times[order[0]]
    note = f"; worst {times_as_fast(worst.ratio)}, against {worst.peer}: {order[0]}"
    _record_means(record, f"`{name}`", times, note)
