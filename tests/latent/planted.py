import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist


def matching(true, found):
    """The order of the found rows that best fits the true ones."""
    return linear_sum_assignment(cdist(true, found))[1]


def assert_never_falls(history):
    assert len(history) > 2
    assert np.diff(history).min() >= -1e-9 * abs(history[0])
    assert history[-1] > history[0]


def distance(draws, chances):
    """The total variation between some draws and a dict of unnormalised chances."""
    total = sum(chances.values())
    return 1 - sum(
        min(draws[key] / draws.total(), chance / total) for key, chance in chances.items()
    )
