"""Latent Dirichlet allocation."""

from collections.abc import Hashable
from typing import ClassVar, Self

import numpy as np
from scipy.special import digamma
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from steepest._base.blocks import row_blocks
from steepest._base.draws import generator_for, normalized, random_source
from steepest._base.entries import row_of_entries
from steepest._base.estimator import Estimator, atomic, require_fit, store_parameters, thread_limit
from steepest._base.fields import FEATURES, Absent, Field, Fields, optional
from steepest._base.kinds import COUNT, NUMBER, TEXT, Count, Numbers
from steepest._base.parameters import (
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_positive,
)
from steepest._base.types import Block, Csr, Indices, MatrixLike, Seed, Vector
from steepest.latent import _corpus, _gibbs
from steepest.latent._admixture import Admixture, Inferred, Posterior, check_prior
from steepest.latent._em import Limits, run_em
from steepest.latent._moment_starts import topics_by_moments
from steepest.latent._threads import SPECIAL_FUNCTIONS, map_blocks, take_rows

_SWEEPS = 150
_PASSES = 10
_MAX_TOPICS = 10**5
_MAX_TOP_WORDS = 1000
_BLOCK_ENTRIES = 1 << 18
_BLENDED_ENTRIES = 1 << 16  # in a block of an online step
# A sweep costs a step for each token, and a variational pass for each distinct word of a document.
# So "auto" samples only up to so many tokens for each of the latter, and so many more.
_MOST_REPEATS = 20
_SPARE_TOKENS = 10**5
_MOST_LOG_PERPLEXITY = 700  # whose exponential is still finite
_REFINEMENTS = 3  # variational updates of the sampler's mixtures, for `bound_`


class LatentDirichletAllocation(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Topics, from a matrix with a row of word counts for each document.

    Parameters
    ----------
    n_components : int
        The number of topics.
    doc_topic_prior, topic_word_prior : float, optional
        The Dirichlet priors of a document's mixture and of a topic; by default 1 / n_components.
    learning_method : {"auto", "gibbs", "batch", "online"}
        "auto" is collapsed Gibbs sampling for whole counts, and else batch variational inference.
    max_iter : int, optional
        By default 150 sweeps of the sampler, or 10 variational passes.
    init : {"random", "moments"}
        "moments" starts from a decomposition of the words' third moment.
    learning_decay, learning_offset : float
        Online step t has the size ``(learning_offset + t) ** -learning_decay``.
    batch_size : int
        The documents in an online step.
    total_samples : float
        The size of the corpus, for `partial_fit`.
    evaluate_every : int
        If positive, the passes between checks of ``perp_tol``.
    perp_tol : float
        The passes stop when the bound's perplexity changes by less.
    mean_change_tol : float
        A document's updates stop when its mixture changes by less.
    max_doc_update_iter : int
        The most updates of a document's mixture.
    n_jobs : int, optional
        The most threads to use.
    random_state : int or RandomState, optional
        Seeds the fit, and the samples.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    components_ : ndarray
        Each topic's expected count of each word, plus ``topic_word_prior_``.
    bound_ : float
        After `fit`, the training words' perplexity by the variational bound, as in scikit-learn.
    learning_method_ : str
        The method that ran.
    history_ : list of float
        The variational bound before each pass, or the log joint after every tenth sweep.

    Examples
    --------
    >>> counts = [[9, 8, 0, 0], [0, 0, 7, 9]] * 5
    >>> model = LatentDirichletAllocation(2, random_state=0).fit(counts)
    >>> sorted(model.top_words(["cat", "dog", "sea", "sun"], n=2))
    [['cat', 'dog'], ['sun', 'sea']]
    """

    n_components: int
    doc_topic_prior: float | None
    topic_word_prior: float | None
    learning_method: str
    learning_decay: float
    learning_offset: float
    max_iter: int | None
    batch_size: int
    evaluate_every: int
    total_samples: float
    perp_tol: float
    mean_change_tol: float
    max_doc_update_iter: int
    init: str
    n_jobs: int | None
    verbose: int
    random_state: Seed
    history_: list[float]

    _saved_fields: ClassVar[Fields] = {
        **FEATURES,
        "components_": Numbers("components", "features"),
        "_n_features_out": Count("components"),
        "doc_topic_prior_": NUMBER,
        "topic_word_prior_": NUMBER,
        "n_batch_iter_": COUNT,
        "learning_method_": TEXT,
        "n_iter_": optional(COUNT),
        "bound_": Field(NUMBER, optional=True, default=Absent.UNSET),
        "history_": optional(Numbers(None)),
    }

    def __init__(
        self,
        n_components: int = 10,
        *,
        doc_topic_prior: float | None = None,
        topic_word_prior: float | None = None,
        learning_method: str = "auto",
        learning_decay: float = 0.7,
        learning_offset: float = 10.0,
        max_iter: int | None = None,
        batch_size: int = 128,
        evaluate_every: int = -1,
        total_samples: float = 1e6,
        perp_tol: float = 0.1,
        mean_change_tol: float = 1e-3,
        max_doc_update_iter: int = 100,
        init: str = "random",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Find the topics.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_documents, n_words)
            Counts of words.
        y : None
            Ignored.
        """
        counts = _corpus.check_counts(self, X, reset=True)
        self._reset(counts)
        source = random_source(self.random_state)
        self.learning_method_ = self._method_for(counts)
        sampling = self.learning_method_ == "gibbs"
        if self.max_iter is None:
            self.n_iter_ = _SWEEPS if sampling else _PASSES
        else:
            self.n_iter_ = check_integer("max_iter", self.max_iter, 0)
        with thread_limit(self.n_jobs):
            if sampling:
                self._run_sweeps(counts, source)
            else:
                self._run_passes(counts, source)
        return self

    def _method_for(self, X: Csr) -> str:
        if self.learning_method != "auto":
            return self.learning_method
        cheap = 0 < X.data.sum() <= min(_MOST_REPEATS * X.nnz + _SPARE_TOKENS, _corpus.MAX_TOKENS)
        return "gibbs" if cheap and _corpus.is_whole(X) and self.evaluate_every <= 0 else "batch"

    @atomic
    def partial_fit(self, X: MatrixLike, y: object = None) -> Self:
        """Take online variational steps, as if X came from ``total_samples`` documents.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_documents, n_words)
            Counts of words.
        y : None
            Ignored.
        """
        first = not hasattr(self, "components_")
        counts = _corpus.check_counts(self, X, reset=first)
        self._check_parameters()
        with thread_limit(self.n_jobs):
            if first:
                self._reset(counts)
                self.components_ = self._first_parameters(counts, random_source(self.random_state))
                self.n_iter_ = 0
                self.history_ = []
            self.learning_method_ = "online"
            self.components_, _ = self._online_pass(counts, self.components_, self.total_samples)
        return self

    def _check_parameters(self) -> None:
        check_choice("learning_method", self.learning_method, ["auto", "gibbs", "batch", "online"])
        check_choice("init", self.init, ["random", "moments"])
        check_number("learning_decay", self.learning_decay, 0, 1, "[]")
        check_number("learning_offset", self.learning_offset, 1)
        check_integer("batch_size", self.batch_size)
        check_integer("evaluate_every", self.evaluate_every, -(2**62))
        check_integer("max_doc_update_iter", self.max_doc_update_iter, 0)
        check_positive("total_samples", self.total_samples)
        check_number("perp_tol", self.perp_tol)
        check_number("mean_change_tol", self.mean_change_tol)

    def _reset(self, X: Csr) -> None:
        self._check_parameters()
        max_topics = min(_MAX_TOPICS, _corpus.MAX_COUNTS // max(X.shape))
        n_topics = check_integer("n_components", self.n_components, 1, max_topics)

        def prior(name: str) -> float:
            value = getattr(self, name)
            return 1 / n_topics if value is None else check_prior(name, value)

        self.doc_topic_prior_ = prior("doc_topic_prior")
        self.topic_word_prior_ = prior("topic_word_prior")
        self.n_batch_iter_ = 1
        self._n_features_out = n_topics

    def _admixture(self) -> Admixture:
        priors = self.doc_topic_prior_, self.topic_word_prior_
        return Admixture(*priors, np.array([0]), self.mean_change_tol, self.max_doc_update_iter)

    def _start(self, X: Csr, source: np.random.RandomState) -> Block | None:
        if self.init == "random" or X.nnz == 0:
            return None
        return topics_by_moments(X, self.n_components, self.doc_topic_prior_, source)

    def _first_parameters(self, X: Csr, source: np.random.RandomState) -> Block:
        topics = self._start(X, source)
        if topics is None:
            # Ones, give or take a tenth.
            return source.gamma(100, 0.01, (self.n_components, X.shape[1]))
        return 1 + topics * X.sum() / len(topics)

    def _run_sweeps(self, X: Csr, source: np.random.RandomState) -> None:
        if self.evaluate_every > 0:
            raise ValueError("evaluate_every does not go with learning_method='gibbs'.")
        priors = self.doc_topic_prior_, self.topic_word_prior_
        start = self._start(X, source)
        sampler = _gibbs.first_sampler(X, self.n_components, *priors, start, source)
        counts, self.history_ = _gibbs.sample_topics(sampler, self.n_iter_, self.verbose)
        self.components_ = counts + self.topic_word_prior_
        in_documents = take_rows(sampler.state.document_counts, sampler.document_rows)
        mixtures = in_documents[:, : self.n_components] + self.doc_topic_prior_
        self._set_bound(X, self._admixture()._replace(max_iter=_REFINEMENTS), mixtures)

    def _run_passes(self, X: Csr, source: np.random.RandomState) -> None:
        admixture = self._admixture()
        period = self.evaluate_every
        n_tokens = X.data.sum()

        def start() -> Posterior:
            return Posterior(self._first_parameters(X, source))

        def step(posterior: Posterior) -> tuple[Posterior, float]:
            if self.learning_method_ == "batch":
                self.n_batch_iter_ += 1
                return admixture.step(X, posterior)
            parameters, bound = self._online_pass(X, posterior.components, X.shape[0])
            penalty = admixture.divergence(parameters, admixture.expected_logs(parameters))
            return Posterior(parameters), bound - penalty

        def settled(history: list[float]) -> bool:
            if period <= 0 or len(history) % period or len(history) < 2 * period:
                return False
            now, before = history[-1], history[-1 - period]
            change = _perplexity_of(now, n_tokens) - _perplexity_of(before, n_tokens)
            return bool(abs(change) < self.perp_tol)

        limits = Limits(1, self.n_iter_, self.perp_tol if period > 0 else None)
        estimate = run_em(start, step, limits, self.verbose, settled)
        self.components_ = estimate.parameters.components
        self.history_ = estimate.history
        self.n_iter_ = len(estimate.history)
        self._set_bound(X, admixture, estimate.parameters.mixtures)

    def _set_bound(self, X: Csr, admixture: Admixture, mixtures: Block | None) -> None:
        logs = admixture.expected_logs(self.components_)
        of_documents = admixture.infer(X, logs, mixtures).bounds.sum()
        bound = of_documents - admixture.divergence(self.components_, logs)
        self.bound_ = _perplexity_of(bound, X.data.sum())

    def _online_pass(self, X: Csr, parameters: Block, n_documents: float) -> tuple[Block, float]:
        """Stochastic variational inference (Hoffman, Blei and Bach, 2010)."""
        admixture = self._admixture()
        parameters = parameters.copy()
        bound = 0.0
        for rows in row_blocks(X.shape[0], 1, entries=self.batch_size):
            words, batch = _corpus.used_words(X if X.shape[0] <= self.batch_size else X[rows])
            inferred = admixture.infer(batch, _expected_logs(parameters, words), with_counts=True)
            rate = (self.learning_offset + self.n_batch_iter_) ** -self.learning_decay
            scale = n_documents / batch.shape[0]
            _blend(parameters, rate, admixture.eta, words, scale, inferred.counts)
            bound += inferred.bounds.sum()
            self.n_batch_iter_ += 1
        return parameters, bound

    @property
    def exp_dirichlet_component_(self) -> Block:
        """The exponential of each topic's expected log chance of each word."""
        require_fit(self, "components_")
        return np.exp(self._admixture().expected_logs(self.components_))

    def _checked(self, X: MatrixLike) -> Csr:
        require_fit(self, "components_")
        return _corpus.check_counts(self, X, reset=False)

    def _infer(self, X: Csr, *, plain: bool) -> Inferred:
        words, X = _corpus.used_words(X)
        topics = self.components_
        if plain or self.learning_method_ == "gibbs":
            logs = np.log(topics[:, words] / topics.sum(axis=1, keepdims=True))
        else:
            logs = _expected_logs(topics, words)
        with thread_limit(self.n_jobs):
            return self._admixture().infer(X, logs, plain=plain)

    def transform(self, X: MatrixLike, *, normalize: bool = True) -> Block:
        """Return each document's shares of the topics, or the parameters of their Dirichlet.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_documents, n_words)
            Counts of words.
        normalize : bool
            Whether each document's row sums to 1.
        """
        counts = self._checked(X)
        mixtures = self._infer(counts, plain=self.learning_method_ == "gibbs").mixtures
        return normalized(mixtures) if check_flag("normalize", normalize) else mixtures

    def fit_transform(self, X: MatrixLike, y: object = None, *, normalize: bool = True) -> Block:
        """Find the topics, and return each document's shares of them.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_documents, n_words)
            Counts of words.
        y : None
            Ignored.
        normalize : bool
            Whether each document's row sums to 1.
        """
        return self.fit(X).transform(X, normalize=normalize)

    def score(self, X: MatrixLike, y: object = None) -> float:
        """Return a lower bound on the log chance of the documents, given the topics.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_documents, n_words)
            Counts of words.
        y : None
            Ignored.
        """
        return float(self._infer(self._checked(X), plain=False).bounds.sum())

    def perplexity(self, X: MatrixLike, sub_sampling: bool = False) -> float:
        """Fit each document's mixture to half of its words, and return the others' perplexity.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_documents, n_words)
            Counts of words.
        sub_sampling : bool
            Whether X stands for ``total_samples`` documents. A figure for each word is the same
            either way.
        """
        check_flag("sub_sampling", sub_sampling)
        seen, held = _corpus.halves(self._checked(X))
        if not held.data.any():
            raise ValueError("X has no document with more than one word, so none can be held out.")
        mixtures = normalized(self._infer(seen, plain=True).mixtures)
        word_chances = normalized(self.components_).T.copy()
        entry_rows = row_of_entries(held.indptr)
        log_chance = 0.0
        for part in row_blocks(held.nnz, word_chances.shape[1], entries=_BLOCK_ENTRIES):
            documents, words = entry_rows[part], held.indices[part]
            chances = np.einsum("ik,ik->i", mixtures[documents], word_chances[words])
            log_chance += (held.data[part] * np.log(chances)).sum()
        return float(np.exp(-log_chance / held.sum()))

    def top_words(
        self, vocabulary: _corpus.Vocabulary | None = None, n: int = 10
    ) -> list[list[Hashable]]:
        """Return each topic's likeliest words.

        Parameters
        ----------
        vocabulary : vectoriser, dict or list, optional
            A fitted vectoriser, each word's column, or each column's word.
        n : int
            The top words of each topic.
        """
        require_fit(self, "components_")
        return _corpus.top_words(self, vocabulary, n)

    def coherence(self, X: MatrixLike, n: int = 10, measure: str = "npmi") -> Vector:
        """Return how often each topic's top n words share documents: higher is better.

        "npmi" is normalised pointwise mutual information, from -1 to 1. "umass" is the mean log
        share of a likelier word's documents that hold the other (Mimno et al., 2011).

        Parameters
        ----------
        X : array or sparse matrix of shape (n_documents, n_words)
            Counts of words.
        n : int
            The top words of each topic.
        measure : {"npmi", "umass"}
            Which of the two measures to compute.
        """
        counts = self._checked(X)
        measure = check_choice("measure", measure, ["npmi", "umass"])
        tops = _corpus.top_columns(self.components_, check_integer("n", n, 2, _MAX_TOP_WORDS))
        return _corpus.coherence(counts, tops, measure)

    def sample(
        self, n_samples: int = 1, length: int = 100, *, random_state: Seed = None
    ) -> tuple[Csr, Block]:
        """Return the word counts of random documents, and their mixtures of topics.

        Parameters
        ----------
        n_samples : int
            How many to draw.
        length : int
            The words in each document.
        random_state : int or RandomState, optional
            By default, the model's own.

        Returns
        -------
        counts : sparse array of shape (n_samples, n_words)
            How often each word occurs in each document.
        mixtures : ndarray of shape (n_samples, n_components)
            Each topic's share in each document.
        """
        require_fit(self, "components_")
        generator = generator_for(self, random_state)
        prior = np.full(len(self.components_), self.doc_topic_prior_)
        mixtures = generator.dirichlet(prior, check_integer("n_samples", n_samples))
        return _corpus.draw_documents(self.components_, mixtures, length, generator), mixtures

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags


def _expected_logs(topics: Block, words: Indices | slice) -> Block:
    """Return the expected log chances of some words, from each topic's Dirichlet parameters."""
    n_words = topics[0, words].size
    logs = np.empty((len(topics), n_words))

    def fill(rows: slice) -> None:
        totals = topics[rows].sum(axis=1, keepdims=True)
        logs[rows] = digamma(topics[rows, words]) - digamma(totals)

    map_blocks(fill, len(topics), n_words, SPECIAL_FUNCTIONS)
    return logs


def _blend(
    topics: Block, rate: float, prior: float, words: Indices | slice, scale: float, counts: Block
) -> None:
    """Move the topics in place toward the prior plus ``scale`` times some words' counts."""

    def move(rows: slice) -> None:
        some = topics[rows]
        some *= 1 - rate
        some += rate * prior
        some[:, words] += rate * scale * counts[:, rows].T

    map_blocks(move, *topics.shape, _BLENDED_ENTRIES)


def _perplexity_of(bound: float, n_tokens: float) -> float:
    if n_tokens == 0:
        return 1.0
    return float(np.exp(min(-bound / n_tokens, _MOST_LOG_PERPLEXITY)))
