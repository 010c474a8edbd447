"""The choice of ridge's penalty on held-out rows, for the regressor and the classifier."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV

from steepest._backends.random import random_permutation
from steepest._base.estimator import atomic
from steepest._base.fields import Fields, optional
from steepest._base.kinds import NUMBER, TEXT, AnyShape, Either, Numbers
from steepest._base.monitor import Monitor
from steepest._base.parameters import check_choice, check_flag, check_numbers
from steepest._base.types import AnyArray, Block, Floats, Matrix, MatrixLike, Vector
from steepest._base.warn import warn
from steepest._validation.splits import check_scoring, checked_splits, first_copies
from steepest.linear._base import Scoring, Splitter
from steepest.linear._heldout import fold_predictions, leave_one_out_errors
from steepest.linear._problem import Solution
from steepest.linear._ridge import SquaredLossModel
from steepest.linear._ridge_fit import DEFAULTS, checked_centred, solve_ridge
from steepest.linear._routing import Metadata, RoutesMetadata
from steepest.linear._solvers.squares.conditioning import with_huge_columns_shrunk
from steepest.linear._solvers.squares.direct import solve_directly
from steepest.linear._solvers.squares.form import LeastSquares, least_squares
from steepest.linear._solvers.squares.solvers import AFFORDABLE_SIDE
from steepest.linear._solvers.squares.tall import summed_problem

# The folds that replace leave-one-out where it would cost too much.
_N_FOLDS = 5


def _fold_errors(problem: LeastSquares, targets: Block, alphas: Vector, monitor: Monitor) -> Floats:
    """Return the weighted held-out error for each alpha, row and target, from shuffled folds."""
    # Copies of a row stay together: one in training would flatter a small penalty.
    distinct, groups = np.unique(first_copies(problem.matrix.X, targets), return_inverse=True)
    folds = random_permutation(0, 0, len(distinct))[groups] % _N_FOLDS
    splits = [
        (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(_N_FOLDS)
    ]
    errors = np.empty((len(alphas), *targets.shape))
    for rows, predictions in fold_predictions(problem, targets, alphas, splits, monitor):
        errors[:, rows] = problem.roots[rows] * (targets[rows] - predictions)
    return errors


class RidgeSearch(RoutesMetadata, SquaredLossModel):
    alphas: ArrayLike
    scoring: Scoring
    cv: int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]] | None
    gcv_mode: str | None
    store_cv_results: bool
    alpha_per_target: bool
    verbose: bool

    _saved_fields: ClassVar[Fields] = {
        "alpha_": optional(Either(NUMBER, Numbers("scores"))),
        "alphas_": optional(Numbers("alphas")),
        "best_score_": optional(Either(NUMBER, Numbers("scores"))),
        "cv_method_": optional(TEXT),
        "cv_scores_": optional(Either(Numbers("alphas"), Numbers("alphas", "scores"))),
        "cv_results_": optional(AnyShape()),
    }

    # The scorer of a fold, if ``scoring`` is None.
    _fold_scoring: ClassVar[str]

    @abstractmethod
    def _single_model(self) -> BaseEstimator:
        """Return the model with one alpha, of which this is the search."""

    @abstractmethod
    def _stand_in(self) -> BaseEstimator:
        """Return a model for a scorer, which takes scores that are already made as its X."""

    def _truth(self, y: Floats) -> AnyArray:
        """Return what the splitter and the scorer get as y, given the targets."""
        return y

    @atomic
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: object,
    ) -> Self:
        """Choose alpha, then fit all the rows with it.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to learn from.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The numbers to predict or, for a classifier, the labels.
        sample_weight : array-like of shape (n_rows,), optional
            How many copies of each row to count.
        groups : array-like of shape (n_rows,), optional
            The group of each row, for the splitter.
        **params : dict
            What the splitter or the scorer requests, if scikit-learn's metadata routing is on.
        """
        alphas = self._check_parameters(groups)
        X, y, weights = self._check_data(X, y, sample_weight)
        if len(y) < 2:
            raise ValueError("X has 1 sample, and holding out needs at least 2.")
        if sample_weight is not None or getattr(self, "class_weight", None) is not None:
            params["sample_weight"] = weights
        if groups is not None:
            params["groups"] = groups
        metadata = self._route("fit", **params)
        targets = y.reshape(len(y), -1)
        problem = self._problem(X, targets, weights)
        self.cv_method_ = "folds"
        with Monitor(self.verbose, "choosing alpha", "steps") as monitor:
            if self.cv is None:
                scores = self._score_every_row(problem, y, alphas, metadata, monitor)
            elif callable(self.scoring):
                scores = self._score_models(X, y, alphas, params)
            else:
                scores = self._score_folds(problem, y, alphas, metadata, monitor)
        self._choose(alphas, scores)
        self._keep(self._refit(problem, targets), X.dtype, y.ndim)
        return self

    def _check_parameters(self, groups: ArrayLike | None) -> Vector:
        check_choice("gcv_mode", self.gcv_mode, (None, "auto", "svd", "eigen"))
        for name in ("store_cv_results", "alpha_per_target"):
            if check_flag(name, getattr(self, name)) and self.cv is not None:
                raise ValueError(f"{name}=True needs cv=None.")
        if groups is not None and self.cv is None:
            raise ValueError("groups needs a splitter that takes them as cv, such as GroupKFold.")
        check_scoring(self.scoring)
        return check_numbers("alphas", self.alphas, "()" if self.cv is None else "[)")

    def _problem(self, X: Matrix, targets: Block, weights: Vector) -> LeastSquares:
        centre = self.fit_intercept
        if X.shape[1] <= AFFORDABLE_SIDE and (found := summed_problem(X, targets, weights, centre)):
            return found
        return least_squares(checked_centred(X, weights, centre), targets, weights)

    def _choose(self, alphas: Vector, scores: Floats) -> None:
        is_missing = np.isnan(scores)
        if is_missing.all(axis=0).any():
            warn(
                "scoring gave NaN for every alpha, so the first is taken. "
                "Does cv hold out too few rows?",
                UserWarning,
            )
        best = np.where(is_missing, -np.inf, scores).argmax(axis=0)
        self.alphas_ = alphas
        self.cv_scores_ = scores
        self.best_score_ = np.fmax.reduce(scores)
        self.alpha_ = alphas[best] if scores.ndim == 2 else float(alphas[best])

    def _refit(self, problem: LeastSquares, targets: Block) -> Solution:
        chosen = np.full(targets.shape[1], self.alpha_)
        if problem.column_gram or problem.row_gram:
            return problem.source.unscaled(solve_directly(problem, chosen, try_cholesky=True))
        matrix, weights = problem.matrix, problem.weights
        return solve_ridge(matrix, targets, weights, chosen, DEFAULTS, verbose=self.verbose)

    def _score_every_row(
        self, problem: LeastSquares, y: Floats, alphas: Vector, metadata: Metadata, monitor: Monitor
    ) -> Floats:
        """Hold each row out once, and score all the predictions together."""
        targets = y.reshape(len(y), -1)
        dtype = problem.matrix.dtype
        problem, _ = with_huge_columns_shrunk(problem, alphas.max())
        if min(problem.matrix.shape) <= AFFORDABLE_SIDE:
            self.cv_method_ = "leave-one-out"
            errors = leave_one_out_errors(problem, alphas, quick=self.gcv_mode != "svd")
        else:
            errors = _fold_errors(problem, targets, alphas, monitor)
        separate = self.alpha_per_target and targets.shape[1] > 1
        if self.scoring is None:
            results = np.square(errors, out=errors)
            scores = -results.mean(axis=1 if separate else (1, 2))
        else:
            results = targets - errors / np.where(problem.roots > 0, problem.roots, np.inf)
            if separate:
                columns = zip(np.moveaxis(results, 2, 0), targets.T, strict=True)
                scores = np.transpose(
                    [self._score_alphas(*pair, metadata.scorer) for pair in columns]
                )
            else:
                scores = self._score_alphas(results, self._truth(y), metadata.scorer)
        if self.store_cv_results:
            results = np.moveaxis(results, 0, 2).reshape(*y.shape, len(alphas))
            self.cv_results_ = results.astype(dtype)
        return scores

    def _score_models(
        self, X: Matrix, y: Floats, alphas: Vector, params: dict[str, object]
    ) -> Vector:
        """A user's scorer may look at the model or at X, so it gets real ones."""
        model = self._single_model()
        if get_config()["enable_metadata_routing"]:
            model.set_fit_request(sample_weight=True)
        search = GridSearchCV(
            model,
            {"alpha": alphas},
            scoring=self.scoring,
            cv=self.cv,
            refit=False,
            error_score="raise",
        )
        return search.fit(X, self._truth(y), **params).cv_results_["mean_test_score"]

    def _score_folds(
        self, problem: LeastSquares, y: Floats, alphas: Vector, metadata: Metadata, monitor: Monitor
    ) -> Vector:
        """Return the mean of the folds' scores."""
        X, truth = problem.matrix.X, self._truth(y)
        splits = checked_splits(
            self.cv, X, truth, classifier=is_classifier(self), **metadata.splitter
        )
        problem, _ = with_huge_columns_shrunk(problem, alphas.max())
        held_out = fold_predictions(problem, y.reshape(len(y), -1), alphas, splits, monitor)
        scores = [
            self._score_alphas(predictions, truth[rows], metadata.scorer_on(rows, len(y)))
            for rows, predictions in held_out
            if problem.weights[rows].any()
        ]
        if not scores:
            raise ValueError("cv holds out no row with a positive sample_weight.")
        return np.mean(scores, axis=0)

    def _score_alphas(
        self, predictions: Floats, truth: AnyArray, arguments: dict[str, object]
    ) -> Vector:
        scorer = get_scorer(self.scoring or self._fold_scoring)
        stand_in = self._stand_in()
        if truth.ndim == 1 and predictions.shape[2:] == (1,):
            predictions = predictions[:, :, 0]
        return np.array([scorer(stand_in, own, truth, **arguments) for own in predictions])
