import gzip
import io
import math
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import text as peer

from steepest import text
from steepest.text import BM25Vectorizer, CountVectorizer, HashingVectorizer, TfidfVectorizer
from tests.samples import reviews

TEXTS = [
    "The café's FOOD was good, good -- and the service_2 wasn't.",
    "Ein Straßen-Fest in MÜNCHEN:  gut,\tsehr gut!\n",
    "",
    "A b c 42 x9 ΟΔΟΣ οδός 電影 很好 한국어 영화 😀 the food",
    *reviews(12)[0],
]
LEARNERS = [CountVectorizer, TfidfVectorizer, BM25Vectorizer]
ANALYSES = [
    {},
    {"ngram_range": (1, 3)},
    {"ngram_range": (2, 2), "stop_words": "english"},
    {"lowercase": False},
    {"strip_accents": "unicode"},
    {"strip_accents": "ascii"},
    {"analyzer": "char", "ngram_range": (1, 3)},
    {"analyzer": "char_wb", "ngram_range": (2, 5)},
    {"analyzer": "char", "strip_accents": "unicode"},
    {"token_pattern": r"(?u)\b\w+\b"},
    {"token_pattern": r"([a-z]+)\d"},
    {"tokenizer": str.split, "token_pattern": None, "ngram_range": (1, 2), "stop_words": ["the"]},
    {"preprocessor": str.upper},
    {"analyzer": str.split},
    {"binary": True},
    {"dtype": np.float32},
]
PRUNINGS = [
    {"min_df": 2},
    {"max_df": 0.3},
    {"min_df": 0.1, "max_df": 4},
    {"vocabulary": ["good", "the", "unseen"]},
    {"vocabulary": {"good": 1, "gut": 0}},
    {"vocabulary": {"gut", "food"}},
]
WEIGHTS = [
    {"norm": "l1"},
    {"norm": None},
    {"use_idf": False},
    {"smooth_idf": False},
    {"sublinear_tf": True},
]
HASHES = [
    {"norm": None},
    {"norm": "l1", "alternate_sign": False},
    {"n_features": 7, "binary": True},
    {"dtype": np.int32},
]


def assert_same_matrix(found, expected):
    assert (type(found), found.shape, found.dtype) == (
        type(expected),
        expected.shape,
        expected.dtype,
    )
    assert abs(found - expected).max() <= (1e-6 if found.dtype == np.float32 else 1e-14)


@pytest.mark.parametrize(
    ("name", "options"),
    [("CountVectorizer", o) for o in [*ANALYSES, *PRUNINGS, {"dtype": np.uint8}]]
    + [("TfidfVectorizer", o) for o in ANALYSES + PRUNINGS + WEIGHTS]
    + [("HashingVectorizer", o) for o in ANALYSES + HASHES],
)
def test_the_matrix_is_scikit_learns(name, options):
    ours, theirs = getattr(text, name)(**options), getattr(peer, name)(**options)
    assert ours.get_params() == theirs.get_params()
    assert_same_matrix(ours.fit_transform(TEXTS), theirs.fit_transform(TEXTS))
    unseen = ["good food, new words", *reviews(3, seed=1)[0]]
    assert_same_matrix(ours.transform(unseen), theirs.transform(unseen))
    assert ours.build_analyzer()(TEXTS[0]) == list(theirs.build_analyzer()(TEXTS[0]))
    if name != "HashingVectorizer":
        assert ours.vocabulary_ == theirs.vocabulary_
        assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@given(st.lists(st.text("abcAB é_1.,\n", max_size=90), max_size=8), st.sampled_from(ANALYSES[:9]))
def test_any_plain_texts_give_scikit_learns_matrix(texts, options):
    texts = [*texts, "one good film"]
    found, expected = (m.CountVectorizer(**options).fit_transform(texts) for m in (text, peer))
    assert_same_matrix(found, expected)


def test_combining_marks_stay_with_their_word(backend):
    assert CountVectorizer().fit(["किताब पानी"]).vocabulary_ == {"किताब": 0, "पानी": 1}


@pytest.mark.parametrize(
    "options",
    [{}, {"tokenizer": str.split}, {"analyzer": str.split}, {"vocabulary": ["cafe\u0301"]}],
)
def test_canonically_equal_spellings_are_one_term(options):
    spellings = [unicodedata.normalize(form, "café") for form in ("NFC", "NFD")]
    assert CountVectorizer(**options).fit_transform(spellings).toarray().tolist() == [[1], [1]]
    assert CountVectorizer(stop_words=spellings[1:]).fit(["café noir"]).vocabulary_ == {"noir": 0}


@given(st.permutations(["pear fig", "fig kiwi", "lime date", "plum plum plum"]))
def test_ties_do_not_depend_on_the_order_of_the_texts(texts):
    names = CountVectorizer(max_features=3).fit(texts).get_feature_names_out()
    assert names.tolist() == ["date", "fig", "plum"]


@pytest.mark.parametrize("cls", LEARNERS)
@pytest.mark.parametrize("options", [{}, {"ngram_range": (1, 2), "max_features": 30}, *PRUNINGS])
@pytest.mark.parametrize("size", [1, 5])
def test_partial_fit_in_batches_equals_one_fit(cls, options, size):
    batched, whole = cls(**options), cls(**options).fit(TEXTS)
    for start in range(0, len(TEXTS), size):
        batched.partial_fit(TEXTS[start : start + size])
        if start == 10:
            batched.transform(TEXTS)
    assert batched.vocabulary_ == whole.vocabulary_
    assert_same_matrix(batched.transform(TEXTS), whole.transform(TEXTS))


def test_partial_fit_follows_a_fit_unless_that_pruned():
    continued = TfidfVectorizer().fit(TEXTS[:4]).partial_fit(TEXTS[4:])
    assert_allclose(continued.idf_, TfidfVectorizer().fit(TEXTS).idf_)
    with pytest.raises(ValueError, match="pruned"):
        CountVectorizer(min_df=2).fit(TEXTS).partial_fit(TEXTS)


def test_bm25_follows_its_formula():
    vectorizer = BM25Vectorizer(k1=1.5, b=0.5).fit(["aa aa bb", "bb cc", "cc"])
    assert vectorizer.mean_length_ == 2
    idf = math.log(1 + (3 - 1 + 0.5) / (1 + 0.5))
    expected = idf * 2 * 2.5 / (2 + 1.5 * (0.5 + 0.5 * 3 / 2))
    assert vectorizer.transform(["aa aa bb"])[0, 0] == pytest.approx(expected)


@pytest.mark.parametrize(
    "wrap",
    [
        iter,
        tuple,
        np.array,
        pd.Series,
        pl.Series,
        pd.DataFrame,
        pl.DataFrame,
        lambda ts: [t.encode() for t in ts],
    ],
)
def test_any_iterable_of_texts(wrap):
    assert_same_matrix(
        TfidfVectorizer().fit_transform(wrap(TEXTS)), TfidfVectorizer().fit_transform(TEXTS)
    )


def test_files_and_token_lists(tmp_path):
    (tmp_path / "a").write_text("café noir", encoding="latin-1")
    for kind, item in [("filename", tmp_path / "a"), ("file", io.StringIO("café noir"))]:
        vectorizer = CountVectorizer(input=kind, encoding="latin-1").fit([item])
        assert vectorizer.vocabulary_ == {"café": 0, "noir": 1}
    assert CountVectorizer(analyzer=list).fit([("B", "a")]).vocabulary_ == {"B": 0, "a": 1}


@pytest.mark.parametrize("cls", [*LEARNERS, HashingVectorizer])
def test_a_named_file_is_read_through_gzip(cls, tmp_path):
    texts = ["café noir", "thé noir, thé vert"]
    paths = [tmp_path / "first.txt.gz", tmp_path / "second.txt.gz"]
    for path, content in zip(paths, texts, strict=True):
        path.write_bytes(gzip.compress(content.encode()))
    assert_same_matrix(cls(input="filename").fit_transform(paths), cls().fit_transform(texts))


@pytest.mark.parametrize("cls", [*LEARNERS, HashingVectorizer])
@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("one text", "not one string"),
        (["good", None], "row 1 is None"),
        (["good", np.nan], "row 1 is nan"),
        (pd.Series(["good", None], dtype="string"), "row 1"),
        (["good", "bad", 3], "row 2 is 3"),
        ([b"good", b"\xff"], "row 1"),
        (5, "iterable of texts"),
        (sp.eye_array(2), "iterable of texts"),
        (pd.DataFrame({"aa": ["x"], "bb": ["y"]}), "the one column"),
    ],
)
def test_bad_texts_are_named_and_the_fit_survives(cls, texts, message):
    vectorizer = cls().fit(TEXTS)
    before = vectorizer.transform(TEXTS)
    with pytest.raises(ValueError, match=message):
        vectorizer.fit_transform(texts)
    assert_same_matrix(vectorizer.transform(TEXTS), before)


@pytest.mark.parametrize(
    ("options", "texts", "message"),
    [
        ({}, [], "no texts"),
        ({}, ["", " "], "every text is empty"),
        ({"stop_words": "english"}, ["the and"], "stop words"),
        ({"min_df": 2}, ["aa", "bb"], "no terms remain"),
        ({"min_df": 3}, ["aa"], "max_df allows"),
        ({"dtype": np.int8}, ["aa " * 200], "cannot hold the count 200"),
    ],
)
def test_a_fit_that_cannot_work_says_why(options, texts, message, backend):
    with pytest.raises(ValueError, match=message):
        CountVectorizer(**options).fit_transform(texts)


@pytest.mark.parametrize(
    "options",
    [
        {"ngram_range": (2, 1)},
        {"ngram_range": (1, 10**9)},
        {"min_df": -1},
        {"max_df": 1.5},
        {"max_features": 0},
        {"stop_words": "klingon"},
        {"token_pattern": "("},
        {"token_pattern": "(a)(b)"},
        {"vocabulary": ["aa", "aa"]},
        {"vocabulary": {"aa": 1}},
        {"vocabulary": []},
        {"dtype": str},
    ],
    ids=str,
)
def test_a_parameter_out_of_range_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        TfidfVectorizer(**options).fit(TEXTS)


def test_a_token_that_is_no_string_is_named(backend):
    with pytest.raises(TypeError, match="row 0 gives a token of type int"):
        CountVectorizer(tokenizer=lambda _: [1]).fit(["aa"])


def test_a_text_past_the_limit_is_refused(backend):
    with pytest.raises(ValueError, match="row 1 is longer than"):
        CountVectorizer().fit(["aa", "a" * 100_000_001])


def test_options_that_cannot_apply_are_reported():
    with pytest.warns(UserWarning, match="stop_words will not be used"):
        CountVectorizer(analyzer="char", stop_words="english").fit(TEXTS)
    with pytest.warns(UserWarning, match="'Good'"):
        CountVectorizer(vocabulary=["Good"]).fit(TEXTS)


def test_a_given_vocabulary_needs_no_fit():
    assert CountVectorizer(vocabulary=["gut"]).transform(TEXTS[1:2]).toarray() == [[2]]
    with pytest.raises(NotFittedError):
        CountVectorizer().transform(TEXTS)
    fitted, restored = TfidfVectorizer().fit(TEXTS), TfidfVectorizer()
    restored.vocabulary_, restored.idf_ = fitted.vocabulary_, fitted.idf_
    assert_same_matrix(restored.transform(TEXTS), fitted.transform(TEXTS))


def test_inverse_transform_lists_the_terms():
    vectorizer = CountVectorizer()
    X = vectorizer.fit_transform(["bb aa", "", "cc"])
    for matrix in (X, X.toarray()):
        assert [list(row) for row in vectorizer.inverse_transform(matrix)] == [
            ["aa", "bb"],
            [],
            ["cc"],
        ]


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="an older scikit-learn")
def test_the_sparse_class_follows_scikit_learns_setting():
    with sklearn.config_context(sparse_interface="sparray"):
        assert isinstance(CountVectorizer().fit_transform(TEXTS), sp.csr_array)
