"""Convolution and pooling of images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np

from steepest._backends.neural.plan import Shape, Stage
from steepest._base.parameters import (
    check_choice,
    check_integer,
    refusal,
)
from steepest._base.types import Floats
from steepest.neural._graph import Graph
from steepest.neural._layers.base import (
    MAX_SIZE,
    Layer,
    ShapeError,
    Weighted,
    weights_and_bias,
)

Pair: TypeAlias = tuple[int, int]


def _pair(name: str, value: object, low: int = 1) -> tuple[int, int]:
    sides = value if isinstance(value, tuple | list) else (value, value)
    if len(sides) != 2:
        raise refusal(name, "an integer or a pair of them", value)
    return check_integer(name, sides[0], low, 2**14), check_integer(name, sides[1], low, 2**14)


def _require_image(shape: Shape) -> None:
    if len(shape) != 3:
        raise ShapeError("(height, width, channels). Reshape X to (n, height, width, channels)")


def _slid(shape: Shape, window: Shape, step: Shape, border: Sequence[int]) -> list[int]:
    """Count the windows along each side. ``border`` is the padding of both its ends together."""
    least = [max(size - extra, 1) for size, extra in zip(window, border, strict=True)]
    if shape[0] < least[0] or shape[1] < least[1]:
        raise ShapeError(f"at least {(*least, shape[2])}")
    return [(shape[a] + border[a] - window[a]) // step[a] + 1 for a in (0, 1)]


def _pads(stage: Stage) -> list[int]:
    """Return how far the windows reach past the top, the left, the bottom and the right."""
    before, window, step = map(stage.pair, ("padding", "window", "step"))
    ends = [(stage.output[a] - 1) * step[a] + window[a] - before[a] for a in (0, 1)]
    return [*before, *(max(ends[a] - stage.input[a], 0) for a in (0, 1))]


def _onnx_operator(
    graph: Graph, stage: Stage, operator: str, x: str, *arrays: Floats, pads: Sequence[int]
) -> str:
    """Apply one of ONNX's operators, which take the channels first."""
    x = graph.node("Transpose", x, perm=[0, 3, 1, 2])
    window, step = stage.pair("window"), stage.pair("step")
    x = graph.node(operator, x, *arrays, kernel_shape=window, strides=step, pads=pads)
    return graph.node("Transpose", x, perm=[0, 2, 3, 1])


def _onnx_taps(graph: Graph, stage: Stage, x: str) -> list[str]:
    """Slice out each pixel of the windows. ONNX Runtime's own operators take float32 only."""
    step = np.array(stage.pair("step"), np.int64)
    axes = np.array([1, 2], np.int64)
    reach = (np.array(stage.output[:2]) - 1) * step + 1
    starts = np.array(list(np.ndindex(stage.pair("window"))), np.int64)
    return [graph.node("Slice", x, start, start + reach, axes, step) for start in starts]


@dataclass(frozen=True)
class Conv2D(Weighted):
    """A 2-D convolution. Its weights have the shape (height, width, channels, filters).

    Parameters
    ----------
    filters : int
        The number of output channels.
    kernel_size, stride : int or (int, int)
        The height and width of a window, and the step from one window to the next.
    padding : "valid", "same", int or (int, int)
        The zeros on each side. "same" gives an output of the input's size over the stride, rounded
        up, and puts an odd row or column of zeros at the end.
    """

    filters: int
    kernel_size: int | tuple[int, int]
    stride: int | tuple[int, int] = 1
    padding: str | int | tuple[int, int] = "valid"
    _reads = "image"

    def _check(self) -> tuple[int, Pair, Pair, Pair | None]:
        padding: str | int | Pair | None = self.padding
        if isinstance(padding, str):
            padding = None if check_choice("padding", padding, ("valid", "same")) == "same" else 0
        return (
            check_integer("filters", self.filters, high=MAX_SIZE),
            _pair("kernel_size", self.kernel_size),
            _pair("stride", self.stride),
            None if padding is None else _pair("padding", padding, 0),
        )

    def _stage(self, shape: Shape) -> Stage:
        _require_image(shape)
        filters, window, step, padding = self._check()
        if padding is None:
            border = [max(window[a] - 1 - (shape[a] - 1) % step[a], 0) for a in (0, 1)]
        else:
            border = [2 * padding[0], 2 * padding[1]]
        output = (*_slid(shape, window, step, border), filters)
        if (shape[0] + border[0]) * (shape[1] + border[1]) * shape[2] > MAX_SIZE:
            raise ShapeError(f"an image within the limit of {MAX_SIZE:,} values, padding included")
        before = border[0] // 2, border[1] // 2
        return Stage(
            "convolution",
            shape,
            output,
            {"window": window, "step": step, "padding": before},
            weights_and_bias(window, shape[2], filters),
        )

    def _takes_shift(self, stage: Stage) -> bool:
        """The zeros around an image would not move with a shift of its pixels."""
        return not any(_pads(stage))

    def _onnx(self, graph: Graph, stage: Stage, x: str) -> str:
        weights, bias = graph.parameters(stage)
        pads = _pads(stage)
        if graph.dtype == np.float32:
            filters_first = weights.transpose(3, 2, 0, 1)
            return _onnx_operator(graph, stage, "Conv", x, filters_first, bias, pads=pads)
        x = graph.node("Pad", x, np.array([0, *pads[:2], 0, 0, *pads[2:], 0], np.int64))
        patches = graph.node("Concat", *_onnx_taps(graph, stage, x), axis=3)
        product = graph.node("MatMul", patches, weights.reshape(-1, len(bias)))
        return graph.node("Add", product, bias)


@dataclass(frozen=True)
class _Pool(Layer):
    pool_size: int | tuple[int, int] = 2
    stride: int | tuple[int, int] | None = None
    _maximum: ClassVar[bool]
    _reads = "image"
    _passes_scaling = True

    def _check(self) -> tuple[Pair, Pair]:
        window = _pair("pool_size", self.pool_size)
        return window, window if self.stride is None else _pair("stride", self.stride)

    def _stage(self, shape: Shape) -> Stage:
        _require_image(shape)
        window, step = self._check()
        output = (*_slid(shape, window, step, (0, 0)), shape[-1])
        return Stage(
            "pooling", shape, output, {"window": window, "step": step, "maximum": self._maximum}
        )

    def _onnx(self, graph: Graph, stage: Stage, x: str) -> str:
        if graph.dtype == np.float32:
            operator = "MaxPool" if self._maximum else "AveragePool"
            return _onnx_operator(graph, stage, operator, x, pads=[0] * 4)
        taps = _onnx_taps(graph, stage, x)
        if self._maximum:
            return graph.node("Max", *taps)
        return graph.node("Div", graph.node("Sum", *taps), float(len(taps)))


class MaxPool2D(_Pool):
    """The largest value of each whole window.

    Parameters
    ----------
    pool_size : int or (int, int)
        The height and width of a window. One number gives a square.
    stride : int or (int, int), optional
        By default the ``pool_size``.
    """

    _maximum = True


class AvgPool2D(_Pool):
    """The mean of each whole window.

    Parameters
    ----------
    pool_size : int or (int, int)
        The height and width of a window. One number gives a square.
    stride : int or (int, int), optional
        By default the ``pool_size``.
    """

    _maximum = False
