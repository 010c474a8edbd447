"""The tensor power method (Anandkumar, Ge, Hsu, Kakade and Telgarsky, 2014)."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from steepest._base.draws import random_source
from steepest._base.estimator import warn_unconverged
from steepest._base.parameters import check_integer, check_number
from steepest._base.types import Block, Floats, Seed, Vector
from steepest._linalg.svd import top_eigenpairs
from steepest._validation.arrays import finite_array, shaped

MAX_RANK = 300
_DROWNED = 1e-2  # a coordinate's size, as a share of the largest
_MOST_ASYMMETRY = 1e-6  # as a share of the largest entry
_EIGENVALUE_TOLERANCE = 1e-10
_LEAST_EIGENVALUE = 1e-12  # as a share of the largest
_LEAST_SCALE = 1e-150  # whose inverse square is still finite
_LEAST_IMAGE = 1e-13  # a shorter T(I, u, u) is rounding, and has no direction
_FEWEST_STEPS = 10
_STEPS_OF_ALL_RUNS = 15  # by then the best run is known, and the others would only cost time

# Takes W, and returns T(W, W, W).
TensorFunction: TypeAlias = Callable[[Block], ArrayLike]


class Search(NamedTuple):
    n_restarts: int
    max_iter: int
    tol: float


class Decomposition(NamedTuple):
    weights: Vector
    vectors: Block
    converged: bool


def tensor_power_method(
    tensor: ArrayLike | TensorFunction,
    rank: int | None = None,
    *,
    second_moment: ArrayLike | LinearOperator | None = None,
    n_restarts: int = 20,
    max_iter: int = 200,
    tol: float = 1e-10,
    random_state: Seed = None,
) -> tuple[Vector, Block]:
    """Find weights w and rows v such that a symmetric tensor is the sum of w v ⊗ v ⊗ v.

    Parameters
    ----------
    tensor : array of shape (d, d, d), or function
        A function takes a (d, rank) matrix W and returns the tensor T(W, W, W), so that no tensor
        of side d is formed. It needs ``second_moment``.
    rank : int, optional
        The number of terms; by default d.
    second_moment : (d, d) array or LinearOperator, optional
        The sum of w v ⊗ v, with which the tensor is whitened. The rows then need only be linearly
        independent. Without it they are orthonormal.
    n_restarts : int
        The random starts for each term.
    max_iter : int
        The most power iterations for each term.
    tol : float
        The iterations stop when the unit vector moves no further than this.
    random_state : int or RandomState, optional
        Seeds the starts.

    Returns
    -------
    weights : ndarray of shape (rank,)
        In falling order.
    vectors : ndarray of shape (rank, d)
        The v of each term, in the order of the weights.

    Examples
    --------
    >>> T = np.zeros((2, 2, 2))
    >>> T[0, 0, 0], T[1, 1, 1] = 2, 5
    >>> weights, vectors = tensor_power_method(T, random_state=0)
    >>> weights.round(6), abs(vectors).round(6).tolist()
    (array([5., 2.]), [[0.0, 1.0], [1.0, 0.0]])
    """
    source = random_source(random_state)
    search = Search(
        check_integer("n_restarts", n_restarts),
        check_integer("max_iter", max_iter),
        check_number("tol", tol),
    )
    checked = tensor if callable(tensor) else _symmetric("tensor", tensor, 3)
    if second_moment is None:
        if callable(checked):
            raise ValueError("A tensor that is a function needs second_moment.")
        d = len(checked)
        rank = check_integer("rank", d if rank is None else rank, 1, d)
        weights, vectors, converged = decompose(checked, rank, search, source)
    else:
        moment = _check_second_moment(second_moment)
        d = moment.shape[0]
        if not callable(checked) and len(checked) != d:
            raise ValueError(f"second_moment has side {d}, but tensor has side {len(checked)}.")
        rank = check_integer("rank", d if rank is None else rank, 1, min(d, MAX_RANK))
        weights, vectors, converged = decompose_whitened(checked, moment, rank, search, source)
    if not converged:
        warn_unconverged("The power iterations did not settle. Raise max_iter, or lower rank.")
    order = np.argsort(-weights, kind="stable")
    return weights[order], vectors[order]


def _check_second_moment(value: ArrayLike | LinearOperator) -> Block | LinearOperator:
    return value if isinstance(value, LinearOperator) else _symmetric("second_moment", value, 2)


def _symmetric(name: str, value: ArrayLike, order: int) -> Floats:
    array = finite_array(name, value)
    if array.ndim != order or len(set(array.shape)) != 1:
        raise ValueError(f"{name} must have {order} equal sides, not shape {array.shape}.")
    asymmetry = max(abs(array - array.swapaxes(0, axis)).max() for axis in range(order))
    if asymmetry > _MOST_ASYMMETRY * abs(array).max():
        raise ValueError(f"{name} must be symmetric.")
    return array


def decompose_whitened(
    tensor: Floats | TensorFunction,
    second_moment: LinearOperator | Block,
    rank: int,
    search: Search,
    source: np.random.RandomState,
) -> Decomposition:
    """Decompose the tensor where the second moment is the identity, and map the terms back."""
    units: Vector = np.ones(second_moment.shape[0])
    if not isinstance(second_moment, LinearOperator):
        units = _coordinate_units(second_moment, rank)
        second_moment = aslinearoperator(second_moment / units / units[:, None])
    values, axes = top_eigenpairs(second_moment, rank, _EIGENVALUE_TOLERANCE, None, source)
    n_positive = np.count_nonzero(values > _LEAST_EIGENVALUE * abs(values[0]))
    if n_positive < len(values):
        raise ValueError(
            f"The second moment has {n_positive} positive eigenvalues, "
            f"too few for {rank} components."
        )
    W = axes / np.sqrt(values) / units[:, None]
    if callable(tensor):
        whitened = tensor(W)
    else:
        whitened = np.einsum("abc,ai,bj,ck", tensor, W, W, W, optimize=True)
    core = shaped("tensor(W)", whitened, (rank, rank, rank))
    scales, directions, converged = decompose(core, rank, search, source)
    weights = np.maximum(scales, _LEAST_SCALE) ** -2
    vectors = scales[:, None] * directions @ (axes * np.sqrt(values)).T * units
    return Decomposition(weights, vectors, converged)


def _coordinate_units(second_moment: Block, rank: int) -> Vector:
    """Return units that even out the coordinates if a few drown the rest, and otherwise ones.

    Evening out magnifies the error of an estimated moment in coordinates that are near zero.
    """
    roots = np.sqrt(np.maximum(second_moment.diagonal(), 0))
    drowned = np.sort(roots)[-rank] < _DROWNED * roots.max()
    consistent = (abs(second_moment) <= 2 * np.outer(roots, roots)).all()
    return np.where(roots > 0, roots, 1) if drowned and consistent else np.ones(len(roots))


def decompose(
    tensor: Floats, rank: int, search: Search, source: np.random.RandomState
) -> Decomposition:
    """Find an eigenvector, subtract its term, and repeat."""
    d = len(tensor)
    size = abs(tensor).max() or 1
    unfolded = tensor.reshape(d * d, d) / size
    weights = np.zeros(rank)
    vectors = np.zeros((rank, d))
    all_converged = True
    for k in range(rank):
        vectors[k], converged = _power_iteration(unfolded, search, source)
        all_converged = all_converged and converged
        pair = np.outer(vectors[k], vectors[k]).ravel()
        weights[k] = pair @ unfolded @ vectors[k]
        if weights[k] < 0:
            weights[k] *= -1
            vectors[k] *= -1
        unfolded -= weights[k] * np.outer(pair, vectors[k])
    return Decomposition(weights * size, vectors, all_converged)


def _power_iteration(
    unfolded: Block, search: Search, source: np.random.RandomState
) -> tuple[Vector, bool]:
    """Return the best of several runs of u <- T(I, u, u), and whether it converged."""
    d = unfolded.shape[1]
    runs = source.standard_normal((d, search.n_restarts))
    runs /= np.linalg.norm(runs, axis=0)
    for step in range(search.max_iter):
        images = np.einsum("ijr,jr->ir", (unfolded @ runs).reshape(d, d, -1), runs)
        lengths = np.linalg.norm(images, axis=0)
        best = np.einsum("ir,ir->r", images, runs).argmax()
        before = runs[:, best]
        runs = np.where(lengths > _LEAST_IMAGE, images / np.maximum(lengths, _LEAST_IMAGE), runs)
        vector = runs[:, best]
        converged = bool(np.linalg.norm(vector - before) <= search.tol)
        if converged and step >= _FEWEST_STEPS:
            break
        if step == _STEPS_OF_ALL_RUNS:
            runs = runs[:, [best]]
    return vector, converged


def sum_of_triples(a: Block, b: Block, c: Block) -> Floats:
    """Return the sum over rows of a ⊗ b ⊗ c, with no array larger than those."""
    return np.array([(b.T * column) @ c for column in a.T])


def three_ways(tensor: Floats) -> Floats:
    """For a tensor that is symmetric in its last two axes, add the three places of the first."""
    return tensor + tensor.transpose(1, 0, 2) + tensor.transpose(1, 2, 0)
