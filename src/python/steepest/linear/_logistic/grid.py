"""The penalties that a cross-validated logistic regression tries, and its choice among them."""

from numbers import Integral
from typing import NamedTuple, Self

import numpy as np

from steepest._base.monitor import Monitor
from steepest._base.parameters import check_integer, check_numbers
from steepest._base.types import Block, Floats, Indices, Vector
from steepest._linalg.centred import CentredMatrix, centred
from steepest.linear._logistic.estimator import is_placeholder
from steepest.linear._logistic.task import LogisticTask, penalty_of
from steepest.linear._problem import Solution
from steepest.linear._solvers.base import Settings

# A count of penalties spans the powers of ten up to this one, on both sides of 1.
_MAX_EXPONENT = 4
_DEFAULT_COUNT = 10
_MAX_COUNT = 10_000
# Each fold copies its rows from a dense matrix up to this size, and so never reads the others.
_MAX_COPIED_ENTRIES = 2**22


def model_of(fit: Solution) -> Block:
    return np.column_stack([fit.coef, fit.intercept])


def _inverse(values: Vector) -> Vector:
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / values


def _is_default(values: object) -> bool:
    is_default_count = isinstance(values, Integral) and values == _DEFAULT_COUNT
    return values is None or is_default_count or is_placeholder(values)


def _checked(name: str, values: object, first_exponent: int, ends: str) -> Vector:
    if not isinstance(values, Integral):
        return check_numbers(name, values, ends)
    count = check_integer(name, values, high=_MAX_COUNT)
    return np.logspace(first_exponent, -first_exponent, count)


class Strengths(NamedTuple):
    """The penalty's strengths, as the user gave them: alphas, or else their inverses."""

    values: Vector
    are_alphas: bool

    @classmethod
    def checked(cls, alphas: object, Cs: object) -> Self:
        if not _is_default(Cs):
            if not _is_default(alphas):
                raise ValueError("Set alphas or Cs, not both: alphas are 1 / Cs.")
            return cls(_checked("Cs", Cs, -_MAX_EXPONENT, "(]"), False)
        if alphas is None:
            return cls(_checked("Cs", _DEFAULT_COUNT, -_MAX_EXPONENT, "(]"), False)
        return cls(_checked("alphas", alphas, _MAX_EXPONENT, "[)"), True)

    @property
    def alphas(self) -> Vector:
        return self.values if self.are_alphas else _inverse(self.values)

    @property
    def Cs(self) -> Vector:
        return _inverse(self.values) if self.are_alphas else self.values

    def mean_at(self, places: Indices) -> Self:
        return self._replace(values=np.array([_mean(self.values[places])]))


def _mean(values: Vector) -> float:
    """The mean of equal values is exactly theirs."""
    return float(values[0] if (values == values[0]).all() else values.mean())


def _next_start(
    path: list[tuple[float, Solution]], alpha: float, is_smooth: bool
) -> Solution | None:
    """Guess the model at ``alpha`` from the last two fits, whose penalties were stronger.

    Under a weak, smooth penalty the model is nearly linear in alpha.
    """
    if len(path) < 2 or not is_smooth:
        return path[-1][1] if path else None
    (earlier_alpha, earlier), (last_alpha, last) = path
    if not last_alpha - alpha < earlier_alpha - last_alpha:
        return last
    share = (last_alpha - alpha) / (earlier_alpha - last_alpha)
    return Solution(
        last.coef + share * (last.coef - earlier.coef),
        last.intercept + share * (last.intercept - earlier.intercept),
    )


class Choice(NamedTuple):
    alpha: float
    C: float
    l1_ratio: float
    model: Block  # the mean of the folds' models, with the intercepts in its last column


class Grid(NamedTuple):
    strengths: Strengths
    ratios: Vector
    settings: Settings

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.ratios), len(self.strengths.values)

    def solve(
        self, task: LogisticTask, matrix: CentredMatrix, monitor: Monitor, out: Floats
    ) -> list[Solution]:
        """Write the model of each penalty to ``out``. Return the fits, without coefficients."""
        alphas = self.strengths.alphas
        fits = {}
        for row, ratio in enumerate(self.ratios.tolist()):
            path: list[tuple[float, Solution]] = []
            for place in np.argsort(-alphas).tolist():
                alpha = float(alphas[place])
                start = _next_start(path, alpha, is_smooth=ratio == 0)
                fit = task.solve(matrix, penalty_of(alpha, ratio), self.settings, start, Monitor())
                path = [*path[-1:], (alpha, fit)]
                out[row, place] = model_of(fit)
                fits[row, place] = fit._replace(coef=np.empty((0, 0)))
                monitor.advance()
        return [fits[place] for place in sorted(fits)]

    def choose(self, scores: Floats, paths: Floats, jointly: bool) -> Choice:
        """Return the best penalty, the first of equals, or else the mean of each fold's best."""
        folds = np.flatnonzero(~np.isnan(scores).all(axis=(1, 2)))
        if not folds.size:
            raise ValueError("scoring gave NaN in every fold. Does cv hold out too few rows?")
        by_setting = scores[folds].swapaxes(1, 2).reshape(len(folds), -1)
        by_setting = np.nan_to_num(by_setting, nan=-np.inf, neginf=-np.inf)
        if jointly:
            best = np.full(len(folds), by_setting.sum(axis=0).argmax())
        else:
            best = by_setting.argmax(axis=1)
        places, ratio_places = np.divmod(best, len(self.ratios))
        strength = self.strengths.mean_at(places)
        model = paths[folds, ratio_places, places].mean(axis=0)
        ratio = _mean(self.ratios[ratio_places])
        return Choice(strength.alphas.item(), strength.Cs.item(), ratio, model)


def fold_rows(matrix: CentredMatrix, weights: Vector) -> tuple[CentredMatrix, Indices | slice]:
    """Return the matrix on which to solve a fold with these weights, and the rows that it has."""
    if matrix.is_sparse or matrix.n_entries > _MAX_COPIED_ENTRIES:
        return matrix, slice(None)
    kept = np.flatnonzero(weights)
    rows = np.ascontiguousarray(matrix.X[kept])
    return centred(rows, centre=matrix.is_centred, means=matrix.means), kept
