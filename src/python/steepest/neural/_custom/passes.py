"""Runs a user's two passes on a batch as the engines hold it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steepest._backends.neural.plan import ANY_LENGTH, Call, Gradients, Result, Shape, batch_shape
from steepest._base.types import Floats, Indices
from steepest.neural._custom.methods import Method


class _Group(NamedTuple):
    """Some packed sequences, which one call takes as an array (samples, length, channels)."""

    samples: Indices
    mask: NDArray[np.bool_]
    positions: Indices  # in the packed batch, of each True of the mask

    def take(self, batch: Floats, shape: Shape) -> Floats:
        if shape[0] != ANY_LENGTH:
            return batch.reshape(-1, *shape)[self.samples]
        padded = np.zeros((*self.mask.shape, shape[-1]), batch.dtype)
        padded[self.mask] = batch[self.positions]
        return padded

    def put(self, values: Floats, batch: Floats, shape: Shape) -> None:
        if shape[0] == ANY_LENGTH:
            batch[self.positions] = values[self.mask]
        else:
            batch[self.samples] = values


def _groups(starts: Indices, padded: bool) -> Iterator[_Group]:
    """Yield the sequences that are not empty: all at once if they may be padded, else by length."""
    lengths = np.diff(starts)
    widths = np.where(lengths > 0, lengths.max(), 0) if padded else lengths
    for width in np.unique(widths[widths > 0]):
        samples = np.flatnonzero(widths == width)
        mask = np.arange(width) < lengths[samples, None]
        yield _Group(samples, mask, (starts[samples, None] + np.arange(width))[mask])


def _all_finite(*arrays: Floats) -> bool:
    return all(np.isfinite(array).all() for array in arrays)


class Passes(NamedTuple):
    """NaN that comes from elsewhere is handed on without a call, so the layer is not blamed."""

    forward: Method
    backward: Method

    def run(self, call: Call, x: Floats) -> Result:
        stage = call.stage
        if stage.input[0] == ANY_LENGTH:
            return self._by_groups(call, x)
        x = x.reshape(-1, *stage.input)
        mask = np.ones(x.shape[:2], bool) if len(stage.input) == 2 else None
        return self._once(call, x, mask, (len(x), *stage.output))

    def _by_groups(self, call: Call, x: Floats) -> Result:
        stage = call.stage
        is_packed = stage.output[0] == ANY_LENGTH
        shape = (len(x), stage.output[-1]) if is_packed else (len(call.starts) - 1, *stage.output)
        y = np.zeros(shape, x.dtype)
        results = []
        for group in _groups(call.starts, padded="mask" in self.forward.names):
            sides = group.mask.shape if is_packed else (len(group.samples),)
            result = self._once(call, group.take(x, stage.input), group.mask, (*sides, *shape[1:]))
            group.put(result.output, y, stage.output)
            results.append((group, result.backward))

        def backward(gradient: Floats) -> tuple[Floats, Gradients]:
            by_x = np.zeros_like(x)
            sums = [np.zeros_like(parameter) for parameter in call.parameters]
            for group, go_back in results:
                by_group, terms = go_back(group.take(gradient, stage.output))
                assert by_group is not None
                group.put(by_group, by_x, stage.input)
                for total, term in zip(sums, terms, strict=True):
                    total += term
            return by_x, sums

        return Result(y.reshape(batch_shape(stage.output)), backward)

    def _once(self, call: Call, x: Floats, mask: NDArray[np.bool_] | None, shape: Shape) -> Result:
        names = [parameter.name for parameter in call.stage.parameters]
        parameters = dict(zip(names, call.parameters, strict=True))
        extras: dict[str, object] = {"training": call.training, "mask": mask, "memo": {}}

        def ask(method: Method, arrays: list[Floats], **more: object) -> object:
            if "rng" in method.names:
                # Sequences of each length have a call, and so a stream, of their own.
                more["rng"] = np.random.default_rng([call.key, *x.shape[1:]])
            return method(arrays, parameters, extras | more)

        is_finite = _all_finite(x, *call.parameters)
        if is_finite:
            y = self.forward.checked(ask(self.forward, [x]), "the output", shape, x)
        else:
            y = np.full(shape, np.nan, x.dtype)

        def backward(gradient: Floats) -> tuple[Floats, Gradients]:
            if is_finite and _all_finite(gradient):
                found = ask(self.backward, [x, gradient.reshape(shape)], output=y)
                by_x, *by_parameters = self._gradients(found, x, parameters)
            else:
                by_x, *by_parameters = (np.full_like(own, np.nan) for own in (x, *call.parameters))
            return by_x, by_parameters

        return Result(y, backward)

    def _gradients(
        self, found: object, x: Floats, parameters: Mapping[str, Floats]
    ) -> list[Floats]:
        arrays = [("x", x), *parameters.items()]
        results = found if isinstance(found, tuple) else (found,)
        if len(results) != len(arrays):
            names = ", ".join(name for name, _ in arrays)
            raise self.backward.refusal(
                f"must return a gradient by each of {names}, but returned {len(results)}."
            )
        return [
            self.backward.checked(result, f"the gradient by {name}", array.shape, x)
            for result, (name, array) in zip(results, arrays, strict=True)
        ]
