"""Everything that training changes: weights, the optimiser's moments, and counters."""

import copy
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from steepest._backends.neural import Engine, engine_of
from steepest._backends.neural.memory import GRADIENT, PARAMETERS, Model
from steepest._backends.neural.plan import IDS, Optimizer, every_stage
from steepest._base.config import active_backend
from steepest._base.draws import random_key, random_source
from steepest._base.fields import Absent, Field, Fields, Part, Rebuilt, Values, optional, require
from steepest._base.kinds import (
    COUNT,
    NUMBER,
    SHAPE,
    TEXT,
    AnyShape,
    Instance,
    Items,
    Numbers,
    OrNone,
)
from steepest._base.types import Floats, Seed
from steepest._validation.plain import has_finite_sum
from steepest.neural._layers import Layer, Layers, Shape
from steepest.neural._stages import sized_layers, stages_of
from steepest.neural._start import draw_start

_ARRAYS = ("parameters", "first", "second", "gradient")
_MOMENTS = slice(PARAMETERS + 1, GRADIENT)


class ForwardPass(NamedTuple):
    n_rows: int = 0
    is_sparse: bool = False
    is_training: bool = False


class CheckedOptimizer(NamedTuple):
    parameters: tuple[object, ...]  # that it was made from
    optimizer: Optimizer


@dataclass
class Progress:
    key: int
    n_steps: int = 0
    n_epochs: int = 0
    n_passes: int = 0  # training passes made one at a time, which each draw their own dropout
    n_stalls: int = 0  # epochs since the last improvement
    rate_factor: float = 1.0
    horizon: int | None = None  # the length of a run that is made one step at a time
    rule: str | None = None  # the kind of optimiser that the moments belong to

    _saved_fields: ClassVar[Fields] = {
        "key": COUNT,
        "n_steps": COUNT,
        "n_epochs": COUNT,
        "n_passes": COUNT,
        "n_stalls": COUNT,
        "rate_factor": NUMBER,
        "horizon": OrNone(COUNT),
        "rule": OrNone(TEXT),
    }


class Views(list[Floats]):
    """Arrays that are parts of a network. To assign to one is to copy into it."""

    def __setitem__(self, place: Any, value: Any) -> None:
        if isinstance(place, slice):
            return Views(self[place]).assign("the list", value)
        Views([self[place]]).assign(f"item {place}", [value])

    def assign(self, name: str, values: Iterable[ArrayLike]) -> None:
        arrays = [np.array(value, self[0].dtype if self else float) for value in values]
        wanted = [array.shape for array in self]
        given = [array.shape for array in arrays]
        if wanted != given:
            raise ValueError(f"{name} must have the shapes {wanted}, not {given}.")
        if not all(np.isfinite(array).all() for array in arrays):
            raise ValueError(f"{name} contains NaN or infinity.")
        for own, array in zip(self, arrays, strict=True):
            own[...] = array


class State(Rebuilt):
    _saved_fields: ClassVar[Fields] = {
        "layers": Items(Instance(Layer, tuple)),
        "input_shape": SHAPE,
        "progress": Part(Progress),
        "statistics": Numbers(None),
        "parameters": Items(AnyShape()),
        # These are left out while they are zero.
        "first": Field(Items(AnyShape()), optional=True, name="first_moments"),
        "second": Field(Items(AnyShape()), optional=True, name="second_moments"),
        "gradient": optional(Items(AnyShape())),
        "touched": Field(AnyShape(), optional=True, default=Absent.UNSET),
        # Of the last forward pass, among which the next `update` shares the penalty.
        "batch_rows": Field(COUNT, optional=True, default=Absent.UNSET),
    }

    def __init__(
        self, layers: Layers, input_shape: Shape, dtype: DTypeLike, progress: Progress
    ) -> None:
        self.layers = list(layers)
        self.input_shape = input_shape
        self.progress = progress
        stages, self.output_shape = stages_of(layers, input_shape)
        self.model = Model(stages, dtype)
        self.takes_ids = stages[0].input == IDS
        self.dtype = self.model.arrays.dtype
        self._engines: dict[str, Engine] = {}
        self.last_pass = ForwardPass()
        self.gradient_is_shared = False  # with the user, who may write to any row
        self.last_optimizer: CheckedOptimizer | None = None

    @classmethod
    def drawn(
        cls, layers: Layers, input_shape: Shape, dtype: DTypeLike, random_state: Seed
    ) -> "State":
        source = random_source(random_state)
        state = cls(layers, input_shape, dtype, Progress(0))
        draw_start(state.model, source)
        state.progress.key = random_key(source)
        return state

    @property
    def engine(self) -> Engine:
        backend = active_backend()
        if backend not in self._engines:
            self._engines[backend] = engine_of(self.model)
        return self._engines[backend]

    @property
    def normalizes_over_rows(self) -> bool:
        """Whether some `BatchNorm` has just one value from each row, for each of its features."""
        return any(
            stage.kind == "batch_norm" and math.prod(stage.input[:-1]) == 1
            for stage in every_stage(self.model.stages)
        )

    def require_batch_of(self, n_rows: int) -> None:
        if n_rows < 2 and self.normalizes_over_rows:
            raise ValueError(
                "Batch normalisation cannot learn from a batch of one sample, which it turns into "
                "zeros. Give it a larger batch_size and more rows at once, or do without "
                "batch_norm and BatchNorm."
            )

    def views(self, array: int, kinds: tuple[str, ...] | None = None) -> Views:
        """Each parameter's part of one of the four arrays, in all stages or those of some kinds."""
        return Views(
            view
            for stage in every_stage(self.model.stages)
            if kinds is None or stage.kind in kinds
            for view in self.model.views(stage, array)
        )

    def use_rule(self, kind: str) -> None:
        """Another kind of optimiser would misread the moments, so they start again."""
        if self.progress.rule not in (None, kind):
            self.model.arrays[_MOMENTS] = 0
            self.progress.n_steps = 0
        self.progress.rule = kind

    def is_finite(self) -> bool:
        arrays = self.model.arrays[:GRADIENT], self.model.statistics
        return all(
            has_finite_sum(array) or np.isfinite(array).all() for array in arrays if array.size
        )

    def fork(self, dtype: DTypeLike | None = None) -> "State":
        """Return a copy to train on, without any gradient that has not been applied."""
        other = State(self.layers, self.input_shape, dtype or self.dtype, copy.copy(self.progress))
        other.model.arrays[:GRADIENT] = self.model.arrays[:GRADIENT]
        other.model.statistics[:] = self.model.statistics
        return other

    @property
    def n_inputs(self) -> int:
        return math.prod(self.input_shape)

    @property
    def n_outputs(self) -> int:
        return math.prod(self.output_shape)

    def _to_fields(self) -> Values:
        """The arrays go without their padding, so that a file does not depend on the layout."""
        fields = {
            "layers": self.layers,
            "input_shape": self.input_shape,
            "progress": copy.copy(self.progress),
            "statistics": self.model.statistics,
        }
        for place, name in enumerate(_ARRAYS):
            if place == PARAMETERS or self.model.arrays[place].any():
                fields[name] = list(self.views(place))
        if self.model.touched.any():
            fields["touched"] = self.model.touched
        if self.last_pass.n_rows:
            fields["batch_rows"] = self.last_pass.n_rows
        return fields

    @classmethod
    def _from_fields(cls, fields: Values) -> Self:
        layers = sized_layers(fields["layers"], None)
        shape = tuple(fields["input_shape"])
        dtype = fields["statistics"].dtype
        # A file must hold what it claims, before that much memory is taken.
        stages, _ = stages_of(layers, shape)
        needed = sum(
            math.prod(own.shape)
            for stage in every_stage(stages)
            for own in stage.parameters + stage.statistics
        )
        held = sum(array.size for array in [*fields["parameters"], fields["statistics"]])
        require(held == needed and dtype.char in "fd", "the weights and the layers")
        state = cls(layers, shape, dtype, fields["progress"])
        _fill([state.model.statistics], [fields["statistics"]])
        for place, name in enumerate(_ARRAYS):
            if name in fields:
                _fill(state.views(place), fields[name])
        if "touched" in fields:
            _fill([state.model.touched], [fields["touched"] != 0])
        state.model.touch_nonzero_rows()
        state.last_pass = ForwardPass(fields.get("batch_rows", 0))
        return state


def _fill(views: Sequence[NDArray[Any]], arrays: Sequence[NDArray[Any]]) -> None:
    shapes = [array.shape for array in arrays]
    require(shapes == [view.shape for view in views], "the weights and the layers")
    for view, array in zip(views, arrays, strict=True):
        view[...] = array
