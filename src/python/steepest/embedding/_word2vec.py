"""Learns word vectors from a corpus."""

import codecs
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from steepest._backends import embedding as kernels
from steepest._backends import text
from steepest._backends.text import Terms, Vocabulary
from steepest._base.config import thread_count
from steepest._base.draws import random_key
from steepest._base.estimator import Estimator, atomic, require_fit, store_parameters, thread_limit
from steepest._base.fields import Fields, Part, optional, require
from steepest._base.kinds import COUNT, Choice, Instance, Integers, Numbers
from steepest._base.monitor import Monitor, divergence
from steepest._base.parameters import (
    check_choice,
    check_integer,
    check_number,
    check_positive,
    refusal,
)
from steepest._base.types import Block, Indices, Seed, aligned_zeros
from steepest._io.files import FilePath
from steepest.embedding._corpus import Corpus, SentencesLike
from steepest.embedding._sampling import alias_table, keep_table
from steepest.embedding._shuffling import Sentences, Shuffler, shuffling
from steepest.embedding._vectors import WordVectors

_RATES = {"cbow": 0.15, "skipgram": 0.025}
_WORD_LENGTH = 5  # characters, roughly
_COUNTING_THREADS = 4  # at most, as each fills a table of words of its own
_MAXIMA = {"vector_size": 10_000, "window": 10_000, "negative": 255, "epochs": 10**6}
_MAX_EXPONENT = 10
_DIVERGED_LOSS = 100  # for each target, where guessing costs log(2)


class Word2Vec(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Word vectors by CBOW or skip-gram, with negative sampling.

    Each epoch takes the sentences in a new random order, so a corpus may be sorted.
    Threads update the vectors without locks, so only one thread repeats a result exactly.

    Parameters
    ----------
    vector_size : int
        The number of dimensions.
    window : int
        Each word's context reaches a random distance, up to this, on either side.
    negative : int
        The number of noise words for each centre word.
    sample : float
        Words with more than about this share of the corpus are thinned out. 0 keeps them all.
    min_count : int
        Rarer words are dropped.
    epochs : int
        The number of passes over the corpus.
    method : {"cbow", "skipgram"}
        "cbow" predicts a word from the mean of its context's vectors, and "skipgram" from each
        context word separately.
    learning_rate : float or "auto"
        It falls evenly to ``min_learning_rate``. "auto" is 0.15 for CBOW and 0.025 for skip-gram.
    min_learning_rate : float
        The rate at the end of training.
    ns_exponent : float
        Noise words are drawn in proportion to this power of their counts.
    max_words : int, optional
        Keep only the most frequent words.
    split : {"spaces", "words"}
        How a string becomes words: as they stand between blanks, or in lower case and without
        punctuation. Lists of words are taken as they are.
    encoding : str
        Of a file.
    n_jobs : int, optional
        The number of threads.
    random_state : int, RandomState or None
        Seeds the first vectors and the draws of training.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    vectors_ : WordVectors
        The most frequent word is first.
    word_counts_ : ndarray
        How often each of those words occurs.
    loss_curve_ : list of float
        The mean loss of a prediction in each epoch.

    Examples
    --------
    >>> corpus = ["cats chase mice", "kittens chase mice", "rain wets roads"] * 300
    >>> model = Word2Vec(vector_size=8, sample=0, random_state=0).fit(corpus)
    >>> model.vectors_.most_similar("cats", n=1)[0][0]
    'kittens'
    """

    vector_size: int
    window: int
    negative: int
    sample: float
    min_count: int
    epochs: int
    method: str
    learning_rate: float | str
    min_learning_rate: float
    ns_exponent: float
    max_words: int | None
    split: str
    encoding: str
    n_jobs: int | None
    random_state: Seed
    verbose: bool

    _saved_fields: ClassVar[Fields] = {
        "vectors_": Instance(WordVectors),
        "_vocabulary": Part(Vocabulary, terms="terms.size"),
        "word_counts_": Integers("terms"),
        "_split": Choice("spaces", "words"),
        "_n_features_out": COUNT,
        "loss_curve_": optional(Numbers(None)),
    }

    def __init__(
        self,
        vector_size: int = 100,
        *,
        window: int = 5,
        negative: int = 5,
        sample: float = 1e-3,
        min_count: int = 5,
        epochs: int = 5,
        method: str = "cbow",
        learning_rate: float | str = "auto",
        min_learning_rate: float = 1e-4,
        ns_exponent: float = 0.75,
        max_words: int | None = None,
        split: str = "spaces",
        encoding: str = "utf-8-sig",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, corpus: SentencesLike | FilePath, y: object = None) -> Self:
        """Learn from lists of words, from strings, or from a file with one sentence a line.

        Parameters
        ----------
        corpus : iterable of str, iterable of lists of str, or path
            It is read twice.
        y : None
            Ignored.
        """
        self._check_parameters()
        key = random_key(self.random_state)
        with thread_limit(self.n_jobs), _naming_tokens():
            sentences = Corpus(corpus, self.split, self.encoding)
            self._vocabulary, self.word_counts_ = self._count(sentences)
            training = self._initialize(key)
            with shuffling(int(self.word_counts_.sum()), key) as shuffler:
                self._encode(sentences, shuffler)
                self.loss_curve_ = self._train(shuffler, training)
        inputs = training.inputs[:, : self.vector_size]
        del training
        self.vectors_ = WordVectors(self._vocabulary.terms.strings(), inputs)
        self._split = self.split
        self._n_features_out = self.vector_size
        return self

    def transform(self, corpus: SentencesLike) -> Block:
        """Return the mean vector of each sentence's known words, or zeros if it has none.

        Parameters
        ----------
        corpus : iterable of str, or of lists of str
            The sentences, as strings or as lists of words.

        Returns
        -------
        ndarray of shape (n_sentences, vector_size)
            A vector for each sentence.
        """
        require_fit(self, "vectors_")
        if isinstance(corpus, str | os.PathLike):
            raise refusal("corpus", "a list of sentences here", corpus)
        sentences = Corpus(corpus, self._split, self.encoding, once=True)
        with thread_limit(self.n_jobs), _naming_tokens():
            starts, words = text.number_terms(
                sentences.analyzer, sentences.rows(), self._vocabulary
            )
        lengths = np.diff(starts)
        shares = np.repeat(1 / np.maximum(lengths, 1).astype(np.float32), lengths)
        means = sp.csr_array((shares, words, starts), shape=(len(lengths), len(self.vectors_)))
        return np.asarray(means @ self.vectors_.matrix)

    def _check_parameters(self) -> None:
        for name, most in _MAXIMA.items():
            check_integer(name, getattr(self, name), 1, most)
        check_integer("min_count", self.min_count, 0)
        check_number("sample", self.sample, 0, 1)
        check_number("ns_exponent", self.ns_exponent, -_MAX_EXPONENT, _MAX_EXPONENT, "[]")
        check_choice("split", self.split, ["spaces", "words"])
        check_number("min_learning_rate", self.min_learning_rate, 0, self._first_rate(), "[]")
        if self.max_words is not None:
            check_integer("max_words", self.max_words)
        try:
            codecs.lookup(self.encoding)
        except (LookupError, TypeError):
            raise refusal("encoding", "the name of an encoding", self.encoding) from None

    def _first_rate(self) -> float:
        default = _RATES[check_choice("method", self.method, _RATES)]
        if isinstance(self.learning_rate, str) and self.learning_rate == "auto":
            return default
        return check_positive("learning_rate", self.learning_rate)

    def _count(self, corpus: Corpus) -> tuple[Vocabulary, Indices]:
        with (
            thread_limit(min(thread_count(), _COUNTING_THREADS)),
            Monitor(self.verbose, "counting", "lines") as monitor,
        ):
            lines = monitor.over(corpus.sentences())
            tally = text.count_terms(corpus.analyzer, lines, rows=False, totals=True)
        if not len(tally.totals):
            raise ValueError("corpus holds no words.")
        order = np.argsort(-tally.totals, kind="stable")[: self.max_words]
        order = order[tally.totals[order] >= self.min_count]
        if len(order) < 2:
            raise ValueError(
                f"corpus has {len(order)} words that occur min_count={self.min_count} times, and "
                "training needs two. Lower min_count, or add text."
            )
        return Vocabulary(Terms(*tally.terms).take(order)), tally.totals[order]

    def _initialize(self, key: int) -> kernels.Training:
        counts = self.word_counts_
        size = int(self.vector_size)
        padded_size = math.ceil(size / kernels.PAD) * kernels.PAD
        inputs = aligned_zeros((len(counts), padded_size), np.float32)
        np.random.default_rng(key).random(dtype=np.float32, out=inputs)
        inputs -= 0.5
        inputs *= 2 / size
        inputs[:, size:] = 0
        rate = self._first_rate()
        n_steps = float(counts.sum()) * self.epochs
        return kernels.Training(
            inputs=inputs,
            outputs=aligned_zeros((len(counts), padded_size), np.float32),
            skipgram=self.method == "skipgram",
            window=self.window,
            negative=self.negative,
            keep=keep_table(counts, self.sample),
            noise=alias_table(counts ** float(self.ns_exponent)),
            key=key,
            first_rate=rate,
            slope=(rate - self.min_learning_rate) / n_steps,
            last_rate=self.min_learning_rate,
        )

    def _encode(self, corpus: Corpus, shuffler: Shuffler) -> None:
        """Give the shuffler each sentence, as the numbers of its words."""
        expected = int(self.word_counts_.sum())
        with Monitor(self.verbose, "shuffling", "words", total=expected) as monitor:
            for texts in corpus.batches(_WORD_LENGTH * shuffler.bucket_words):
                batch = Sentences(*text.number_terms(corpus.analyzer, texts, self._vocabulary))
                shuffler.add(batch)
                monitor.advance(len(batch.words))
        if 2 * shuffler.n_words < expected:
            raise ValueError(
                f"corpus gave {expected:,} words at first, but {shuffler.n_words:,} the second "
                "time. It must start anew each time that it is read."
            )

    def _train(self, shuffler: Shuffler, training: kernels.Training) -> list[float]:
        total = shuffler.n_words * self.epochs
        with Monitor(self.verbose, "training", "words", total=total) as monitor:
            for epoch in range(self.epochs):
                monitor.record(self._run_epoch(shuffler, training, epoch, monitor))
        return monitor.history

    def _run_epoch(
        self, shuffler: Shuffler, training: kernels.Training, epoch: int, monitor: Monitor
    ) -> float:
        """Return the mean loss of a prediction."""
        position = epoch * int(self.word_counts_.sum())
        loss = 0.0
        n_predictions = 0
        for starts, words in shuffler.epoch():
            more_loss, more_predictions = kernels.train_sentences(training, position, starts, words)
            position += len(words)
            loss += more_loss
            n_predictions += more_predictions
            n_targets = (self.negative + 1) * n_predictions
            if not loss <= _DIVERGED_LOSS * n_targets:
                raise divergence(
                    "The loss",
                    "it is far above that of a guess",
                    f"Lower learning_rate from {training.first_rate:g}.",
                    f"in epoch {epoch + 1}",
                )
            monitor.advance(len(words))
        if n_predictions == 0 and epoch == 0:
            raise ValueError(
                "corpus has no sentence in which two words are left to train on. Pass whole "
                "sentences, or for a tiny corpus set sample=0 and lower min_count."
            )
        return loss / n_predictions if n_predictions else math.nan

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    def _check_fields(self) -> None:
        shape = (len(self.word_counts_), self._n_features_out)
        require(self.vectors_.matrix.shape == shape, "vectors_ and the vocabulary")


@contextmanager
def _naming_tokens() -> Iterator[None]:
    try:
        yield
    except TypeError as error:
        if "gives a token" not in str(error):
            raise
        raise ValueError(f"corpus: {error}") from None
