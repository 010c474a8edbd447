"""Several Gaussians with one of the four kinds of covariance."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from steepest._backends import gaussians as kernels
from steepest._base.parameters import check_choice
from steepest._base.types import Block, Floats, Indices, Vector
from steepest._linalg.lapack import interruptible
from steepest._linalg.moments import require_finite
from steepest._validation.arrays import shaped
from steepest._validation.plain import has_finite_sum

KINDS = ("full", "tied", "diag", "spherical")
MAX_ENTRIES = 10**9  # of all covariance matrices together
LEAST_DIVISOR = 1e-300  # stands in for a weight of zero
_MOST_ASYMMETRY = 1e-5  # of a correlation
_BRIEF_SIDE = 700  # SciPy's LAPACK cannot be interrupted, and factors such a matrix in a moment
_JITTERS = [0, *10.0 ** np.arange(-15, -2)]  # shares of a variance, tried in turn


def check_kind(value: object, k: int, d: int) -> str:
    kind = check_choice("covariance_type", value, KINDS)
    if is_full(kind) and k * d * d > MAX_ENTRIES:
        raise ValueError(f"covariance_type={kind!r} is too large for {d:,} columns. Use 'diag'.")
    return kind


def is_full(kind: str) -> bool:
    return kind in ("full", "tied")


def shape_of(kind: str, k: int, d: int) -> tuple[int, ...]:
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[kind]


def count_parameters(kind: str, k: int, d: int) -> int:
    """Return the number of free parameters in the covariances."""
    triangle = d * (d + 1) // 2
    return {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}[kind]


def for_each(values: Floats, kind: str, k: int, d: int) -> Floats:
    """Return a matrix or a diagonal for each component."""
    if kind == "spherical":
        values = values[:, None]
    shape = (k, d, d) if is_full(kind) else (k, d)
    return values if values.shape == shape else np.broadcast_to(values, shape)


def check_positive_definite(name: str, value: ArrayLike, kind: str, k: int, d: int) -> Floats:
    values = shaped(name, value, shape_of(kind, k, d))
    diagonals = np.diagonal(values, axis1=-2, axis2=-1) if is_full(kind) else values
    if diagonals.min() <= 0:
        raise ValueError(f"{name} must be positive definite.")
    if is_full(kind):
        correlations = values / _diagonal_scales(values)
        if abs(correlations - correlations.mT).max() > _MOST_ASYMMETRY:
            raise ValueError(f"{name} must be symmetric.")
        if np.linalg.eigvalsh(correlations).min() <= 0:
            raise ValueError(f"{name} must be positive definite.")
    return values


def _diagonal_scales(matrices: Floats) -> Floats:
    """Dividing by these takes out the columns' units, so that none drowns another in rounding."""
    roots = np.sqrt(np.diagonal(matrices, axis1=-2, axis2=-1))
    return roots[..., None] * roots[..., None, :]


def inverse_of(values: Floats, kind: str) -> Floats:
    if not is_full(kind):
        return 1 / values
    scales = _diagonal_scales(values)
    return interruptible(np.linalg.inv, values / scales) / scales


def as_diagonal(variances: Vector, kind: str) -> Floats:
    """Shape each column's variance as one component's scatter."""
    return np.diag(variances) if is_full(kind) else variances


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def _invert_upper(triangle: Block) -> Block:
    """Invert by halves, in products that Ctrl-C can leave. None pivots, so units do not matter."""
    side = len(triangle)
    if side <= _BRIEF_SIDE:
        return np.asarray(lapack.dtrtri(triangle)[0])
    top, bottom = slice(side // 2), slice(side // 2, side)
    inverse = np.zeros((side, side))
    inverse[top, top] = first = _invert_upper(triangle[top, top])
    inverse[bottom, bottom] = last = _invert_upper(triangle[bottom, bottom])
    inverse[top, bottom] = -first @ triangle[top, bottom] @ last
    return inverse


def _precision_factor(covariance: Block) -> Block:
    if len(covariance) > _BRIEF_SIDE:
        lower = interruptible(np.linalg.cholesky, covariance)
        return np.asarray(interruptible(_invert_upper, lower.T))
    upper, failure = lapack.dpotrf(covariance.T)
    if failure:
        raise np.linalg.LinAlgError
    return np.asarray(lapack.dtrtri(upper, overwrite_c=True)[0])


def precision_factors(covariances: Floats, kind: str) -> Floats:
    """Return the upper triangles U with U U' the precision, or raise LinAlgError."""
    if is_full(kind):
        matrices = covariances.reshape(-1, *covariances.shape[-2:])
        return np.array([_precision_factor(each) for each in matrices]).reshape(covariances.shape)
    if covariances.min() <= 0:
        raise np.linalg.LinAlgError
    return covariances**-0.5


class Gaussians(NamedTuple):
    kind: str
    means: Block
    covariances: Floats
    factors: Floats

    @classmethod
    def estimated(
        cls, kind: str, means: Block, covariances: Floats, floor_name: str, floor: float
    ) -> "Gaussians":
        """With a floor above zero, a matrix that rounding has left singular is raised a little."""
        jitters = _JITTERS if floor > 0 and is_full(kind) else [0]
        for jitter in jitters:
            lifted = covariances * (1 + jitter * np.eye(means.shape[1])) if jitter else covariances
            try:
                return cls(kind, means, lifted, precision_factors(lifted, kind))
            except np.linalg.LinAlgError:
                continue
        raise ValueError(
            f"A component has too few points. Raise {floor_name}, or lower n_components."
        )

    def score(self, X: Block, log_weights: Vector | float, normalize: bool) -> tuple[Block, Vector]:
        """See `score_gaussians`. The scores are log weights plus log densities."""
        k, d = self.means.shape
        factors = for_each(self.factors, self.kind, k, d)
        diagonals = factors.diagonal(0, 1, 2) if is_full(self.kind) else factors
        log_determinants = np.log(diagonals, dtype=float).sum(axis=1)
        offsets = log_weights + log_determinants - d / 2 * math.log(math.tau)
        with np.errstate(over="ignore"):
            scores, totals = kernels.score_gaussians(X, self.means, factors, offsets, normalize)
        if normalize:
            require_finite(totals, X)
        elif not has_finite_sum(scores):
            require_finite(scores.max(axis=1), X)
        return scores, totals

    def draw(self, labels: Indices, generator: np.random.Generator) -> Block:
        k, d = self.means.shape
        points = generator.standard_normal((len(labels), d))
        for label, factor in enumerate(for_each(self.factors, self.kind, k, d)):
            rows = labels == label
            if is_full(self.kind):
                points[rows] = points[rows] @ np.linalg.inv(factor)
            else:
                points[rows] /= factor
        return points + self.means[labels]


class Statistics(NamedTuple):
    """Each component's weight, and its weighted sums of gaps from a centre and their products."""

    centres: Block
    weights: Vector
    first: Block
    second: Floats

    @classmethod
    def of(cls, X: Block, shares: Block, centres: Block, full: bool) -> "Statistics":
        centres = centres.astype(X.dtype)
        moments = kernels.weighted_moments(X, shares, centres, full)
        require_finite(moments, X)
        second = moments[:, 1:, :-1] if full else moments[:, 1, :-1]
        weights = moments[:, 0, -1]
        first = moments[:, 0, :-1]
        return cls(centres.astype(np.float64), weights, first, second)

    def merged(self, other: "Statistics") -> "Statistics":
        """Both have the same centres."""
        return Statistics(
            self.centres,
            self.weights + other.weights,
            self.first + other.first,
            self.second + other.second,
        )

    def means(self) -> Block:
        """A component with no weight stays at its centre."""
        return self.centres + self.first / np.maximum(self.weights, LEAST_DIVISOR)[:, None]

    def scatter_about(self, means: Block) -> Floats:
        moves = means - self.centres
        half = self.first - self.weights[:, None] * moves / 2
        if self.second.ndim == 2:
            return np.maximum(self.second - 2 * half * moves, 0)
        cross = half[:, :, None] * moves[:, None]
        cross += moves[:, :, None] * half[:, None]
        return np.subtract(self.second, cross, out=cross)


def pooled(scatters: Floats, weights: Vector, kind: str) -> Floats:
    """Turn each component's scatter into covariances of a kind."""
    if kind == "tied":
        return scatters.sum(axis=0) / weights.sum()
    covariances = (scatters.T / weights).T
    return covariances.mean(axis=1) if kind == "spherical" else covariances
