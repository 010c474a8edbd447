"""Probabilities from scores."""

import numpy as np

from steepest._base.types import Block


def softmax_of_rows(scores: Block) -> Block:
    """NumPy is slow to reduce short rows, so this works on a copy with a row for each class."""
    terms = scores.T.copy()
    terms -= terms.max(axis=0)
    np.exp(terms, out=terms)
    terms /= terms.sum(axis=0)
    return terms.T.copy()
