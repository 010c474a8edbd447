import sys

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import steepest
from steepest import _native
from tests import lagging, seeding

matplotlib.use("agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--emulated", help="the instruction sets that an emulated CPU must report")


def pytest_configure(config):
    # The hooks of this file reach only tests/. A plugin's reach the package's doctests too.
    config.pluginmanager.register(seeding.Guard())
    config.pluginmanager.register(lagging.Skipper())


def pytest_sessionstart(session):
    if expected := session.config.getoption("--emulated", None):
        assert _native.supported_isas() == expected.split(",")
        sys.modules["numba"] = None  # its compiler is too slow there


@pytest.fixture(autouse=True, scope="module")
def closed_figures():
    yield
    plt.close("all")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["native", "numba", "numpy"])
def backend(request):
    if request.param == "numba":
        pytest.importorskip("numba")
    with steepest.config_context(backend=request.param):
        yield request.param
