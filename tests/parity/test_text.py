import sys
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import steepest
from steepest._backends import text
from steepest._backends.text import Analyzer, Terms, TextScorer, Vocabulary, Weighting
from steepest._backends.text.review_terms import kinds_of
from steepest._backends.text.terms import choose_columns, take_segments
from tests.parity.harness import assert_parity, assert_same
from tests.samples import random_csr, reviews

# Marks, Hangul's letters, cases that change length, sigma, a surrogate, NUL and odd blanks.
AWKWARD = "abAB_1 \t\n.'éÉe\u0301\u0323ΣσİßẞǅकिÅ\u212b\u1100\u1161\u11a8한😀𝐀\ud800\0\xa0\x1c\u2000"
strings = st.text(st.sampled_from(AWKWARD), max_size=150) | st.text(max_size=30)
# Pieces of signs, emoji, flags, scripts without spaces, and characters that fold or vanish.
PIECES = [
    *AWKWARD,
    *":;=-)(/dDpP<3^*!?\x01\x02★☆⭐👍🏽🇫🇷好かｶﾞกัุ่จ각…。ﬁﷺ\xad\u200d\ufe0f\uff01\uff24J\u030c\u0338",
    *(":)", ":-", "..", "</3", "好好好", "กกกกกก", "★★★★★★", "******"),
]
odd_reviews = st.lists(st.sampled_from(PIECES), max_size=60).map("".join) | st.text(max_size=30)
REVIEW = Analyzer("review", True, True, True, 1, 2, Terms.of(["a", "!"]), (4,), "all")
INT = np.dtype(np.int64)


def all_counts(analyzer, texts):
    def call():
        tally = text.count_terms(analyzer, texts, rows=True, totals=True)
        terms = Terms(*tally.terms)
        columns = np.arange(terms.size, dtype=np.int32)[::-1].copy()
        columns[::3] = -1
        some = Vocabulary(terms.take(np.arange(terms.size)[::-2]))
        return (
            tuple(terms),
            tally.text_counts,
            tally.totals,
            tally.n_texts,
            tally.take_matrix(columns, INT),
            text.count_known(analyzer, texts, some, np.dtype(np.float32)),
            text.number_terms(analyzer, texts, some),
            text.count_hashed(analyzer, texts, 37, True, INT),
        )

    return call


@settings(max_examples=400)
@given(
    st.lists(strings, max_size=5),
    st.sampled_from(["word", "word", "spaced", "punctuated", "char", "char_wb", "token"]),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
    st.tuples(st.integers(1, 3), st.integers(0, 2)),
    st.sampled_from([(), (1,), (2, 4), (15,)]),
)
def test_counts_of_awkward_texts(texts, unit, flags, sizes, stems):
    normalize, lowercase, single_letters = flags
    if unit == "token":
        texts, lowercase = [string.split(" ") for string in texts], False
    stop_words = Terms.of(["a", "ab", "é"])
    analyzer = Analyzer(
        unit, normalize, lowercase, single_letters, sizes[0], sum(sizes), stop_words, stems
    )
    assert_parity(all_counts(analyzer, texts))


@settings(max_examples=300)
@given(
    st.lists(st.tuples(odd_reviews, odd_reviews), max_size=4),
    st.sampled_from(["review", "review", "review_token"]),
    st.sampled_from(["none", "unspaced", "all"]),
    st.sampled_from([(2, 5), (4, 7)]),
    st.sampled_from([1, 2]),
)
def test_counts_of_odd_reviews(texts, unit, characters, sizes, n_fields):
    if unit == "review_token":
        texts = [[field.split("a") for field in fields] for fields in texts]
    if n_fields == 1:
        texts = [first for first, _ in texts]
    analyzer = REVIEW._replace(
        unit=unit, characters=characters, character_sizes=sizes, n_fields=n_fields
    )
    assert_parity(all_counts(analyzer, texts))


@pytest.mark.parametrize("unit", ["spaced", "review"])
def test_every_composition_in_this_pythons_unicode_is_made(unit):
    characters = map(chr, range(sys.maxunicode + 1))
    composites = [c for c in characters if unicodedata.decomposition(c)[:1] not in ("", "<")]
    spellings = [unicodedata.normalize("NFD", c) for c in composites]
    # The second part may itself be composed, as in Kirat Rai.
    spellings += [parts[0] + unicodedata.normalize("NFC", parts[1:]) for parts in spellings]
    analyzer = Analyzer(unit, True, True, True, 1, 1, Terms.of([]))
    with steepest.config_context(backend="native"):
        assert_same(
            all_counts(analyzer, spellings)(), all_counts(analyzer, composites * 2)(), 0, unit
        )


def test_counts_of_long_reviews_in_two_fields():
    texts = [("!" * 3000, "x" * 20_000 + " y" * 300), (".. " * 700, "각 好" * 700 + "👍" * 700)]
    assert_parity(all_counts(REVIEW._replace(n_fields=2), texts))


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
@pytest.mark.parametrize(("n_outputs", "n_emphases"), [(1, 1), (77, 1), (5, 5)])
@pytest.mark.parametrize("hashed", [False, True])
def test_scores(dtype, n_outputs, n_emphases, hashed, rng):
    analyzer = REVIEW._replace(characters="unspaced")
    # The blanks make enough work for several threads.
    texts = [review + " " * 2000 for review in [*reviews(60)[0], "", "很好 👍"]]
    terms = Terms(*text.count_terms(analyzer, texts[::2], rows=False, totals=False).terms)
    weights = rng.uniform(-127, 127, (terms.size, n_outputs)).astype(dtype)
    emphasis = rng.integers(3, size=(terms.size, n_emphases)) / 3
    emphasis = emphasis.astype(np.float32 if hashed else np.float64)
    scales = rng.random(terms.size, np.float32) if dtype == np.int8 else None
    scorer = TextScorer(analyzer, None if hashed else Vocabulary(terms), weights, emphasis, scales)
    assert_parity(lambda: scorer.score(texts))


def test_counts_on_several_threads():
    texts = [
        *reviews(2000)[0],
        "x" * 5000,
        " ".join(f"a_long_common_start_{i}" for i in range(900)),
    ]
    assert_parity(all_counts(Analyzer("word", True, True, False, 1, 2, Terms.of([]), (4,)), texts))


@given(st.lists(strings, max_size=30))
def test_unique_terms(terms):
    assert_parity(lambda: text.unique_terms(Terms.of(terms + terms[::2])))


@given(st.lists(st.lists(odd_reviews, max_size=6), min_size=1, max_size=3), st.booleans())
def test_merged_counts_and_the_facts_of_terms(lists, totals):
    def call():
        parts = [(Terms.of(own), np.arange(len(own)), np.arange(len(own)) << 40) for own in lists]
        terms, *counts = text.merge_counts(parts, totals=totals)
        return (*terms, *counts, terms.checksums(), terms.count_spaces(), kinds_of(terms))

    assert_parity(call)


@pytest.mark.parametrize("n_terms", [0, 5, 70_001])
@pytest.mark.parametrize("n_keys", [1, 2, 256])
def test_columns(n_terms, n_keys, rng):
    keys = rng.integers(0, n_keys, n_terms, np.uint8)
    assert_parity(lambda: choose_columns(keys))


@given(st.lists(strings, max_size=6), st.booleans())
def test_whole_texts(texts, normalize):
    assert_parity(all_counts(Analyzer("whole", normalize, False, True, 1, 1, Terms.of([])), texts))


@pytest.mark.parametrize("other", [b"b", None, np.str_("b"), ["b"]])
def test_only_a_list_of_plain_strings_is_read_as_it_is(other):
    given = [["a", "é"], ["a", other], ("a",)]
    assert_parity(lambda: np.array([text.are_strings(items) for items in given]))
    assert [text.are_strings(items) for items in given] == [True, False, False]


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64])
@pytest.mark.parametrize("n_places", [0, 5, 30_000])
def test_segments(dtype, n_places, rng):
    starts = np.r_[0, rng.integers(0, 9, 100).cumsum()]
    values, places = rng.integers(0, 256, starts[-1], dtype), rng.integers(0, 100, n_places)
    assert_parity(lambda: take_segments(values, starts, places))
    with pytest.raises(IndexError):
        take_segments(values, starts, np.array([100]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("norm", [0, 1, 2])
@pytest.mark.parametrize("options", [{}, {"logarithmic": True}, {"saturation": (1.2, 0.75, 9.0)}])
def test_weighting(dtype, norm, options, rng):
    X = random_csr(rng, 30_000, 50, per_row=6)
    weighting = Weighting(column_weights=rng.random(50) * (np.arange(50) > 0), norm=norm, **options)

    def call():
        counts = np.ceil(np.abs(X.data) * 3).astype(dtype)
        text.weigh_counts((X.indptr.astype(np.int64), X.indices, counts), weighting)
        return counts

    assert_parity(call, roundings=16)
