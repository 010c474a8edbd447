"""Finds the shapes and the parameters of a user's layer, and makes its stage."""

import functools
from collections.abc import Mapping
from numbers import Integral

import numpy as np

from steepest._backends.neural.plan import ANY_LENGTH, Draw, Parameter, Shape, Stage
from steepest._base.draws import random_key
from steepest._base.types import Floats
from steepest.neural._custom.methods import EXTRAS, Method
from steepest.neural._custom.passes import Passes
from steepest.neural._layers.base import Layer, shown
from steepest.neural._layers.lists import Container

_TRIAL_SAMPLES = 2
_TRIAL_LENGTHS = (7, 16)
_TRIAL_RANGE = (0.1, 0.9)  # in which a root, a logarithm or a logit is finite
_MOST_AXES = 3


def as_planned(layer: Layer, path: str) -> Layer:
    """Return a built-in layer as it is, and one with passes of its own in an adapter."""
    has_passes = [hasattr(layer, name) for name in ("forward", "backward")]
    if all(has_passes):
        return _Adapter(layer, f"{layer!r} at {path}")
    is_built_in = isinstance(layer, Container) or type(layer)._stage is not Layer._stage
    if any(has_passes) or not is_built_in:
        raise ValueError(f"{layer!r} at {path} needs the methods forward and backward.")
    return layer


class _Adapter(Layer):
    """It claims nothing of what a built-in base class says, such as that scaling passes through."""

    def __init__(self, layer: Layer, label: str) -> None:
        self._layer = layer
        self._label = label
        self._passes = Passes(
            Method(layer, "forward", label, n_arrays=1),
            Method(layer, "backward", label, n_arrays=2),
        )

    def __repr__(self) -> str:
        return repr(self._layer)

    def _stage(self, shape: Shape) -> Stage:
        trial_values = self._first_values(shape, np.random.default_rng(0))
        if callable(getattr(self._layer, "output_shape", None)):
            output = self._declared_output(shape)
        else:
            output = self._tried_output(shape, trial_values)
        sides = output[1:] if shape[0] == output[0] == ANY_LENGTH and len(output) == 2 else output
        if min(sides) < 1 or len(output) > _MOST_AXES:
            raise ValueError(
                f"{self._label} turns samples of shape {shown(shape)} into {shown(output)}, which "
                "is not (features,), (length, channels) or (height, width, channels)."
            )
        drawn: dict[str, Floats] = {}

        def start(name: str, array: Floats, draw: Draw) -> None:
            if not drawn:
                rng = np.random.default_rng(random_key(draw.source))
                drawn.update(self._first_values(shape, rng))
            array[...] = drawn.pop(name)

        parameters = tuple(
            Parameter(name, values.shape, functools.partial(start, name), penalized=values.ndim > 1)
            for name, values in trial_values.items()
        )
        return Stage("python", shape, output, parameters=parameters, function=self._passes.run)

    def _ask(self, method: str, shape: Shape, *more: object) -> object:
        sides = tuple(None if side == ANY_LENGTH else side for side in shape)
        try:
            return getattr(self._layer, method)(sides, *more)
        except Exception as error:
            error.add_note(f"The {method} of {self._label} raised this, on the shape {sides}.")
            raise

    def _first_values(self, shape: Shape, rng: np.random.Generator) -> dict[str, Floats]:
        if not callable(getattr(self._layer, "parameters", None)):
            return {}
        given = self._ask("parameters", shape, rng)
        subject = f"The parameters of {self._label}"
        if not isinstance(given, Mapping):
            raise ValueError(f"{subject} must return a dict from names to starting values.")
        values = {name: np.asarray(value) for name, value in given.items()}
        for name, array in values.items():
            if not isinstance(name, str) or name in EXTRAS:
                raise ValueError(f"{subject} cannot have one named {name!r}.")
            if not (array.dtype.kind in "biuf" and array.size and np.isfinite(array).all()):
                raise ValueError(f"{subject} must give {name} one or more finite numbers.")
        return {name: array.astype(np.float64) for name, array in values.items()}

    def _declared_output(self, shape: Shape) -> Shape:
        sides = self._ask("output_shape", shape)
        if not (
            isinstance(sides, tuple | list)
            and sides
            and all(isinstance(side, Integral | None) for side in sides)
        ):
            raise ValueError(
                f"The output_shape of {self._label} must return a tuple of integers, not {sides!r}."
            )
        return tuple(ANY_LENGTH if side is None else int(side) for side in sides)

    def _tried_output(self, shape: Shape, parameters: dict[str, Floats]) -> Shape:
        if shape[0] != ANY_LENGTH:
            return self._trial(shape, parameters)
        short, long = (self._trial((length, shape[1]), parameters) for length in _TRIAL_LENGTHS)
        if short == long:
            return short
        if (short[0], long[0]) != _TRIAL_LENGTHS or short[1:] != long[1:]:
            raise self._passes.forward.refusal(
                "must keep each sample's length, or give one shape for all lengths. For the "
                f"lengths {_TRIAL_LENGTHS} it gave {short} and {long}."
            )
        return ANY_LENGTH, *short[1:]

    def _trial(self, shape: Shape, parameters: dict[str, Floats]) -> Shape:
        forward = self._passes.forward
        rng = np.random.default_rng(0)
        x = rng.uniform(*_TRIAL_RANGE, (_TRIAL_SAMPLES, *shape))
        mask = np.ones(x.shape[:2], bool) if len(shape) == 2 else None
        extras = {"training": False, "rng": rng, "mask": mask, "memo": {}}
        try:
            with np.errstate(all="ignore"):
                result = forward([x], parameters, extras)
        except Exception as error:
            error.add_note("That was a trial call, which a method output_shape would replace.")
            raise
        found = forward.array(result, "the output").shape
        if len(found) < 2 or found[0] != len(x):
            raise forward.refusal(
                f"must return a row for each sample, but for x of shape {x.shape} gave {found}."
            )
        return found[1:]
