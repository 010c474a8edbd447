"""Compares the gradients of backpropagation with finite differences."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from steepest._backends.neural.plan import every_stage
from steepest._base.draws import random_source
from steepest._base.parameters import check_flag, check_positive
from steepest._base.types import Floats, MatrixLike, Seed
from steepest._validation.data import naming
from steepest.neural._layers import Layer, Layers
from steepest.neural._network import Network

# A short step seldom crosses a kink, and a long one loses less to rounding.
_STEPS = (1e-6, 1e-8, 1e-4)
_ROUNDINGS = 8 * np.finfo(np.float64).eps  # allowed for in each output
_MOST_ENTRIES = 64  # of one array that are moved one at a time
_WEIGHT_JITTER = 0.2
_INPUT_JITTER = 1e-4


class _Slope(NamedTuple):
    doubt: float
    value: float


class _Mismatch(NamedTuple):
    error: float  # relative to the size of the gradient
    place: str
    found: float
    measured: float


class _Objective:
    """A random weighted sum of a network's outputs, with the same draws in every pass."""

    def __init__(
        self, net: Network, X: Floats, training: bool, source: np.random.RandomState
    ) -> None:
        self._net = net
        self._X = X
        self._training = training
        self._outputs = self._forward()
        if not np.array_equal(self._forward(), self._outputs):
            raise ValueError(
                "Two passes over X gave different outputs, so the layers cannot be checked. "
                "A layer should draw its random numbers from its argument rng."
            )
        self.weights = source.normal(size=self._outputs.shape)

    def _forward(self) -> Floats:
        self._net._state_.progress.n_passes = 0
        return self._net.forward(self._X, self._training)

    def slope(self, array: Floats, direction: Floats, step: float) -> _Slope:
        """The doubt covers the slopes of both sides, which differ at a kink, and rounding."""
        start = array.copy()
        terms = np.abs(self._outputs * self.weights)
        size = float(terms.mean())
        sides = []
        for signed_step in (-step, step):
            array[...] = start + signed_step * direction
            change = self._forward() - self._outputs
            sides.append(float(np.sum(change * self.weights)) / signed_step)
            size = max(size, float(np.linalg.norm(terms[change != 0])))
        array[...] = start
        left, right = sides
        return _Slope(abs(right - left) / 2 + _ROUNDINGS * size / step, (left + right) / 2)


def _directions(
    array: Floats, gradient: Floats, source: np.random.RandomState
) -> Iterator[tuple[str, Floats]]:
    """Yield unit vectors: each entry of a small array, or some entries and a mix of them all."""
    entries = np.arange(array.size)
    if array.size > _MOST_ENTRIES:
        largest = np.argsort(-np.abs(gradient), axis=None)[: _MOST_ENTRIES // 2]
        entries = np.union1d(largest, source.choice(entries, _MOST_ENTRIES // 2))
        # Zeros stay, as they may lie on kinks, and no one slope is right for many kinks at once.
        mix = source.normal(size=array.shape) * (array != 0)
        if mix.any():
            yield "along a random direction", mix / np.linalg.norm(mix)
    for entry in entries:
        direction = np.zeros(array.shape)
        direction.flat[entry] = 1
        yield f"at {[int(i) for i in np.unravel_index(entry, array.shape)]}", direction


def _worst_mismatch(
    objective: _Objective,
    array: Floats,
    gradient: Floats,
    tolerance: float,
    source: np.random.RandomState,
) -> _Mismatch:
    largest = float(np.abs(gradient).max())
    unit = float(np.abs(array).mean()) or 1.0
    mismatches = []
    for place, direction in _directions(array, gradient, source):
        found = float(np.sum(gradient * direction))
        first, *others = (step * unit for step in _STEPS)
        doubt, measured = slope = objective.slope(array, direction, first)
        if abs(found - measured) + doubt > tolerance * largest:
            more = (objective.slope(array, direction, step) for step in others)
            (doubt, measured), *rest = sorted([slope, *more])
            # Rounding inside the layers shows only in how the steps disagree.
            doubt += min(abs(other.value - measured) for other in rest)
        gap = abs(found - measured) - doubt
        error = gap / max(largest, abs(measured)) if gap > 0 else 0.0
        mismatches.append(_Mismatch(error, place, found, measured))
    return max(mismatches)


def _jitter(weights: Sequence[Floats], source: np.random.RandomState) -> None:
    """Weights that start at 0 or 1 would hide a forgotten term or factor."""
    for array in weights:
        change = source.uniform(-_WEIGHT_JITTER, _WEIGHT_JITTER, array.shape)
        array += change * np.where(array == 0, 1, array)


def _parameter_names(net: Network) -> list[str]:
    names = [
        f"the {parameter.name} of {stage.layer!r}"
        for stage in every_stage(net._state_.model.stages)
        for parameter in stage.parameters
    ]
    return [f"weights_[{place}] ({name})" for place, name in enumerate(names)]


def check_gradients(
    layers: Layer | Layers,
    X: MatrixLike,
    *,
    training: bool = True,
    tolerance: float = 1e-5,
    random_state: Seed = 0,
) -> dict[str, float]:
    """Check by finite differences, in float64, that layers' gradients match their forward pass.

    The gradient by X is checked, and that by each parameter, near the starting weights. An array
    of up to 64 numbers is checked in every entry, and a larger one in 64 entries and along a random
    direction. At a kink, such as ReLU's, any slope between those of the two sides passes.

    Parameters
    ----------
    layers : layer or list of layers
        The layers to check, which run in this order.
    X : array-like
        A few samples. They are ids if the first layer is an `Embedding`.
    training : bool
        Whether the pass is a training one.
    tolerance : float
        The error allowed, as a share of the largest entry of the gradient.
    random_state : int, RandomState or None
        Seeds the weights, and the entries and directions that are checked.

    Returns
    -------
    dict
        The error of each gradient, by name, beyond what rounding and kinks explain.

    Raises
    ------
    AssertionError
        If a gradient is wrong. The message says which, where, and by how much.

    Examples
    --------
    >>> from steepest.neural import Layer
    >>> class Square(Layer):
    ...     def forward(self, x):
    ...         return x * x
    ...
    ...     def backward(self, x, gradient):
    ...         return 2 * x * gradient
    >>> check_gradients(Square(), [[1.0, -2.0], [0.5, 3.0]])
    {'X': 0.0}
    """
    tolerance = check_positive("tolerance", tolerance)
    training = check_flag("training", training)
    source = random_source(random_state)
    listed = [layers] if isinstance(layers, Layer) else layers
    net = Network(listed, dtype=np.float64, random_state=source)
    with naming("X"):
        batch = np.asarray(X.toarray() if sp.issparse(X) else X)
    net.forward(batch, training)
    _jitter(net.weights_, source)
    arrays = dict(zip(_parameter_names(net), net.weights_, strict=True))
    if not net._state_.takes_ids:
        # Equal values would tie, as in a maximum.
        batch = batch.astype(np.float64) * (1 - source.uniform(0, _INPUT_JITTER, batch.shape))
        arrays = {"X": batch, **arrays}
    objective = _Objective(net, batch, training, source)
    by_X = net.backward(objective.weights)
    gradients = [*net.gradients_] if by_X is None else [by_X.reshape(batch.shape), *net.gradients_]
    mismatches = {
        name: _worst_mismatch(objective, array, gradient, tolerance, source)
        for (name, array), gradient in zip(arrays.items(), gradients, strict=True)
    }
    wrong = [
        f"The gradient by {name} is off by {error:.3g} of its size: {place}, backward gives "
        f"{found:.6g} and finite differences give {measured:.6g}."
        for name, (error, place, found, measured) in mismatches.items()
        if error > tolerance
    ]
    if wrong:
        raise AssertionError("\n".join([f"The gradients of {layers!r} are wrong.", *wrong]))
    return {name: mismatch.error for name, mismatch in mismatches.items()}
