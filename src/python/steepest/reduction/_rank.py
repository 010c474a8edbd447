"""Chooses the number of principal components from their variances."""

import numpy as np
from scipy.special import gammaln

from steepest._base.types import Vector

_NEGLIGIBLE = 1e-15  # of the largest variance


def rank_by_share(ratios: Vector, share: float) -> int:
    """The fewest components whose ratios of the variance add up to more than this share."""
    too_few = int(np.searchsorted(np.cumsum(ratios), share, "right"))
    return min(too_few + 1, len(ratios))


@np.errstate(divide="ignore")
def rank_by_evidence(variances: Vector, n_rows: int) -> int:
    """The rank with the most evidence, in Laplace's approximation (Minka, 2000)."""
    d = len(variances)
    evidence = np.full(d, -np.inf)
    halves = (d - np.arange(d)) / 2
    prior = np.cumsum(gammaln(halves) - halves * np.log(np.pi) - np.log(2))
    tiny = _NEGLIGIBLE * variances[0]
    highest_rank = min(d - 1, int(np.count_nonzero(variances > tiny)))
    gaps = among_kept = 0.0
    for k in range(1, highest_rank + 1):
        kept = variances[:k]
        noise = max(tiny, variances[k:].mean())
        # The Hessian's determinant has a factor for each kept axis and each later one.
        gaps += np.log(kept[-1] - variances[k:]).sum()
        among_kept += np.log(1 / kept[-1] - 1 / kept[:-1]).sum()
        with_noise = (d - k) * np.log(np.maximum(1 / noise - 1 / kept, 0)).sum()
        n_free = d * k - k * (k + 1) / 2
        evidence[k] = (
            prior[k - 1]
            - n_rows / 2 * (np.log(kept).sum() + (d - k) * np.log(noise))
            + (n_free + k) / 2 * np.log(2 * np.pi / n_rows)
            - (gaps + among_kept + with_noise) / 2
        )
    return max(int(evidence.argmax()), 1)
