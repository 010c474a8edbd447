"""Every net of the table goes on from its file as if it had never stopped."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import steepest
from steepest.neural import Adam, Network
from tests.neural.nets import NETS, samples_for


def reloaded(net, folder):
    steepest.save(net, folder / "net")
    return steepest.load(folder / "net")


def assert_same(found, expected):
    for name in ("weights_", "running_statistics_"):
        for own, other in zip(getattr(found, name), getattr(expected, name), strict=True):
            assert_array_equal(own, other, strict=True)


@pytest.mark.parametrize("name", NETS)
def test_a_fit_resumes_exactly(name, rng, tmp_path):
    layers, shape = NETS[name]
    X = samples_for(layers, (24, *shape), rng, np.float32)
    X = 50 * X if X.dtype.kind == "f" else X  # so that X is scaled, as y is
    y = rng.normal(300, 100, (24, 3))
    options = {"alpha": 0.1, "batch_size": 8, "warm_start": True, "random_state": 0}
    whole = Network(layers, max_iter=4, **options).fit(X, y)
    half = Network(layers, max_iter=2, **options).fit(X, y)
    loaded = reloaded(half, tmp_path)
    assert_array_equal(loaded.predict(X), half.predict(X))
    assert_same(loaded.partial_fit(X, y).partial_fit(X, y), whole)


@pytest.mark.parametrize("name", NETS)
def test_a_step_resumes_between_backward_and_update(name, rng, tmp_path):
    layers, shape = NETS[name]
    first, second = (samples_for(layers, (4, *shape), rng) for _ in range(2))
    net = Network(layers, optimizer=Adam(0.1, clip_norm=0.5), alpha=0.1, random_state=0)
    net.backward(net.forward(first))
    loaded = reloaded(net, tmp_path)
    for each in (net, loaded):
        each.update()
        each.backward(each.forward(second))
        each.update()
    assert_same(loaded, net)
