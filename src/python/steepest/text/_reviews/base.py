"""What the four review models share: their parameters, their input, and the fitted predictor."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, metadata_routing

from steepest._backends.text import Analyzer, Terms
from steepest._backends.text.analyzer import prepare
from steepest._backends.text.characters import fold
from steepest._base.draws import random_key
from steepest._base.estimator import Estimator, atomic, forget_fit, require_fit
from steepest._base.fields import FEATURES, Fields, Part, optional
from steepest._base.kinds import COUNT, NUMBER, Array, Either, Integers, Numbers
from steepest._base.monitor import check_verbose
from steepest._base.parameters import check_integer, check_positive, refusal
from steepest._base.types import AnyArray, Seed
from steepest._predictor import Predictor, Reading
from steepest._predictor.reading import Review, Tokenizer
from steepest.text._options import StopWords, check_ngram_range, check_stop_words
from steepest.text._reviews import blend, inputs
from steepest.text._reviews.assembly import assemble
from steepest.text._reviews.characters import check_characters
from steepest.text._reviews.contract import Batch, HeldOut, Settings, StreamLimits, Targets, Trained
from steepest.text._reviews.inputs import Columns, Texts
from steepest.text._sentence import SentenceEncoder

# Words that start alike share what is learnt of them, which helps most where texts are few.
_STEMS = (4, 6)
_MAX_COLUMNS = 2**28
# Each text has temporaries with a number for every class.
_TEXTS_AT_ONCE = 8192
# The attribute that keeps each field of HeldOut.
_SEARCH_ATTRIBUTES = {
    "alphas": "alphas_",
    "errors": "cv_errors_",
    "predictions": "cv_predictions_",
    "targets": "cv_targets_",
    "groups": "_cv_groups",
    "losses": "_cv_losses",
    "variance": "_cv_variance",
}


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


class ReviewModel(Estimator):
    ngram_range: tuple[int, int]
    alpha: float | str
    characters: bool | str | tuple[int, int]
    encoder: object
    stop_words: StopWords
    tokenizer: Tokenizer | None
    random_state: Seed
    verbose: bool

    __metadata_request__fit = dict.fromkeys(["texts"], metadata_routing.UNUSED)
    __metadata_request__predict = dict.fromkeys(["texts"], metadata_routing.UNUSED)

    _saved_fields: ClassVar[Fields] = {
        "_predictor": Part(Predictor),
        **FEATURES,
        "alpha_": optional(NUMBER),
        "alphas_": optional(Numbers("alphas")),
        "cv_errors_": optional(Numbers("alphas")),
        "cv_predictions_": optional(Either(Array("texts"), Array("texts", None))),
        "cv_targets_": optional(Either(Array("texts"), Array("texts", None))),
        "_cv_groups": optional(Integers("texts")),
        "_cv_losses": optional(Numbers(None)),
        "_cv_variance": optional(NUMBER),
    }

    def _settings(self, columns: Columns) -> Settings:
        if isinstance(self.alpha, str) and not _is_auto(self.alpha):
            raise refusal("alpha", "'auto' or a positive number", self.alpha)
        class_weight = getattr(self, "class_weight", None)
        is_balanced = isinstance(class_weight, str) and class_weight == "balanced"
        if not (is_balanced or isinstance(class_weight, Mapping | None)):
            raise refusal("class_weight", "None, 'balanced' or a dict from labels", class_weight)
        return Settings(
            reading=self._reading(columns),
            characters=None if _is_auto(self.characters) else bool(self.characters),
            alpha=None if _is_auto(self.alpha) else check_positive("alpha", self.alpha),
            class_weight=class_weight,
            encoder=self.encoder,
            key=random_key(self.random_state),
            verbose=check_verbose(self.verbose),
        )

    def _reading(self, columns: Columns) -> Reading:
        if not (self.tokenizer is None or callable(self.tokenizer)):
            raise refusal("tokenizer", "a function or None", self.tokenizer)
        min_n, max_n = check_ngram_range(self.ngram_range)
        stop_words = check_stop_words(self.stop_words) or ()
        characters, character_sizes = check_characters(self.characters)
        analyzer = Analyzer(
            unit="review" if self.tokenizer is None else "review_token",
            normalize=True,
            lowercase=True,
            single_letters=True,
            min_n=min_n,
            max_n=max_n,
            stop_words=Terms.of(sorted({self._spelling(word) for word in stop_words})),
            stem_lengths=_STEMS if min_n == 1 else (),
            characters=characters,
            character_sizes=character_sizes,
            n_fields=columns.size,
        )
        return Reading(analyzer, self.tokenizer, columns.names)

    def _spelling(self, word: str) -> str:
        """A stop word is spelt as the words of the texts are."""
        return fold(word) if self.tokenizer is None else prepare(word, True, False)

    def _keep(self, trained: Trained) -> None:
        self._predictor = assemble(trained)
        self.alpha_ = trained.alpha
        if self._columns.size > 1:
            self.n_features_in_ = self._columns.size
        if self._columns.names:
            self.feature_names_in_ = np.array(self._columns.names, object)
        held_out = trained.held_out or HeldOut()
        for field, attribute in _SEARCH_ATTRIBUTES.items():
            if (value := getattr(held_out, field)) is not None:
                is_matrix = np.ndim(value) == 2
                setattr(self, attribute, value.astype(np.int8) if is_matrix else value)

    @property
    def _fitted(self) -> Predictor:
        require_fit(self, "_predictor")
        if (dense := self._predictor.dense) is not None:
            name = self.encoder.name if type(self.encoder) is SentenceEncoder else self.encoder
            if (moved := dense.following(name)) is not dense:
                self._predictor = dataclasses.replace(self._predictor, dense=moved)
        return self._predictor

    @property
    def encoder_weight_(self) -> float:
        """The encoder's part in the blend with the terms. At 0, predictions do not need it."""
        dense = self._fitted.dense
        return 0.0 if dense is None else dense.share

    def _unkept_parameters(self) -> dict[str, str]:
        return {"encoder": os.fspath(self.encoder)} if isinstance(self.encoder, os.PathLike) else {}

    @property
    def characters_(self) -> str:
        """Which words gave n-grams of characters: "all", "none", or "unspaced" for some scripts."""
        return self._fitted.reading.analyzer.characters

    @property
    def _columns(self) -> Columns:
        reading = self._predictor.reading
        return Columns(reading.analyzer.n_fields, reading.field_names)

    def _apply(self, method: Callable[[list[Review]], AnyArray], texts: Texts) -> AnyArray:
        """Call a method of the predictor on bounded parts of the texts."""
        is_one_string = type(texts) is list and len(texts) == 1 and type(texts[0]) is str
        if is_one_string and self._predictor.reading.analyzer.n_fields == 1:
            return method(list(texts))
        _, reviews = inputs.read_reviews(texts, self._columns)
        parts = [method(chunk) for chunk in inputs.chunks(reviews, _TEXTS_AT_ONCE)]
        if not parts:
            raise ValueError(inputs.NO_TEXTS)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _one_text(self, text: object) -> Review:
        return inputs.read_review(text, self._columns)

    def _read_targets(self, y: object, name: str = "y") -> Targets:
        raise NotImplementedError

    def _read_all(
        self, texts: Texts, y: object, name: str, sample_weight: object
    ) -> tuple[Settings, Batch]:
        columns, reviews = inputs.read_reviews(texts, None)
        settings, listed = self._settings(columns), list(reviews)
        if not listed:
            raise ValueError(inputs.NO_TEXTS)
        targets = self._read_targets(y, name)
        return settings, inputs.whole_batch(listed, targets, name, sample_weight)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_predictor")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags


class StreamedModel(ReviewModel):
    n_features: int
    max_iter: int
    spool_folder: str | os.PathLike[str] | None

    _saved_fields: ClassVar[Fields] = {"n_texts_": optional(COUNT)}

    def fit(self, texts: Texts, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from any iterable of texts, and an array of their scores or labels.

        Parameters
        ----------
        texts : iterable of str, or a table of them
            The texts to learn from.
        y : array-like of shape (n_texts,)
            For a classifier, it may be a 0/1 matrix with a column for each label.
        sample_weight : array-like of shape (n_texts,), optional
            How many copies of each text to count.
        """
        return self.fit_batches([(texts, y, sample_weight)])

    @atomic
    def fit_batches(self, batches: Iterable[object]) -> Self:
        """Learn from batches of texts and their scores or labels, which are read once.

        Parameters
        ----------
        batches : iterable of (texts, y) or of (texts, y, sample_weight)
            Each holds the arguments of `fit` for some of the texts.
        """
        forget_fit(self)
        limits = self._limits()
        stream = inputs.Stream(batches, self._read_targets)
        self._keep(blend.train_streamed(self._settings(stream.columns), limits, stream))
        self.n_texts_ = stream.n_texts
        return self

    def _limits(self) -> StreamLimits:
        if not isinstance(self.spool_folder, str | os.PathLike | None):
            raise refusal("spool_folder", "None or a folder", self.spool_folder)
        return StreamLimits(
            check_integer("n_features", self.n_features, 1, _MAX_COLUMNS),
            check_integer("max_iter", self.max_iter),
            self.spool_folder,
        )
