"""Logistic regression with its penalty chosen by cross-validation."""

import copy
import inspect
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import __version__ as sklearn_version
from sklearn.metrics import get_scorer

from steepest._base.estimator import atomic, store_parameters, thread_limit
from steepest._base.fields import Absent, Field, Fields, optional
from steepest._base.kinds import NUMBER, TEXT, AnyShape, Either, Instance, Numbers
from steepest._base.monitor import Monitor
from steepest._base.parameters import check_flag, check_numbers, refusal
from steepest._base.types import Block, Floats, Indices, Labels, Matrix, MatrixLike, Seed, Vector
from steepest._linalg.centred import CentredMatrix
from steepest._validation.splits import check_scoring, checked_splits
from steepest.linear._base import ClassWeight, Scoring, Splitter
from steepest.linear._logistic.estimator import LogisticModel, LogisticRegression, is_placeholder
from steepest.linear._logistic.grid import Grid, Strengths, fold_rows, model_of
from steepest.linear._logistic.task import penalty_of
from steepest.linear._problem import Solution
from steepest.linear._routing import Metadata, RoutesMetadata

_SKLEARN_HAS_OLDER_SHAPES = tuple(map(int, sklearn_version.split(".")[:2])) < (1, 10)


class _Data(NamedTuple):
    X: Matrix
    matrix: CentredMatrix
    codes: Indices
    weights: Vector  # without those of the classes
    metadata: Metadata


class LogisticRegressionCV(RoutesMetadata, LogisticModel):
    """`LogisticRegression` with the strength, and share of L1, that score best on held-out rows.

    Parameters
    ----------
    alphas, Cs : int or array of float
        The strengths to try, or their inverses. Set only one of them. An integer means that many
        from 1e-4 to 1e4, evenly in the logarithm, and the strongest first.
    l1_ratios : array of float or None
        The shares of L1 to try. By default only 0.
    cv : int, splitter, iterable of splits or None
        By default five stratified folds.
    scoring : str, callable or None
        By default accuracy. `score` uses it too.
    refit : bool
        Fit all the rows with the best penalty. If False, average each fold's best model instead.
    use_legacy_attributes : bool or None
        None follows the installed scikit-learn: it is True before 1.10, unless ``alphas`` is
        given. If True, the attributes have older shapes:
        ``C_`` and ``l1_ratio_`` repeat for each row of ``coef_``, and ``scores_`` and
        ``coefs_paths_`` are dicts by class, whose axes are fold, C and any ``l1_ratios``.
    penalty, fit_intercept, dual, solver, tol, max_iter : object
        As in `LogisticRegression`.
    class_weight, n_jobs, verbose, intercept_scaling, random_state : object
        As in `LogisticRegression`.

    Attributes
    ----------
    classes_, coef_, intercept_ : ndarray
        As in `LogisticRegression`.
    alphas_, Cs_, l1_ratios_ : ndarray
        The values tried.
    alpha_, C_, l1_ratio_ : float
        Those chosen.
    solver_ : str
        What ran last.
    scores_, n_iter_ : ndarray of shape (folds, l1_ratios, alphas)
        The held-out score of each fit of the search, and the steps that it took.
    coefs_paths_ : ndarray of shape (folds, l1_ratios, alphas, rows of coef_, columns)
        Each fold's models. The intercept, if there is one, is the last column.

    Examples
    --------
    >>> X, y = [[x] for x in range(20)], [0] * 10 + [1] * 10
    >>> model = LogisticRegressionCV(alphas=[1000, 1], scoring="neg_log_loss").fit(X, y)
    >>> model.alpha_
    1.0
    """

    alphas: int | ArrayLike | None
    Cs: int | ArrayLike
    l1_ratios: ArrayLike | None
    cv: int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]] | None
    scoring: Scoring
    refit: bool
    use_legacy_attributes: bool | None

    _scores_by_scoring = True
    _saved_fields: ClassVar[Fields] = {
        "alpha_": Field(NUMBER, optional=True, default=Absent.UNSET),
        "alphas_": Field(Numbers(None), optional=True, default=Absent.UNSET),
        "solver_": Field(TEXT, optional=True, default=Absent.UNSET),
        "C_": optional(Either(NUMBER, Numbers("scores"))),
        "l1_ratio_": optional(Either(NUMBER, Numbers("scores"))),
        "Cs_": optional(Numbers(None)),
        "l1_ratios_": optional(Numbers(None)),
        "n_iter_": optional(AnyShape()),
        "scores_": optional(Instance(np.ndarray, dict)),
        "coefs_paths_": optional(Instance(np.ndarray, dict)),
    }

    def __init__(
        self,
        *,
        alphas: int | ArrayLike | None = None,
        Cs: int | ArrayLike = 10,
        l1_ratios: ArrayLike | None = None,
        fit_intercept: bool = True,
        cv: int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]] | None = None,
        dual: bool = False,
        penalty: str = "auto",
        scoring: Scoring = None,
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Seed = None,
        use_legacy_attributes: bool | None = None,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: object,
    ) -> Self:
        """Choose the penalty, then fit with it. ``groups`` goes to the splitter.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to learn from.
        y : array-like of shape (n_rows,)
            The label of each row.
        sample_weight : array-like of shape (n_rows,), optional
            How many copies of each row to count.
        groups : array-like of shape (n_rows,), optional
            The group of each row, for the splitter.
        **params : object
            What the splitter or the scorer requests, under scikit-learn's metadata routing.
        """
        grid = self._grid()
        self._scorer()
        legacy = self._has_older_shapes()
        refit = check_flag("refit", self.refit)
        with thread_limit(self.n_jobs):
            X, codes, weights = self._check_data(X, y, sample_weight)
            given = None if sample_weight is None else weights
            metadata = self._route("fit", sample_weight=given, groups=groups, **params)
            whole = self._task(codes, self._row_weights(codes, weights))
            matrix = whole.matrix_of(X)
            data = _Data(X, matrix, codes, weights, metadata)
            self.scores_, models, fits = self._search(grid, data, whole.n_scores)
            self._keep_search(grid, models, fits)
            choice = grid.choose(self.scores_, models, jointly=refit)
            self.alpha_, self.C_, self.l1_ratio_, model = choice
            if refit:
                start = Solution(model[:, :-1], model[:, -1])
                penalty = penalty_of(choice.alpha, choice.l1_ratio)
                fits.append(whole.solve(matrix, penalty, grid.settings, start, Monitor()))
                model = model_of(fits[-1])
        self._keep(np.ascontiguousarray(model[:, :-1]), model[:, -1], self._coef_dtype(X))
        self.solver_ = fits[-1].solver
        if legacy:
            self._take_older_shapes(has_ratios=not _is_unset(self.l1_ratios))
        self._warn_unless_converged(fits)
        return self

    def _search(
        self, grid: Grid, data: _Data, n_scores: int
    ) -> tuple[Floats, Floats, list[Solution]]:
        """Return the score, the model and the fit of each fold and penalty."""
        X, matrix, codes, weights, metadata = data
        labels = self.classes_[codes]
        splits = list(checked_splits(self.cv, X, labels, classifier=True, **metadata.splitter))
        scores = np.full((len(splits), *grid.shape), np.nan)
        models = np.empty((*scores.shape, n_scores, X.shape[1] + 1), self._coef_dtype(X))
        fits = []
        with Monitor(self.verbose, "choosing C", "fits", total=scores.size) as monitor:
            for fold, (train, test) in enumerate(splits):
                fold_weights = self._fold_weights(codes, weights, train)
                fold_matrix, rows = fold_rows(matrix, fold_weights)
                task = self._task(codes[rows], fold_weights[rows])
                fits += grid.solve(task, fold_matrix, monitor, models[fold])
                if weights[test].any():
                    given = metadata.scorer_on(test, len(codes))
                    scores[fold] = self._score_models(models[fold], X[test], labels[test], given)
        return scores, models, fits

    def _keep_search(self, grid: Grid, models: Floats, fits: list[Solution]) -> None:
        self.alphas_ = grid.strengths.alphas
        self.Cs_ = grid.strengths.Cs
        self.l1_ratios_ = grid.ratios
        self.n_iter_ = np.reshape([fit.n_iter for fit in fits], self.scores_.shape)
        self.coefs_paths_ = models if self.fit_intercept else models[..., :-1]

    def score(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: object
    ) -> float:
        """Return the score by ``scoring``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to score, with the columns of the fit.
        y : array-like of shape (n_rows,)
            The true label of each row.
        sample_weight : array-like of shape (n_rows,), optional
            How many copies of each row to count.
        **params : object
            What the scorer requests, under scikit-learn's metadata routing.
        """
        metadata = self._route("score", sample_weight=sample_weight, **params)
        return self._scorer()(self, X, y, **metadata.scorer)

    def _scorer(self) -> Callable[..., float]:
        return get_scorer("accuracy" if self._scores_by_accuracy() else check_scoring(self.scoring))

    def _scores_by_accuracy(self) -> bool:
        is_named = isinstance(self.scoring, str) and self.scoring == "accuracy"
        return is_named or _is_unset(self.scoring)

    def _has_older_shapes(self) -> bool:
        if _is_unset(self.use_legacy_attributes):
            return _SKLEARN_HAS_OLDER_SHAPES and self.alphas is None
        return check_flag("use_legacy_attributes", self.use_legacy_attributes)

    def _grid(self) -> Grid:
        if self.penalty is None:
            raise refusal("penalty", "one whose strength can be chosen", None)
        given = (
            [None]
            if _is_unset(self.l1_ratios)
            else check_numbers("l1_ratios", self.l1_ratios).tolist()
        )
        ratios = np.array([self._l1_ratio("l1_ratios", ratio) for ratio in given])
        return Grid(Strengths.checked(self.alphas, self.Cs), ratios, self._settings())

    def _fold_weights(self, codes: Indices, weights: Vector, train: Indices) -> Vector:
        """Held-out rows get no weight, so that all the folds can share one matrix."""
        own = weights * np.bincount(train, minlength=len(codes))
        if not own.any():
            raise ValueError("cv: a split has no training row with a positive sample_weight.")
        return self._row_weights(codes, own)

    def _fold_scorer(self, y: Labels) -> Callable[..., float]:
        """Tell a metric of classes that the fold lacks, and that the second of two is positive."""
        if self._scores_by_accuracy():
            return _accuracy
        scorer: Any = self._scorer()
        if not hasattr(scorer, "_score_func"):
            return scorer
        known = {}
        if len(np.unique(y)) < len(self.classes_):
            known["labels"] = self.classes_
        if len(self.classes_) == 2:
            known["pos_label"] = self.classes_.tolist()[1]
        taken = known.keys() & inspect.signature(scorer._score_func).parameters
        scorer = copy.copy(scorer)
        scorer._kwargs = {name: known[name] for name in taken} | scorer._kwargs
        return scorer

    def _score_models(
        self, models: Floats, X: Matrix, y: Labels, metadata: dict[str, object]
    ) -> Block:
        scorer = self._fold_scorer(y)
        judged = LogisticRegression(fit_intercept=self.fit_intercept)
        judged.classes_ = self.classes_
        judged.n_features_in_ = X.shape[1]
        n_ratios, n_alphas, *_ = models.shape
        scores = np.empty((n_ratios, n_alphas))
        for place in np.ndindex(scores.shape):
            model = models[place]
            judged.coef_ = model[:, :-1]
            judged.intercept_ = model[:, -1]
            scores[place] = scorer(judged, X, y, **metadata)
        return scores

    def _take_older_shapes(self, has_ratios: bool) -> None:
        def reordered(array: Floats) -> Floats:
            return array.swapaxes(1, 2) if has_ratios else array[:, 0]

        owners = self.classes_[-len(self.coef_) :]
        paths = reordered(self.coefs_paths_)
        older = {
            "C_": np.full(len(owners), self.C_),
            "l1_ratio_": np.full(len(owners), self.l1_ratio_),
            "scores_": dict.fromkeys(owners.tolist(), reordered(self.scores_)),
            "coefs_paths_": dict(zip(owners.tolist(), np.moveaxis(paths, -2, 0), strict=True)),
            "n_iter_": reordered(self.n_iter_)[None],
        }
        self.__dict__.update(older)


def _accuracy(
    model: LogisticRegression, X: Matrix, y: Labels, sample_weight: Vector | None = None
) -> float:
    """scikit-learn's scorer takes longer to check the labels than a small model takes to fit."""
    return float(np.average(model.predict(X) == y, weights=sample_weight))


def _is_unset(value: object) -> bool:
    return value is None or is_placeholder(value)
