"""What holds of every estimator."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import check_array, get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import has_fit_parameter

import steepest
from steepest import latent, linear, text
from tests.estimators import ALL, DISTRIBUTED, NUMERIC, OTHER, data_for, fitted, name_of, output
from tests.samples import reviews, run_python

every = pytest.mark.parametrize("estimator", ALL, ids=name_of)
ON_ARRAYS = [each for each in NUMERIC + OTHER + DISTRIBUTED if not get_tags(each).input_tags.string]
numeric = pytest.mark.parametrize("estimator", NUMERIC, ids=name_of)


def test_the_list_has_every_public_estimator():
    modules = [getattr(steepest, name) for name in steepest.__all__]
    public = [getattr(m, name) for m in modules for name in getattr(m, "__all__", [])]
    estimators = {c for c in public if isinstance(c, type) and hasattr(c, "fit")}
    # An encoder needs a folder, so tests/text/test_sentence.py tries the same of it.
    assert estimators - {steepest.text.SentenceEncoder} == set(map(type, ALL))


def impossible_checks(estimator):
    """These two compare a fit with one on the same rows in another order, to seven digits."""
    names = (f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse"))
    if name_of(estimator) == "KMeans":
        return dict.fromkeys(names, "Draws go by a row's place, so another order is another seed.")
    if not isinstance(estimator, linear.SGDClassifier | linear.SGDRegressor):
        return {}
    return dict.fromkeys(names, "One step of weight 2 is not two steps of weight 1.")


@pytest.mark.global_seed
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(NUMERIC, expected_failed_checks=impossible_checks)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@every
def test_pickle_keeps_the_model(estimator):
    model, (X, _) = fitted(estimator), data_for(estimator)
    expected = output(model, X)
    assert_array_equal(output(pickle.loads(pickle.dumps(model)), X), expected)


@pytest.mark.parametrize("estimator", list(filter(is_classifier, ALL)), ids=name_of)
@pytest.mark.parametrize("form", [list, tuple])
def test_nan_in_a_list_of_strings_is_no_class(estimator, form):
    X, y = data_for(estimator)
    labels = form([np.nan, *(f"class {label}" for label in np.asarray(y)[1:])])
    with pytest.raises(ValueError, match="missing"):
        clone(estimator).fit(X, labels)


def test_pipelines_and_grid_searches():
    texts, scores = reviews()
    pipeline = make_pipeline(text.TfidfVectorizer(), linear.Ridge())
    grid = {"ridge__alpha": [0.1, 1000], "tfidfvectorizer__min_df": [1, 2]}
    assert GridSearchCV(pipeline, grid).fit(texts, scores).best_params_["ridge__alpha"] == 0.1
    search = GridSearchCV(text.ReviewScorer(), {"alpha": [1000, 0.1]}).fit(texts, scores)
    assert search.best_params_ == {"alpha": 0.1}


@every
def test_a_senseless_parameter_is_named_and_the_failed_fit_loses_nothing(estimator):
    X, y = data_for(estimator)
    for name, value in estimator.get_params().items():
        model = fitted(estimator)
        expected = output(model, X)
        with pytest.raises(ValueError, match=name.split("__")[-1]):
            model.set_params(**{name: object()}).fit(X, y)
        assert_array_equal(output(model.set_params(**{name: value}), X), expected)


def spoil(array, value):
    array = array.astype(float)
    array.flat[3] = value
    return array


BAD_DATA = [
    ("X", lambda X: spoil(X, np.nan)),
    ("X", lambda X: sp.csr_array(spoil(X, np.inf))),
    ("X", lambda X: X[:0]),
    ("X", lambda X: X[:, 0]),
    ("y", lambda y: spoil(y, np.nan)),
    ("y", lambda y: spoil(y, np.inf)),
    ("y", lambda y: y[1:]),
    ("y", lambda y: np.r_[y, y]),
    ("sample_weight", lambda w: spoil(w, np.nan)),
    ("sample_weight", lambda w: spoil(w, -1)),
    ("sample_weight", lambda w: w[1:]),
    ("sample_weight", lambda w: 0 * w),
]


def arguments_for(estimator):
    X, y = data_for(estimator)
    arguments = {"X": X, "y": y} if get_tags(estimator).target_tags.required else {"X": X}
    weighted = has_fit_parameter(estimator, "sample_weight")
    return arguments | {"sample_weight": np.ones(len(y))} if weighted else arguments


def applies(case, estimator):
    """A sequence may be a vector, and in a table of answers NaN marks a gap."""
    if "HMM" in name_of(estimator):
        return case in BAD_DATA[:3]
    if isinstance(estimator, latent.GradeOfMembership):
        return case in BAD_DATA[1:4]
    return case[0] in arguments_for(estimator)


@pytest.mark.parametrize(
    ("estimator", "name", "change"),
    [(each, *case) for each in ON_ARRAYS for case in BAD_DATA if applies(case, each)],
    ids=lambda value: value if isinstance(value, str) else name_of(value),
)
def test_bad_data_is_named_and_the_earlier_fit_survives(estimator, name, change):
    model, arguments = fitted(estimator), arguments_for(estimator)
    expected = output(model, X := arguments["X"])
    with pytest.raises(ValueError, match=rf"\b{name}\b"):
        model.fit(**arguments | {name: change(arguments[name])})
    assert_array_equal(output(model, X), expected)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


def jumbled(X):
    """CSR with each entry in two halves, in falling order of column."""
    X = sp.csr_array(X[:, ::-1])
    arrays = np.repeat(X.data / 2, 2), np.repeat(X.shape[1] - 1 - X.indices, 2), 2 * X.indptr
    return sp.csr_array(arrays, shape=X.shape)


def long_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


FORMS = [
    np.ndarray.tolist,
    pd.DataFrame,
    pl.DataFrame,
    np.asfortranarray,
    read_only,
    unaligned,
    lambda X: X.astype(int),
    lambda X: X.astype(bool),
    lambda X: X.astype(">f8"),
    lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "memory map",
    sp.csr_array,
    sp.csr_matrix,
    sp.csc_array,
    sp.csc_matrix,
    sp.coo_array,
    sp.lil_array,
    sp.dok_array,
    sp.bsr_array,
    jumbled,
    long_indices,
    lambda X: sp.csr_array(X.astype(bool)),
    lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
]


@pytest.mark.parametrize("estimator", ON_ARRAYS, ids=name_of)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_data_gives_the_same_model_and_is_unchanged(estimator, form, tmp_path):
    X, y = data_for(estimator)
    np.save(tmp_path / "X.npy", X)
    given = np.load(tmp_path / "X.npy", mmap_mode="r") if form == "memory map" else form(X)
    before = pickle.dumps(given)
    # A table of symbols is read cell by cell, however pandas stores it.
    symbols = isinstance(estimator, latent.CategoricalHMM | latent.GradeOfMembership)
    sparse = sp.issparse(given) or (
        form is FORMS[-1] and not symbols and sp.issparse(check_array(given, True))
    )
    if sparse and not get_tags(estimator).input_tags.sparse:
        with pytest.raises(ValueError, match="X must be dense"):
            clone(estimator).fit(given, y)
        return
    found = output(clone(estimator).fit(given, y), given)
    assert_allclose(found, output(fitted(estimator), X), atol=1e-8)
    assert pickle.dumps(given) == before


@numeric
@pytest.mark.parametrize("container", [sp.csr_array, sp.csc_matrix, sp.bsr_array])
@pytest.mark.parametrize(
    ("array", "place", "value"),
    [
        ("indices", 2, 10**9),
        ("indices", 0, -1),
        ("indptr", 2, 0),
        ("indptr", 1, 10**9),
        ("indptr", -1, 10**9),
    ],
)
def test_a_broken_sparse_matrix_is_refused(estimator, container, array, place, value):
    X, y = data_for(estimator)
    broken = container(X + 1)
    getattr(broken, array)[place] = value
    message = r"X.*(index|indptr)" if get_tags(estimator).input_tags.sparse else "X must be dense"
    with pytest.raises(ValueError, match=message):
        clone(estimator).fit(broken, y)
    if hasattr(estimator, "predict") or hasattr(estimator, "transform"):
        with pytest.raises(ValueError, match=message):
            output(fitted(estimator), broken)


@every
def test_fits_from_eight_threads_at_once(estimator):
    X, _ = data_for(estimator)
    with ThreadPoolExecutor(8) as threads:
        for model in threads.map(fitted, [estimator] * 8):
            assert_allclose(output(model, X), output(fitted(estimator), X))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
def test_a_forked_child_repeats_every_fit_of_its_parent():
    code = """
        import os, dask, numpy as np
        from tests.estimators import ALL, data_for, fitted, output
        dask.config.set(scheduler="synchronous")  # Dask's own threads do not survive a fork
        outputs = lambda: [output(fitted(each), data_for(each)[0]) for each in ALL]
        expected = outputs()
        if os.fork() == 0:
            os._exit(int(not all(map(np.array_equal, outputs(), expected))))
        print(os.wait()[1])
    """
    assert run_python(code).stdout == "0\n"


@every
def test_subnormal_numbers_survive_a_fit(estimator):
    fitted(estimator)
    assert (np.float32(1e-45) * np.float32(1)).view(np.uint32) == 1


@every
def test_a_fit_keeps_the_attributes_of_a_subclass(estimator):
    class Centred(type(estimator)):
        def fit(self, *data):
            self.y_mean_ = 3.5
            return super().fit(*data)

    model = Centred(**estimator.get_params(deep=False)).fit(*data_for(estimator))
    assert model.fit(*data_for(estimator)).y_mean_ == 3.5
