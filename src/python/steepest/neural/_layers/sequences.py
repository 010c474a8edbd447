"""Convolution along sequences, and pooling over whole samples."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from steepest._backends.neural.plan import ANY_LENGTH, Shape, Stage
from steepest._base.parameters import check_choice, check_integer
from steepest.neural._graph import Graph
from steepest.neural._layers.base import MAX_SIZE, Layer, ShapeError, Weighted, weights_and_bias

_MAX_REACH = 2**14  # of a kernel's size, stride and dilation


def _integers(*values: int) -> np.ndarray[tuple[int, ...], np.dtype[np.int64]]:
    return np.array(values, np.int64)


def _onnx_masked(graph: Graph, x: str, filler: float) -> str:
    """Put a number at each position that is past the end of its sequence."""
    assert graph.mask
    return graph.node("Where", graph.node("Unsqueeze", graph.mask, _integers(2)), x, filler)


def _onnx_lengths(graph: Graph) -> str:
    """Return the name of a column of the sequences' lengths."""
    assert graph.mask
    ones = graph.node("Cast", graph.mask, to=graph.onnx.TensorProto.INT64)
    return graph.node("ReduceSum", ones, _integers(1))


@dataclass(frozen=True)
class Conv1D(Weighted):
    """A convolution along sequences. Its weights have the shape (kernel_size, channels, filters).

    Parameters
    ----------
    filters : int
        The number of output channels.
    kernel_size, stride : int
        The positions that a window reads, and the step from one window to the next.
    padding : {"valid", "same"}
        "same" puts zeros at both ends, an odd one behind, so that the output is as long as the
        input over the stride, rounded up. With "valid", a text that is shorter than the kernel
        gets zeros behind it to fill one window.
    dilation : int
        The distance between the positions that a window reads.
    """

    filters: int
    kernel_size: int
    stride: int = 1
    padding: str = "valid"
    dilation: int = 1
    _reads = "sequence"

    def _check(self) -> tuple[int, int, int, int]:
        check_choice("padding", self.padding, ("valid", "same"))
        return (
            check_integer("filters", self.filters, high=MAX_SIZE),
            check_integer("kernel_size", self.kernel_size, high=_MAX_REACH),
            check_integer("stride", self.stride, high=_MAX_REACH),
            check_integer("dilation", self.dilation, high=_MAX_REACH),
        )

    def _stage(self, shape: Shape) -> Stage:
        if len(shape) != 2:
            raise ShapeError(
                "(length, channels). Put an Embedding before it, or reshape X to "
                "(n, length, channels)"
            )
        length, channels = shape
        filters, window, step, dilation = self._check()
        reach = (window - 1) * dilation
        border = reach if self.padding == "same" else 0
        if length != ANY_LENGTH:
            if length + border <= reach:
                raise ShapeError(f"at least {(reach + 1, channels)}")
            length = (length + border - reach - 1) // step + 1
        padding = border // 2, border - border // 2
        weights, bias = weights_and_bias((window,), channels, filters)
        return Stage(
            "sequence_convolution",
            shape,
            (length, filters),
            {"window": window, "step": step, "dilation": dilation, "padding": padding},
            # A drawn bias would outweigh new word vectors, and leave a ReLU's filter dead.
            (weights, bias._replace(start=0.0)),
            keeps_lengths=step == 1 and border == reach,
        )

    def _takes_shift(self, stage: Stage) -> bool:
        """The zeros around a sequence would not move with a shift of its values."""
        return not any(stage.pair("padding"))

    def _onnx(self, graph: Graph, stage: Stage, x: str) -> str:
        weights, bias = graph.parameters(stage)
        _, window, step, dilation = self._check()
        reach = (window - 1) * dilation
        before, after = stage.pair("padding")
        if stage.input[0] == ANY_LENGTH:
            x = _onnx_masked(graph, x, 0.0)
            graph.mask = self._onnx_mask(graph, x, reach - before - after)
            after = reach - before  # so that a window starts at every step, however narrow X is
        x = graph.node("Pad", x, _integers(0, before, 0, 0, after, 0))
        taps = []
        for first in range(0, reach + 1, dilation):
            end = first - reach if first < reach else np.iinfo(np.int64).max
            taps.append(graph.node("Slice", x, *map(_integers, (first, end, 1, step))))
        patches = graph.node("Concat", *taps, axis=2)
        return graph.node(
            "Add", graph.node("MatMul", patches, weights.reshape(-1, len(bias))), bias
        )

    def _onnx_mask(self, graph: Graph, x: str, n_lost: int) -> str:
        """Mask the windows that start in a sequence's last ``n_lost`` positions, but its first."""
        lengths = _onnx_lengths(graph)
        least = graph.node("Min", lengths, np.int64(1))
        ends = graph.node("Max", graph.node("Sub", lengths, np.int64(n_lost)), least)
        width = graph.node("Squeeze", graph.node("Shape", x, start=1, end=2))
        firsts = graph.node("Range", np.int64(0), width, np.int64(self.stride))
        return graph.node("Less", firsts, ends)


@dataclass(frozen=True)
class _GlobalPool(Layer):
    _maximum: ClassVar[bool]
    _reads = "sequence"
    _passes_scaling = True

    def _stage(self, shape: Shape) -> Stage:
        if len(shape) < 2:
            raise ShapeError("(length, channels) or (height, width, channels)")
        return Stage("global_pooling", shape, shape[-1:], {"maximum": self._maximum})

    def _onnx(self, graph: Graph, stage: Stage, x: str) -> str:
        if stage.input[0] != ANY_LENGTH:
            operator = "ReduceMax" if self._maximum else "ReduceMean"
            return graph.node(operator, x, axes=list(range(1, len(stage.input))), keepdims=0)
        lengths = _onnx_lengths(graph)
        if self._maximum:
            peaks = graph.node("ReduceMax", _onnx_masked(graph, x, -np.inf), axes=[1], keepdims=0)
            return graph.node("Where", graph.node("Greater", lengths, np.int64(0)), peaks, 0.0)
        sums = graph.node("ReduceSum", _onnx_masked(graph, x, 0.0), _integers(1), keepdims=0)
        counts = graph.node("CastLike", graph.node("Max", lengths, np.int64(1)), sums)
        return graph.node("Div", sums, counts)


class GlobalMaxPool(_GlobalPool):
    """The largest value of each channel, over a sequence or an image. An empty text gives zeros."""

    _maximum = True


class GlobalAvgPool(_GlobalPool):
    """The mean of each channel, over a sequence or an image. An empty text gives zeros."""

    _maximum = False
