import functools
import time

import numpy as np
import pytest
import torch
from torch import nn

from benchmarks.report import THREADS, peak_megabytes, seconds
from steepest.neural import Adam, Conv2D, Dense, Flatten, MaxPool2D, MLPClassifier, Network, ReLU

IMAGES = "convolutions of 16 and 32 with pooling, then 128-10"


def layers_of(widths):
    start = [Conv2D(16, 3), ReLU(), MaxPool2D(2), Conv2D(32, 3), ReLU(), MaxPool2D(2), Flatten()]
    hidden = [layer for width in widths or [128] for layer in (Dense(width), ReLU())]
    return [*([] if widths else start), *hidden, Dense(10)]


def network(widths, batch_size, **options):
    """No widths stand for the convolutional net."""
    options = {"max_iter": 1, "random_state": 0} | options
    return Network(layers_of(widths), loss="cross_entropy", batch_size=batch_size, **options)


def shaped(X, widths):
    return X if widths else X.reshape(-1, 28, 28, 1)


class Twin:
    """The same net in PyTorch, from the same weights, with fused Adam and channels last."""

    def __init__(self, widths, batch_size):
        torch.set_num_threads(THREADS)
        net = network(widths, batch_size).build(784 if widths else (28, 28, 1))
        arrays, modules = iter(net.weights_), []
        for layer in net.layers:
            if isinstance(layer, Dense | Conv2D):
                weights, bias = torch.tensor(next(arrays)), torch.tensor(next(arrays))
                dense = isinstance(layer, Dense)
                module = nn.Linear(*weights.shape) if dense else nn.Conv2d(*weights.shape[2:], 3)
                module.load_state_dict(
                    {"weight": weights.T if dense else weights.permute(3, 2, 0, 1), "bias": bias}
                )
            elif isinstance(layer, Flatten):
                module = _FlattenChannelsLast()
            else:
                module = nn.ReLU(inplace=True) if isinstance(layer, ReLU) else nn.MaxPool2d(2)
            modules.append(module)
        self.model = nn.Sequential(*modules).to(memory_format=torch.channels_last)
        self.optimizer = torch.optim.Adam(self.model.parameters(), fused=True)
        self.batch_size = batch_size

    def __call__(self, X):
        return self.model(X if X.ndim == 2 else X.permute(0, 3, 1, 2))

    def epoch(self, X, y, shuffle=True):
        X, y = torch.from_numpy(X), torch.from_numpy(y)
        order = (
            torch.randperm(len(y), generator=torch.Generator().manual_seed(0))
            if shuffle
            else torch.arange(len(y))
        )
        for rows in order.split(self.batch_size):
            self.optimizer.zero_grad()
            nn.functional.cross_entropy(
                self(X.index_select(0, rows)), y.index_select(0, rows)
            ).backward()
            self.optimizer.step()
        return self

    @torch.inference_mode()
    def scores(self, X):
        return self(torch.from_numpy(X)).numpy()


class _FlattenChannelsLast(nn.Module):
    def forward(self, x):
        return x.permute(0, 2, 3, 1).flatten(1)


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
    """For one sample: three products a layer, but two for the first."""
    sizes = [
        sum(np.prod(p.shape[:-1]) for p in s.parameters if p.penalized) * np.prod(s.output)
        for s in net._state_.model.stages
    ]
    return 6 * sum(sizes) - 2 * sizes[0]


def name_of(widths, batch_size):
    return f"{'-'.join(map(str, [784, *widths, 10])) if widths else IMAGES}, batch {batch_size}"


@pytest.mark.parametrize(
    ("widths", "batch_size", "target"),
    [
        ([100], 32, 5),
        ([97], 33, 5),
        ([256, 128], 128, 2.5),
        ([250, 131], 125, 2.5),
        ([1024, 1024], 256, 1.3),
        ([1001, 1029], 250, 1.3),
        ([], 128, 1.5),
    ],
)
def test_epoch(widths, batch_size, target, race, fashion):
    X, y, X_test, y_test = (
        shaped(fashion[0], widths),
        fashion[1],
        shaped(fashion[2], widths),
        fashion[3],
    )

    def check(ours, theirs):
        own, other = ours.score(X_test, y_test), np.mean(theirs.scores(X_test).argmax(1) == y_test)
        # After one epoch, the order of the rows alone moves accuracy by this much.
        assert own > other - 0.02
        share = len(y) * operations(ours) / sgemm_rate()
        return lambda took: (
            f"accuracy {own:.3f} against {other:.3f}; "
            f"{share / took:.0%} of SGEMM's {sgemm_rate() / 1e9:.0f} GFLOP/s"
        )

    twins = [Twin(widths, batch_size) for _ in range(3)]
    race(
        name_of(widths, batch_size),
        lambda: network(widths, batch_size).fit(X, y),
        {"PyTorch": lambda: twins.pop().epoch(X, y)},
        check,
        target=target,
        peer_rounds=3,
    )


@pytest.mark.parametrize("widths", [[100], []])
def test_ten_steps_agree_with_pytorch(widths, record, fashion):
    X, y = shaped(fashion[0][:330], widths), fashion[1][:330]
    ours = network(widths, 33, shuffle=False).fit(X, y).forward(X, training=False)
    theirs = Twin(widths, 33).epoch(X, y, shuffle=False).scores(X)
    error = np.abs(ours - theirs).max() / np.abs(theirs).max()
    assert error < 1e-3
    record(
        f"ten steps from the same weights: {name_of(widths, 33)}",
        "",
        note=f"scores differ from PyTorch's by {error:.0e} of the largest",
    )


def test_predict_one_row(race, fashion):
    twin, row = Twin([100], 32), fashion[2][:1]
    ours = network([100], 32, optimizer=Adam(1e-12)).fit(*(part[:100] for part in fashion[:2]))
    race(
        "`predict` of one row, 784-100-10",
        lambda: ours.predict(row),
        {"PyTorch": lambda: twin.scores(row).argmax(1)},
        np.testing.assert_array_equal,
        target=3,
        repeats=10_000,
    )


def test_one_step_at_a_time(race, fashion):
    twin, ours, X = Twin([100], 32), network([100], 32), fashion[0][:32]
    slope, tensor = np.zeros((32, 10), np.float32), torch.from_numpy(X)

    def our_step():
        outputs = ours.forward(X)
        ours.backward(slope, input_gradient=False)
        ours.update()
        return outputs

    def their_step():
        twin.optimizer.zero_grad()
        (outputs := twin(tensor)).backward(torch.from_numpy(slope))
        twin.optimizer.step()
        return outputs.detach()

    check = functools.partial(np.testing.assert_allclose, atol=1e-5)
    race(
        "`forward`, `backward` and `update`: 784-100-10, batch 32",
        our_step,
        {"PyTorch": their_step},
        check,
        repeats=1000,
    )


def test_a_gradients_cost_is_linear_in_the_parameters(record):
    X, costs = np.random.default_rng(0).normal(size=(128, 512)).astype(np.float32), {}
    for depth in (1, 4, 16, 64):
        net, times = Network([Dense(512), ReLU()] * depth, random_state=0), []
        for _ in range(15):
            start = time.perf_counter()
            net.backward(net.forward(X))
            times.append(time.perf_counter() - start)
        size = sum(array.size for array in net.weights_)
        costs[size] = np.median(times) / size
    assert max(costs.values()) < 2.5 * min(costs.values())
    listed = ", ".join(f"{cost * 1e9:.1f} ns at {size / 1e6:.2g} M" for size, cost in costs.items())
    record("a gradient on 128 rows, for each parameter", listed)


def test_dead_units_do_not_slow_a_long_run(record, fashion):
    ends = [time.perf_counter()]
    net = network(
        [100],
        32,
        max_iter=60,
        optimizer=Adam(0.02),
        callbacks=lambda _: ends.append(time.perf_counter()),
    )
    net.fit(*fashion[:2])
    n_dead = np.sum((fashion[0] @ net.weights_[0] + net.weights_[1]).max(axis=0) <= 0)
    first, last = np.median(np.diff(ends[:6])), np.median(np.diff(ends[-6:]))
    assert n_dead > 10
    assert last < 1.5 * first
    record(
        f"the last of 60 epochs, with {n_dead} of 100 units dead",
        seconds(last),
        note=f"the first take {seconds(first)}",
    )


@pytest.mark.parametrize(
    ("widths", "n_epochs", "optimizer", "least"),
    [
        ([256, 128, 100], 30, Adam(), 0.8833),
        ([], 10, Adam(), 0.9),
        ([], 10, Adam(0.003, schedule="cosine"), 0.9),
    ],
)
def test_accuracy(widths, n_epochs, optimizer, least, record, fashion):
    found = [
        network(widths, 128, max_iter=n_epochs, optimizer=optimizer, random_state=seed)
        .fit(shaped(fashion[0], widths), fashion[1])
        .score(shaped(fashion[2], widths), fashion[3])
        for seed in range(3)
    ]
    note = f"three seeds; the target is {least}" + (", missed" if min(found) < least else "")
    record(
        f"test accuracy after {n_epochs} epochs of `{optimizer}`: {name_of(widths, 128)}",
        f"{min(found):.4f} to {max(found):.4f}",
        note=note,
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


@pytest.mark.parametrize(("widths", "batch_size"), [([1024, 1024], 256), ([], 128)])
def test_memory(widths, batch_size, record):
    setup = f"""
from benchmarks.fashion import load_fashion
from benchmarks.test_neural import *
X, y, *_ = load_fashion()
X = shaped(X, {widths})
Twin([1], 1).epoch(X[:1].reshape(1, -1), y[:1])  # PyTorch's own lazy imports do not count
"""
    own = peak_megabytes(setup, f"network({widths}, {batch_size}).fit(X, y)")
    other = peak_megabytes(setup, f"Twin({widths}, {batch_size}).epoch(X, y)")
    record(
        f"peak memory: {name_of(widths, batch_size)}",
        f"{own:.0f} MB",
        "",
        "PyTorch",
        f"{other:.0f} MB",
        other / own,
        1,
    )
