"""Decides which parts of the texts give n-grams of characters, for ``characters="auto"``.

Scripts without spaces always get them, which costs other texts nothing. All words get them if a
text says too little by its words alone: if texts are short, or if words come in many forms. They
take several times as long, and add nothing to long texts with a settled vocabulary.
"""

import numpy as np

from steepest._backends import text as kernels
from steepest._backends.text.review_terms import WORD, character_terms, kinds_of
from steepest._backends.text.terms import Terms
from steepest._base.parameters import check_integer, refusal
from steepest._predictor import Reading
from steepest._predictor.reading import Review, joined, joined_all
from steepest.text._reviews.contract import Settings

_USUAL_SIZES = (2, 5)
_LEAST_SIZE, _MOST_SIZE = 2, 7
_SAMPLE_TEXTS = 1000
# Takes each whole text for one term, which is hashed among so many codes.
_WHOLE_TEXTS, _N_CODES = (
    kernels.Analyzer("whole", False, False, True, 1, 1, Terms.of([])),
    2**31 - 1,
)
# A text is short if it has no more characters than this. Among long ones, this share must be.
_SHORT_TEXT, _SHORT_SHARE = 300, 1 / 3
# Words have many forms if, in so much text, this share of them occurs once. That estimates the
# chance that the next word is new (Good and Turing). It is under a tenth in English.
_SAMPLE_CHARACTERS, _NEW_WORD_SHARE = 300_000, 0.12


def check_characters(characters: object) -> tuple[str, tuple[int, int]]:
    """Return the analyser's `characters` and `character_sizes`, before any look at the texts."""
    if isinstance(characters, str) and characters == "auto":
        return "none", _USUAL_SIZES
    if isinstance(characters, bool | np.bool_):
        return "all" if characters else "none", _USUAL_SIZES
    if not isinstance(characters, tuple | list) or len(characters) != 2:
        raise refusal("characters", "'auto', True, False or a pair such as (2, 5)", characters)
    low = check_integer("characters[0]", characters[0], _LEAST_SIZE, _MOST_SIZE)
    return "all", (low, check_integer("characters[1]", characters[1], low, _MOST_SIZE))


def choose_reading(settings: Settings, texts: list[Review]) -> Reading:
    """Return the reading for these texts, or for the many of which they are an even sample."""
    reading = settings.reading
    if settings.characters is not None:
        return reading
    analyzer = reading.analyzer
    # Characters would bring back the words that the user asks to leave out.
    is_selective = analyzer.min_n > 1 or analyzer.stop_words.size > 0
    if is_selective or not _words_fall_short(reading, _sample(texts)):
        return reading.changed(characters="unspaced")
    return reading.changed(characters="all")


def _sample(texts: list[Review]) -> list[Review]:
    """Return some distinct texts, in a random order that the order of the rows does not affect."""
    whole = joined_all(texts)
    _, hashes, _ = kernels.count_hashed(_WHOLE_TEXTS, whole, _N_CODES, False, np.dtype(bool))
    ordered = np.sort(hashes)
    least = ordered[np.diff(ordered, prepend=-1) != 0][:_SAMPLE_TEXTS]
    rows = np.flatnonzero(hashes <= least.max(initial=0))
    _, firsts = np.unique(hashes[rows], return_index=True)
    return [texts[row] for row in rows[firsts].tolist()]


def _words_fall_short(reading: Reading, sample: list[Review]) -> bool:
    lengths = np.fromiter(map(len, joined_all(sample)), np.int64)
    if lengths.mean() <= _SHORT_TEXT:
        return True
    short = [joined(sample[row]) for row in np.flatnonzero(lengths <= _SHORT_TEXT)]
    # A text in a script without spaces has its n-grams either way.
    n_needy = sum(not character_terms(text, "unspaced", _USUAL_SIZES) for text in short)
    if n_needy >= _SHORT_SHARE * len(sample):
        return True
    n_texts = np.searchsorted(lengths.cumsum(), _SAMPLE_CHARACTERS) + 1
    return _new_word_share(reading, sample[:n_texts]) > _NEW_WORD_SHARE


def _new_word_share(reading: Reading, texts: list[Review]) -> float:
    words = reading.changed(max_n=1, stem_lengths=(), characters="unspaced")
    tally = kernels.count_terms(words.analyzer, words.items(texts), rows=False, totals=True)
    totals = tally.totals[kinds_of(Terms(*tally.terms)) == WORD]
    return np.count_nonzero(totals == 1) / max(int(totals.sum()), 1)
