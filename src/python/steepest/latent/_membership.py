"""Mixed membership for tables of answers."""

import reprlib
from collections.abc import Hashable
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from steepest._base.draws import draw_from_rows, generator_for, normalized, random_source
from steepest._base.estimator import Estimator, atomic, require_fit, store_parameters
from steepest._base.fields import FEATURES, Fields, optional, require
from steepest._base.kinds import COUNT, DATA, FLAG, NUMBER, Count, Items, Numbers, Tuple
from steepest._base.parameters import check_integer
from steepest._base.types import Block, Csr, Indices, Seed, Vector
from steepest._validation.data import naming, require_dense
from steepest._validation.labels import is_missing
from steepest.latent._admixture import Admixture, Inferred, Posterior, check_prior
from steepest.latent._em import Limits, run_em

Answers: TypeAlias = NDArray[np.object_]

_MAX_PROFILES = 1000
_MISSING = -1  # the code of a missing answer


class GradeOfMembership(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Each row of a table is partly of several profiles, and each answer comes from one of those.

    An answer is any hashable value. None, NaN, pandas' NA and "" are missing.

    Parameters
    ----------
    n_components : int
        The number of profiles.
    membership_prior : float, optional
        The Dirichlet prior of a row's memberships; by default 1 / n_components.
    profile_prior : float
        The Dirichlet prior of a profile's answers to a question.
    max_iter : int
        The most iterations of a run.
    n_init : int
        The run that ends with the highest bound is kept.
    tol : float
        Variational EM stops when an iteration adds less to the bound, for each row.
    random_state : int or RandomState, optional
        Seeds the fit, and the samples.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    categories_ : list of lists
        Each question's answers.
    profiles_ : list of ndarray
        For each question, every profile's chance of each answer.
    history_ : list of float
        The bound for each row, before each iteration.

    Examples
    --------
    >>> table = [["yes", "tea", "early"], ["no", "coffee", "late"]] * 20
    >>> model = GradeOfMembership(2, random_state=0).fit(table)
    >>> model.impute([["no", None, "late"]]).tolist()
    [['no', 'coffee', 'late']]
    """

    n_components: int
    membership_prior: float | None
    profile_prior: float
    max_iter: int
    tol: float
    n_init: int
    random_state: Seed
    verbose: bool

    _saved_fields: ClassVar[Fields] = {
        **FEATURES,
        "components_": Numbers("components", "answers"),
        "_n_features_out": Count("components"),
        "categories_": Items(Items(DATA), "features"),
        "_priors": Tuple(NUMBER, NUMBER),
        "converged_": optional(FLAG),
        "n_iter_": optional(COUNT),
        "history_": optional(Numbers(None)),
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        membership_prior: float | None = None,
        profile_prior: float = 1.0,
        max_iter: int = 300,
        tol: float = 1e-4,
        n_init: int = 3,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the profiles.

        Parameters
        ----------
        X : table of shape (n_samples, n_questions)
            Answers, some of which may be missing.
        y : None
            Ignored.
        """
        k = check_integer("n_components", self.n_components, 1, _MAX_PROFILES)
        source = random_source(self.random_state)
        alpha = 1 / k if self.membership_prior is None else self.membership_prior
        self._priors = (
            check_prior("membership_prior", alpha),
            check_prior("profile_prior", self.profile_prior),
        )
        table = self._table(X, reset=True)
        self.categories_ = [_categories(j, column) for j, column in enumerate(table.T)]
        answers = self._indicators(table)
        admixture = self._admixture()

        def start() -> Posterior:
            # Ones, give or take a half.
            noise = source.gamma(4, 0.25, (k, answers.shape[1]))
            return Posterior(1 + answers.sum(axis=0) / k * noise)

        def step(posterior: Posterior) -> tuple[Posterior, float]:
            posterior, bound = admixture.step(answers, posterior)
            return posterior, bound / len(table)

        best = run_em(start, step, Limits(self.n_init, self.max_iter, self.tol), self.verbose)
        self.components_ = best.parameters.components
        self._n_features_out = k
        self.history_ = best.history
        self.converged_ = best.converged
        self.n_iter_ = len(best.history)
        return self

    @property
    def profiles_(self) -> list[Block]:
        """For each question, every profile's chance of each answer."""
        require_fit(self, "components_")
        parts = np.split(self.components_, self._first_columns()[1:], axis=1)
        return [normalized(part) for part in parts]

    def _first_columns(self) -> Indices:
        """Return where each question's answers start among all answers."""
        return np.cumsum([0, *map(len, self.categories_[:-1])])

    def _admixture(self) -> Admixture:
        return Admixture(*self._priors, groups=self._first_columns())

    def _table(self, X: ArrayLike, *, reset: bool) -> Answers:
        require_dense(X)
        # Row by row, so that a column of integers with gaps keeps its type.
        table = np.array(X.rows() if hasattr(X, "rows") else X, dtype=object)
        if table.ndim != 2 or table.size == 0:
            raise ValueError(f"X must have rows of equally many answers, not shape {table.shape}.")
        with naming("X"):
            validate_data(
                self, X if hasattr(X, "columns") else table, reset=reset, skip_check_array=True
            )
        return table

    def _indicators(self, table: Answers) -> Csr:
        codes = np.column_stack(
            [_codes(j, column, self.categories_[j]) for j, column in enumerate(table.T)]
        )
        given = codes != _MISSING
        starts = np.r_[0, np.cumsum(given.sum(axis=1))]
        columns = (codes + self._first_columns())[given]
        shape = (len(table), sum(map(len, self.categories_)))
        return sp.csr_array((np.ones(len(columns)), columns, starts), shape=shape)

    def _infer(self, X: ArrayLike) -> Inferred:
        require_fit(self, "components_")
        admixture = self._admixture()
        answers = self._indicators(self._table(X, reset=False))
        return admixture.infer(answers, admixture.expected_logs(self.components_))

    def transform(self, X: ArrayLike) -> Block:
        """Return each row's grades of membership, which sum to 1.

        Parameters
        ----------
        X : table of shape (n_samples, n_questions)
            Answers, some of which may be missing.
        """
        return normalized(self._infer(X).mixtures)

    def score_samples(self, X: ArrayLike) -> Vector:
        """Return a lower bound on the log chance of each row's answers.

        Parameters
        ----------
        X : table of shape (n_samples, n_questions)
            Answers, some of which may be missing.
        """
        return self._infer(X).bounds

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Return the mean of `score_samples`.

        Parameters
        ----------
        X : table of shape (n_samples, n_questions)
            Answers, some of which may be missing.
        y : None
            Ignored.
        """
        return float(self.score_samples(X).mean())

    def impute(self, X: ArrayLike) -> Answers:
        """Return the table, with each missing answer filled in by the likeliest.

        Parameters
        ----------
        X : table of shape (n_samples, n_questions)
            Answers, some of which may be missing.
        """
        grades = self.transform(X)
        table = self._table(X, reset=False)
        for j, profile in enumerate(self.profiles_):
            categories = self.categories_[j]
            missing = _codes(j, table[:, j], categories) == _MISSING
            likeliest = (grades[missing] @ profile).argmax(axis=1)
            table[missing, j] = np.fromiter(categories, object)[likeliest]
        return table

    def sample(self, n_samples: int = 1, *, random_state: Seed = None) -> tuple[Answers, Block]:
        """Return a table of random answers, and its rows' grades of membership.

        Parameters
        ----------
        n_samples : int
            How many to draw.
        random_state : int or RandomState, optional
            By default, the model's own.

        Returns
        -------
        X : ndarray of objects, of shape (n_samples, n_questions)
            Each row's answer to each question.
        grades : ndarray of shape (n_samples, n_components)
            Each profile's share in each row.
        """
        profiles = self.profiles_
        generator = generator_for(self, random_state)
        prior = np.full(len(self.components_), self._admixture().alpha)
        grades = generator.dirichlet(prior, check_integer("n_samples", n_samples))
        columns = []
        for categories, profile in zip(self.categories_, profiles, strict=True):
            chosen_profiles = draw_from_rows(grades, np.arange(n_samples), generator)
            codes = draw_from_rows(profile, chosen_profiles, generator)
            columns.append(np.fromiter(categories, object)[codes])
        return np.column_stack(columns), grades

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.allow_nan = True
        return tags

    def _check_fields(self) -> None:
        n_answers = sum(map(len, self.categories_))
        require(np.shape(self.components_)[1] == n_answers, "components_ and categories_")


def _distinct(j: int, column: Answers) -> list[Hashable]:
    try:
        values = dict.fromkeys(column.tolist())
        return [value for value in values if not is_missing(value) and value != ""]
    except TypeError as error:
        raise ValueError(f"X: column {j} holds a value that is no answer ({error}).") from None


def _categories(j: int, column: Answers) -> list[Hashable]:
    found: list[Any] = _distinct(j, column)
    if not found:
        raise ValueError(f"X: column {j} has no answers. Drop it.")
    try:
        return sorted(found)
    except TypeError:
        return sorted(found, key=repr)


def _codes(j: int, column: Answers, categories: list[Hashable]) -> Indices:
    numbers = {category: i for i, category in enumerate(categories)}
    unknown = [value for value in _distinct(j, column) if value not in numbers]
    if unknown:
        raise ValueError(
            f"X: column {j} holds {reprlib.repr(unknown[0])}, which the fit did not see."
        )
    return np.array([numbers.get(value, _MISSING) for value in column.tolist()])
