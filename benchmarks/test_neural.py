import functools
import importlib.util

import numpy as np
import pytest
from sklearn import datasets, neural_network
from sklearn.preprocessing import scale

from benchmarks.nets import CASES
from benchmarks.racing import MAX_RUNS, Peer, timed
from benchmarks.report import peak_megabytes
from steepest import neural
from steepest.neural import Adam, Dense
from steepest.neural._epochs import shuffled_order

# Rounding alone sends two runs apart by this much accuracy within an epoch.
ACCURACY_NOISE = 0.02
N_HELD = 3000


def twin_of(case, kind, X, **options):
    """Return a peer's net with our first weights, and our first order of the rows."""
    net = case.network().build(X.shape[1:])
    order = shuffled_order(net._state_.progress, len(X))
    return kind(case.layers, net.weights_, case.batch_size, **options), order


@functools.cache
def sgemm_rate():
    """The best of NumPy's and PyTorch's, in operations a second."""
    matrices = [np.ones((2048, 2048), np.float32)]
    if importlib.util.find_spec("torch"):
        matrices.append(importlib.import_module("torch").from_numpy(matrices[0]))
    least = min(timed(functools.partial(a.__matmul__, a))[0] for a in matrices for _ in range(8))
    return 2 * len(matrices[0]) ** 3 / least


def operations(net):
    """For one sample of a dense net: three products a layer, but two for the first."""
    sizes = [weights.size for weights in net.weights_[::2]]
    return 6 * sum(sizes) - 2 * sizes[0]


@pytest.mark.parametrize("name", CASES)
def test_epoch(name, race):
    case = CASES[name]
    X, y, X_held, y_held = case.data()
    held = X_held[:N_HELD], y_held[:N_HELD]

    def epoch_of(kind, **options):
        twin, order = twin_of(case, kind, X, **options)
        return twin.prepare(X, y, order)

    def jax():
        from benchmarks.jax_twin import JaxTwin

        # XLA's convolutions are several times slower inside a scan.
        return epoch_of(JaxTwin, scan=X.ndim < 4)

    def pytorch():
        from benchmarks.torch_twin import TorchTwin

        epochs = [epoch_of(TorchTwin) for _ in range(MAX_RUNS)]
        return lambda: epochs.pop()()

    def check(ours, theirs):
        own, other = ours.score(*held), theirs.accuracy(*held)
        assert own > other - ACCURACY_NOISE
        note = f"accuracy {own:.3f} against {other:.3f}"
        if not isinstance(case.layers[0], Dense):
            return note
        least = len(y) * operations(ours) / sgemm_rate()
        return lambda took: (
            f"{note}; {least / took:.0%} of SGEMM's {sgemm_rate() / 1e9:.0f} GFLOP/s"
        )

    peers = {"JAX": Peer("jax", jax), "PyTorch": Peer("torch", pytorch)}
    race(f"{case.name}, {len(y):,} rows", lambda: case.network().fit(X, y), peers, check)


@pytest.mark.parametrize("name", ["small", "convolutional"])
def test_ten_steps_agree_with_pytorch(name):
    """The twin does the same work as our net."""
    kind = pytest.importorskip("benchmarks.torch_twin").TorchTwin
    case = CASES[name]._replace(batch_size=33, n_rows=330)
    X, y, *_ = case.data()
    ours = case.network().fit(X, y).forward(X)
    twin, order = twin_of(case, kind, X)
    theirs = twin.prepare(X, y, order)().scores(X)
    assert np.abs(ours - theirs).max() < 1e-3 * np.abs(theirs).max()


def test_predict_one_row(race):
    case = CASES["small"]
    X, y, *_ = case.data()
    ours, row = case.network(optimizer=Adam(1e-12)).fit(X[:100], y[:100]), X[-1:]

    def jax():
        from jax import jit

        from benchmarks.jax_twin import JaxTwin

        twin, _ = twin_of(case, JaxTwin, X)
        predict = jit(lambda x: twin.apply(twin.parameters, x).argmax(1))
        predict(row)
        return lambda: np.asarray(predict(row))

    def pytorch():
        from benchmarks.torch_twin import TorchTwin

        twin, _ = twin_of(case, TorchTwin, X)
        return lambda: twin.scores(row).argmax(1)

    race(
        "`predict` of one row, 784-100-10",
        lambda: ours.predict(row),
        {"JAX": Peer("jax", jax), "PyTorch": Peer("torch", pytorch)},
        np.testing.assert_array_equal,
        repeats=5000,
    )


@pytest.mark.parametrize(
    ("data_set", "estimator", "options"),
    [
        ("iris", "MLPClassifier", {}),
        ("digits", "MLPClassifier", {}),
        ("diabetes", "MLPRegressor", {"loss": "poisson", "hidden_layer_sizes": 20}),
    ],
)
def test_lbfgs(data_set, estimator, options, race):
    X, y = getattr(datasets, f"load_{data_set}")(return_X_y=True)
    X = scale(X)

    def fit(library):
        return getattr(library, estimator)(solver="lbfgs", random_state=0, **options).fit(X, y)

    def check(ours, theirs):
        assert ours.score(X, y) > theirs.score(X, y) - ACCURACY_NOISE
        return (
            f"loss {ours.loss_:.3g} after {ours.n_iter_} iterations, "
            f"against {theirs.loss_:.3g} after {theirs.n_iter_}"
        )

    race(
        f'`{estimator}(solver="lbfgs")` on {data_set}',
        lambda: fit(neural),
        {"scikit-learn": lambda: fit(neural_network)},
        check,
    )


def test_memory(record, tmp_path):
    pytest.importorskip("torch")
    case = CASES["wide"]
    X, y, *_ = case._replace(n_rows=10 * case.batch_size).data()
    weights = case.network().build(X.shape[1:]).weights_
    np.savez(tmp_path / "arrays", X, y, *weights)
    setup = f"""
import numpy as np
from benchmarks.nets import CASES
case = CASES["wide"]
X, y, *weights = np.load({str(tmp_path / "arrays.npz")!r}).values()
"""
    # A library's own lazy imports do not count.
    torch_setup = """
from benchmarks.torch_twin import TorchTwin
tiny = TorchTwin([steepest.neural.Dense(2)], [np.eye(2), np.ones(2)], 2)
tiny.prepare(np.eye(2), np.arange(2), np.arange(2))()
"""
    own = peak_megabytes(setup, "case.network().fit(X, y)")
    other = peak_megabytes(
        setup + torch_setup,
        "TorchTwin(case.layers, weights, case.batch_size).prepare(X, y, np.arange(len(y)))()",
    )
    record(
        f"peak memory: {case.name}",
        f"{own:.0f} MB",
        "",
        "PyTorch",
        f"{other:.0f} MB",
    )
