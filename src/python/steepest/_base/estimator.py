"""What every estimator shares."""

import functools
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar, cast

from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from steepest._base.config import MAX_THREADS, config_context, thread_count
from steepest._base.fields import declaration_of
from steepest._base.parameters import check_integer, refusal
from steepest._base.warn import warn

Method = TypeVar("Method", bound=Callable[..., object])

_parameter_names: dict[Callable[..., None], list[str]] = {}


class Estimator(BaseEstimator):
    """Reads its constructor's signature once, where scikit-learn does so in each ``get_params``."""

    @classmethod
    def _get_param_names(cls) -> list[str]:
        constructor = cls.__init__
        if constructor not in _parameter_names:
            _parameter_names[constructor] = super()._get_param_names()
        return list(_parameter_names[constructor])


def store_parameters(estimator: object, arguments: Mapping[str, object]) -> None:
    """Keep a constructor's ``locals()`` as attributes, unchanged, as scikit-learn requires."""
    vars(estimator).update((name, value) for name, value in arguments.items() if name != "self")


def atomic(fit: Method) -> Method:
    """Make a fit that fails, or is interrupted, leave the estimator as it was.

    The method must replace the fitted attributes that it changes, never write into them.
    """

    @functools.wraps(fit)
    def guarded(self: object, *args: object, **kwargs: object) -> object:
        before = self.__dict__.copy()
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    return cast(Method, guarded)


def forget_fit(estimator: object) -> None:
    """Remove the declared fields, so that none outlives its fit. A subclass's attributes stay."""
    attributes = vars(estimator)
    for name in declaration_of(type(estimator)).fields.keys() & attributes.keys():
        del attributes[name]


def require_fit(estimator: object, attribute: str) -> None:
    """A quicker ``check_is_fitted``, for calls that take microseconds."""
    if not hasattr(estimator, attribute):
        raise NotFittedError(f"This {type(estimator).__name__} is not fitted yet. Call fit first.")


def thread_limit(n_jobs: object) -> AbstractContextManager[None]:
    """Apply scikit-learn's ``n_jobs``, where -1 is all threads and -2 is all but one."""
    if n_jobs is None:
        return nullcontext()
    count = check_integer("n_jobs", n_jobs, -MAX_THREADS, MAX_THREADS)
    if count == 0:
        raise refusal("n_jobs", "None or an integer other than 0", n_jobs)
    available = thread_count()
    wanted = count if count > 0 else available + 1 + count
    return config_context(n_threads=min(max(wanted, 1), available))


def warn_unconverged(message: str) -> None:
    warn(message, ConvergenceWarning)
