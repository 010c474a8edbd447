"""Calls the methods of a user's layer, and checks what they return."""

import inspect
from collections.abc import Callable, Mapping

import numpy as np

from steepest._backends.neural.plan import Shape
from steepest._base.types import AnyArray, Floats

# What a pass gets if it has an argument of the name, beside the layer's parameters.
EXTRAS = ("training", "rng", "mask", "memo", "output")
_MOST_ITEMS = 64  # of a list or a dict that is searched for arrays in each call


def read_only(array: AnyArray) -> AnyArray:
    view = array.view()
    view.flags.writeable = False
    return view


def _held_arrays(layer: object) -> list[tuple[str, AnyArray]]:
    """Return the arrays that a layer's attributes are or hold, with each attribute's name."""
    held = []
    for name, value in list(vars(layer).items()):
        items = [value]
        if isinstance(value, dict | list | tuple) and len(value) <= _MOST_ITEMS:
            items = list(value.values() if isinstance(value, dict) else value)
        held += [(name, item) for item in items if isinstance(item, np.ndarray)]
    return held


def _arguments_of(function: Callable[..., object]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # it is written in C
        return []


class Method:
    """The ``forward`` or the ``backward`` of one layer. ``label`` names the layer in errors."""

    def __init__(self, layer: object, name: str, label: str, n_arrays: int) -> None:
        self._layer = layer
        self._function = getattr(layer, name)
        arguments = _arguments_of(self._function)
        self.names = {argument.name for argument in arguments[n_arrays:]}
        self._takes_any = any(argument.kind is argument.VAR_KEYWORD for argument in arguments)
        self._place = f"{name} of {label}"

    def refusal(self, fault: str) -> ValueError:
        return ValueError(f"The {self._place} {fault}")

    def __call__(
        self, arrays: list[Floats], parameters: Mapping[str, Floats], extras: Mapping[str, object]
    ) -> object:
        offered = {**parameters, **extras}
        wanted = self.names | parameters.keys() if self._takes_any else self.names
        named = {
            name: read_only(value) if isinstance(value, np.ndarray) else value
            for name, value in offered.items()
            if name in wanted
        }
        before = _held_arrays(self._layer)
        try:
            result = self._function(*map(read_only, arrays), **named)
        except BaseException as error:
            error.add_note(f"The {self._place} raised this, on x of shape {arrays[0].shape}.")
            if "read-only" in str(error) or "readonly" in str(error):
                error.add_note("A layer may not change the arrays that it is given. Copy them.")
            raise
        self._require_no_state(before, result)
        return result

    def _require_no_state(self, before: list[tuple[str, AnyArray]], result: object) -> None:
        """An array that the layer held before is a constant, unless it is also the result."""
        results = result if isinstance(result, tuple) else (result,)
        constants = {id(array) for _, array in before} - set(map(id, results))
        for name, array in _held_arrays(self._layer):
            if id(array) not in constants:
                raise self.refusal(
                    f"keeps an array in self.{name}, which other threads and other batches would "
                    "overwrite. backward is given x again, and both passes may take an argument "
                    "memo, a dict that lasts from one to the other. Make constants in __init__."
                )

    def array(self, result: object, what: str) -> AnyArray:
        if not isinstance(result, np.ndarray | np.generic | float):
            raise self.refusal(f"must return an array as {what}, not {type(result).__name__}.")
        return np.asarray(result)

    def checked(self, result: object, what: str, shape: Shape, x: Floats) -> Floats:
        """Return a copy in the dtype of x. A wider result is rounded."""
        array = self.array(result, what)
        if array.dtype.kind != "f" or array.itemsize < x.itemsize:
            raise self.refusal(f"returned {array.dtype} as {what}, but the network is {x.dtype}.")
        if array.shape != shape:
            raise self.refusal(
                f"returned the shape {array.shape} as {what}, but for x of shape {x.shape} that "
                f"must be {shape}."
            )
        array = np.array(array, x.dtype, order="C")
        if not np.isfinite(array).all():
            raise self.refusal(
                f"returned NaN or infinity as {what}, for x from {x.min():.3g} to {x.max():.3g}. "
                "If x grew too large in training, lower the learning_rate."
            )
        return array
