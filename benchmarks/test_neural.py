import functools
import time
import warnings

import numpy as np
import pytest
import torch
from sklearn import datasets, neural_network
from sklearn.preprocessing import scale

from benchmarks import nets
from benchmarks.jax_twin import JaxTwin
from benchmarks.nets import CASES
from benchmarks.report import peak_megabytes, seconds
from benchmarks.torch_twin import TorchTwin
from steepest import neural
from steepest.linear import LogisticRegression
from steepest.neural import Adam, Dense, MLPClassifier, Network, ReLU
from steepest.neural._epochs import shuffled_order
from steepest.text import CountVectorizer, TokenVectorizer

ROUNDS = 3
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
    a, times = np.ones((2048, 2048), np.float32), []
    for matrix in [a] * 8 + [torch.from_numpy(a)] * 8:
        start = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - start)
    return 2 * len(a) ** 3 / min(times)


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

    torch_epochs = [epoch_of(TorchTwin) for _ in range(ROUNDS)]
    race(
        f"{case.name}, {len(y):,} rows",
        lambda: case.network().fit(X, y),
        # XLA's convolutions are several times slower inside a scan.
        {"PyTorch": lambda: torch_epochs.pop()(), "JAX": epoch_of(JaxTwin, scan=X.ndim < 4)},
        check,
        rounds=ROUNDS,
    )


@pytest.mark.parametrize("name", ["small", "convolutional"])
def test_ten_steps_agree_with_pytorch(name, record):
    case = CASES[name]._replace(batch_size=33, n_rows=330)
    X, y, *_ = case.data()
    ours = case.network().fit(X, y).forward(X)
    twin, order = twin_of(case, TorchTwin, X)
    theirs = twin.prepare(X, y, order)().scores(X)
    error = np.abs(ours - theirs).max() / np.abs(theirs).max()
    assert error < 1e-3
    record(
        f"ten steps from the same weights: {case.name}",
        "",
        note=f"scores differ from PyTorch's by {error:.0e} of the largest",
    )


def test_predict_one_row(race):
    case = CASES["small"]
    X, y, *_ = case.data()
    twin, _ = twin_of(case, TorchTwin, X)
    ours, row = case.network(optimizer=Adam(1e-12)).fit(X[:100], y[:100]), X[-1:]
    race(
        "`predict` of one row, 784-100-10",
        lambda: ours.predict(row),
        {"PyTorch": lambda: twin.scores(row).argmax(1)},
        np.testing.assert_array_equal,
        rounds=ROUNDS,
        repeats=5000,
    )


def test_one_step_at_a_time(race):
    case = CASES["small"]
    X = case.data()[0][:32]
    twin, _ = twin_of(case, TorchTwin, X)
    ours, slope, tensor = case.network(), np.zeros((32, 10), np.float32), torch.from_numpy(X)

    def our_step():
        outputs = ours.forward(X)
        ours.backward(slope, input_gradient=False)
        ours.update()
        return outputs

    def their_step():
        outputs = twin(tensor)
        outputs.backward(torch.from_numpy(slope))
        twin.update()
        return outputs.detach()

    race(
        f"`forward`, `backward` and `update`: {case.name}",
        our_step,
        {"PyTorch": their_step},
        functools.partial(np.testing.assert_allclose, atol=1e-5),
        rounds=ROUNDS,
        repeats=500,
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
        with warnings.catch_warnings(action="ignore"):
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
        rounds=ROUNDS,
    )


def test_a_gradients_cost_is_linear_in_the_parameters(record):
    X, costs = np.random.default_rng(0).normal(size=(128, 512)).astype(np.float32), {}
    for depth in (1, 4, 16, 64):
        net, times = Network([Dense(512), ReLU()] * depth, random_state=0), []
        for _ in range(9):
            start = time.perf_counter()
            net.backward(net.forward(X))
            times.append(time.perf_counter() - start)
        size = sum(array.size for array in net.weights_)
        costs[size] = np.median(times) / size
    assert max(costs.values()) < 2.5 * min(costs.values())
    listed = ", ".join(f"{cost * 1e9:.1f} ns at {size / 1e6:.2g} M" for size, cost in costs.items())
    record("a gradient on 128 rows, for each parameter", listed)


def test_dead_units_do_not_slow_a_long_run(record):
    X, y, *_ = nets.pixels()
    ends = [time.perf_counter()]
    net = CASES["small"].network(
        max_iter=40, optimizer=Adam(0.02), callbacks=lambda _: ends.append(time.perf_counter())
    )
    net.fit(X, y)
    n_dead = np.sum((X @ net.weights_[0] + net.weights_[1]).max(axis=0) <= 0)
    first, last = np.median(np.diff(ends[:6])), np.median(np.diff(ends[-6:]))
    assert n_dead > 10
    assert last < 1.5 * first
    record(
        f"the last of 40 epochs, with {n_dead} of 100 units dead",
        seconds(last),
        note=f"the first take {seconds(first)}",
    )


@pytest.mark.parametrize(
    ("case", "n_epochs", "optimizer", "least"),
    [
        (nets.dense([256, 128, 100], 128, None, None), 30, Adam(), 0.8833),
        (CASES["convolutional"], 10, Adam(0.003, schedule="cosine"), 0.9),
        (CASES["text"]._replace(load=lambda: nets.word_ids(512)), 3, Adam(), 0.88),
    ],
    ids=["dense", "convolutional", "text"],
)
def test_accuracy(case, n_epochs, optimizer, least, record):
    X, y, X_held, y_held = case.load()
    net = case.network(max_iter=n_epochs, optimizer=optimizer).fit(X, y)
    found = net.score(X_held, y_held)
    record(
        f"held-out accuracy after {n_epochs} epochs of `{optimizer}`: {case.name}",
        f"{found:.4f}",
        note=f"the target is {least}" + ", missed" * (found < least),
    )


def test_word_order(record):
    texts, labels = nets.sentences_that_differ_by_order(6000)
    train, held = slice(5000), slice(5000, None)
    tokens, counts = TokenVectorizer(32), CountVectorizer()
    ids, bags = tokens.fit_transform(texts), counts.fit_transform(texts)
    net = CASES["text"].network(max_iter=5).fit(ids[train], labels[train])
    linear = LogisticRegression().fit(bags[train], labels[train])
    found = net.score(ids[held], labels[held])
    record(
        "held-out accuracy of that text net, where only word order tells the label",
        f"{found:.3f}",
        peer="a bag of words",
        theirs=f"{linear.score(bags[held], labels[held]):.3f}",
        note="the target is 0.98" + ", missed" * (found < 0.98),
    )


def test_a_bag_of_words(record, tfidf):
    X, y, X_held, y_held = tfidf
    start = time.perf_counter()
    model = MLPClassifier(max_iter=2, tol=None, random_state=0).fit(X.astype(np.float32), y)
    took = time.perf_counter() - start
    record(
        "`MLPClassifier`, two epochs on IMDB's TF-IDF",
        seconds(took),
        note=f"held-out accuracy {model.score(X_held, y_held):.4f}",
    )


@pytest.mark.parametrize("name", ["wide", "residual", "text"])
def test_memory(name, record, tmp_path):
    case = CASES[name]
    X, y, *_ = case._replace(n_rows=10 * case.batch_size).data()
    weights = case.network().build(X.shape[1:]).weights_
    np.savez(tmp_path / "arrays", X, y, *weights)
    setup = f"""
import numpy as np
from benchmarks.nets import CASES
case = CASES[{name!r}]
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
        other / own,
    )
