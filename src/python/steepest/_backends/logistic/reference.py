"""The definitions of the kernels of logistic regression.

Every block has a row for each class. Two classes have one row, for the second class's score.
"""

import numpy as np
from scipy.linalg import cho_solve

from steepest._backends.logistic import score_hessian_product
from steepest._base.types import Block, Indices, Vector


def centred_scores(X: Block, means: Vector, vectors: Block) -> Block:
    return vectors @ (X - means).T


def centred_sums(X: Block, means: Vector, factors: Block, squared: bool) -> Block:
    return factors @ (X - means) ** (2 if squared else 1)


def hessian_product(
    X: Block,
    means: Vector | None,
    vectors: Block,
    offsets: Vector,
    probabilities: Block,
    weights: Vector,
) -> tuple[Block, Vector]:
    """Multiply coefficients and intercepts by the Hessian of the weighted sum of the losses.

    With no means, X is from `padded_zeros`, and the products may be rounded to float32.
    """
    centred = X[: len(weights)] if means is None else X - means
    scores = vectors @ centred.T + offsets[:, None]
    products = score_hessian_product(scores, probabilities, weights)
    return products @ centred, products.sum(axis=1)


def sampled_gram(X: Block, shift: Vector, rows: Indices, roots: Vector) -> Block:
    """Return ``B.T @ B`` in the type of X, where B is ``roots * [X[rows] - shift, 1]``."""
    B = roots[:, None] * np.column_stack([X[rows] - shift, np.ones(len(rows))])
    return (B.T @ B).astype(X.dtype)


def upper_factor(gram: Block) -> tuple[Block, bool]:
    """Return U with ``U.T @ U == gram``, from its upper triangle, and whether there is one."""
    try:
        return np.ascontiguousarray(np.linalg.cholesky(gram.T).T), True
    except np.linalg.LinAlgError:
        return np.eye(len(gram), dtype=gram.dtype), False


def solve_factored(uppers: list[Block], vectors: list[Vector]) -> None:
    """Multiply each vector, in place, by the inverse of ``upper.T @ upper``."""
    for upper, vector in zip(uppers, vectors, strict=True):
        vector[:] = cho_solve((upper.T, True), vector, check_finite=False)


def softmax_terms(scores: Block, targets: Indices, is_by_class: bool) -> tuple[Vector, Block]:
    """Return each row's ``log(sum(exp(scores))) - scores[target]``, and its derivatives.

    Unless ``is_by_class``, the scores and the derivatives have a column for each class.
    """
    scores = scores.T if is_by_class else scores
    own = np.arange(len(targets)), targets
    terms = scores - scores.max(axis=1, keepdims=True)
    own_scores = terms[own]
    np.exp(terms, out=terms)
    # Summed without the true class, a small loss is not lost in rounding.
    right = terms[own]
    terms[own] = 0
    others = terms.sum(axis=1)
    values = np.log1p(others + (right - 1)) - own_scores
    terms[own] = -others
    terms /= (others + right)[:, None]
    return values, terms.T if is_by_class else terms
