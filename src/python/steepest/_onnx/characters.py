"""Python's handling of Unicode, as a graph.

ONNX's own lower-casing depends on the locale of the machine that runs it, and it cannot normalise.
So texts are cut into characters, and looked up in tables made from Python's. The characters of a
batch form one vector of strings, in which an empty string starts each text.
"""

import functools
import re
import sys
import unicodedata
from collections.abc import Callable, Mapping

import numpy as np

from steepest._onnx.graph import RUNTIME_DOMAIN, Value
from steepest._onnx.vectors import (
    following,
    glue,
    latest,
    places,
    previous,
    running_count,
    true_entries,
)

_SURROGATES = range(0xD800, 0xE000)
_N_COMBINING_CLASSES = 256
_SIGMA = "\N{GREEK CAPITAL LETTER SIGMA}"
_FINAL_SIGMA = "\N{GREEK SMALL LETTER FINAL SIGMA}"
# What a neighbour is to a sigma. Any other character ends the word.
_CASED, _SKIPPED = 1, 2


def _every_character() -> str:
    codes = np.delete(np.arange(sys.maxunicode + 1, dtype="<u4"), _SURROGATES)
    return codes.tobytes().decode("utf-32-le")


@functools.cache
def _with_properties() -> str:
    """The characters that may have a case, a decomposition or a part in one."""
    return "".join(c for c in _every_character() if unicodedata.category(c) not in ("Cn", "Co"))


@functools.cache
def _changes(change: Callable[[str], str]) -> dict[str, str]:
    return {c: changed for c in _with_properties() if (changed := change(c)) != c}


def split(texts: Value) -> Value:
    """Return the characters of a vector of texts, and one more empty string to end them."""
    graph = texts.graph
    # A blank stands for the empty string, so that the matrix has a column even with no text.
    texts = glue(graph.value(" "), texts.apply("Concat", [""], axis=0))
    padded = texts.apply(
        "Tokenizer", domain=RUNTIME_DOMAIN, mark=0, mincharnum=1, pad_value="", tokenexp="."
    )
    flat = padded.apply("Reshape", [-1])
    is_start = (places(flat) % padded.apply("Shape")[1]).equals(0)
    return is_start.choose("", flat).compress(~flat.equals(""))


def _replace(characters: Value, table: Mapping[str, str]) -> Value:
    """Replace each character that the table has by none, one or several."""
    graph = characters.graph
    entries = characters.look_up({c: entry for entry, c in enumerate(table, 1)})
    lengths = np.array([1, *map(len, table.values())])
    sources, parts = true_entries(graph.value(np.arange(lengths.max()) < lengths[:, None])[entries])
    entries = entries[sources]
    starts = graph.value(lengths.cumsum() - lengths)
    replacements = graph.value(["", *"".join(table.values())])
    return entries.equals(0).choose(characters[sources], replacements[starts[entries] + parts])


def change_each(characters: Value, change: Callable[[str], str]) -> Value:
    return _replace(characters, _changes(change))


@functools.cache
def _sigma_contexts() -> dict[str, int]:
    """Python does not publish these properties, but shows them in how it lowers a sigma."""
    ends_word = (c for c in _with_properties() if f"a{c}{_SIGMA}".lower()[-1] == _FINAL_SIGMA)
    return {c: _CASED if (c + _SIGMA).lower()[-1] == _FINAL_SIGMA else _SKIPPED for c in ends_word}


def lower(characters: Value) -> Value:
    """`str.lower`, in which a sigma that ends a word has a form of its own."""
    contexts = characters.look_up(_sigma_contexts())
    counts = ~contexts.equals(_SKIPPED)
    is_cased = contexts.compress(counts).equals(_CASED)
    ends_word = (previous(is_cased) & ~following(is_cased))[running_count(counts) - 1]
    is_final = characters.equals(_SIGMA) & ends_word
    return change_each(is_final.choose(_FINAL_SIGMA, characters), str.lower)


@functools.cache
def _combining_classes() -> dict[str, int]:
    return {c: rank for c in _with_properties() if (rank := unicodedata.combining(c))}


def _decomposed(character: str) -> str:
    """Hangul's syllables stay whole, since no mark can come between their parts."""
    has_parts = unicodedata.decomposition(character)
    return unicodedata.normalize("NFD", character) if has_parts else character


@functools.cache
def _compositions() -> dict[str, str]:
    """The character that each pair composes to."""
    table = {}
    for character in _with_properties():
        if unicodedata.is_normalized("NFD", character):
            continue
        if unicodedata.is_normalized("NFC", character):
            pair = [chr(int(code, 16)) for code in unicodedata.decomposition(character).split()]
            letters = unicodedata.normalize("NFD", character)
            syllable = unicodedata.normalize("NFC", letters[:-1]) + letters[-1]
            table["".join(pair) or syllable] = character
    return table


def _compose_once(characters: Value, ranks: Value) -> tuple[Value, Value]:
    """Let each base character take in the first of its followers that it can."""
    pairs = _compositions()
    graph = characters.graph
    bases = previous(latest(ranks.equals(0)))
    entries = glue(characters[bases], characters).look_up({p: n for n, p in enumerate(pairs, 1)})
    before = previous(ranks)
    fits = (entries > 0) & (before.equals(0) | (ranks > before))
    n_fitting = running_count(fits)
    joins = fits & (n_fitting - n_fitting[bases]).equals(1)
    composed = graph.value(["", *pairs.values()])[entries.compress(joins)]
    characters = characters.apply("ScatterElements", bases.compress(joins), composed)
    return characters.compress(~joins), ranks.compress(~joins)


def compose(characters: Value) -> Value:
    """Unicode's NFC: decompose, sort each run of marks, and compose."""
    characters = change_each(characters, _decomposed)
    ranks = characters.look_up(_combining_classes())
    keys = running_count(ranks.equals(0)) * _N_COMBINING_CLASSES + ranks
    _, order = keys.graph.nodes_of("TopK", [keys, keys.apply("Shape")], 2, largest=0)

    def step(characters: Value, ranks: Value) -> tuple[Value, Value, Value]:
        fewer, ranks = _compose_once(characters, ranks)
        return characters.apply("Size") > fewer.apply("Size"), fewer, ranks

    return keys.graph.loop(step, [characters[order], ranks[order]], [object, np.int64])[0]


@functools.cache
def _ranges(character_class: str) -> str:
    r"""A class of Python's, spelt out: ONNX's expressions give ``\w`` and the like to ASCII."""
    runs = re.finditer(f"(?:{character_class})+", _every_character())
    return "".join(rf"\x{{{ord(run[0][0]):x}}}-\x{{{ord(run[0][-1]):x}}}" for run in runs)


def is_among(characters: Value, character_class: str) -> Value:
    return characters.apply("RegexFullMatch", pattern=f"[{_ranges(character_class)}]")


@functools.cache
def _marks() -> dict[str, int]:
    return {c: 1 for c in _with_properties() if unicodedata.category(c).startswith("M")}


def is_mark(characters: Value) -> Value:
    return characters.look_up(_marks()) > 0
