"""Text in, score out."""

import os
from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import metadata_routing

from steepest._base.estimator import atomic, forget_fit, store_parameters
from steepest._base.fields import require
from steepest._base.parameters import check_integer
from steepest._base.types import Seed, Vector
from steepest._predictor import Scores, explanation
from steepest._predictor.explanation import Weighted
from steepest._predictor.ranking import Ranking
from steepest._predictor.reading import Tokenizer
from steepest.text._options import StopWords
from steepest.text._reviews import blend, inputs
from steepest.text._reviews.base import ReviewModel, StreamedModel
from steepest.text._reviews.inputs import Texts
from steepest.text._reviews.train_scores import train_scores


class Scorer(RegressorMixin, ReviewModel):
    @property
    def score_range_(self) -> tuple[float, float]:
        """The lowest and the highest training score, strays aside."""
        head = self._fitted.head
        assert isinstance(head, Scores)
        return head.low, head.high

    @property
    def intercept_(self) -> float:
        """The score of an empty text, from which an explanation counts."""
        return float(self._fitted.origins[0])

    def predict(self, texts: Texts) -> Vector:
        """Return a score for each text, within the range of the training scores.

        A text with no known term gets their mean.

        Parameters
        ----------
        texts : iterable of str, or a table of them
            The texts to make predictions for.
        """
        return self._apply(self._fitted.predict, texts)

    def explain(self, text: object) -> Weighted:
        """Return the text's known words and phrases, and what each adds, the largest first.

        With ``intercept_``, the contributions sum to the score before it is clipped.

        Parameters
        ----------
        text : str, or one row of a table of texts
            The text to explain.
        """
        return explanation.explain(self._fitted, self._one_text(text), 0)

    def top_words(self, n: int = 10) -> tuple[Weighted, Weighted]:
        """Return the n terms of highest weight and the n of lowest, each with its weight.

        A weight is standardised: what the term, with its parts, adds to a text of typical length,
        times the standard deviation of its presence. So a rare term does not rank on one review.

        Parameters
        ----------
        n : int
            The number of terms in each list.
        """
        n, ranking = check_integer("n", n, 0), Ranking(self._fitted)
        return ranking.highest(0, n), ranking.lowest(0, n)

    def _read_targets(self, y: object, name: str = "y") -> Vector:
        return inputs.read_scores(y, name)

    def _check_fields(self) -> None:
        require(isinstance(self._predictor.head, Scores), "the classes and a scorer")


class ReviewScorer(Scorer):
    """Learn to predict a review's score, on any scale, from its text.

    This is ridge regression on the words, phrases and parts of words that a text holds. A term is
    emphasised if it is rare, and if it leans to high or to low scores.

    Parameters
    ----------
    ngram_range : (int, int)
        The fewest and the most words in a term. A term longer than the fewest must occur in two
        distinct texts, unless the texts are very few and short.
    alpha : "auto" or float
        The penalty. "auto" takes the one with the least error on held-out texts.
    characters : "auto", bool or (int, int)
        Whether n-grams of characters between blanks are terms too. True takes 2 to 5 characters,
        and a pair gives other sizes, from 2 to 7. "auto" decides from the texts.
    encoder : str, path, object with ``transform``, or None
        A sentence encoder, or its name or folder. Its vectors are used beside the terms.
    stop_words : "english", list of str or None
        Words to leave out. "english" is a list of common English words.
    tokenizer : callable or None
        Cuts a text into words, in place of the model's own rule.
    random_state : int, RandomState or None
        Decides the folds.
    verbose : bool
        Show progress bars.

    Attributes
    ----------
    alpha_ : float
        The penalty that was used.
    encoder_weight_ : float
        The encoder's part in the outputs, from 0 to 0.9.
    characters_ : {"all", "unspaced", "none"}
        Which words gave n-grams. "unspaced" means those of scripts such as Chinese and Thai.
    intercept_ : float
        The score of an empty text, from which `explain` counts.
    score_range_ : (float, float)
        The lowest and highest training scores, strays aside.
    alphas_, cv_errors_ : ndarray
        If alpha is "auto": the alphas tried, and the held-out mean squared error of each.
    cv_predictions_ : ndarray
        If alpha is "auto": the held-out prediction for each training text of positive weight,
        or NaN if the search left it out or its score is a stray.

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

    def __init__(
        self,
        ngram_range: tuple[int, int] = (1, 2),
        alpha: float | str = "auto",
        *,
        characters: bool | str | tuple[int, int] = "auto",
        encoder: object = None,
        stop_words: StopWords = None,
        tokenizer: Tokenizer | None = None,
        random_state: Seed = 0,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, texts: Texts, scores: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from any iterable of texts, and their scores.

        A weight counts copies of a text. With ``alpha="auto"``, only the weights' ratios matter.
        A few scores far off the scale of the others are left out, with a warning.

        Parameters
        ----------
        texts : iterable of str, or a table of them
            The texts to learn from.
        scores : array-like of shape (n_texts,)
            The score of each text, on any scale.
        sample_weight : array-like of shape (n_texts,), optional
            How many copies of each text to count.
        """
        forget_fit(self)
        settings, batch = self._read_all(texts, scores, "scores", sample_weight)
        self._keep(blend.train_in_memory(train_scores, settings, batch))
        return self


class HashedReviewScorer(Scorer, StreamedModel):
    """`ReviewScorer` for more text than fits in memory.

    The texts are shuffled on disk by their hashes. The penalty and the terms' emphasis come from
    samples of the distinct texts. The weights come from every text.

    Parameters
    ----------
    ngram_range, alpha, characters, encoder, stop_words, tokenizer : object
        As in `ReviewScorer`.
    random_state, verbose : object
        As in `ReviewScorer`.
    n_features : int
        The most terms that are kept.
    max_iter : int
        The most passes over the disk.
    spool_folder : path, optional
        Where the texts wait. By default the system's folder for temporary files.

    Attributes
    ----------
    n_texts_ : int
        The number of texts read.
    alpha_, intercept_, score_range_ : object
        As in `ReviewScorer`.
    cv_predictions_, cv_targets_ : ndarray
        If alpha is "auto": the predictions for held-out texts, and their scores. Of a text
        with copies, that is the score of one taken at random.

    Examples
    --------
    >>> batches = [(["a great film", "great acting"], [5, 5]), (["a dull film", "dull"], [1, 1])]
    >>> model = HashedReviewScorer(n_features=2**12).fit_batches(batches)
    >>> bool(model.predict(["great fun"])[0] > 3)
    True
    """

    def __init__(
        self,
        ngram_range: tuple[int, int] = (1, 2),
        alpha: float | str = "auto",
        *,
        characters: bool | str | tuple[int, int] = "auto",
        encoder: object = None,
        stop_words: StopWords = None,
        tokenizer: Tokenizer | None = None,
        n_features: int = 2**21,
        max_iter: int = 10,
        spool_folder: str | os.PathLike[str] | None = None,
        random_state: Seed = 0,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())
