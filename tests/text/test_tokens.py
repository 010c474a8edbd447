import re
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

import steepest
from steepest.text import TokenVectorizer
from tests.samples import reviews


def words_of(vectorizer, texts):
    return [list(words) for words in vectorizer.inverse_transform(vectorizer.transform(texts))]


@pytest.mark.parametrize("keep", ["start", "end"])
@pytest.mark.parametrize("max_length", [1, 7, 300])
def test_rows_hold_the_known_words_in_order_and_then_zeros(keep, max_length):
    texts = [*reviews(60)[0], "", "I ... a B-film?!"]
    cut = [re.findall(r"\w+|\S", text.lower()) for text in texts]
    counts = Counter(word for words in cut for word in words)
    commonest = sorted(counts, key=lambda word: (-counts[word], word))[:25]
    vectorizer = TokenVectorizer(max_length, keep=keep, max_features=25)
    ids = vectorizer.fit_transform(iter(texts))
    *others, last = id_of = vectorizer.vocabulary_
    assert others == [word for word in commonest if word != last]
    assert list(id_of.values()) == list(range(1, 26))
    assert (ids.dtype, ids.max(), vectorizer.n_words_) == (np.int32, 25, 26)
    for row, words in zip(ids.tolist(), cut, strict=True):
        known = [id_of[word] for word in words if word in commonest]
        kept = known[:max_length] if keep == "start" else known[-max_length:]
        assert row == kept + [0] * (max_length - len(kept))
    assert_array_equal(vectorizer.transform(texts), ids)


@pytest.mark.parametrize(
    ("options", "text", "words"),
    [
        ({}, "Good, isn't it?", "good , isn ' t it ?"),
        ({}, "किताब।CAFE\u0301❤\ufe0f😀ok", "किताब । café ❤\ufe0f 😀 ok"),
        ({"lowercase": False}, "A b!", "A b !"),
        ({"strip_accents": "unicode"}, "Été!", "ete !"),
        ({"stop_words": ["a", ","]}, "A b, c", "b c"),
        ({"token_pattern": r"\w+"}, "A b, c", "a b c"),
        ({"token_pattern": r"\S"}, "很好 看", "很 好 看"),
        ({"tokenizer": str.split}, "A b, c", "a b, c"),
    ],
)
def test_what_a_word_is(options, text, words):
    assert words_of(TokenVectorizer(**options).fit([text]), [text]) == [words.split()]


def test_texts_without_known_words_are_all_padding():
    vectorizer = TokenVectorizer(3, min_df=2).fit(["good film", "good good"])
    assert vectorizer.transform(["", "film music"]).tolist() == [[0, 0, 0]] * 2
    assert vectorizer.transform([]).shape == (0, 3)


@pytest.mark.parametrize("vocabulary", [["not", "good"], {"good": 2, "not": 1}])
def test_a_given_vocabulary_keeps_its_order_and_needs_no_fit(vocabulary):
    vectorizer = TokenVectorizer(3, vocabulary=vocabulary)
    assert vectorizer.transform(["Good, is it not?"]).tolist() == [[2, 1, 0]]


def test_a_loaded_vectorizer_cuts_signs_as_before(tmp_path):
    steepest.save(TokenVectorizer().fit(["A film?"]), tmp_path / "tokens")
    assert words_of(steepest.load(tmp_path / "tokens"), ["?a"]) == [["?", "a"]]


def test_errors_name_their_cause():
    with pytest.raises(NotFittedError):
        TokenVectorizer().transform(["good"])
    with pytest.raises(ValueError, match="each index from 1 to 2"):
        TokenVectorizer(vocabulary={"good": 0, "bad": 1}).fit([])
    with pytest.raises(ValueError, match="holds no texts"):
        TokenVectorizer().fit([])
    vectorizer = TokenVectorizer().fit(["good film"])
    for stray in (-1, 3):
        with pytest.raises(ValueError, match=f"holds {stray}, but the ids go from 0 to 2"):
            vectorizer.inverse_transform([[1, stray]])
    with pytest.raises(ValueError, match="matrix of integers"):
        vectorizer.inverse_transform([[1.5]])
