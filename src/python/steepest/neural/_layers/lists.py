"""Lists of layers, and the layers that hold them."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

from steepest._backends.neural.plan import ANY_LENGTH, Shape, Stage, every_stage
from steepest._base.parameters import refusal
from steepest.neural._graph import Graph
from steepest.neural._layers.activations import copy_stage
from steepest.neural._layers.base import Layer, ShapeError, shown

MAX_LAYERS = 10_000
MAX_DEPTH = 16  # of lists, Residual and Parallel within one another

Layers: TypeAlias = Sequence["Layer | Layers"]
Branches: TypeAlias = tuple[tuple[Stage, ...], ...]


def _walk(layers: Layers, path: str, depth: int) -> Iterator[tuple[str, object]]:
    if depth > MAX_DEPTH:
        raise ValueError(f"{path} passes the limit of {MAX_DEPTH} lists within one another.")
    for place, item in enumerate(layers):
        own_path = f"{path}[{place}]"
        yield own_path, item
        if isinstance(item, list | tuple):
            yield from _walk(item, own_path, depth + 1)
        elif isinstance(item, Container):
            for name, branch in item._branches().items():
                yield from _walk(branch, f"{own_path}.{name}", depth + 1)


def every_layer(layers: Layers) -> Iterator[Layer]:
    """Yield each layer, and after it those that it holds."""
    return (item for _, item in _walk(layers, "layers", 0) if isinstance(item, Layer))


def _frozen(layers: Layers) -> Layers:
    return tuple(item if isinstance(item, Layer) else _frozen(item) for item in layers)


def checked_layers(name: str, layers: object) -> Layers:
    """Return a list of layers as nested tuples, which no later change to the list reaches."""
    wanted = f"a list of 1 to {MAX_LAYERS:,} layers"
    if not (isinstance(layers, list | tuple) and layers):
        raise refusal(name, wanted, layers)
    for count, (path, item) in enumerate(_walk(layers, name, 0)):
        if not isinstance(item, Layer | list | tuple):
            raise refusal(path, "a layer, such as Dense(10) or ReLU()", item)
        if count == MAX_LAYERS:
            raise ValueError(f"{name} must be {wanted}, counting those within others.")
    return _frozen(layers)


def _require_same_lengths(branches: Branches) -> None:
    for branch in branches:
        if branch[-1].output[0] != ANY_LENGTH:
            continue
        for stage in every_stage(branch):
            if not stage.keeps_lengths:
                raise ShapeError(
                    f"layers that keep each sequence's length, and {stage.layer!r} does not. "
                    'Give a convolution padding="same" and a stride of 1'
                )


class Container(Layer):
    """A layer whose lists of layers each read its input."""

    def _branches(self) -> dict[str, Layers]:
        """Return each list, under the name that it has in an error."""
        raise NotImplementedError

    def _with_branches(self, branches: Sequence[Layers]) -> Self:
        raise NotImplementedError

    def _join(self, shape: Shape, branches: Branches) -> Stage:
        """Stands in for `_stage`, once the branches have their stages."""
        raise NotImplementedError


@dataclass(frozen=True)
class Residual(Container):
    """``x + layers(x)``.

    Parameters
    ----------
    layers : list of layers
        Their output has the shape of their input.
    """

    layers: Layers

    def __post_init__(self) -> None:
        object.__setattr__(self, "layers", checked_layers("layers", self.layers))

    def _branches(self) -> dict[str, Layers]:
        return {"layers": self.layers}

    def _with_branches(self, branches: Sequence[Layers]) -> Self:
        return dataclasses.replace(self, layers=branches[0])

    def _join(self, shape: Shape, branches: Branches) -> Stage:
        (branch,) = branches
        if branch[-1].output != shape:
            raise ShapeError(
                f"layers that keep that shape, and its own give {shown(branch[-1].output)}"
            )
        _require_same_lengths(branches)
        # The last stage adds x before its activation, so it must have none.
        if branch[-1].activation != "identity":
            branch += (copy_stage(shape),)
        return Stage("residual", shape, shape, branches=(branch,))

    def _onnx(self, graph: Graph, stage: Stage, x: str) -> str:
        return graph.node("Add", graph.stages(stage.branches[0], x), x)


@dataclass(frozen=True)
class Parallel(Container):
    """Gives its input to each branch, and joins their outputs along the last axis.

    Parameters
    ----------
    branches : list of lists of layers
        Their outputs agree in every other axis. An empty list passes the input on.
    """

    branches: Layers

    def __post_init__(self) -> None:
        object.__setattr__(self, "branches", checked_layers("branches", self.branches))

    def _branches(self) -> dict[str, Layers]:
        return {
            f"branches[{place}]": [branch] if isinstance(branch, Layer) else branch
            for place, branch in enumerate(self.branches)
        }

    def _with_branches(self, branches: Sequence[Layers]) -> Self:
        return dataclasses.replace(self, branches=branches)

    def _join(self, shape: Shape, branches: Branches) -> Stage:
        outputs = [branch[-1].output for branch in branches]
        if len({output[:-1] for output in outputs}) > 1:
            raise ShapeError(
                "branches whose outputs differ only in the last axis, and its own give "
                + ", ".join(map(shown, outputs))
            )
        _require_same_lengths(branches)
        return Stage(
            "parallel",
            shape,
            (*outputs[0][:-1], sum(output[-1] for output in outputs)),
            branches=branches,
            takes_sparse=all(branch[0].takes_sparse for branch in branches),
        )

    def _onnx(self, graph: Graph, stage: Stage, x: str) -> str:
        mask = graph.mask
        outputs = []
        for branch in stage.branches:
            graph.mask = mask
            outputs.append(graph.stages(branch, x))
        return graph.node("Concat", *outputs, axis=-1)
