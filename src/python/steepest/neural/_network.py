"""A network of any layers, trained by epochs or one step at a time."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from steepest._backends.neural.memory import GRADIENT, PARAMETERS
from steepest._backends.neural.plan import Optimizer, every_stage
from steepest._base.estimator import atomic, forget_fit, require_fit, store_parameters
from steepest._base.parameters import check_choice, check_flag, check_integer, check_number
from steepest._base.types import Block, Floats, MatrixLike, Seed, contiguous
from steepest._validation.arrays import real_array
from steepest._validation.data import naming
from steepest.neural._base import NeuralModel
from steepest.neural._batches import check_batch, check_dtype, natural_dtype, sample_shape
from steepest.neural._layers import Layers
from steepest.neural._learner import check_rule
from steepest.neural._settings import Callbacks, Settings, optimizer_of
from steepest.neural._stages import sized_layers
from steepest.neural._state import CheckedOptimizer, ForwardPass, Views
from steepest.neural._targets import LOSSES, REGRESSION_LOSSES
from steepest.optimize._rules import Adam, Rule

_DEFAULT_RULE = Adam()


def _classifies(network: "Network") -> bool:
    return network.loss in ("cross_entropy", "binary_cross_entropy")


class Network(NeuralModel):
    """A sequence of layers, trained by backpropagation.

    X has the shape (n, features), (n, length, channels) or (n, height, width, channels). It may be
    sparse if the first layer is `Dense`, and holds word ids if that is `Embedding`. Columns of X
    and y may have any scale: training standardises those that are far from 1, and folds that into
    the weights.

    Parameters
    ----------
    layers : list of layers
        The last gives plain scores: a cross-entropy applies its own softmax or sigmoid.
    loss : {"squared_error", "cross_entropy", "binary_cross_entropy", "poisson"}
        With the first, y holds numbers, and a row's loss is half its sum of squared errors. With
        the second, y holds labels. With the third, y holds two labels, for one output, or has a
        column of values from 0 to 1 for each output. With the last, y holds counts or rates, the
        scores are the logarithms of their means, and the loss is half the Poisson deviance.
    optimizer : SGD, AdaGrad, Adam or None
        By default ``Adam()``. It also sets weight decay, the schedule and gradient clipping.
    alpha : float
        Adds ``alpha / 2`` times the squared weights to each batch's sum of losses. Both are
        those of the scaled X and y.
    batch_size, max_iter : int
        ``max_iter`` counts epochs.
    shuffle : bool
        Give each epoch its own order of rows.
    tol : float or None
        Stop when more than ``n_iter_no_change`` epochs in a row fail to improve the loss by this.
    n_iter_no_change : int
        How many epochs in a row may pass without progress.
    early_stopping : bool
        Hold out ``validation_fraction`` of the rows, stop by their score, and keep the best.
    validation_fraction : float
        The share of the rows that ``early_stopping`` holds out.
    callbacks : callable, list of callables or None
        Each gets the model after every epoch, and returns True to stop.
    dtype : float32, float64 or None
        By default float32 if X is or if it holds ids, and otherwise float64. float32 is about
        twice as fast.
    warm_start : bool
        Make `fit` go on from the last one, with the optimiser's state.
    random_state : int, RandomState or None
        Seeds the first weights, the order of the rows, dropout and the held-out rows.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    weights_, gradients_ : list of ndarray
        Two for each layer with parameters: its weights and bias, or its scale and shift. They are
        views, so to change or assign them changes the network.
    running_statistics_ : list of ndarray
        The running mean and variance of each `BatchNorm`.
    classes_ : ndarray
        Of a classifier: the sorted labels or, after a fit to a matrix, the numbers of its columns.
    loss_, loss_curve_ : float, list of float
        The mean training loss of the last epoch, and of each.
    validation_scores_, validation_loss_curve_ : list of float, or None without early stopping
        The score and the loss on the held-out rows, after each epoch.
    n_iter_ : int
        The epochs of the last call.

    Examples
    --------
    >>> from steepest.neural import Adam, Dense, Tanh
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "differ", "differ", "same"]
    >>> net = Network([Dense(8), Tanh(), Dense(2)], loss="cross_entropy", optimizer=Adam(0.1))
    >>> net.set_params(max_iter=100, random_state=0).fit(X, y).predict(X).tolist()
    ['same', 'differ', 'differ', 'same']
    """

    layers: Layers
    loss: str
    optimizer: Rule | None
    batch_size: int
    dtype: DTypeLike | None

    _takes_images = True

    def __init__(
        self,
        layers: Layers,
        *,
        loss: str = "squared_error",
        optimizer: Rule | None = None,
        alpha: float = 0.0,
        batch_size: int = 128,
        max_iter: int = 10,
        shuffle: bool = True,
        tol: float | None = None,
        n_iter_no_change: int = 10,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        callbacks: Callbacks = None,
        dtype: DTypeLike | None = None,
        warm_start: bool = False,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    def _layers(self) -> Layers:
        return self.layers

    def _loss(self) -> str:
        return check_choice("loss", self.loss, LOSSES)

    def _rule(self) -> Rule:
        return check_rule(self.optimizer, _DEFAULT_RULE)

    def _settings(self) -> Settings:
        return self._shared_settings(self._rule(), self.batch_size)

    def _dtype(self, given: np.dtype[np.floating]) -> np.dtype[np.floating]:
        return given if self.dtype is None else check_dtype(self.dtype)

    def partial_fit(
        self,
        X: MatrixLike,
        y: MatrixLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train for one more epoch.

        Parameters
        ----------
        X : array-like or sparse matrix, with a sample in each row
            One batch of rows to learn from.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The label of each sample, or the numbers to predict.
        classes : array-like, optional
            All the labels that may come. With labels, the first call needs them.
        sample_weight : array-like of shape (n_samples,), optional
            Each step follows its batch's weighted mean loss.
        """
        return self._train(X, y, sample_weight, classes, once=True)

    @available_if(_classifies)
    def predict_proba(self, X: MatrixLike) -> Block:
        """Return the probability of each of ``classes_``.

        Parameters
        ----------
        X : array-like or sparse matrix, with a sample in each row
            Samples like those of the fit.
        """
        return self._probabilities(X, log=False)

    @available_if(_classifies)
    def predict_log_proba(self, X: MatrixLike) -> Block:
        """Return the logarithms of `predict_proba`.

        Parameters
        ----------
        X : array-like or sparse matrix, with a sample in each row
            Samples like those of the fit.
        """
        return self._probabilities(X, log=True)

    def score(self, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy of a classifier, or else R^2.

        Parameters
        ----------
        X : array-like or sparse matrix, with a sample in each row
            Samples like those of the fit.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The true label or numbers of each sample.
        sample_weight : array-like of shape (n_samples,), optional
            Each row's weight in the score.
        """
        metric = accuracy_score if _classifies(self) else r2_score
        return metric(y, self.predict(X), sample_weight=sample_weight)

    @atomic
    def build(self, input_shape: int | Sequence[int], *, n_steps: int | None = None) -> Self:
        """Draw new weights, for steps of your own. They are float32 unless ``dtype`` is set.

        Parameters
        ----------
        input_shape : int or tuple of int
            Of one sample.
        n_steps : int, optional
            The length of the run, which the linear and cosine schedules need.
        """
        sides = input_shape if isinstance(input_shape, tuple | list) else [input_shape]
        with naming("input_shape"):
            shape = tuple(check_integer("input_shape", side) for side in sides)
            sample_shape(shape)
        forget_fit(self)
        self.n_features_in_ = int(np.prod(shape, dtype=object))
        self._start(shape, np.dtype(np.float32))
        if n_steps is not None:
            self._state_.progress.horizon = check_integer("n_steps", n_steps)
        return self

    def _start(self, shape: tuple[int, ...], dtype: np.dtype[np.floating]) -> None:
        self._state_ = self._draw(sized_layers(self.layers, None), shape, self._dtype(dtype))

    @atomic
    def _start_from(self, X: MatrixLike) -> None:
        rows, shape = check_batch(
            self, X, None, images=True, layers=sized_layers(self.layers, None)
        )
        self._start(shape, natural_dtype(rows))

    def forward(self, X: MatrixLike, training: bool = True) -> Floats:
        """Return the last layer's output, and keep the batch for `backward`.

        A network with no weights draws them first.

        Parameters
        ----------
        X : array-like or sparse matrix, with a sample in each row
            The batch to pass through the layers.
        training : bool
            If False, there is no dropout, and batch normalisation uses its running statistics.
        """
        if "_state_" not in self.__dict__:
            self._start_from(X)
        state = self._state_
        batch = self._batch(X)
        if isinstance(batch, tuple):
            starts, columns, values = batch
            batch = starts.copy(), columns.copy(), values.copy()
        training = check_flag("training", training)
        progress = state.progress
        key = (progress.key - progress.n_passes - 1) % 2**64
        outputs = state.engine.forward(batch, training, key)
        if training:
            progress.n_passes += 1
        state.last_pass = ForwardPass(len(outputs), isinstance(batch, tuple), training)
        return outputs if len(state.output_shape) == 1 else outputs.reshape(-1, *state.output_shape)

    def backward(
        self, gradient: ArrayLike, *, accumulate: bool = True, input_gradient: bool = True
    ) -> Floats | None:
        """Carry a gradient by the output of `forward` back, and return the gradient by its input.

        Parameters
        ----------
        gradient : array in the shape of the output
            The gradient of your loss by the output of the last `forward`.
        accumulate : bool
            Add the gradient by the weights to ``gradients_``. If False, they are left alone.
        input_gradient : bool
            If False, or if the input was sparse or ids, that work is saved and the result is None.
        """
        require_fit(self, "_state_")
        state = self._state_
        n_rows, sparse, was_training = state.last_pass
        if not (
            type(gradient) is np.ndarray and gradient.dtype is state.dtype and gradient.flags.carray
        ):
            with naming("gradient"), np.errstate(over="ignore"):
                gradient = contiguous(real_array("gradient", gradient), state.dtype)
        if not n_rows:
            raise ValueError("backward needs the batch of a forward pass. Call forward first.")
        if n_rows == 1 and was_training:
            state.require_batch_of(n_rows)
        if gradient.shape != (n_rows, *state.output_shape):
            raise ValueError(
                f"gradient has shape {gradient.shape}, but layers[{len(state.layers) - 1}], "
                f"{state.layers[-1]!r}, gave {(n_rows, *state.output_shape)}."
            )
        wanted = check_flag("input_gradient", input_gradient) and not (sparse or state.takes_ids)
        result = state.engine.backward(gradient, check_flag("accumulate", accumulate), wanted)
        if result is None or not wanted:
            return None
        return result.reshape(n_rows, *state.input_shape)

    def update(self) -> None:
        """Take one step of the optimiser along ``gradients_``, and set them to zero."""
        require_fit(self, "_state_")
        state = self._state_
        progress = state.progress
        rule = self._rule()
        optimizer = self._checked_optimizer(rule)
        state.use_rule(optimizer.update.kind)
        rate = rule.learning_rate
        if rule.schedule is not None:
            rate = rule._rates(progress.n_steps, 1, progress.horizon)[0]
        per_row = 1 / max(state.last_pass.n_rows, 1)
        if state.takes_ids and state.gradient_is_shared:
            state.model.touch_nonzero_rows()
        state.engine.update(optimizer, float(rate), progress.n_steps + 1, per_row)
        progress.n_steps += 1

    def _checked_optimizer(self, rule: Rule) -> Optimizer:
        """The checks cost more than a small step, so they run only when a parameter has changed."""
        state = self._state_
        parameters = (type(rule), self.alpha, *vars(rule).values())
        if state.last_optimizer is None or state.last_optimizer.parameters != parameters:
            optimizer = optimizer_of(rule, check_number("alpha", self.alpha))
            state.last_optimizer = CheckedOptimizer(parameters, optimizer)
        return state.last_optimizer.optimizer

    @property
    def weights_(self) -> Views:
        """The weights and bias, or scale and shift, of each layer with parameters."""
        require_fit(self, "_state_")
        return self._state_.views(PARAMETERS)

    @weights_.setter
    def weights_(self, values: Iterable[ArrayLike]) -> None:
        self.weights_.assign("weights_", values)

    @property
    def gradients_(self) -> Views:
        """What `backward` has added up since the last `update`, in the form of ``weights_``."""
        require_fit(self, "_state_")
        self._state_.gradient_is_shared = True
        return self._state_.views(GRADIENT)

    @property
    def running_statistics_(self) -> Views:
        """The running mean and variance of each `BatchNorm`."""
        require_fit(self, "_state_")
        model = self._state_.model
        return Views(
            view for stage in every_stage(model.stages) for view in model.statistics_of(stage)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.three_d_array = True
        tags.target_tags.positive_only = self.loss == "poisson"
        tags.target_tags.multi_output = self.loss in REGRESSION_LOSSES
        if _classifies(self):
            binary = self.loss == "binary_cross_entropy"
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_class=not binary, multi_label=binary)
        else:
            tags.estimator_type = "regressor"
            tags.regressor_tags = RegressorTags()
        return tags
