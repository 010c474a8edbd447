"""Text in, labels out."""

import dataclasses
import os
from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, metadata_routing

from steepest._base.estimator import atomic, forget_fit, store_parameters
from steepest._base.fields import Fields, optional, require, require_set
from steepest._base.kinds import Flags, Instance, Integers, Items
from steepest._base.parameters import check_integer
from steepest._base.types import AnyArray, Block, Floats, Labels, Mask, MatrixLike, Seed, Vector
from steepest._predictor import Classes, LabelSets, Predictor, Scores, explanation
from steepest._predictor.explanation import Weighted
from steepest._predictor.ranking import Ranking
from steepest._predictor.reading import Tokenizer
from steepest._validation.labels import find_classes
from steepest.text._options import StopWords
from steepest.text._reviews import blend, inputs
from steepest.text._reviews.base import ReviewModel, StreamedModel
from steepest.text._reviews.contract import ClassCodes, LabelMatrix
from steepest.text._reviews.inputs import Texts
from steepest.text._reviews.scorers import ReviewScorer
from steepest.text._reviews.train_labels import train_labels

_SEARCH = ("alpha_", "alphas_", "cv_errors_", "cv_predictions_")
# What a view of one class has in common with its classifier.
_SHARED = ("alpha_", "alphas_", "cv_errors_", "n_features_in_", "feature_names_in_")
# A held-out score from 0 to 1 is kept in a byte.
_LEVELS = 255


class Classifier(ClassifierMixin, ReviewModel):
    __metadata_request__predict_proba = dict.fromkeys(["texts"], metadata_routing.UNUSED)
    __metadata_request__predict_log_proba = dict.fromkeys(["texts"], metadata_routing.UNUSED)
    __metadata_request__decision_function = dict.fromkeys(["texts"], metadata_routing.UNUSED)

    @property
    def _head(self) -> Classes | LabelSets:
        head = self._fitted.head
        assert not isinstance(head, Scores)
        return head

    @property
    def classes_(self) -> Labels:
        """The classes or labels, in the order of the columns of `predict_proba`."""
        return self._head.classes

    @property
    def intercept_(self) -> Vector:
        """The margins of an empty text, from which an explanation counts."""
        head, origins = self._head, self._fitted.origins
        if isinstance(head, LabelSets):
            return origins - head.thresholds
        return np.r_[-origins, origins] if len(head.classes) == 2 else origins.copy()

    def predict(self, texts: Texts) -> AnyArray:
        """Return each text's class or, if y was a 0/1 matrix, such a matrix.

        A text with no known term gets the commonest class.

        Parameters
        ----------
        texts : iterable of str, or a table of them
            The texts to make predictions for.
        """
        return self._apply(self._fitted.predict, texts)

    def predict_proba(self, texts: Texts) -> Block:
        """Return the probability of each of ``classes_``, calibrated on held-out texts.

        A text with no known term gets the classes' shares of the training texts.

        Parameters
        ----------
        texts : iterable of str, or a table of them
            The texts to make predictions for.
        """
        return np.exp(self.predict_log_proba(texts))

    def predict_log_proba(self, texts: Texts) -> Block:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        texts : iterable of str, or a table of them
            The texts to make predictions for.
        """
        return self._apply(self._fitted.log_probabilities, texts)

    def decision_function(self, texts: Texts) -> Floats:
        """Return each class's margin, near 1 for its texts; of two classes, that of the second.

        Parameters
        ----------
        texts : iterable of str, or a table of them
            The texts to make predictions for.
        """
        head, predictor = self._head, self._fitted
        margins = self._apply(lambda chunk: head.margins(predictor.outputs(chunk)[0]), texts)
        return margins[:, 0] if self._is_binary else margins

    def explain(self, text: object, label: object = None) -> Weighted:
        """Return the text's known words and phrases, and what each adds to a label's margin.

        The largest come first. With the label's entry of ``intercept_``, they sum to its margin.

        Parameters
        ----------
        text : str, or one row of a table of texts
            The text to explain.
        label : one of ``classes_``, optional
            By default the predicted class, or the label of highest margin.
        """
        return explanation.explain_label(self._fitted, self._one_text(text), label)

    def top_words(self, n: int = 10) -> list[Weighted]:
        """Return the n terms that speak most for each class, with their scorers' weights.

        Parameters
        ----------
        n : int
            The number of terms in each list.
        """
        n, predictor = check_integer("n", n, 0), self._fitted
        ranking = Ranking(dataclasses.replace(predictor, units=predictor.units / 2))
        if self._is_binary:
            return [ranking.lowest(0, n), ranking.highest(0, n)]
        return [ranking.highest(output, n) for output in range(len(self.classes_))]

    def _best_label(self, text: object) -> object:
        return explanation.best_label(self._fitted, self._one_text(text))

    @property
    def _is_binary(self) -> bool:
        return self._head.n_outputs < len(self.classes_)

    def _read_targets(self, y: object, name: str = "y") -> ClassCodes | LabelMatrix:
        return inputs.read_labels(y, name)

    def _check_fields(self) -> None:
        require(not isinstance(self._predictor.head, Scores), "the scores and a classifier")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _as_scores(predictor: Predictor, output: int) -> Predictor:
    """Return a view of one output, whose margins from -1 to 1 are scores from 0 to 1."""
    own = slice(output, output + 1)
    shared = own if predictor.emphasis.shape[1] > 1 else slice(1)
    baseline, dense = predictor.head.baseline, predictor.dense
    return dataclasses.replace(
        predictor,
        emphasis=predictor.emphasis[:, shared],
        weights=predictor.weights[:, own],
        units=predictor.units[own] / 2,
        intercepts=(predictor.intercepts[own] + 1) / 2,
        spreads=predictor.spreads[:, shared],
        head=Scores(0.0, 1.0, None if baseline is None else float(baseline[output] + 1) / 2),
        dense=dense and dataclasses.replace(dense, weights=dense.weights[:, own] / 2),
    )


class ReviewClassifier(Classifier):
    """Learn to predict a text's label, such as "pos" or "neg", or its several labels.

    All the classes are learnt together, on the terms of `ReviewScorer`.

    Parameters
    ----------
    ngram_range, alpha, characters, encoder, stop_words, tokenizer : object
        As in `ReviewScorer`.
    class_weight : None, "balanced" or dict from labels to weights
        "balanced" gives the classes equal total weights.
    random_state, verbose : object
        As in `ReviewScorer`.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels. If y is a 0/1 matrix, the names or the numbers of its columns.
    intercept_ : ndarray
        Each class's margin for an empty text, from which `explain` counts.
    alpha_, alphas_, cv_errors_ : object
        As in `ReviewScorer`.
    scorers_ : list of ReviewScorer
        A view of each class's margin, as a score from 0 to 1. Two classes have only that of the
        second.

    Examples
    --------
    >>> texts = ["a great film", "great acting", "a dull film", "dull acting"]
    >>> model = ReviewClassifier().fit(texts, ["pos", "pos", "neg", "neg"])
    >>> model.predict(["great fun"]).tolist()
    ['pos']
    """

    # In format 1, each class had a search of its own.
    _searches: list[dict[str, object]]
    _saved_fields: ClassVar[Fields] = {
        "_searches": optional(Items(Instance(dict))),
        "_cv_searched": optional(Flags(None)),
        "_cv_scores": optional(Integers(None, None)),
    }

    def __init__(
        self,
        ngram_range: tuple[int, int] = (1, 2),
        alpha: float | str = "auto",
        *,
        characters: bool | str | tuple[int, int] = "auto",
        encoder: object = None,
        class_weight: str | Mapping[object, float] | None = None,
        stop_words: StopWords = None,
        tokenizer: Tokenizer | None = None,
        random_state: Seed = 0,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, texts: Texts, y: MatrixLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from any iterable of texts, and their labels.

        Parameters
        ----------
        texts : iterable of str, or a table of them
            The texts to learn from.
        y : array-like of shape (n_texts,), or a 0/1 matrix with a column for each label
            The label or labels of each text.
        sample_weight : array-like of shape (n_texts,), optional
            How many copies of each text to count.
        """
        forget_fit(self)
        settings, batch = self._read_all(texts, y, "y", sample_weight)
        if isinstance(batch.targets, ClassCodes):
            find_classes(batch.targets.classes)
        trained = blend.train_in_memory(train_labels, settings, batch)
        self._keep(trained)
        if trained.held_out is not None and trained.held_out.outputs is not None:
            self._keep_scores(trained.held_out.outputs, batch.weights > 0)
        return self

    def _keep_scores(self, margins: Block, has_weight: Mask) -> None:
        """Keep the held-out margins, which give each of ``scorers_`` its ``cv_predictions_``."""
        is_searched = has_weight & ~np.isnan(margins[:, 0])
        self._cv_searched = is_searched[has_weight]
        scores = (margins[is_searched].clip(-1, 1) + 1) / 2
        self._cv_scores = np.rint(_LEVELS * scores).astype(np.uint8)

    def _check_fields(self) -> None:
        super()._check_fields()
        n_outputs = self._head.n_outputs
        if hasattr(self, "_searches"):
            require(len(self._searches) == n_outputs, "the searches and the classes")
        if hasattr(self, "_cv_scores"):
            require_set(self, "_cv_searched")
            shape = np.count_nonzero(self._cv_searched), n_outputs
            require(self._cv_scores.shape == shape, "the held-out scores and the classes")

    @property
    def scorers_(self) -> list[ReviewScorer]:
        """Each margin as a scorer from 0 to 1. They are views of this model."""
        return [self._scorer(output) for output in range(self._head.n_outputs)]

    def _scorer(self, output: int) -> ReviewScorer:
        parameters = self.get_params(deep=False) | {"verbose": False}
        del parameters["class_weight"]
        scorer = ReviewScorer(**parameters)
        scorer._predictor = _as_scores(self._predictor, output)
        attributes = {name: getattr(self, name) for name in _SHARED if hasattr(self, name)}
        if hasattr(self, "_searches"):
            search = self._searches[output]
            attributes |= {name: search[name] for name in _SEARCH if name in search}
        if hasattr(self, "_cv_scores"):
            attributes["cv_predictions_"] = scores = np.full(len(self._cv_searched), np.nan)
            scores[self._cv_searched] = self._cv_scores[:, output] / _LEVELS
        for name, value in attributes.items():
            setattr(scorer, name, value)
        return scorer


class HashedReviewClassifier(Classifier, StreamedModel):
    """`ReviewClassifier` for more text than fits in memory.

    Parameters
    ----------
    ngram_range, alpha, characters, encoder, stop_words, tokenizer : object
        As in `ReviewScorer`.
    class_weight : None, "balanced" or dict from labels to weights
        As in `ReviewClassifier`.
    n_features, max_iter, spool_folder, random_state, verbose : object
        As in `HashedReviewScorer`.

    Attributes
    ----------
    classes_, intercept_ : object
        As in `ReviewClassifier`.
    n_texts_, alpha_, cv_predictions_, cv_targets_ : object
        As in `HashedReviewScorer`.

    Examples
    --------
    >>> texts = ["a good film", "good acting", "a bad film", "bad acting"]
    >>> model = HashedReviewClassifier(alpha=1.0).fit(texts, ["pos", "pos", "neg", "neg"])
    >>> model.predict(["good"]).tolist()
    ['pos']
    """

    def __init__(
        self,
        ngram_range: tuple[int, int] = (1, 2),
        alpha: float | str = "auto",
        *,
        characters: bool | str | tuple[int, int] = "auto",
        encoder: object = None,
        class_weight: str | Mapping[object, float] | None = None,
        stop_words: StopWords = None,
        tokenizer: Tokenizer | None = None,
        n_features: int = 2**21,
        max_iter: int = 10,
        spool_folder: str | os.PathLike[str] | None = None,
        random_state: Seed = 0,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())
