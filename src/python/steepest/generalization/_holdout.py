"""Confidence intervals from rows that the model has never seen."""

import math
from collections.abc import Callable

from scipy.special import betainccinv, betaincinv, rel_entr

from steepest._base.parameters import check_integer, check_number

# Well short of 10**16, where SciPy's incomplete beta function can give NaN.
MAX_HELD_OUT = 10**12
_LEAST_DELTA = 1e-100


def check_delta(delta: float) -> float:
    return check_number("delta", delta, _LEAST_DELTA, 1)


def holdout_interval(n_errors: int, n_samples: int, *, delta: float = 0.05) -> tuple[float, float]:
    """Return the exact (Clopper-Pearson) interval for an error rate.

    Parameters
    ----------
    n_errors, n_samples : int
        The model was wrong on ``n_errors`` of ``n_samples`` held-out rows.
    delta : float
        The most probability with which the interval may miss the true rate.

    Returns
    -------
    low, high : float
        The ends of the interval.

    Notes
    -----
    Assume that the rows are independent draws from one distribution, and had no part in fitting
    or choosing the model. Then, whatever the true error rate is, it is below ``low`` with
    probability at most ``delta / 2``, and above ``high`` with probability at most ``delta / 2``.

    Proof. The number of errors is binomial. ``high`` is the rate at which so few errors have
    probability ``delta / 2``, so a higher rate is missed only if the count falls in its lowest
    ``delta / 2``. Likewise for ``low``.

    References
    ----------
    NIST/SEMATECH, e-Handbook of Statistical Methods, section 7.2.4, exact binomial limits.

    Examples
    --------
    >>> low, high = holdout_interval(12, 100)
    >>> print(f"{low:.4f} to {high:.4f}")
    0.0636 to 0.2002
    """
    n = check_integer("n_samples", n_samples, 1, MAX_HELD_OUT)
    k = check_integer("n_errors", n_errors, 0, n)
    tail = check_delta(delta) / 2
    low = float(betaincinv(k, n - k + 1, tail)) if k > 0 else 0.0
    high = float(betainccinv(k + 1, n - k, tail)) if k < n else 1.0
    return low, high


def mean_interval(mean: float, n_samples: int, delta: float) -> tuple[float, float]:
    """Return an interval for the expectation of independent losses in [0, 1], from their mean.

    By convexity, such a loss has a moment generating function no greater than that of a coin with
    the same expectation p. So Chernoff's bound for coins holds: each tail has probability at most
    ``exp(-n KL(mean, p))``.
    """
    max_divergence = math.log(2 / delta) / n_samples

    def is_plausible(p: float) -> bool:
        return float(rel_entr(mean, p) + rel_entr(1 - mean, 1 - p)) < max_divergence

    return _edge(is_plausible, mean, 0.0), _edge(is_plausible, mean, 1.0)


def _edge(is_plausible: Callable[[float], bool], inside: float, outside: float) -> float:
    """Bisect to neighbouring floats, and return the outer one."""
    while True:
        middle = (inside + outside) / 2
        if middle in (inside, outside):
            return outside
        if is_plausible(middle):
            inside = middle
        else:
            outside = middle
