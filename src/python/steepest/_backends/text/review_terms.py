"""The parts of a text that a review model counts, and how a term shows its kind and its field.

A word stands as it is, a phrase has spaces inside, and a stem ends with a space. Characters come
after CHARACTERS_MARK. Before all of these, a term of any field but the first has `field_mark`.
"""

import re
import unicodedata
from typing import NamedTuple

import numpy as np

from steepest._backends.text.characters import shapes_of
from steepest._backends.text.terms import Terms, term_kernels
from steepest._base.types import Indices, Mask

WORD, PHRASE, STEM, CHARACTERS = range(4)
CHARACTERS_MARK = "\x01"
_FIELD_MARK = "\x02"
_FIELD_ZERO = 0x40
MAX_FIELDS = 64
LONGEST_FRAGMENT = 3
# In UTF-8 the alphabets, from Latin to Arabic, take fewer than three bytes to a letter.
_THREE_BYTE_LEAD = 0xE0

# In a script without spaces, a run that is longer than this is several words. By shape.
_LONGEST_WORD = {"H": 4, "U": 12}
# This matches the shapes of a folded text.
_WORD = re.compile(
    r"""
      [a-z0-9_LK] [a-z0-9_LKM]*
    | H[HM]* | U[UM]*
    | FF? | E
    | S{1,10} | W{1,10} | \*{1,10}
    | [!?] | \^\^ | </?3 (?![a-z0-9_LKM])
    | (?P<dots> \.{2,} )
    | (?P<face> [:;=] [-']? (?: \) | [dp] (?![a-z0-9_LKM]) | [(/] (?![a-z0-9_LK/]) ) )
    """,
    re.VERBOSE,
)
_HANGUL_SYLLABLES = re.compile("[\uac00-\ud7a3]+")


def find_review_words(folded: str, long_runs: bool) -> list[str]:
    """Return the words, emoji and telling punctuation of a folded text."""
    words = []
    for match in _WORD.finditer(shapes_of(folded)):
        word = folded[match.start() : match.end()]
        if match["dots"]:
            words.append("...")
        elif match["face"]:
            words.append(word[0] + word[-1].upper())
        elif long_runs or len(word) <= _LONGEST_WORD.get(match[0][0], len(word)):
            words.append(word)
    return words


def tidy_token(token: str) -> str:
    """Return a user's token in a form that cannot be taken for a stem or for characters."""
    return token.replace(CHARACTERS_MARK, " ").replace(_FIELD_MARK, " ").strip()


def character_terms(chunk: str, which: str, sizes: tuple[int, int]) -> list[str]:
    """Return the n-grams of a chunk between two spaces, and its Han and kana singly."""
    shapes = shapes_of(chunk)
    if which == "none" or (which == "unspaced" and set(shapes).isdisjoint("HUK")):
        return []
    letters = _HANGUL_SYLLABLES.sub(lambda run: unicodedata.normalize("NFD", run[0]), chunk)
    padded = f" {letters} "
    grams = [character for character, shape in zip(chunk, shapes, strict=True) if shape == "H"]
    for n in range(sizes[0], sizes[1] + 1):
        grams += [padded[start : start + n] for start in range(len(padded) - n + 1)]
    return [CHARACTERS_MARK + gram for gram in grams]


def field_mark(field: int) -> str:
    return _FIELD_MARK + chr(_FIELD_ZERO + field) if field else ""


def kinds_of(terms: Terms) -> Indices:
    """Return WORD, PHRASE, STEM or CHARACTERS for each term."""
    return term_kernels.active().kinds_of_terms(terms)


def kind_of(term: str) -> int:
    if term.startswith(_FIELD_MARK):
        term = term[len(field_mark(1)) :]
    if term.startswith(CHARACTERS_MARK):
        return CHARACTERS
    if term.endswith(" "):
        return STEM
    return PHRASE if " " in term else WORD


def are_fragments(terms: Terms) -> Mask:
    """Whether each term is a run of a few letters of an alphabet, which any word might hold."""
    starts = terms.starts[:-1]
    n_characters = np.add.reduceat(terms.utf8 & 0xC0 != 0x80, starts, dtype=np.int32)
    has_field = terms.utf8[starts] == ord(_FIELD_MARK)
    n_marks = len(CHARACTERS_MARK) + len(field_mark(1)) * has_field
    is_alphabetic = np.maximum.reduceat(terms.utf8, starts) < _THREE_BYTE_LEAD
    is_short = n_characters - n_marks <= LONGEST_FRAGMENT
    return (kinds_of(terms) == CHARACTERS) & is_alphabetic & is_short


class ParsedTerm(NamedTuple):
    field: int
    kind: int
    text: str  # without marks, or a stem's space. Characters keep the spaces at a chunk's ends.


def parse_term(term: str) -> ParsedTerm:
    field = 0
    if term.startswith(_FIELD_MARK) and len(term) > 1:
        field, term = ord(term[1]) - _FIELD_ZERO, term[2:]
    if term.startswith(CHARACTERS_MARK):
        return ParsedTerm(field, CHARACTERS, unicodedata.normalize("NFC", term[1:]))
    if term.endswith(" "):
        return ParsedTerm(field, STEM, term[:-1])
    return ParsedTerm(field, PHRASE if " " in term else WORD, term)
