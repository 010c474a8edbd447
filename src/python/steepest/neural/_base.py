"""What `Network` and the perceptrons share."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from steepest._backends.neural.plan import Goal
from steepest._base.draws import random_source
from steepest._base.estimator import Estimator, atomic, forget_fit, require_fit
from steepest._base.fields import FEATURES, Field, Fields, Part, optional, require, require_set
from steepest._base.kinds import COUNT, FLAG, NUMBER, SHAPE, Array, Count, Numbers, OrNone
from steepest._base.monitor import check_verbose
from steepest._base.parameters import check_flag, check_integer, check_number, refusal
from steepest._base.types import Block, Floats, Labels, Matrix, MatrixLike, Seed, Vector, contiguous
from steepest._validation.data import check_sample_weight
from steepest._validation.labels import check_labels
from steepest.neural._batches import (
    Batch,
    check_batch,
    is_ready,
    kernel_form,
    natural_dtype,
    sample_shape,
)
from steepest.neural._epochs import Trainer
from steepest.neural._layers import Layers, Shape
from steepest.neural._layers.lists import checked_layers
from steepest.neural._lbfgs import LbfgsTrainer
from steepest.neural._scaling import Scaling, Side
from steepest.neural._settings import Callbacks, Settings
from steepest.neural._stages import sized_layers, takes_ids, words_known
from steepest.neural._state import State
from steepest.neural._targets import REGRESSION_LOSSES, Targets, Task, has_columns
from steepest.optimize._rules import Rule

# Light sample weights strengthen the penalty, but only up to the larger of these two.
_HARMLESS_ALPHA = 0.01
_ALPHA_GROWTH = 10
_ENDLESS_PATIENCE = 2**62


def _balanced(weights: Vector, alpha: float) -> tuple[Vector, float]:
    """Return weights near 1, and the penalty that goes with them."""
    exponent = 1 - math.frexp(weights.max())[1]
    weights = np.ldexp(weights, exponent)
    most = max(_HARMLESS_ALPHA, _ALPHA_GROWTH * alpha) * weights.sum() / np.count_nonzero(weights)
    with np.errstate(over="ignore"):
        return weights, float(min(np.ldexp(alpha, exponent), most))


def _require_outputs_for(task: Task, state: State) -> None:
    if state.output_shape != (task.n_outputs,):
        raise ValueError(
            f"layers[{len(state.layers) - 1}], {state.layers[-1]!r}, gives samples of shape "
            f"{state.output_shape}, but y and the loss {task.loss!r} need {(task.n_outputs,)}."
        )


def _n_words(layers: Layers, X: Matrix, earlier: State | None, once: bool) -> int | None:
    """Return the size of an embedding that gives none. One batch of a stream cannot tell."""
    if earlier is not None:
        return words_known(earlier.layers)
    return int(X.max()) + 1 if takes_ids(layers) and not once else None


class NeuralModel(Estimator):
    alpha: float
    max_iter: int
    shuffle: bool
    tol: float | None
    n_iter_no_change: int
    early_stopping: bool
    validation_fraction: float
    callbacks: Callbacks
    warm_start: bool
    random_state: Seed
    verbose: bool

    loss_: float
    loss_curve_: list[float]
    best_loss_: float | None
    validation_scores_: list[float] | None
    validation_loss_curve_: list[float] | None
    best_validation_score_: float | None
    t_: int
    n_iter_: int

    _state_: State
    _task_: Task
    _given_shape_: Shape | None  # of a sample, which may lack an axis of channels
    _widened_: bool  # X was float32, but its scale or that of y needs float64
    # The tables of two `Side`s. Weights that `fit` did not draw have none, and are never scaled.
    _input_scaling_: Block | None
    _target_scaling_: Block | None
    _scaled_weights_: Vector | None
    _best_scaled_loss_: float | None
    _takes_images: ClassVar[bool] = False

    _saved_fields: ClassVar[Fields] = {
        **FEATURES,
        "_state_": Field(Part(State, features="n_inputs", outputs="n_outputs"), name="network"),
        # A network that `build` made has none of the rest.
        "_task_": Field(Part(Task, outputs="n_outputs"), optional=True, name="task"),
        "n_outputs_": optional(Count("outputs")),
        "classes_": optional(Array(None)),
        "_given_shape_": Field(OrNone(SHAPE), name="given_shape"),
        "_widened_": Field(FLAG, name="widened"),
        "_input_scaling_": Field(OrNone(Numbers(6, "channels")), name="input_scaling"),
        "_target_scaling_": Field(OrNone(Numbers(6, "outputs")), name="target_scaling"),
        "_scaled_weights_": Field(OrNone(Numbers(None)), name="scaled_weights"),
        "_best_scaled_loss_": Field(OrNone(NUMBER), name="best_scaled_loss"),
        "loss_": optional(NUMBER),
        "loss_curve_": optional(Numbers(None)),
        "best_loss_": optional(OrNone(NUMBER)),
        "validation_scores_": optional(OrNone(Numbers(None))),
        "validation_loss_curve_": optional(OrNone(Numbers(None))),
        "best_validation_score_": optional(OrNone(NUMBER)),
        "t_": optional(COUNT),
        "n_iter_": optional(COUNT),
    }

    def _layers(self) -> Layers:
        raise NotImplementedError

    def _loss(self) -> str | None:
        """None stands for the cross-entropy that suits the labels."""
        raise NotImplementedError

    def _settings(self) -> Settings:
        raise NotImplementedError

    def _dtype(self, given: np.dtype[np.floating]) -> np.dtype[np.floating]:
        return given

    def _shared_settings(self, rule: Rule, batch_size: int | str) -> Settings:
        callbacks = [self.callbacks] if callable(self.callbacks) else self.callbacks or []
        if not (isinstance(callbacks, list | tuple) and all(map(callable, callbacks))):
            raise refusal("callbacks", "None, a function or a list of functions", self.callbacks)
        share = check_number("validation_fraction", self.validation_fraction, 0, 1, "()")
        return Settings(
            rule=rule,
            alpha=check_number("alpha", self.alpha),
            batch_size=check_integer("batch_size", batch_size),
            max_iter=check_integer("max_iter", self.max_iter),
            shuffle=check_flag("shuffle", self.shuffle),
            tol=None if self.tol is None else check_number("tol", self.tol),
            patience=self._patience(),
            held_out=share if check_flag("early_stopping", self.early_stopping) else 0.0,
            callbacks=list(callbacks),
            verbose=check_verbose(self.verbose),
        )

    def _patience(self) -> int:
        if self.n_iter_no_change == np.inf:
            return _ENDLESS_PATIENCE
        return check_integer("n_iter_no_change", self.n_iter_no_change)

    def fit(self, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train for up to ``max_iter`` epochs.

        Parameters
        ----------
        X : array-like or sparse matrix, with a sample in each row
            The rows to learn from.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The label of each sample, or the numbers to predict.
        sample_weight : array-like of shape (n_samples,), optional
            Each step follows its batch's weighted mean loss.
        """
        return self._train(X, y, sample_weight, None, once=False)

    @atomic
    def _train(
        self,
        X: MatrixLike,
        y: MatrixLike,
        sample_weight: ArrayLike | None,
        classes: ArrayLike | None,
        *,
        once: bool,
    ) -> Self:
        settings = self._settings()
        loss = self._loss()
        given_layers = checked_layers("layers", self._layers())
        if not (check_flag("warm_start", self.warm_start) or once):
            forget_fit(self)
        if once and settings.held_out:
            raise ValueError("partial_fit cannot hold rows out. Set early_stopping=False.")
        earlier = getattr(self, "_state_", None)
        rows, shape = check_batch(self, X, earlier, self._takes_images, given_layers)
        n_rows = rows.shape[0]
        task = self._task_ = self._task(loss, y, n_rows, classes, once)
        layers = sized_layers(
            given_layers, task.n_outputs, _n_words(given_layers, rows, earlier, once)
        )
        if earlier is None:
            state = self._draw(layers, shape, self._dtype(natural_dtype(rows)))
        else:
            state = self._resumed(earlier, layers, self._dtype(earlier.dtype))
        _require_outputs_for(task, state)
        targets = task.encode(y, n_rows)
        weights, alpha = _balanced(check_sample_weight(sample_weight, n_rows), settings.alpha)
        goal = Goal(task.loss, targets, weights)
        scaling = self._scaling(state, rows, goal, fresh=earlier is None, once=once)
        state = self._state_ = scaling.state
        self.n_outputs_ = task.n_outputs
        if task.loss == "poisson":
            # Counts have a unit of their own, so scaling them down must not strengthen the penalty.
            alpha /= max(float(scaling.targets.frame.scale.mean()), 1)
        if not task.regresses:
            self.classes_ = np.arange(task.n_outputs) if task.classes is None else task.classes
        if task.loss != "cross_entropy":
            with np.errstate(over="ignore"):
                scaled = scaling.targets.frame.apply(targets, state.dtype)
                goal = goal._replace(targets=contiguous(scaled, state.dtype))
        rows = scaling.inputs.frame.apply(rows, state.dtype)
        settings = settings._replace(alpha=alpha)
        if settings.lbfgs:
            LbfgsTrainer(self, rows, goal, settings, scaling).train()
        else:
            Trainer(self, rows, goal, settings, scaling).train(once=once)
        self._scaled_weights_ = scaling.kept
        return self

    def _draw(self, layers: Layers, shape: Shape, dtype: np.dtype[np.floating]) -> State:
        self._given_shape_ = shape
        self._widened_ = False
        self._input_scaling_ = self._target_scaling_ = self._scaled_weights_ = None
        self._best_scaled_loss_ = math.inf
        return State.drawn(layers, sample_shape(shape, layers), dtype, self.random_state)

    def _scaling(self, state: State, X: Matrix, goal: Goal, fresh: bool, once: bool) -> Scaling:
        """Return the scaling that suits these rows and the earlier ones, with weights unfolded."""
        logarithmic = goal.loss == "poisson"
        if self._input_scaling_ is None or self._target_scaling_ is None:
            scaling = Scaling.blank(state, logarithmic)
            if not fresh:
                return scaling
        else:
            sides = Side.of(self._input_scaling_), Side.of(self._target_scaling_)
            scaling = Scaling(state, *sides, self._scaled_weights_, logarithmic)
            scaling.unfold()
        numbers: Targets | None = goal.targets if goal.loss in REGRESSION_LOSSES else None
        earlier = scaling.targets.frame.scale
        scaling.observe(X, numbers, goal.weights, whole=not once)
        if not np.array_equal(earlier, scaling.targets.frame.scale):
            self._best_scaled_loss_ = math.inf
        if fresh and state.dtype == np.float32 and scaling.needs_float64:
            if self._dtype(np.dtype(np.float64)) != np.float64:
                raise ValueError(
                    "A column of X or y is too large, too small or too far from zero for "
                    "dtype=float32. Use float64."
                )
            scaling.state = state.fork(np.float64)
            self._widened_ = True
        self._input_scaling_ = scaling.inputs.table
        self._target_scaling_ = scaling.targets.table
        return scaling

    def _task(
        self, loss: str | None, y: MatrixLike, n_rows: int, classes: ArrayLike | None, once: bool
    ) -> Task:
        if loss in REGRESSION_LOSSES and classes is not None:
            raise ValueError(f"classes needs a loss that classifies, not {loss!r}.")
        task: Task | None = getattr(self, "_task_", None)
        if task is None:
            if once and classes is None and loss not in REGRESSION_LOSSES and not has_columns(y):
                raise ValueError("classes must be passed on the first call to partial_fit.")
            return Task.of(loss, y, n_rows, classes)
        if loss not in (None, task.loss):
            raise ValueError(f"loss was {task.loss!r} in the fit that this one goes on from.")
        if classes is not None:
            listed = np.unique(check_labels(classes, None, "classes"))
            if not np.array_equal(listed, self.classes_):
                raise ValueError(f"classes differs from that of the first call, {self.classes_}.")
        return task

    def _resumed(self, state: State, layers: Layers, dtype: np.dtype[np.floating]) -> State:
        if layers != state.layers or dtype != state.dtype:
            raise ValueError(
                "The layers or the dtype have changed since the fit that this one goes on from. "
                "Call fit with warm_start=False."
            )
        if not isinstance(self.random_state, int | np.random.RandomState | None):
            random_source(self.random_state)
        return state.fork()

    def _batch(self, X: Any) -> Batch:
        """Return X as the kernels take it."""
        if is_ready(self, X, self._state_):
            return X
        rows, _ = check_batch(self, X, self._state_, self._takes_images)
        return kernel_form(rows, self._state_)

    def _outputs(self, X: MatrixLike) -> Block:
        require_fit(self, "_state_")
        return self._state_.engine.predict(self._batch(X))

    def _probabilities(self, X: MatrixLike, *, log: bool) -> Block:
        require_fit(self, "_task_")
        return self._task_.probabilities(self._outputs(X), log=log)

    def predict(self, X: MatrixLike) -> Floats | Labels:
        """Return each row's label or numbers, in the form of the targets.

        Parameters
        ----------
        X : array-like or sparse matrix, with a sample in each row
            Samples like those of the fit.
        """
        outputs = self._outputs(X)
        task = self.__dict__.get("_task_")
        if task is None:
            return outputs.reshape(-1, *self._state_.output_shape)
        return task.predictions(outputs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_fields(self) -> None:
        if hasattr(self, "n_outputs_"):
            require_set(self, "_task_")
        if hasattr(self, "classes_"):
            require_set(self, "_task_")
            task = self._task_
            n_classes = task.n_outputs if task.classes is None else len(task.classes)
            require(len(self.classes_) == n_classes, "classes_ and the task")
        if self._input_scaling_ is not None:
            n_channels = self._state_.input_shape[-1]
            require(self._input_scaling_.shape[1] == n_channels, "the network and its scaling")
