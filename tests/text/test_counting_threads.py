"""Any number of threads counts the same terms, however the work is cut."""

import numpy as np
import pytest
import scipy.sparse as sp

import steepest
from steepest._backends import text as kernels
from steepest._backends.text import Analyzer, Terms
from steepest.text import CountVectorizer, TfidfVectorizer

THREADS = [1, 3, 16, 64]
WORDS = Analyzer("word", True, True, False, 1, 1, Terms.of([]))


@pytest.fixture(scope="module")
def numbered_texts():
    """Enough texts for several batches, and enough words that the threads' tables go to shards."""
    numbers = np.random.default_rng(0).integers(0, 900_000, (5000, 320))
    numbers[:, :20] %= 7
    words = np.array([f"{n:06}" + "_long_word" * (n % 5 == 0) for n in range(900_000)], object)
    texts = [" ".join(row).ljust(4000) for row in words[numbers]]
    present, columns = np.unique(numbers, return_inverse=True)
    entries = np.ones(numbers.size, np.int64), columns.ravel(), np.arange(5001) * 320
    counts = sp.csr_array(entries)
    counts.sum_duplicates()
    return texts, Terms.of(words[present]), counts


@pytest.mark.parametrize("n_threads", THREADS)
def test_many_terms_are_counted_exactly(numbered_texts, n_threads):
    texts, terms, counts = numbered_texts
    with steepest.config_context(backend="native", n_threads=n_threads):
        tally = kernels.count_terms(WORDS, iter(texts), rows=True, totals=True)
        assert all(map(np.array_equal, tally.terms, terms))
        assert np.array_equal(tally.text_counts, np.bincount(counts.indices))
        assert np.array_equal(tally.totals, counts.sum(axis=0))
        rows = tally.take_matrix(np.arange(terms.size, dtype=np.int32), np.dtype(np.int64))
    assert all(map(np.array_equal, rows, (counts.indptr, counts.indices, counts.data)))


@pytest.mark.parametrize("n_threads", [16, 64])
def test_a_table_is_reused_after_a_long_text_and_after_blank_ones(numbered_texts, n_threads):
    texts, _, counts = numbered_texts
    blanks = [" " * 4000] * 2500
    uneven = [" ".join(texts[:200]), *texts[200:4000], *blanks, *texts[4000:]]
    with steepest.config_context(backend="native", n_threads=n_threads):
        tally = kernels.count_terms(WORDS, uneven, rows=True, totals=True)
        assert np.array_equal(tally.totals, counts.sum(axis=0))
        columns = np.arange(counts.shape[1], dtype=np.int32)
        indptr, indices, data = tally.take_matrix(columns, np.dtype(np.int64))
    found = sp.csr_array((data, indices, indptr))
    assert np.array_equal(found[[0]].sum(axis=0), counts[:200].sum(axis=0))
    assert (found[1:3801] != counts[200:4000]).nnz == 0
    assert (found[-1000:] != counts[4000:]).nnz == 0


@pytest.mark.parametrize("n_threads", THREADS)
def test_terms_that_share_their_start_are_sorted_and_merged(n_threads, rng):
    starts = ["", "\0", "\1", "я" * 7, "a start of over fifteen bytes"]
    strings = [starts[n % 5] + str(n)[1:] for n in rng.integers(0, 30_000, 40_000)]
    with steepest.config_context(backend="native", n_threads=n_threads):
        terms, places = kernels.unique_terms(Terms.of(strings))
        assert terms.strings() == sorted(set(strings))
        assert terms.take(places).strings() == strings


@pytest.mark.parametrize("unit", ["word", "review"])
def test_late_strings_are_normalised_as_early_ones_are(unit):
    late = ["Cafe\u0301 ΟΔΟΣ ﬁne İstanbul, again", "ᏣᎳᎩ ꙮꙮ 𐐀𐐀 are first seen here", ""]
    texts = ["Хороший фильм " * 20] * 600 + late * 3 + ["long " * 100_000]
    analyzer = WORDS._replace(unit=unit)
    with steepest.config_context(backend="numpy"):
        expected = kernels.count_terms(analyzer, set(texts), rows=False, totals=False).terms
    for n_threads in reversed(THREADS):
        with steepest.config_context(backend="native", n_threads=n_threads):
            found = kernels.count_terms(analyzer, texts, rows=False, totals=False).terms
        assert Terms(*found).strings() == Terms(*expected).strings()


@pytest.mark.parametrize("n_threads", THREADS)
def test_a_large_vocabulary_is_pruned_and_weighted_alike(numbered_texts, n_threads):
    texts, terms, counts = numbered_texts
    text_counts = np.bincount(counts.indices)
    kept = np.flatnonzero((text_counts >= 2) & (text_counts <= 5))
    vectorizer = TfidfVectorizer(min_df=1.5 / len(texts), max_df=5.5 / len(texts), norm=None)
    with steepest.config_context(backend="native", n_threads=n_threads):
        found = vectorizer.fit_transform(texts)
    idf = 1 + np.log((len(texts) + 1) / (text_counts[kept] + 1))
    assert all(map(np.array_equal, vectorizer._vocabulary.terms, terms.take(kept)))
    assert abs(found - counts[:, kept] * idf).max() < 1e-12


@pytest.mark.parametrize("n_threads", THREADS)
@pytest.mark.parametrize("place", [1, 49_999, 50_000, 99_999])
def test_offsets_that_fall_are_refused_wherever_the_parts_meet(n_threads, place):
    starts = np.arange(100_001)
    starts[place] += 2
    settings = steepest.config_context(backend="native", n_threads=n_threads)
    with settings, pytest.raises(ValueError, match="offsets must rise"):
        Terms(np.zeros(100_000, np.uint8), starts).checksums()


def test_the_commonest_terms_are_chosen_among_those_that_the_limits_allow():
    texts = ["aa bb cc dd ee", "aa bb cc dd", "aa dd"]
    vectorizer = CountVectorizer(max_df=2, min_df=2, max_features=1)
    assert list(vectorizer.fit(texts).vocabulary_) == ["bb"]
    assert list(vectorizer.set_params(max_features=4).fit(texts).vocabulary_) == ["bb", "cc"]
