"""Data that is made from texts: more texts, a long sequence of letters, and counts of words."""

import itertools
import re

import numpy as np

from steepest.text import CountVectorizer


def spliced(texts, targets, megabytes):
    """Yield rows in order of target: the texts, and then halves of two that have one target.

    Copies would be merged, and leave the trainer no more work than the texts themselves.
    """
    rng, targets = np.random.default_rng(0), np.asarray(targets)
    n_rounds = round(megabytes * 1e6 / sum(map(len, texts)))
    for target in np.unique(targets):
        own = [texts[row] for row in np.flatnonzero(targets == target)]
        yield from zip(own, itertools.repeat(target))
        cuts = [max(text.find(" ", len(text) // 2), 0) for text in own]
        for _ in range(n_rounds - 1):
            for text, cut, other in zip(own, cuts, rng.permutation(len(own)), strict=True):
                yield text[:cut] + own[other][cuts[other] :], target


def letters_of(texts):
    """The first million letters as a column of 1 to 26, with 0 for each run of anything else."""
    text = re.sub("[^a-z]+", "`", " ".join(texts[:1500]).lower())
    return (np.frombuffer(text[:1_000_000].encode(), np.uint8) - ord("`")).astype(int)[:, None]


def topic_vectorizer():
    return CountVectorizer(stop_words="english", min_df=10)
