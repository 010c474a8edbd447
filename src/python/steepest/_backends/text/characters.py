"""What each character is to a review model. The native scanner asks `describe`, once for each."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

_Ranges = tuple[tuple[int, int], ...]

# Unicode's Default_Ignorable_Code_Point, which holds the joiners and the variation selectors.
_IGNORABLE: _Ranges = (
    (0xAD, 0xAD),
    (0x34F, 0x34F),
    (0x61C, 0x61C),
    (0x115F, 0x1160),
    (0x17B4, 0x17B5),
    (0x180B, 0x180F),
    (0x200B, 0x200F),
    (0x202A, 0x202E),
    (0x2060, 0x206F),
    (0x3164, 0x3164),
    (0xFE00, 0xFE0F),
    (0xFEFF, 0xFEFF),
    (0xFFA0, 0xFFA0),
    (0xFFF0, 0xFFF8),
    (0x1BCA0, 0x1BCA3),
    (0x1D173, 0x1D17A),
    (0xE0000, 0xE0FFF),
)
# Arabic's stretching stroke, the keycap and the skin tones.
_ORNAMENTS: _Ranges = ((0x640, 0x640), (0x20E3, 0x20E3), (0x1F3FB, 0x1F3FF))
_HAN_AND_KANA: _Ranges = (
    (0x3005, 0x3007),
    (0x3040, 0x30FF),
    (0x31F0, 0x31FF),
    (0x3400, 0x9FFF),
    (0xF900, 0xFAFF),
    (0x1AFF0, 0x1B16F),
    (0x20000, 0x3FFFF),
)
# Thai, Lao, Tibetan, Myanmar, the Tai scripts and Khmer.
_UNSPACED: _Ranges = (
    (0xE00, 0x109F),
    (0x1780, 0x17FF),
    (0x1950, 0x19FF),
    (0x1A20, 0x1AAF),
    (0xA9E0, 0xA9FF),
    (0xAA60, 0xAADF),
)
_HANGUL: _Ranges = ((0x1100, 0x11FF), (0x3130, 0x318F), (0xA960, 0xA97F), (0xAC00, 0xD7FF))
_FLAG_LETTERS: _Ranges = ((0x1F1E6, 0x1F1FF),)
# Whole blocks, so that an emoji newer than Python's tables is one too.
_EMOJI: _Ranges = ((0x1F000, 0x1FAFF),)
_FIRST_SYMBOL = 0x2190  # those before it are such as the degree and trade mark signs
# Hangul's vowels and finals compose by arithmetic, so Unicode's tables list no pair for them.
_JOINING_JAMO: _Ranges = ((0x1160, 0x11FF),)
_FIRST_MARK = "\u0300"  # nothing before it composes with what precedes it
_END_OF_SCRIPTS = 0x20000  # the later planes are for ideographs, tags and private use

# Unicode's tags for other shapes of the same letters.
_SHAPE_TAGS = (
    "<wide>",
    "<narrow>",
    "<small>",
    "<font>",
    "<initial>",
    "<medial>",
    "<final>",
    "<isolated>",
)
_LIGATURES = "…‼⁇⁈⁉ﬀﬁﬂﬃﬄﬅﬆ"
_MOST_LETTERS = 4  # a ligature of more is a whole Arabic phrase, and stays one word
# The first two controls mark the kind and the field of a term, so no text may hold them.
_SAME_AS = {
    "\x01": " ",
    "\x02": " ",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "\N{IDEOGRAPHIC FULL STOP}": ".",
    "\N{ARABIC QUESTION MARK}": "?",
    "\N{WHITE MEDIUM STAR}": "★",
    "\N{GLOWING STAR}": "★",
}
# No combining mark is a letter, a digit or a blank, or comes before U+0300.
_MAY_BE_MANY_MARKS = re.compile(r"[^\x00-\u02ff\w\s]{64,}")


def _is_in(ranges: _Ranges, character: str) -> bool:
    code = ord(character)
    return any(first <= code <= last for first, last in ranges)


def _plain(character: str) -> str:
    if _is_in(_IGNORABLE + _ORNAMENTS, character):
        return ""
    if character in _LIGATURES or unicodedata.decomposition(character).startswith(_SHAPE_TAGS):
        letters = unicodedata.normalize("NFKC", character)
        return "".join(map(_plain, letters)) if len(letters) <= _MOST_LETTERS else character
    return _SAME_AS.get(character, character)


def _shape(character: str) -> str:
    if character.isspace():
        return " "
    if character.isascii():
        return character.lower()
    category = unicodedata.category(character)
    if category[0] == "M":
        return "M"
    if character.isalnum():
        scripts = {"H": _HAN_AND_KANA, "U": _UNSPACED, "K": _HANGUL}
        return next((shape for shape, ranges in scripts.items() if _is_in(ranges, character)), "L")
    if character in "★☆":
        return "S" if character == "★" else "W"
    if _is_in(_FLAG_LETTERS, character):
        return "F"
    is_symbol = category in ("So", "Sm") and _FIRST_SYMBOL <= ord(character) != 0xFFFD
    return "E" if is_symbol or _is_in(_EMOJI, character) else "P"


class _Translation(dict[int, str]):
    """A table for `str.translate` that is filled as characters are met."""

    def __init__(self, translate: Callable[[str], str]) -> None:
        self._translate = translate

    def __missing__(self, code: int) -> str:
        self[code] = self._translate(chr(code))
        return self[code]


_PLAIN = _Translation(_plain)
_SHAPES = _Translation(_shape)


def _in_canonical_order(run: re.Match[str]) -> str:
    parts = "".join(unicodedata.normalize("NFD", character) for character in run[0])
    groups = itertools.groupby(parts, lambda part: unicodedata.combining(part) > 0)
    return "".join("".join(sorted(group, key=unicodedata.combining)) for _, group in groups)


def compose(text: str) -> str:
    """Return NFC. Python orders marks in quadratic time, so long runs of them are sorted first."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _MAY_BE_MANY_MARKS.sub(_in_canonical_order, text))


@functools.cache
def _second_halves() -> frozenset[str]:
    """Return the second character of each canonical pair in this Python's version of Unicode."""
    decompositions = filter(None, map(unicodedata.decomposition, map(chr, range(_END_OF_SCRIPTS))))
    canonical = (parts.split() for parts in decompositions if not parts.startswith("<"))
    return frozenset(chr(int(codes[1], 16)) for codes in canonical if len(codes) == 2)


def joins_previous(character: str) -> bool:
    """Return whether NFC may compose it with what precedes it, as it does marks and some vowels."""
    if character < _FIRST_MARK:
        return False
    if unicodedata.category(character)[0] == "M" or _is_in(_JOINING_JAMO, character):
        return True
    return unicodedata.normalize("NFD", character)[0] in _second_halves()


def fold(text: str) -> str:
    """Return the text in lower case and composed, with plain forms and nothing invisible."""
    text = compose(text.translate(_PLAIN))
    # Python would lower Turkish's dotted capital to an i with a second dot.
    return unicodedata.normalize("NFC", text.replace("İ", "i").lower())


def shapes_of(text: str) -> str:
    """Return a character for each of the text's: a space for a blank, or else itself if ASCII.

    The others are H for Han or kana, U for a letter of another script without spaces, K for
    Hangul, L for any other letter or digit, M for a combining mark, S and W for a black and a
    white star, F for half a flag, E for any other emoji or symbol, and P for the rest.
    """
    return text.translate(_SHAPES)


class Description(NamedTuple):
    shape: str
    folded: str
    is_simple: bool  # whether a table can fold it, in a composed text
    joins: bool  # whether it may compose with what precedes it


def describe(code: int) -> Description:
    character = chr(code)
    folded = fold(character)
    joins = any(map(joins_previous, folded))
    # A capital sigma has two lower-case forms, by its place in the word.
    is_simple = folded == character if joins else len(folded) <= 1 and _PLAIN[code] != "Σ"
    return Description(_SHAPES[code], folded, is_simple, joins)
