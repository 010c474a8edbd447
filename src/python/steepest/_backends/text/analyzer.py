"""How a text becomes terms. The reference counts these, and ``build_analyzer`` gives them."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from steepest._backends.text.characters import compose, fold
from steepest._backends.text.review_terms import (
    character_terms,
    field_mark,
    find_review_words,
    tidy_token,
)
from steepest._backends.text.terms import Terms

# A string, or a list of tokens; or one of these for each field, if there are several.
Text: TypeAlias = str | Sequence["Text"]
REVIEW_UNITS = ("review", "review_token")
TOKEN_UNITS = ("token", "review_token")
_Units = TypeVar("_Units", str, list[str])


class Analyzer(NamedTuple):
    """How a text becomes terms, each of which is ``min_n`` to ``max_n`` neighbouring units."""

    # "word", "spaced" (what lies between blanks), "punctuated" (words and signs, of any length),
    # "char", "char_wb", "token" if each text is a list of strings, or "whole" if it is one token.
    # "review" and "review_token" are those of `review_terms`, and ignore the next three options.
    unit: str
    normalize: bool  # whether to compose characters (NFC)
    lowercase: bool
    single_letters: bool  # whether one character makes a word
    min_n: int
    max_n: int
    stop_words: Terms
    stem_lengths: tuple[int, ...] = ()  # a word's start of each length, and a space, is a term too
    # The rest are for the review units alone.
    # Which chunks give n-grams of characters: "none", "all", or "unspaced" for those with a letter
    # of a script in which words fail.
    characters: str = "none"
    character_sizes: tuple[int, int] = (2, 5)  # from 2 to 7
    n_fields: int = 1  # how many columns of a table make a text


def prepare(text: str, normalize: bool, lowercase: bool) -> str:
    if normalize:
        text = compose(text)
    if lowercase:
        text = text.lower()
    return unicodedata.normalize("NFC", text) if normalize and lowercase else text


def _combining_marks(text: str) -> str:
    return "".join(sorted(c for c in set(text) if unicodedata.category(c)[0] == "M"))


def find_words(text: str) -> list[str]:
    """A word is a letter, digit or underscore, and any more of these or of combining marks."""
    return re.findall(rf"\w[\w{_combining_marks(text)}]*", text)


def find_words_and_signs(text: str) -> list[str]:
    """A sign is any character outside a word, but a blank, with its combining marks."""
    marks = _combining_marks(text)
    sign = rf"\S[{marks}]*" if marks else r"\S"
    return re.findall(rf"\w[\w{marks}]*|{sign}", text)


def _ngrams(units: _Units, min_n: int, max_n: int) -> Iterator[_Units]:
    for n in range(min_n, min(max_n, len(units)) + 1):
        for start in range(len(units) - n + 1):
            yield units[start : start + n]


def analyze(analyzer: Analyzer, stop_words: frozenset[str], text: Text) -> list[str]:
    """Return the terms of one text."""
    if analyzer.unit in REVIEW_UNITS:
        return [
            field_mark(number) + term
            for number, field in enumerate(fields_of(analyzer, text))
            for term in _review_terms(analyzer, stop_words, field)
        ]
    if analyzer.unit in ("token", "whole"):
        given = text if analyzer.unit == "token" else [text]
        tokens = [prepare(_string(token), analyzer.normalize, lowercase=False) for token in given]
        return _word_terms(analyzer, stop_words, tokens)
    text = prepare(_string(text), analyzer.normalize, analyzer.lowercase)
    if analyzer.unit == "char":
        return list(_ngrams(re.sub(r"\s{2,}", " ", text), analyzer.min_n, analyzer.max_n))
    if analyzer.unit == "char_wb":
        return _character_terms_within_words(analyzer, text)
    if analyzer.unit == "punctuated":
        return _word_terms(analyzer, stop_words, find_words_and_signs(text))
    words = text.split() if analyzer.unit == "spaced" else find_words(text)
    if not analyzer.single_letters:
        words = [word for word in words if len(word) > 1]
    return _word_terms(analyzer, stop_words, words)


def _string(text: Text) -> str:
    if not isinstance(text, str):
        raise TypeError(f"a text must be a string, not {type(text).__name__}.")
    return text


def fields_of(analyzer: Analyzer, text: Text) -> Sequence[Text]:
    if analyzer.n_fields == 1:
        return [text]
    if not isinstance(text, tuple | list) or len(text) != analyzer.n_fields:
        raise ValueError(f"each text must be a list or a tuple of {analyzer.n_fields} fields.")
    return text


def chunks_of(analyzer: Analyzer, field: Text) -> list[str]:
    """Return the parts of one field inside which a review unit takes n-grams of characters."""
    if analyzer.unit == "review":
        return fold(_string(field)).split()
    tokens = (tidy_token(prepare(_string(token), True, lowercase=False)) for token in field)
    return [token for token in tokens if token]


def _review_terms(analyzer: Analyzer, stop_words: frozenset[str], field: Text) -> list[str]:
    chunks = words = chunks_of(analyzer, field)
    if analyzer.unit == "review":
        words = find_review_words(" ".join(chunks), long_runs=analyzer.characters == "none")
    terms = _word_terms(analyzer, stop_words, words)
    for chunk in chunks:
        terms += character_terms(chunk, analyzer.characters, analyzer.character_sizes)
    return terms


def _character_terms_within_words(analyzer: Analyzer, text: str) -> list[str]:
    """Pad each word with spaces. One that is still too short is a term as it stands."""
    terms: list[str] = []
    for word in text.split():
        padded = f" {word} "
        terms += _ngrams(padded, min(analyzer.min_n, len(padded)), analyzer.max_n)
    return terms


def _word_terms(analyzer: Analyzer, stop_words: frozenset[str], words: list[str]) -> list[str]:
    words = [word for word in words if word not in stop_words]
    ngrams = [" ".join(ngram) for ngram in _ngrams(words, analyzer.min_n, analyzer.max_n)]
    stems = [word[:n] + " " for n in analyzer.stem_lengths for word in words if len(word) >= n]
    return ngrams + stems
