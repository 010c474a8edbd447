"""Linear models, on dense or sparse data."""

from steepest.linear._lasso.estimators import ElasticNet, Lasso
from steepest.linear._lasso.search import ElasticNetCV, LassoCV
from steepest.linear._logistic.estimator import LogisticRegression
from steepest.linear._logistic.search import LogisticRegressionCV
from steepest.linear._model import LinearModel
from steepest.linear._penalties.base import Penalty
from steepest.linear._ridge import LinearRegression, Ridge
from steepest.linear._ridge_classifier import RidgeClassifier
from steepest.linear._ridge_cv import RidgeClassifierCV, RidgeCV
from steepest.linear._sgd.estimators import SGDClassifier, SGDRegressor
from steepest.linear._svm import LinearSVC

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LinearModel",
    "LinearRegression",
    "LinearSVC",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Penalty",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "RidgeClassifierCV",
    "SGDClassifier",
    "SGDRegressor",
]
