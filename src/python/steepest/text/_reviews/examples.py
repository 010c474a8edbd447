"""Turns labelled texts into the examples that a classifier trains on."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from steepest._base.types import Csr, Indices, Vector
from steepest.text._reviews.copies import (
    HEAVIEST,
    Copies,
    fingerprints,
    random_marks,
    typical_weight,
)
from steepest.text._reviews.corpus import Corpus
from steepest.text._reviews.counting import TermMatrix, take_rows


class Examples(NamedTuple):
    """One for each distinct text and each label, or set of labels, that its copies have."""

    corpus: Corpus  # a row for each example
    labels: Csr  # boolean, with a column for each class
    is_exclusive: bool  # whether each text has one class, and not a set of labels
    texts: Indices  # the number of each example's distinct text, which never falls
    shares: Vector  # of its text's weight
    evidence: Vector  # its share of its text's evidence

    @property
    def n_texts(self) -> int:
        return int(self.texts[-1]) + 1

    @property
    def n_outputs(self) -> int:
        n_classes = self.labels.shape[1]
        return 1 if self.is_exclusive and n_classes == 2 else n_classes

    def label_shares(self) -> Csr:
        """Return a row for each distinct text, with the share of its copies that has each label."""
        places = self.texts, np.arange(len(self.texts))
        return sp.csr_array(sp.csr_array((self.shares, places)) @ self.labels)

    def judging_weights(self) -> Vector:
        """Return each distinct text's weight when it is held out.

        A few heavy texts would decide by chance. So a text weighs at most HEAVIEST typical ones of
        its own class, which leaves alone the weights that balance classes.
        """
        weights = self.corpus.weights
        limits = np.full(len(weights), float(HEAVIEST))
        if self.is_exclusive and weights.max() > HEAVIEST:
            by_class = sp.csc_array(self.labels)
            for own in np.split(by_class.indices, by_class.indptr[1:-1]):
                if len(own) and weights[own].max() > HEAVIEST:
                    limits[own] *= max(typical_weight(weights[own]), 1)
        excess = np.maximum(np.bincount(self.texts, weights / limits), 1)
        return np.bincount(self.texts, weights) / excess


class Gathered(NamedTuple):
    examples: Examples
    groups: Indices  # for each of the rows, the number of its distinct text
    unit_weight: float  # what the corpus's weight of 1 stands for


def one_hot(codes: Indices, n_classes: int) -> Csr:
    entries = np.ones(len(codes), bool), codes, np.arange(len(codes) + 1)
    return sp.csr_array(entries, (len(codes), n_classes))


def gather_examples(
    matrix: TermMatrix, rows: Indices, labels: Csr, weights: Vector, is_exclusive: bool
) -> Gathered:
    """Merge the copies among some rows, which have these labels and positive weights."""
    corpus, copies, unit = matrix.merge_copies(rows, weights)
    label_hashes = fingerprints(labels, random_marks(0, labels.shape[1]))
    alike = Copies.find(copies.groups + 1j * label_hashes)
    texts, totals = copies.groups[alike.firsts], alike.sums(weights)
    shares = totals / np.bincount(texts, totals)[texts]
    evidence = corpus.evidence[texts] * shares
    if len(texts) > len(copies.firsts):
        presence = take_rows(corpus.presence, texts)
        corpus = Corpus(presence, corpus.kinds, corpus.hashes[texts], totals / unit)
    examples = Examples(corpus, labels[alike.firsts], is_exclusive, texts, shares, evidence)
    return Gathered(examples, copies.groups, unit)
