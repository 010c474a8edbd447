"""The statistics of terms over batches of texts, and the choice of a vocabulary from them."""

import math
from collections.abc import Callable
from numbers import Integral
from typing import ClassVar, Self

import numpy as np

from steepest._backends.text import Rows, Tally, Terms, merge_counts
from steepest._base.fields import Fields, Rebuilt, Values, require
from steepest._base.kinds import COUNT, FLAG, NUMBER, Either, Integers, Numbers, OrNone
from steepest._base.parallel import parallel_map, thread_parts
from steepest._base.parameters import check_integer, check_number
from steepest._base.types import AnyArray, Indices, Mask, contiguous

NO_TEXTS = "{name} holds no texts. Is it an iterator that was already read?"
NO_TERMS = (
    "{name} gives an empty vocabulary: every text is empty, or holds only stop words or tokens "
    "that are too short."
)
TERMS_PER_THREAD = 1 << 15


def map_terms(function: Callable[[slice], AnyArray], n_terms: int) -> AnyArray:
    """Return ``function(slice(0, n_terms))``, of which each thread makes a part."""
    parts = parallel_map(function, thread_parts(n_terms, TERMS_PER_THREAD))
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def gather(values: AnyArray, places: Indices) -> AnyArray:
    """Return ``values[places]``."""
    return map_terms(lambda part: values.take(places[part]), len(places))


class TermCounts(Rebuilt):
    """For each term, how many texts hold it and how often it occurs."""

    _saved_fields: ClassVar[Fields] = {
        "utf8": Integers(None),
        "starts": Integers(None),
        "text_counts": Integers("terms"),
        "totals": Either(Integers("terms"), Numbers(0)),
        "n_texts": COUNT,
    }

    def __init__(self, terms: Terms, text_counts: Indices, totals: Indices, n_texts: int) -> None:
        self.utf8, self.starts = terms
        self.text_counts = text_counts
        self.totals = totals  # empty if they were not counted
        self.n_texts = n_texts

    @property
    def terms(self) -> Terms:
        return Terms(self.utf8, self.starts)

    @classmethod
    def of_tally(cls, tally: Tally) -> "TermCounts":
        return cls(Terms(*tally.terms), tally.text_counts, tally.totals, tally.n_texts)

    @classmethod
    def of_rows(cls, terms: Terms, rows: Rows) -> "TermCounts":
        indptr, indices, counts = rows
        text_counts = np.bincount(indices, minlength=terms.size)
        totals = np.bincount(indices, counts, minlength=terms.size).astype(np.int64)
        return cls(terms, text_counts, totals, len(indptr) - 1)

    @classmethod
    def merged(cls, parts: list["TermCounts"], same_terms: bool) -> "TermCounts":
        if len(parts) == 1:
            return parts[0]
        n_texts = sum(part.n_texts for part in parts)
        if same_terms:
            text_counts = np.sum([part.text_counts for part in parts], axis=0)
            totals = np.sum([part.totals for part in parts], axis=0)
            return cls(parts[0].terms, text_counts, totals, n_texts)
        counted = [
            (part.terms, contiguous(part.text_counts, np.int64), contiguous(part.totals, np.int64))
            for part in parts
        ]
        has_totals = any(part.totals.size for part in parts)
        return cls(*merge_counts(counted, totals=has_totals), n_texts)

    def where(self, keep: Mask) -> "TermCounts":
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def take(self, places: Indices) -> "TermCounts":
        text_counts = gather(self.text_counts, places)
        totals = gather(self.totals, places) if self.totals.size else self.totals
        return TermCounts(self.terms.take(places), text_counts, totals, self.n_texts)

    def _to_fields(self) -> Values:
        return dict(vars(self))

    @classmethod
    def _from_fields(cls, fields: Values) -> Self:
        terms = Terms(fields["utf8"], fields["starts"]).checked()
        require(terms.size == len(fields["text_counts"]), "the terms and their counts")
        return cls(terms, fields["text_counts"], fields["totals"], fields["n_texts"])


class Limits:
    """The options that prune a vocabulary."""

    _saved_fields: ClassVar[Fields] = {
        "min_df": NUMBER,
        "max_df": NUMBER,
        "max_features": OrNone(COUNT),
        "binary": FLAG,
    }

    def __init__(
        self, min_df: float, max_df: float, max_features: int | None, binary: bool
    ) -> None:
        self.min_df = _check_frequency("min_df", min_df)
        self.max_df = _check_frequency("max_df", max_df)
        self.max_features = max_features
        if max_features is not None:
            check_integer("max_features", max_features)
        self.binary = binary

    @property
    def needs_totals(self) -> bool:
        return self.max_features is not None and not self.binary

    def select(self, term_counts: TermCounts, name: str) -> Mask:
        """Return a mask of the terms to keep. Of equally frequent terms, the earlier is kept."""
        if term_counts.terms.size == 0:
            raise ValueError(NO_TERMS.format(name=name))
        low = _number_of_texts(self.min_df, term_counts.n_texts)
        high = _number_of_texts(self.max_df, term_counts.n_texts)
        if high < low:
            raise ValueError(f"max_df allows {high:g} texts, fewer than the {low:g} of min_df.")

        def is_allowed(part: slice) -> Mask:
            text_counts = term_counts.text_counts[part]
            return (math.ceil(low) <= text_counts) & (text_counts <= math.floor(high))

        keep = map_terms(is_allowed, term_counts.terms.size)
        if not keep.any():
            raise ValueError("After pruning, no terms remain. Lower min_df, or raise max_df.")
        if self.max_features is not None:
            counts = term_counts.totals if self.needs_totals else term_counts.text_counts
            keep = _commonest(counts * keep, self.max_features) & keep
        return keep


def _commonest(counts: Indices, limit: int) -> Mask:
    """Mark the largest counts. Of equal ones, the earlier goes first."""
    if limit >= len(counts):
        return np.ones(len(counts), bool)
    least = np.partition(counts, -limit)[-limit]
    is_kept = counts > least
    is_kept[np.flatnonzero(counts == least)[: limit - np.count_nonzero(is_kept)]] = True
    return is_kept


def _number_of_texts(frequency: float, n_texts: int) -> float:
    return frequency if isinstance(frequency, int) else frequency * n_texts


def _check_frequency(name: str, value: object) -> int | float:
    """An integer counts texts, and a float is a share of them."""
    if isinstance(value, Integral):
        return check_integer(name, value, 0 if name == "min_df" else 1)
    return check_number(name, value, 0, 1, "[]")
