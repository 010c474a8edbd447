"""Turns layers into the stages that the kernels run."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator

from steepest._backends.neural.memory import room_for
from steepest._backends.neural.plan import ANY_LENGTH, IDS, Shape, Stage
from steepest.neural._custom import as_planned
from steepest.neural._layers.activations import Activation, copy_stage
from steepest.neural._layers.base import MAX_SIZE, Layer, ShapeError, shown
from steepest.neural._layers.dense import Dense
from steepest.neural._layers.embedding import Embedding
from steepest.neural._layers.lists import Container, Layers, checked_layers, every_layer

MAX_PARAMETERS = 2**31


def sized_layers(
    layers: object, n_outputs: int | None, n_words: int | None = None
) -> list[Layer | Layers]:
    """Check a list of layers, and give ``Dense()`` its units and ``Embedding()`` its words."""
    checked = checked_layers("layers", layers)
    if not any(True for _ in every_layer(checked)):
        raise ValueError("layers holds only empty lists. It needs a layer.")
    return list(_sized(checked, "layers", n_outputs, n_words))


def _sized(layers: Layers, path: str, n_outputs: int | None, n_words: int | None) -> Layers:
    def sized(item: Layer | Layers, own_path: str) -> Layer | Layers:
        if not isinstance(item, Layer):
            return _sized(item, own_path, n_outputs, n_words)
        if isinstance(item, Container):
            named = item._branches().items()
            return item._with_branches(
                [_sized(branch, f"{own_path}.{name}", n_outputs, n_words) for name, branch in named]
            )
        if isinstance(item, Embedding) and item.n_words is None:
            return dataclasses.replace(item, n_words=n_words)
        if not (isinstance(item, Dense) and item.units is None):
            return item
        if n_outputs is None:
            raise ValueError(f"{own_path} needs its units, since there are no targets.")
        return dataclasses.replace(item, units=n_outputs)

    return tuple(sized(item, f"{path}[{place}]") for place, item in enumerate(layers))


def _in_order(layers: Layers, path: str) -> Iterator[tuple[str, Layer]]:
    """A list within a list stands for its layers."""
    for place, item in enumerate(layers):
        if isinstance(item, Layer):
            yield f"{path}[{place}]", item
        else:
            yield from _in_order(item, f"{path}[{place}]")


def first_layers(layers: Layers) -> Iterator[Layer]:
    """Yield the layers that read the input of a list."""
    for _, layer in itertools.islice(_in_order(layers, ""), 1):
        if isinstance(layer, Container):
            for branch in layer._branches().values():
                yield from first_layers(branch)
        else:
            yield layer


def takes_ids(layers: Layers) -> bool:
    return any(layer._takes_ids for layer in first_layers(layers))


def words_known(layers: Layers) -> int | None:
    """Return how many ids every embedding takes, if any of them says."""
    embeddings = (layer for layer in first_layers(layers) if isinstance(layer, Embedding))
    return min((layer.n_words for layer in embeddings if layer.n_words), default=None)


class _Planner:
    def __init__(self) -> None:
        self._n_parameters = 0

    def stages(self, layers: Layers, path: str, shape: Shape) -> tuple[Stage, ...]:
        """An activation joins the stage before it."""
        stages: list[Stage] = []
        for own_path, given in _in_order(layers, path):
            layer = as_planned(given, own_path)
            stage = self._stage(layer, own_path, shape)
            if isinstance(layer, Activation) and stages and stages[-1].activation == "identity":
                stages[-1] = stages[-1]._replace(activation=stage.activation, slope=stage.slope)
            else:
                stages.append(stage)
            shape = stage.output
        if not stages and shape == IDS:
            raise ValueError(f"{path} gets ids, so it must start with an Embedding.")
        return tuple(stages) or (copy_stage(shape),)

    def _stage(self, layer: Layer, path: str, shape: Shape) -> Stage:
        try:
            if isinstance(layer, Container):
                named = layer._branches().items()
                branches = [self.stages(branch, f"{path}.{name}", shape) for name, branch in named]
                stage = layer._join(shape, tuple(branches))
            elif shape == IDS and not layer._takes_ids:
                raise ValueError(f"{_name(layer, path)} gets ids. Put an Embedding before it.")
            else:
                stage = layer._stage(shape)
        except ShapeError as error:
            raise ValueError(
                f"{_name(layer, path)} gets samples of shape {shown(shape)}, but needs {error}."
            ) from None
        self._n_parameters += sum(map(room_for, stage.parameters))
        size = max(abs(math.prod(shape)), abs(math.prod(stage.output)))
        if size > MAX_SIZE or self._n_parameters > MAX_PARAMETERS:
            raise ValueError(
                f"{_name(layer, path)} from shape {shown(shape)} to {shown(stage.output)}, passes "
                f"the limit of {MAX_SIZE:,} values for a sample, or of {MAX_PARAMETERS:,} "
                "parameters."
            )
        return stage._replace(layer=layer)


def _name(layer: Layer, path: str) -> str:
    return f"{path}, {type(layer).__name__ if isinstance(layer, Container) else repr(layer)},"


def _numbered(stages: Iterable[Stage], numbers: Iterator[int]) -> tuple[Stage, ...]:
    numbered = []
    for stage in stages:
        number = next(numbers)
        branches = tuple(_numbered(branch, numbers) for branch in stage.branches)
        numbered.append(stage._replace(number=number, branches=branches))
    return tuple(numbered)


def stages_of(layers: Layers, shape: Shape) -> tuple[tuple[Stage, ...], Shape]:
    """Return the stages and the output's shape. Ids may come in any number of columns."""
    stages = _Planner().stages(layers, "layers", IDS if takes_ids(layers) else shape)
    if stages[-1].output[0] == ANY_LENGTH:
        raise ValueError(
            "The layers end in sequences, each of its own length. Put GlobalMaxPool() or "
            "GlobalAvgPool() after them."
        )
    return _numbered(stages, itertools.count()), stages[-1].output
