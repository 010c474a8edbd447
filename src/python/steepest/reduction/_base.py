"""What the reducers share."""

from typing import ClassVar, Protocol

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from steepest._base.estimator import Estimator
from steepest._base.fields import FEATURES, Fields
from steepest._base.kinds import Numbers
from steepest._base.parameters import check_integer
from steepest._base.types import Block, Matrix, MatrixLike, Vector
from steepest._linalg.operators import project
from steepest._validation.data import check_features, check_matrix


class Shaped(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...


class Reducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    _saved_fields: ClassVar[Fields] = {
        **FEATURES,
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self._is_pairwise()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _check_and_project(
        self, X: MatrixLike, components: Block, mean: Vector | None = None
    ) -> Block:
        """A NaN or an infinity spoils all of its row's scores, so clean X is read only once."""
        checked = check_features(self, X, reset=False, finite=False)
        with np.errstate(invalid="ignore", over="ignore"):
            scores = project(checked, components, mean)
        if not (scores.size and np.isfinite(scores[:, 0]).all()):
            check_features(self, X, reset=False)
        return scores

    def _is_pairwise(self) -> bool:
        names = (getattr(self, name, None) for name in ("metric", "affinity"))
        return any(isinstance(name, str) and name.startswith("precomputed") for name in names)


class Embedder(Reducer):
    """A reducer whose fit places the training rows, in ``embedding_``."""

    embedding_: Block

    _saved_fields: ClassVar[Fields] = {
        "embedding_": Numbers("points", "components"),
    }

    def fit_transform(self, X: MatrixLike, y: object = None) -> Block:
        """Fit the model, and return a copy of ``embedding_``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to place.
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The coordinates of each row.
        """
        return self.fit(X).embedding_.copy()

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]


def is_auto(value: object) -> bool:
    # An array would be compared entry by entry.
    return isinstance(value, str) and value == "auto"


def as_dense(X: Matrix) -> Block:
    return X if isinstance(X, np.ndarray) else X.toarray()


def check_count(name: str, value: object, most: int, X: Shaped, least: int = 1) -> int:
    """Check a number of components or of neighbours, which the shape of X bounds."""
    count = check_integer(name, value, least)
    if count > most:
        raise ValueError(
            f"{name}={value} must be at most {most}, "
            f"since X has n_samples={X.shape[0]} and n_features={X.shape[1]}."
        )
    return count


def check_reduced(X: MatrixLike, n_components: int) -> Matrix:
    X = check_matrix("X", X)
    if X.shape[1] != n_components:
        raise ValueError(f"X has {X.shape[1]} columns, but there are {n_components} components.")
    return X


def check_square(X: Matrix, meaning: str) -> None:
    if X.shape[0] != X.shape[1]:
        raise ValueError(f"X must be a square matrix of {meaning}, not of shape {X.shape}.")


def check_nonnegative(X: Matrix, meaning: str) -> None:
    if X.min() < 0:
        raise ValueError(f"Negative values in data: X must hold {meaning} of zero or more.")


def flip_signs(rows: Block) -> Block:
    """Make each row's largest entry positive, in place, as scikit-learn does."""
    largest = rows[np.arange(len(rows)), np.abs(rows).argmax(axis=1)]
    rows *= np.copysign(1, largest)[:, None]
    return rows


def variances_as(variances: Vector, dtype: np.dtype[np.floating]) -> Vector:
    """Return the variances in the data's type, or in float64 if they are out of its range."""
    limits = np.finfo(dtype)
    largest = variances.max(initial=0)
    fits = largest == 0 or limits.tiny / limits.eps**2 < largest < limits.max
    return variances.astype(dtype if fits else np.float64)
