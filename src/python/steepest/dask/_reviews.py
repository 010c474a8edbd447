"""The review models, for texts in a Dask collection."""

import functools
import operator
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from steepest import text
from steepest._base.estimator import atomic, forget_fit, require_fit
from steepest._base.types import AnyArray, Vector
from steepest.dask._blas import one_blas_thread
from steepest.dask._collections import is_lazy, map_paired, map_rows
from steepest.dask._lazy import Distributed
from steepest.dask._review_blocks import Given, ReadTargets, columns_of
from steepest.dask._review_training import train_blocks
from steepest.dask._rounds import Blocks, Traffic
from steepest.dask._scores import explained_share
from steepest.dask._types import Data, Partition
from steepest.text._reviews import inputs
from steepest.text._reviews.base import ReviewModel
from steepest.text._reviews.contract import ClassCodes, LabelMatrix


def _any_lazy(*collections: object) -> bool:
    return any(map(is_lazy, collections))


def _given(texts: Data, y: Data, weights: "Data | None", read_targets: ReadTargets) -> Blocks:
    return Blocks(*map_paired(Given, "texts", texts, y, weights, read_targets))


def _fit(model: ReviewModel, given: Blocks) -> Traffic:
    if model.encoder is not None:
        raise ValueError("encoder must be None for Dask collections. Use a model of steepest.text.")
    columns = given.total(columns_of, merge=operator.or_)
    if len(columns) > 1:
        kinds = " and ".join(sorted(map(str, columns)))
        raise ValueError(f"The blocks of texts differ: they have {kinds}.")
    with one_blas_thread():
        trained = train_blocks(model._settings(columns.pop()), given)
    forget_fit(model)
    model._keep(trained)
    return given.traffic


def _on_block(model: ReviewModel, name: str, texts: Partition) -> AnyArray:
    return getattr(model, name)(texts)


def _lazily(name: str) -> Callable[..., Any]:
    """Make a method that maps the ordinary model's over the blocks of a Dask collection."""

    def method(self: ReviewModel, texts: Data) -> Any:
        require_fit(self, "_predictor")
        call = functools.partial(_on_block, self._shallow(), name)
        if not is_lazy(texts):
            return call(texts)
        # One blank review shows the type and the shape of the results.
        return map_rows(call, texts, call([("",) * self._columns.size])[:0], "texts")

    method.__name__ = name
    method.__doc__ = f"""The ordinary `{name}`, which is lazy for a Dask collection.

    Parameters
    ----------
    texts : Dask series, bag, array or frame of str, or iterable of str
        The texts to make predictions for.
    """
    return method


def _score_sums(given: Given) -> Vector:
    _, scores, weights = given.batch
    return np.array([weights.sum(), weights @ np.asarray(scores)])


def _squared_errors(given: Given, model: text.ReviewScorer, mean: float) -> Vector:
    texts, scores, weights = given.batch
    predictions = model.predict(_as_table(given, texts))
    assert isinstance(scores, np.ndarray)
    return np.square([scores - predictions, scores - mean]) @ weights


def _right_weights(given: Given, model: text.ReviewClassifier) -> Vector:
    """Return the total weight, and that of the texts whose labels are all predicted."""
    texts, targets, weights = given.batch
    assert isinstance(targets, ClassCodes | LabelMatrix)
    y = targets.matrix.toarray() if isinstance(targets, LabelMatrix) else targets[0][targets[1]]
    predictions = model.predict(_as_table(given, texts))
    if predictions.shape != y.shape:
        raise ValueError(f"y has rows of shape {y.shape[1:]}, not {predictions.shape[1:]}.")
    if (y.dtype.kind in "UO") != (predictions.dtype.kind in "UO"):
        raise ValueError("y and the model's classes must both be strings, or both be numbers.")
    is_right = (predictions == y).reshape(len(y), -1).all(axis=1)
    return np.array([weights.sum(), weights @ is_right])


def _as_table(given: Given, texts: list[Any]) -> Any:
    """A model matches columns by their names."""
    names = given.columns.names
    return dict(zip(names, zip(*texts, strict=True), strict=True)) if names else texts


def _weighted_mean(sums: Vector) -> float:
    total, weighted = sums
    if not total > 0:
        raise ValueError("sample_weight is zero in every row. At least one must be positive.")
    return float(weighted / total)


class ReviewScorer(Distributed, text.ReviewScorer):
    """`steepest.text.ReviewScorer` for a Dask series or bag of texts.

    A sample decides the penalty and the terms' emphasis, as in `steepest.text.HashedReviewScorer`.
    The weights come from every text, on the worker that holds it.

    Parameters
    ----------
    ngram_range, alpha, characters, stop_words, tokenizer : object
        As in `steepest.text.ReviewScorer`.
    random_state, verbose : object
        As in `steepest.text.ReviewScorer`.
    encoder : None
        A fit to a Dask collection takes none.

    Attributes
    ----------
    cv_predictions_, cv_targets_ : object
        As in `steepest.text.HashedReviewScorer`.
    n_rounds_, n_bytes_ : int
        As in `steepest.dask.Ridge`.

    Examples
    --------
    >>> import dask.bag
    >>> texts = ["a great film", "great acting", "a dull film", "dull acting"]
    >>> bag = dask.bag.from_sequence(texts, npartitions=2)
    >>> (ReviewScorer().fit(bag, [5, 5, 1, 1]).predict(bag) > 3).compute().tolist()
    [True, True, False, False]
    """

    predict = _lazily("predict")

    @atomic
    def fit(
        self, texts: inputs.Given, scores: inputs.Given, sample_weight: inputs.Given = None
    ) -> Self:
        """Learn from all the blocks of texts. With no Dask collection, it is the ordinary fit.

        Parameters
        ----------
        texts : Dask series, bag, array or frame of str, or iterable of str
            The texts to learn from.
        scores : Dask collection or array-like, with a row for each text
            The score of each text, on any scale.
        sample_weight : Dask collection or array-like of shape (n_texts,), optional
            How many copies of each text to count.
        """
        if not _any_lazy(texts, scores, sample_weight):
            return super().fit(texts, scores, sample_weight)
        traffic = _fit(self, _given(texts, scores, sample_weight, inputs.read_scores))
        self.n_rounds_, self.n_bytes_ = traffic.n_rounds, traffic.n_bytes
        return self

    def score(self, X: Data, y: Data, sample_weight: "Data | None" = None) -> float:
        """Return R².

        Parameters
        ----------
        X : Dask series, bag, array or frame of str, or iterable of str
            The texts to make predictions for.
        y : Dask collection or array-like, with a row for each text
            The true score of each text.
        sample_weight : Dask collection or array-like of shape (n_texts,), optional
            How many copies of each text to count.
        """
        require_fit(self, "_predictor")
        if not _any_lazy(X, y, sample_weight):
            return super().score(X, y, sample_weight)
        given = _given(X, y, sample_weight, inputs.read_scores)
        mean = _weighted_mean(given.total(_score_sums))
        return explained_share(*given.total(_squared_errors, self._shallow(), mean))


class ReviewClassifier(Distributed, text.ReviewClassifier):
    """`steepest.text.ReviewClassifier` for a Dask series or bag of texts, with up to 1,000 labels.

    Parameters
    ----------
    ngram_range, alpha, characters, encoder, stop_words, tokenizer : object
        As in `ReviewScorer`.
    class_weight, random_state, verbose : object
        As in `steepest.text.ReviewClassifier`.

    Attributes
    ----------
    cv_predictions_, cv_targets_, n_rounds_, n_bytes_ : object
        As in `ReviewScorer`.

    Examples
    --------
    >>> import dask.bag
    >>> texts = ["a great film", "great acting", "a dull film", "dull acting"]
    >>> bag = dask.bag.from_sequence(texts, npartitions=2)
    >>> ReviewClassifier().fit(bag, ["pos", "pos", "neg", "neg"]).predict(bag).compute().tolist()
    ['pos', 'pos', 'neg', 'neg']
    """

    decision_function = _lazily("decision_function")
    predict = _lazily("predict")
    predict_log_proba = _lazily("predict_log_proba")
    predict_proba = _lazily("predict_proba")

    @atomic
    def fit(self, texts: inputs.Given, y: inputs.Given, sample_weight: inputs.Given = None) -> Self:
        """Learn from all the blocks of texts. With no Dask collection, it is the ordinary fit.

        Parameters
        ----------
        texts : Dask series, bag, array or frame of str, or iterable of str
            The texts to learn from.
        y : Dask collection or array-like, with a row for each text
            It may be a 0/1 matrix or frame with a column for each label.
        sample_weight : Dask collection or array-like of shape (n_texts,), optional
            How many copies of each text to count.
        """
        if not _any_lazy(texts, y, sample_weight):
            return super().fit(texts, y, sample_weight)
        traffic = _fit(self, _given(texts, y, sample_weight, inputs.read_labels))
        self.n_rounds_, self.n_bytes_ = traffic.n_rounds, traffic.n_bytes
        return self

    def score(self, X: Data, y: Data, sample_weight: "Data | None" = None) -> float:
        """Return the accuracy. A text with several labels is right if all of them are.

        Parameters
        ----------
        X : Dask series, bag, array or frame of str, or iterable of str
            The texts to make predictions for.
        y : Dask collection or array-like, with a row for each text
            The true label or labels of each text.
        sample_weight : Dask collection or array-like of shape (n_texts,), optional
            How many copies of each text to count.
        """
        require_fit(self, "_predictor")
        if not _any_lazy(X, y, sample_weight):
            return super().score(X, y, sample_weight)
        given = _given(X, y, sample_weight, inputs.read_labels)
        return _weighted_mean(given.total(_right_weights, self._shallow()))
