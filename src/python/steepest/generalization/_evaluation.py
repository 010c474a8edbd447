"""Takes a fitted estimator apart, and runs it on labelled rows."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, get_tags
from sklearn.utils.validation import check_is_fitted

from steepest._base.parameters import refusal
from steepest._base.types import Block, Floats, Indices, Labels, Matrix, MatrixLike, Vector
from steepest._validation.data import check_length, check_targets, naming
from steepest._validation.labels import is_missing, refuse_nan_among_strings
from steepest._validation.sparse import check_sparse
from steepest.generalization._fitted import Linear, row_norms
from steepest.linear._products import linear_scores

# The relative error to allow in a score that a model has computed.
_FLOAT32_PRECISION = 1e-4
_FLOAT64_PRECISION = 1e-9

# Labels or numbers, with a column for each target.
Targets: TypeAlias = NDArray[Any]


class Rows(NamedTuple):
    """What the last step saw and said."""

    features: object
    y: Targets
    predicted: Targets

    def take(self, rows: Indices) -> "Rows":
        """Keep some rows. The features must be numbers."""
        return Rows(_matrix(self.features)[rows], self.y[rows], self.predicted[rows])


class FittedSteps:
    """An estimator's transformers and its last step, from inside any pipelines and searches."""

    def __init__(self, model: BaseEstimator) -> None:
        *self.transformers, self.last = _steps(model)
        if isinstance(self.last, type) or not hasattr(self.last, "predict"):
            raise refusal("model", "a fitted estimator with a predict method", model)
        kind = None
        if _has_tags(self.last):
            check_is_fitted(self.last)
            kind = get_tags(self.last).estimator_type
        if kind not in ("classifier", "regressor", None):
            raise refusal("model", "a classifier or a regressor", model)
        self.is_classifier = kind == "classifier" or hasattr(self.last, "classes_")

    def learnt_steps(self) -> list[str]:
        """The names of the transformers that may have learnt from the training rows."""
        return [
            type(step).__name__
            for step in self.transformers
            if not isinstance(step, FrozenEstimator)
            and (not _has_tags(step) or get_tags(step).requires_fit)
        ]

    def run(self, X: object, y: ArrayLike | None, part: str) -> Rows:
        x_name = f"X_{part}"
        y_name = f"y_{part}"
        wanted = "an array with an entry for each row"
        if X is None:
            raise refusal(x_name, wanted, X)
        if y is None:
            raise refusal(y_name, wanted, y)
        if sp.issparse(X):
            check_sparse(x_name, X)
        with naming(x_name):
            for step in self.transformers:
                X = step.transform(X)
            predicted = _columns(self.last.predict(X))
        if self.is_classifier:
            y = self._labels(y, y_name)
            check_length(y_name, y, len(predicted), x_name)
        else:
            y = check_targets(y, len(predicted), several=True, name=y_name, other=x_name)
            y = _columns(y)
            predicted = predicted.astype(np.float64)
            if not np.isfinite(predicted).all():
                raise ValueError(f"model predicts NaN or infinity for {x_name}.")
        if y.shape != predicted.shape:
            raise ValueError(
                f"{y_name} has {y.shape[1]} columns, but the model predicts {predicted.shape[1]}."
            )
        return Rows(X, y, predicted)

    def _labels(self, y: ArrayLike, name: str) -> Targets:
        refuse_nan_among_strings(y, name)
        with naming(name):
            y = _columns(y)
        if any(map(is_missing, set(y.ravel().tolist()))):
            raise ValueError(f"{name} contains NaN or None.")
        if y.shape[1] == 1 and len(y) and hasattr(self.last, "classes_"):
            unknown = _positions(y[:, 0], self.last.classes_) < 0
            # A class that training never met is a fair error in a test.
            is_faulty = unknown.any() if name == "y_train" else unknown.all()
            if is_faulty:
                label = y[unknown, 0].tolist()[0]
                raise ValueError(f"{name} has the label {label!r}, which is not in classes_.")
        return y

    def linear_form(self, train: Rows) -> tuple[Linear, Floats] | str:
        """Return the linear model and its margins or residuals, or the reason why there is none."""
        last = self.last
        if not (hasattr(last, "coef_") and hasattr(last, "intercept_")):
            return f"{type(last).__name__} is not a linear model with coef_ and intercept_."
        if self.is_classifier and train.y.shape[1] > 1:
            return "each row has several labels."
        if self.is_classifier and len(getattr(last, "classes_", ())) < 2:
            return "the model has fewer than two classes_."
        # Generalised linear models and one-against-one classifiers have a coef_ too.
        mismatch = f"{type(last).__name__} does not predict by X @ coef_.T + intercept_."
        X = _matrix(train.features)
        model = self._linear_model(X, train.y.shape[1])
        if model is None:
            return mismatch
        scores = linear_scores(X, model.coef, model.intercept)
        if not np.isfinite(scores).all():
            return "the model's scores are not finite."
        tolerance = self._tolerance(X, model)
        if not self.is_classifier:
            agrees = (np.abs(scores - train.predicted) <= tolerance).all()
            return (model, train.y - scores) if agrees else mismatch
        if len(model.coef) == 1:
            scores = np.column_stack([np.zeros(len(scores)), scores])
        chosen = _positions(train.predicted[:, 0], last.classes_)
        if (_margins(scores, chosen) < -tolerance.max(axis=1)).any():
            return mismatch
        truth = _positions(train.y[:, 0], last.classes_)
        return model, _margins(scores, truth)

    def _linear_model(self, X: Matrix, n_targets: int) -> Linear | None:
        """Return None unless the coefficients give a score for each class or target."""
        coef = np.atleast_2d(np.asarray(_dense(self.last.coef_), np.float64))
        intercept = np.asarray(self.last.intercept_, np.float64).ravel()
        n_scores = len(self.last.classes_) if self.is_classifier else n_targets
        if self.is_classifier and n_scores == 2 and len(coef) == 1:
            n_scores = 1  # that of the second class over the first
        if coef.shape != (n_scores, X.shape[1]) or len(intercept) not in (1, n_scores):
            return None
        return Linear(coef, np.resize(intercept, n_scores), X.shape[0], *row_norms(X))

    def _tolerance(self, X: Matrix, model: Linear) -> Block:
        """Return how far rounding may have moved each of the estimator's own scores."""
        is_float32 = np.float32 in (X.dtype, getattr(self.last.coef_, "dtype", None))
        precision = _FLOAT32_PRECISION if is_float32 else _FLOAT64_PRECISION
        sizes = np.abs(X) if isinstance(X, np.ndarray) else abs(X)
        return precision * linear_scores(sizes, np.abs(model.coef), np.abs(model.intercept))


def _steps(model: BaseEstimator) -> list[BaseEstimator]:
    if hasattr(model, "best_estimator_"):
        return _steps(model.best_estimator_)
    if type(model) is Pipeline:
        steps = [step for _, step in model.steps if step not in (None, "passthrough")]
        return [part for step in steps for part in _steps(step)] or [model]
    return [model]


def _has_tags(estimator: object) -> bool:
    return hasattr(estimator, "__sklearn_tags__") and hasattr(estimator, "get_params")


def _dense(data: MatrixLike) -> Targets:
    return sp.coo_array(data).toarray() if sp.issparse(data) else np.asarray(data)


def _columns(data: MatrixLike) -> Targets:
    values = _dense(data)
    if values.ndim not in (1, 2):
        raise ValueError(f"expected 1 or 2 dimensions, not {values.ndim}.")
    return values[:, None] if values.ndim == 1 else values


def _matrix(features: object) -> Matrix:
    X = check_array(
        features, accept_sparse=True, dtype=[np.float64, np.float32], input_name="X_train"
    )
    return check_sparse("X_train", X) if sp.issparse(X) else X


def _positions(labels: Labels, classes: ArrayLike) -> Indices:
    """The place of each label among the classes, or -1."""
    places = {label: place for place, label in enumerate(np.asarray(classes).tolist())}
    return np.array([places.get(label, -1) for label in labels.tolist()])


def _margins(scores: Block, positions: Indices) -> Vector:
    """By how much the score at each row's position leads the best of the others."""
    rows = np.arange(len(scores))
    others = scores.copy()
    others[rows, positions] = -np.inf
    return scores[rows, positions] - others.max(axis=1)
