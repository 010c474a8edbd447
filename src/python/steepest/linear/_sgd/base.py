"""The fit and the partial fit that the two SGD estimators share."""

from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit

from steepest._backends.sgd import Task
from steepest._base.draws import random_key
from steepest._base.estimator import forget_fit
from steepest._base.fields import Field, Fields, Part, Values, optional, require
from steepest._base.kinds import COUNT, NUMBER, Numbers
from steepest._base.types import Floats, Indices, Matrix, MatrixLike, Seed, Vector, contiguous
from steepest._validation.data import check_features, naming
from steepest._validation.splits import first_copies
from steepest.linear._base import Sparsifiable
from steepest.linear._products import linear_scores
from steepest.linear._sgd.epochs import Sample
from steepest.linear._sgd.guard import Result, fit_all, fit_batch, try_batch
from steepest.linear._sgd.settings import Settings
from steepest.linear._sgd.state import Descent
from steepest.linear._sgd.stream import Stream, narrowed, touches_few_columns


class Start(NamedTuple):
    """Unchecked values to start from. None stands for zeros."""

    coef: ArrayLike | None = None
    intercept: ArrayLike | None = None


class SGDModel(Sparsifiable):
    """After sparse batches a `Stream` stands for ``coef_`` and ``_descent_``, until one is read."""

    random_state: Seed
    _descent_: Descent
    _stream: Stream | None = None

    _saved_fields: ClassVar[Fields] = {
        "_descent_": Field(Part(Descent), optional=True, name="descent"),
        "n_iter_": optional(COUNT),
        "t_": optional(NUMBER),
        "loss_curve_": optional(Numbers(None)),
    }

    def _begin_fit(self, X: MatrixLike, settings: Settings) -> tuple[Matrix, Start]:
        """Forget the earlier fit. Return X, and the coefficients of a warm start."""
        warm = settings.warm_start and hasattr(self, "coef_")
        earlier = Start(self._dense_coef(), self.intercept_) if warm else Start()
        forget_fit(self)
        self.__dict__.pop("_stream", None)
        return _by_rows(check_features(self, X, reset=True)), earlier

    def _begin_batch(self, X: MatrixLike, settings: Settings) -> Matrix:
        if settings.held_out:
            raise ValueError("early_stopping must be False for partial_fit, which runs one epoch.")
        return _by_rows(check_features(self, X, reset=not hasattr(self, "n_features_in_")))

    def _fit(
        self,
        X: Matrix,
        task: Task,
        sample_weight: Vector,
        settings: Settings,
        earlier: Start,
        given: Start,
    ) -> Self:
        shape = _shape(X, task)
        coef = _starting_values("coef", given.coef, earlier.coef, shape)
        intercept = _starting_values("intercept", given.intercept, earlier.intercept, shape[:1])
        start = Descent.starting_at(coef, intercept, random_key(self.random_state))
        train = Sample(task, np.arange(X.shape[0]))
        held_out = None
        if settings.held_out:
            kept, held = self._split(X, task, sample_weight, settings.held_out)
            unweighted = task._replace(
                row_weights=sample_weight, class_weights=np.ones(len(task.classes))
            )
            train = Sample(task, kept)
            held_out = Sample(unweighted, held)
        chosen = any(part is not None for part in given)
        return self._keep(fit_all(X, train, held_out, settings, start, chosen))

    def _fit_batch(self, X: Matrix, task: Task, settings: Settings) -> Self:
        batch = Sample(task, np.arange(X.shape[0]))
        shape = _shape(X, task)
        stream = self._stream_for(settings, shape) if touches_few_columns(X) else None
        if stream is not None:
            columns, X_narrow = narrowed(X)
            result = try_batch(X_narrow, batch, settings, stream.part(columns))
            if result is not None:
                self._stream = stream.after(columns, result.state, result.intercept)
                self.__dict__.pop("coef_", None)
                self.__dict__.pop("_descent_", None)
                return self._keep_all_but_weights(result)
        return self._keep(fit_batch(X, batch, settings, self._resumed(shape)))

    def _stream_for(self, settings: Settings, shape: tuple[int, int]) -> Stream | None:
        """Return None if a step moves every weight, as it does on shifted or scaled columns."""
        stream = self._stream
        if stream is not None and stream.suits(settings, shape) and self._is_as_left(stream):
            return stream
        state = self._resumed(shape)
        if len(state.offsets) or state.scales is not None:
            return None
        return Stream.starting_at(state.copy_for(settings))

    def _is_as_left(self, stream: Stream) -> bool:
        """Say whether the user has set no coefficients since the last batch."""
        return "coef_" not in vars(self) and np.array_equal(self.intercept_, stream.intercept)

    def _settle_fields(self) -> None:
        """Replace a stream by what it stands for. A ``coef_`` that the user has set stays."""
        stream = self._stream
        if stream is None:
            return
        state = stream.whole()
        coef, _ = state.coef_and_intercept(stream.dtype)
        self.__dict__.setdefault("_descent_", state)
        self.__dict__.setdefault("coef_", self._shaped(coef))
        self.__dict__.pop("_stream", None)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            if name in ("coef_", "_descent_"):
                self._settle_fields()
            return object.__getattribute__(self, name)

    def __getstate__(self) -> Values:
        self._settle_fields()
        return super().__getstate__()

    def _scores(self, X: MatrixLike) -> Floats:
        stream = self._stream
        if stream is None or "coef_" in vars(self):
            return super()._scores(X)
        checked = check_features(self, X, reset=False)
        if not touches_few_columns(checked):
            return linear_scores(checked, self.coef_, self.intercept_)
        columns, X_narrow = narrowed(checked)
        coef, _ = stream.part(columns).coef_and_intercept(stream.dtype)
        return linear_scores(X_narrow, self._shaped(coef), self.intercept_)

    def _resumed(self, shape: tuple[int, int]) -> Descent:
        """Return the state of the last call, unless the user has set other coefficients since."""
        self._settle_fields()
        coef = self._dense_coef() if "coef_" in vars(self) else None
        intercept = getattr(self, "intercept_", None)
        state = getattr(self, "_descent_", None)
        if state is None or not state.has_coefficients(coef, intercept):
            coef = _check_start("coef_", coef, shape)
            intercept = _check_start("intercept_", intercept, shape[:1])
            if state is None:
                return Descent.starting_at(coef, intercept, random_key(self.random_state))
            state = state.moved_to(coef, intercept)
        if state.weights.shape != (shape[0], shape[1] + 1):
            raise ValueError(f"coef_ does not have the shape {shape} that this data needs.")
        return state

    def _split(
        self, X: Matrix, task: Task, weights: Vector, share: float
    ) -> tuple[Indices, Indices]:
        splitter = StratifiedShuffleSplit if len(task.classes) else ShuffleSplit
        # Copies of a row stay together: one in training would flatter the score of the others.
        originals = first_copies(X, task.targets[:, None])
        rows = np.unique(originals)
        labels = task.targets[rows]
        if len(task.classes) and _has_lone_label(labels):
            originals = rows = np.arange(X.shape[0])
            labels = task.targets
        with naming("validation_fraction"):
            splits = splitter(1, test_size=share, random_state=self.random_state)
            _, chosen = next(splits.split(labels, labels))
        is_held = np.isin(originals, rows[chosen])
        kept = np.flatnonzero(~is_held)
        held = np.flatnonzero(is_held)
        if not (task.row_weights[kept].any() and weights[held].any()):
            raise ValueError(
                "sample_weight is zero in all the rows that early_stopping holds out, or in all "
                "the others. Change validation_fraction or random_state."
            )
        return kept, held

    def _keep(self, result: Result) -> Self:
        self._descent_ = result.state
        self.coef_ = self._shaped(result.coef)
        return self._keep_all_but_weights(result)

    def _keep_all_but_weights(self, result: Result) -> Self:
        self.intercept_ = result.intercept
        self.n_iter_ = len(result.loss_curve)
        self.t_ = result.state.n_steps + 1.0
        self.loss_curve_ = result.loss_curve
        return self

    def _check_fields(self) -> None:
        super()._check_fields()
        if hasattr(self, "_descent_"):
            n_weights = self._descent_.weights.shape[1]
            require(n_weights == np.shape(self.coef_)[-1] + 1, "coef_ and the state of the descent")


def _by_rows(X: Matrix) -> Matrix:
    return contiguous(X, None) if isinstance(X, np.ndarray) else X


def _shape(X: Matrix, task: Task) -> tuple[int, int]:
    return max(len(task.classes), 1), X.shape[1]


def _has_lone_label(labels: Vector) -> bool:
    _, counts = np.unique(labels, return_counts=True)
    return bool(counts.min() < 2)


def _starting_values(
    name: str, given: ArrayLike | None, earlier: ArrayLike | None, shape: tuple[int, ...]
) -> Floats:
    if given is None:
        return _check_start(f"warm_start: the earlier {name}_", earlier, shape)
    return _check_start(f"{name}_init", given, shape)


def _check_start(name: str, values: ArrayLike | None, shape: tuple[int, ...]) -> Floats:
    """One model's values may lack the first axis."""
    if values is None:
        return np.zeros(shape)
    with naming(name):
        array = np.asarray(values)
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise ValueError(f"{name} must hold finite numbers.")
    if shape not in (array.shape, (1, *array.shape)):
        raise ValueError(f"{name} has shape {array.shape}, but this data needs {shape}.")
    return array.reshape(shape)
