import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.feature_extraction import text as peer

from steepest.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from tests.text.test_vectorizers import TEXTS, WEIGHTS, assert_same_matrix

COUNTS = CountVectorizer().fit_transform(TEXTS)
OPTIONS = [{}, *(o for o in WEIGHTS if o.keys() <= TfidfTransformer().get_params().keys())]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("form", [sp.csr_matrix, sp.csc_array, sp.csr_matrix.toarray])
def test_the_weights_are_scikit_learns_and_the_vectorisers(options, form, backend):
    found = TfidfTransformer(**options).fit_transform(form(COUNTS))
    assert_same_matrix(found, peer.TfidfTransformer(**options).fit_transform(COUNTS))
    assert_same_matrix(found, TfidfVectorizer(**options).fit_transform(TEXTS))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_counts_are_overwritten_only_if_that_is_allowed(dtype):
    X = COUNTS.astype(dtype)
    model = TfidfTransformer()
    expected = model.fit_transform(X)
    assert model.transform(X).dtype == model.idf_.dtype == dtype
    assert (X != COUNTS).nnz == 0
    assert model.transform(X, copy=False) is X
    assert (expected != X).nnz == 0


def test_assigned_frequencies_need_no_fit():
    model = TfidfTransformer(norm=None)
    model.idf_ = [2, 3]
    assert model.transform([[1, 2]]).toarray().tolist() == [[2, 6]]
    with pytest.raises(ValueError, match="3 features"):
        model.transform([[1, 2, 3]])


def test_a_logarithm_skips_a_stored_zero_and_refuses_a_negative_count():
    model = TfidfTransformer(sublinear_tf=True, use_idf=False, norm=None)
    X = sp.csr_array(([0.0, np.e], [0, 1], [0, 2]))
    assert_allclose(model.fit_transform(X).toarray(), [[0, 2]])
    with pytest.raises(ValueError, match="sublinear_tf"):
        model.transform(-X)


def test_integer_weights_become_floats_with_a_warning():
    with pytest.warns(UserWarning, match="dtype int32"):
        found = TfidfVectorizer(dtype=np.int32).fit_transform(TEXTS)
    assert_same_matrix(found, TfidfVectorizer().fit_transform(TEXTS))


def test_stop_words_that_no_text_can_give_draw_a_warning():
    with pytest.warns(UserWarning, match=r"\['the', 've'\]"):
        CountVectorizer(stop_words=["The", "we", "we've"]).fit(TEXTS)


def test_an_analyser_pickles():
    analyze = CountVectorizer(ngram_range=(2, 2), strip_accents="ascii").build_analyzer()
    assert pickle.loads(pickle.dumps(analyze))("Très bon") == ["tres bon"]
