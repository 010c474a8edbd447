"""The vectorisers and TF-IDF as graphs. `steepest._backends.text.analyzer` defines the terms."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steepest._backends.text import Analyzer, Weighting
from steepest._onnx import characters as unicode
from steepest._onnx.graph import RUNTIME_DOMAIN, Value
from steepest._onnx.vectors import (
    following,
    glue,
    join_runs,
    latest,
    previous,
    running_count,
    side_by_side,
    true_entries,
)
from steepest.text import CountVectorizer, HashingVectorizer, TfidfTransformer
from steepest.text._options import STRIPPERS, AnalyzerOptions
from steepest.text._vectorizer import NORMS, Vectorizer
from steepest.text._weighted import IdfVectorizer

# A pattern that takes each run of one class of characters, if the run is long enough.
_RUNS = re.compile(
    r"(?P<characters>\\[wSd]|\[\^?(?:[^\\\[\]]|\\.)+\])(?:\+|\{(?P<least>[1-9]\d?),\})"
)
_BOUNDED_WORDS = re.compile(r"\\b(\\w(?:\+|\{\d+,\}))\\b")


class _Terms(NamedTuple):
    strings: Value
    rows: Value


def _refusal(model: Vectorizer, setting: str) -> ValueError:
    return ValueError(f"ONNX cannot reproduce a {type(model).__name__} with {setting}.")


def _checked_options(model: Vectorizer, options: AnalyzerOptions) -> AnalyzerOptions:
    if model._overrides_hooks():
        raise _refusal(model, "a replaced method, such as build_analyzer")
    if model.input != "content":
        raise _refusal(model, f"input={model.input!r}")
    for name, value in options._to_fields().items():
        is_used = name != "tokenizer" or options.analyzer.unit == "token"
        if callable(value) and is_used:
            raise _refusal(model, f"a Python function as its {name}")
    return options


def _standard_form(characters: Value, options: AnalyzerOptions) -> Value:
    settings = options._to_fields()
    if settings["lowercase"]:
        characters = unicode.lower(characters)
    strip = STRIPPERS[settings["strip_accents"] or None]
    if strip is None:
        return unicode.compose(characters)
    characters = unicode.change_each(characters, strip)
    lowers_again = settings["lowercase"] and options.lower_again
    return unicode.lower(characters) if lowers_again else characters


def _word_characters(
    model: Vectorizer, options: AnalyzerOptions, characters: Value
) -> tuple[Value, int]:
    """Return which characters are in words, and the length of the shortest word."""
    pattern = options._to_fields()["token_pattern"]
    if options.analyzer.unit == "word":
        bases = latest(~unicode.is_mark(characters))
        least = 1 if options.analyzer.single_letters else 2
        return unicode.is_among(characters, r"\w")[bases], least
    plain = pattern.removeprefix("(?u)") if isinstance(pattern, str) else ""
    bounded = _BOUNDED_WORDS.fullmatch(plain)
    runs = _RUNS.fullmatch(bounded[1] if bounded else plain)
    if runs is None:
        raise _refusal(model, f"token_pattern={pattern!r}, which is not one class repeated")
    return unicode.is_among(characters, runs["characters"]), int(runs["least"] or 1)


def _words(characters: Value, in_word: Value, least: int, analyzer: Analyzer) -> Value:
    """Return the words that are not stopped, with an empty string before each text's."""
    is_break = characters.equals("")
    kept = in_word | is_break
    starts = is_break | ~previous(in_word)
    words = join_runs(characters.compress(kept), starts.compress(kept))
    words = words.compress(words.apply("RegexFullMatch", pattern=f"(?s:.{{{least},}})?"))
    stop_words = {word: 1 for word in analyzer.stop_words.strings() if word}
    return words.compress(words.look_up(stop_words).equals(0)) if stop_words else words


def _with_rows(units: Value) -> _Terms:
    return _Terms(units, running_count(units.equals("")) - 1)


def _with_single_blanks(characters: Value) -> Value:
    is_blank = unicode.is_among(characters, r"\s")
    starts_run = is_blank & following(is_blank)
    return starts_run.choose(" ", characters).compress(~(is_blank & previous(is_blank)))


def _padded_words(characters: Value) -> _Terms:
    """Return the characters with a blank on each side of a word, and an empty string after it."""
    is_break = characters.equals("")
    in_word = unicode.is_among(characters, r"\S")
    starts = in_word & ~previous(in_word)
    ends = in_word & ~following(in_word)
    sources, parts = true_entries(side_by_side(starts, in_word | is_break, ends, ends))
    padding = characters.graph.value([" ", "", " ", ""])[parts]
    units = parts.equals(1).choose(characters[sources], padding)
    return _Terms(units, _with_rows(characters).rows[sources])


def _ngrams(units: _Terms, analyzer: Analyzer) -> Iterator[_Terms]:
    """Yield the terms of each size. None reaches across an empty string."""
    ngrams = last = units.strings
    is_break = units.strings.equals("")
    is_whole = ~is_break
    for size in range(1, analyzer.max_n + 1):
        if size > 1:
            last = following(last)
            spaced = ngrams if analyzer.unit.startswith("char") else glue(ngrams, " ")
            ngrams = glue(spaced, last)
            is_whole = is_whole & ~last.equals("")
        if size >= analyzer.min_n:
            counts = is_whole
        elif analyzer.unit == "char_wb":
            # A word that is too short is a term as it stands.
            counts = is_whole & previous(is_break) & following(last).equals("")
        else:
            continue
        yield _Terms(ngrams.compress(counts), units.rows.compress(counts))


def _terms(model: Vectorizer, options: AnalyzerOptions, texts: Value) -> _Terms:
    analyzer = _checked_options(model, options).analyzer
    characters = _standard_form(unicode.split(texts), options)
    if analyzer.unit == "char":
        units = _with_rows(_with_single_blanks(characters))
    elif analyzer.unit == "char_wb":
        units = _padded_words(characters)
    else:
        in_word, least = _word_characters(model, options, characters)
        units = _with_rows(_words(characters, in_word, least, analyzer))
    strings, rows = zip(*_ngrams(units, analyzer), strict=True)
    graph = texts.graph
    return _Terms(graph.node("Concat", *strings, axis=0), graph.node("Concat", *rows, axis=0))


def _table(texts: Value, n_columns: int, rows: Value, columns: Value, amounts: Value) -> Value:
    """Return a matrix with a row for each text, in which the amounts are added up."""
    size = texts.apply("Shape") * n_columns
    zeros = texts.graph.node("Expand", 0.0, size)
    cells = rows * n_columns + columns
    sums = zeros.apply("ScatterElements", cells, amounts.astype(np.float64), reduction="add")
    return sums.apply("Reshape", [-1, n_columns])


def _weigh(counts: Value, weighting: Weighting) -> Value:
    values = counts
    if weighting.logarithmic:
        values = (abs(values) > 0.0).choose(values.apply("Log") + 1.0, 0.0)
    if weighting.saturation is not None:
        k1, b, mean_length = map(float, weighting.saturation)
        discounts = values.row_sums() * (k1 * b / mean_length) + k1 * (1 - b)
        values = (values > 0.0).choose(values * (k1 + 1) / (values + discounts), 0.0)
    if weighting.column_weights is not None:
        values = values * weighting.column_weights
    if not weighting.norm:
        return values
    is_l1 = weighting.norm == NORMS["l1"]
    sizes = abs(values).row_sums() if is_l1 else (values * values).row_sums().apply("Sqrt")
    return values / (sizes > 0.0).choose(sizes, 1.0)


def count_known(model: CountVectorizer, texts: Value) -> Value:
    vocabulary = model.get_feature_names_out()
    terms = _terms(model, model._fitted_options(), texts)
    # A lone surrogate has no UTF-8, so no text in ONNX holds one.
    known = {term: n for n, term in enumerate(vocabulary) if not re.search("[\ud800-\udfff]", term)}
    columns = terms.strings.look_up(known, default=-1)
    counts = _table(texts, len(vocabulary), terms.rows, columns.apply("Max", 0), columns > -1)
    if model.binary or model._result_dtype().kind == "b":
        counts = counts.apply("Sign")
    return _weigh(counts, model._fitted_weighting()) if isinstance(model, IdfVectorizer) else counts


def count_hashed(model: HashingVectorizer, texts: Value) -> Value:
    n_columns, signed, binary, norm, dtype = model._settings()
    if dtype.kind in "bu":
        raise _refusal(model, f"dtype={dtype} and no norm")
    terms = _terms(model, model._new_options(), texts)
    hashes = terms.strings.apply("MurmurHash3", domain=RUNTIME_DOMAIN, positive=0, seed=0)
    hashes = hashes.astype(np.int64)
    signs = (hashes > -1).choose(1, -1 if signed and not binary else 1)
    counts = _table(texts, n_columns, terms.rows, abs(hashes) % n_columns, signs)
    if binary:
        counts = counts.apply("Sign")
    return _weigh(counts, Weighting(norm=norm))


def weigh_counts(model: TfidfTransformer, counts: Value) -> Value:
    return _weigh(counts, model._fitted_weighting())
