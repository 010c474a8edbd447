"""What a fitted PCA does: it projects rows, and gives their density."""

import numpy as np

from steepest._base.blocks import row_blocks
from steepest._base.estimator import require_fit
from steepest._base.types import Block, MatrixLike, Vector
from steepest._validation.data import check_features
from steepest.reduction._base import Reducer, as_dense, check_reduced

# A result within this many roundings of its terms may be nothing but their error.
FEW_ROUNDINGS = 1000


class PrincipalAxes(Reducer):
    """A mean, some axes with their variances, and even noise in all other directions."""

    whiten: bool
    components_: Block
    explained_variance_: Vector
    mean_: Vector
    n_components_: int
    noise_variance_: float
    _mean: Vector  # in float64

    def transform(self, X: MatrixLike) -> Block:
        """Return the coordinates of the rows along the components.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to transform, with the columns of the fit.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The coordinates of each row.
        """
        require_fit(self, "components_")
        return self._whitened(self._check_and_project(X, self.components_, self.mean_))

    def _whitened(self, scores: Block) -> Block:
        return scores / self._scales() if self.whiten else scores

    def inverse_transform(self, X: MatrixLike) -> Block:
        """Return the rows that have these coordinates.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_components)
            Coordinates, such as `transform` returns.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The rows, in the original columns.
        """
        require_fit(self, "components_")
        X = check_reduced(X, self.n_components_)
        return X @ (self._scales()[:, None] * self.components_) + self.mean_

    def _scales(self) -> Vector:
        """Return what whitening divides each coordinate by."""
        spreads = np.sqrt(self.explained_variance_).astype(self.components_.dtype)
        if not self.whiten or not spreads.size:
            return np.ones_like(spreads)
        eps = np.finfo(spreads.dtype).eps
        floor = eps * spreads[0] or 1
        if spreads[-1] >= floor:
            return spreads
        # A small spread is no rounding error if the columns that make it up are as small.
        sizes = np.sqrt(self.explained_variance_ @ self.components_**2)
        errors = abs(self.components_) @ (sizes / FEW_ROUNDINGS + eps * abs(self.mean_))
        return np.where(spreads > errors, spreads, np.maximum(spreads, floor))

    def get_covariance(self) -> Block:
        """The covariance of probabilistic PCA: the components, and even noise across the rest."""
        require_fit(self, "components_")
        return self._with_spectrum(self._variances(), self.noise_variance_)

    def get_precision(self) -> Block:
        """Return the inverse of `get_covariance`."""
        variances, noise = self._positive_variances()
        return self._with_spectrum(1 / variances, 1 / noise)

    def score_samples(self, X: MatrixLike) -> Vector:
        """Return each row's log density under probabilistic PCA.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to score, with the columns of the fit.

        Returns
        -------
        ndarray of shape (n_samples,)
            The log density of each row.
        """
        variances, noise = self._positive_variances()
        X = check_features(self, X, reset=False)
        k, d = self.components_.shape
        mahalanobis = np.empty(X.shape[0])
        for rows in row_blocks(*X.shape):
            centred = as_dense(X[rows]) - self._mean
            scores = centred @ self.components_.T
            mahalanobis[rows] = (scores**2 / variances).sum(axis=1)
            if k < d:
                residuals = centred - scores @ self.components_
                mahalanobis[rows] += (residuals**2).sum(axis=1) / noise
        log_determinant = np.log(variances).sum() + (d - k) * np.log(noise)
        log_normalizer = log_determinant + d * np.log(2 * np.pi)
        return -(mahalanobis + log_normalizer) / 2

    def score(self, X: MatrixLike, y: object = None) -> float:
        """Return the mean log density of the rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to score, with the columns of the fit.
        y : None
            Ignored.
        """
        return float(self.score_samples(X).mean())

    def _variances(self) -> Vector:
        return np.maximum(self.explained_variance_.astype(np.float64), self.noise_variance_)

    def _positive_variances(self) -> tuple[Vector, float]:
        require_fit(self, "components_")
        variances = self._variances()
        noise = self.noise_variance_ if len(variances) < len(self.mean_) else variances[-1]
        if noise <= 0:
            raise ValueError("The model has no variance in some direction. Lower n_components.")
        return variances, noise

    def _with_spectrum(self, values: Vector, rest: float) -> Block:
        matrix = (self.components_.T * (values - rest)) @ self.components_
        return (matrix + rest * np.eye(len(matrix))).astype(self.explained_variance_.dtype)
