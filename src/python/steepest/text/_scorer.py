"""Text in, score out."""

import itertools
from collections.abc import Iterable
from operator import itemgetter
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import metadata_routing

from steepest._checks import check_integer, check_positive, refusal
from steepest._estimator import atomic, forget_fit, random_key, require_fit
from steepest._inputs import check_sample_weight, check_targets
from steepest._progress import progress_bar
from steepest._types import Csr, Vector
from steepest.kernels import text as kernels
from steepest.kernels.sparse import pack, score_rows
from steepest.kernels.text import Rows, Terms, Vocabulary, Weighting
from steepest.linear._problem import ScaledPattern
from steepest.linear._solve import Settings, solve
from steepest.text._census import NO_TERMS
from steepest.text._emphasis import Corpus, squared_emphasis
from steepest.text._recipe import Recipe, check_ngram_range
from steepest.text._search import search_alpha
from steepest.text._texts import Source
from steepest.text._vectorizer import FLOATS, to_matrix

_SOURCE = Source()
# Words that start alike share what is learnt of them, which helps most where texts are few.
_STEMS = (4, 6)


def _spreads(shares: Vector, emphasis: Vector) -> Vector:
    """The standard deviation of each term's presence, over the length of a typical text."""
    length = np.sqrt(np.einsum("i,i,i", shares, emphasis, emphasis))
    return (np.sqrt(shares * np.abs(1 - shares)) / length).astype(np.float32)


def check_score_range(low: float, high: float) -> tuple[float, float]:
    if not 0 < high - low < 1e150:
        wanted = "two different values" if low == high else "a range below 1e150"
        raise ValueError(f"scores run from {low:g} to {high:g}. Learning needs {wanted}.")
    return low, high


class ReviewModel(BaseEstimator):
    """The parameters of the models that take reviews."""

    __metadata_request__fit = dict.fromkeys(["texts"], metadata_routing.UNUSED)
    __metadata_request__predict = dict.fromkeys(["texts"], metadata_routing.UNUSED)

    def __init__(
        self,
        ngram_range: tuple[int, int] = (1, 2),
        alpha: float | str = "auto",
        *,
        stop_words: Any = None,
        tokenizer: Any = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.ngram_range = ngram_range
        self.alpha = alpha
        self.stop_words = stop_words
        self.tokenizer = tokenizer
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags


class ReviewScorer(RegressorMixin, ReviewModel):
    """Learn to predict a review's score, on any scale, from its text.

    This is ridge regression on the words and phrases that a text holds. A term is emphasised if
    it is rare, and if it leans to high or to low scores. Words also count by their first four and
    six letters, so that a word that was never seen may still have a score.

    Parameters
    ----------
    ngram_range : (int, int)
        The fewest and the most words in a term. A term longer than the fewest must occur in two
        texts.
    alpha : "auto" or float
        The penalty. "auto" takes the one with the least error over five folds, and widens its
        search while the best lies at an end. It searches on at most 30,000 of the texts.
    stop_words : "english", list of str or None
    tokenizer : callable or None
        Cuts a text into words. Languages that are written without spaces need one.
    random_state : int, RandomState or None
        Decides the folds.
    verbose : bool
        Show progress bars.

    Attributes
    ----------
    alpha_, intercept_ : float
    score_range_ : (float, float)
        The lowest and highest training scores.
    alphas_, cv_errors_ : ndarray
        If alpha is "auto": the alphas tried, and the held-out mean squared error of each.
    cv_predictions_ : ndarray
        If alpha is "auto": the held-out prediction for each training text of positive weight,
        or NaN if the search left it out.

    Examples
    --------
    >>> texts = ["a great film", "great acting", "a dull film", "dull acting"]
    >>> model = ReviewScorer().fit(texts, [5, 5, 1, 1])
    >>> bool(model.predict(["great fun"])[0] > 4)
    True
    >>> highest, lowest = model.top_words(1)
    >>> highest[0][0], lowest[0][0]
    ('great', 'dull')
    """

    __metadata_request__fit = dict.fromkeys(["scores"], metadata_routing.UNUSED)

    @atomic
    def fit(self, texts: Iterable[Any], scores: Any, sample_weight: Any = None) -> Self:
        """Learn from any iterable of texts, and their scores. A weight counts copies of a text."""
        forget_fit(self)
        if isinstance(self.alpha, str) and self.alpha != "auto":
            raise refusal("alpha", "'auto' or a positive number", self.alpha)
        alpha = None if isinstance(self.alpha, str) else check_positive("alpha", self.alpha)
        key = random_key(self.random_state)
        self._recipe = Recipe(
            dict.fromkeys(Recipe.OPTIONS)
            | {name: getattr(self, name) for name in ("ngram_range", "stop_words", "tokenizer")}
            | {"analyzer": "word", "lowercase": True, "token_pattern": r"\w+"}
            | {"stem_lengths": _STEMS if check_ngram_range(self.ngram_range)[0] == 1 else ()}
        )
        terms, presence, is_minor, scores, weights = self._read(texts, scores, sample_weight)
        low, high = self.score_range_ = check_score_range(float(scores.min()), float(scores.max()))
        corpus = Corpus(presence, is_minor, (scores - low) / (high - low), weights)
        with progress_bar(self.verbose, "learning", "steps") as bar:
            if alpha is None:
                search = search_alpha(corpus, key, bar)
                self.alphas_, self.cv_errors_ = search.alphas, search.errors * (high - low) ** 2
                self.cv_predictions_ = np.full(len(scores), np.nan)
                self.cv_predictions_[search.rows] = low + search.predictions * (high - low)
            self.alpha_ = alpha or float(search.alphas[search.errors.argmin()])
        self._solve(corpus, terms, key)
        return self

    def _read(
        self, texts: Any, scores: Any, sample_weight: Any
    ) -> tuple[Terms, Csr, Vector, Vector, Vector]:
        """Return the term of each column, and the arguments of a `Corpus`."""
        analyzer = self._recipe.analyzer
        total = len(texts) if isinstance(texts, list) else None
        items = self._recipe.read("texts", texts, _SOURCE)
        with progress_bar(self.verbose, "reading", "texts", iterable=items, total=total) as items:
            tally = kernels.count_terms(analyzer, items, rows=True, totals=False)
        if tally.n_texts == 0:
            raise ValueError("texts holds no texts. Is it an iterator that was already read?")
        scores = check_targets(scores, tally.n_texts, several=False, name="scores", other="texts")
        weights = check_sample_weight(sample_weight, tally.n_texts, other="texts")
        terms = Terms(*tally.terms)
        if terms.size == 0:
            raise ValueError(NO_TERMS.format(name="texts"))
        is_minor = terms.count_spaces() >= analyzer.min_n
        kept = np.flatnonzero(~is_minor | (tally.text_counts > 1 / weights.max()))
        # In order of frequency, the products' loops over each term's texts are easy to predict.
        kept = kept[
            np.argsort(tally.text_counts[kept].clip(0, 255).astype(np.uint8), kind="stable")
        ]
        columns = np.full(terms.size, -1, np.int32)
        columns[kept] = np.arange(len(kept))
        terms, is_minor = terms.take(kept), is_minor[kept]
        rows = tally.take_matrix(columns, np.dtype(bool))
        presence = to_matrix(rows, len(kept), np.dtype(bool), sp.csr_array)
        if not weights.all():
            presence, scores, weights = (
                presence[weights > 0],
                scores[weights > 0],
                weights[weights > 0],
            )
        return terms, presence, is_minor, scores, weights

    def _solve(self, corpus: Corpus, terms: Terms, key: int) -> None:
        X, weights = corpus.presence, corpus.weights
        packed = pack(X)
        emphasis = np.sqrt(squared_emphasis(corpus, weights[:, None], packed.multiply_transposed))
        if not (known := emphasis[:, 0] > 0).any():
            raise ValueError(NO_TERMS.format(name="texts"))
        self._vocabulary = Vocabulary(terms if known.all() else terms.take(np.flatnonzero(known)))
        self._emphasis = emphasis[known, 0]
        shares = packed.multiply_transposed(weights[:, None] / weights.sum())[known, 0]
        self._spreads = _spreads(shares, self._emphasis)
        lengths = np.sqrt(packed.multiply(emphasis**2)[:, 0])
        inverses = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
        problem = ScaledPattern(X, packed, inverses, emphasis[:, 0], corpus.scores, weights)
        settings = Settings(tol=1e-3, verbose=self.verbose, key=key)
        found = solve(problem, np.array([self.alpha_]), settings)
        coef, intercept = problem.model(found.solution, np.float64)
        low, high = self.score_range_
        self.intercept_ = low + (high - low) * float(intercept[0])
        self._coef = (high - low) * coef[:, known]

    def _features(self, name: str, texts: Any) -> Rows:
        require_fit(self, "intercept_")
        items = self._recipe.read(name, texts, _SOURCE)
        rows = kernels.count_known(self._recipe.analyzer, items, self._vocabulary, FLOATS[0])
        rows[2].fill(1)
        kernels.weigh_counts(rows, Weighting(False, None, self._emphasis, 2))
        return rows

    def predict(self, texts: Iterable[Any]) -> Vector:
        """Return a score for each text, within the range of the training scores."""
        scores = score_rows(*self._features("texts", texts), self._coef)[:, 0]
        if not len(scores):
            raise ValueError("texts holds no texts. Is it an iterator that was already read?")
        low, high = self.score_range_
        return np.minimum(np.maximum(scores + self.intercept_, low), high)

    def explain(self, text: str) -> list[tuple[str, float]]:
        """Return the text's known terms and what each adds to its score, the largest first.

        With ``intercept_``, the contributions sum to the score before it is clipped.
        """
        if not isinstance(text, str):
            raise refusal("text", "one string", text)
        _, columns, values = self._features("text", [text])
        terms = self._vocabulary.terms.strings(columns)
        parts = dict(zip(terms, (values * self._coef[0, columns]).tolist(), strict=True))
        analyzer = self._recipe.analyzer._replace(min_n=1, max_n=1, stem_lengths=())
        words = Terms(
            *kernels.count_terms(
                analyzer, self._recipe.read("text", [text], _SOURCE), rows=False, totals=False
            ).terms
        ).strings()
        for length in self._recipe.analyzer.stem_lengths:
            for stem, group in itertools.groupby(words, itemgetter(slice(length))):
                if len(stem) == length and (part := parts.pop(stem + " ", None)) is not None:
                    family = list(group)
                    for word in family:
                        parts[word] = parts.get(word, 0) + part / len(family)
        return sorted(parts.items(), key=lambda pair: -abs(pair[1]))

    def top_words(self, n: int = 10) -> tuple[list[tuple[str, float]], list[tuple[str, float]]]:
        """Return the n terms of highest weight and the n of lowest, each with its weight.

        A weight is standardised: what the term, with its stems, adds to a text of typical length,
        times the standard deviation of its presence. So a rare term does not rank on one review.
        """
        require_fit(self, "intercept_")
        n = check_integer("n", n, 0)
        terms, weights = self._vocabulary.terms, self._coef[0] * self._emphasis
        listed = np.arange(terms.size)
        if self._recipe.analyzer.stem_lengths:
            words = np.flatnonzero(terms.count_spaces() == 0)
            analyzer = self._recipe.analyzer._replace(unit="token", lowercase=False)
            texts = ([word] for word in terms.take(words).strings())
            indptr, columns, counts = kernels.count_known(
                analyzer, texts, self._vocabulary, FLOATS[0]
            )
            weights[words] = score_rows(indptr, columns, counts, weights[None])[:, 0]
            listed = np.flatnonzero(terms.utf8[terms.starts[1:] - 1] != ord(" "))
        weights *= self._spreads
        highest, lowest = (
            listed[np.argsort(sign * weights[listed], kind="stable")[:n]] for sign in (-1, 1)
        )
        return (
            list(zip(terms.strings(highest), weights[highest].tolist(), strict=True)),
            list(zip(terms.strings(lowest), weights[lowest].tolist(), strict=True)),
        )
