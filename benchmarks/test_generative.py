import functools
import importlib
from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats
from sklearn import neural_network

from benchmarks.racing import Peer
from steepest.generative import GAN, VAE, BernoulliRBM

# With batches of 10, either library's error wanders by 7% from step to step, so the check compares
# the means of several seeds, and allows two standard errors of their difference.
RBM_SEEDS = 8


class Stage(NamedTuple):
    """What the peers read of a stage of one of our nets."""

    input: tuple
    output: tuple
    slope: float
    kind: str = "dense"
    activation: str = "identity"


DISCRIMINATOR = [Stage((784,), (256,), 0.2), Stage((256,), (128,), 0.2), Stage((128,), (1,), 0)]


@pytest.mark.parametrize("size", [10, 100])
def test_rbm(race, fashion, size):
    X, held_out = ((part > 0.5).astype(np.float32) for part in (fashion[0][:10_000], fashion[2]))

    def fit(kind, seed=0):
        return kind(batch_size=size, n_iter=3, random_state=seed).fit(X)

    def error(model):
        fields = model.transform(held_out) @ model.components_ + model.intercept_visible_
        return np.mean(((1 + np.tanh(fields / 2)) / 2 - held_out) ** 2)

    def errors(first):
        others = [fit(type(first), seed) for seed in range(1, RBM_SEEDS)]
        return np.array([error(model) for model in (first, *others)])

    def check(ours, theirs):
        own, other = errors(ours), errors(theirs)
        standard_error = np.hypot(stats.sem(own), stats.sem(other))
        assert own.mean() - other.mean() <= 2 * standard_error
        return (
            f"reconstruction error {own.mean():.4f} against {other.mean():.4f} over {RBM_SEEDS} "
            f"seeds, with a standard error of {standard_error:.4f}"
        )

    race(
        f"`BernoulliRBM`, 256 units, 10,000 images, 3 epochs, batch {size}",
        lambda: fit(BernoulliRBM),
        {"scikit-learn": lambda: fit(neural_network.BernoulliRBM)},
        check,
    )


def twins(function, *arguments):
    def prepare(package):
        module = importlib.import_module(f"benchmarks.{package}_generative")
        return getattr(module, function)(*arguments)

    packages = {"JAX": "jax", "PyTorch": "torch"}
    return {name: Peer(own, functools.partial(prepare, own)) for name, own in packages.items()}


def test_an_epoch_of_the_vae(race, fashion):
    X = fashion[0]
    small = VAE(max_iter=1).fit(X[:64])

    def check(ours, theirs):
        assert ours <= 1.02 * theirs
        return f"loss {ours:.1f} against {theirs:.1f}"

    race(
        "an epoch of the default `VAE`",
        lambda: VAE(max_iter=1, random_state=0).fit(X).loss_curve_[0],
        twins("vae_epoch", small._encoder.model.stages, small._decoder.model.stages, X),
        check,
    )


def test_an_epoch_of_the_gan(race, fashion):
    X = fashion[0]
    small = GAN(max_iter=1).fit(X[:64])

    def check(ours, theirs):
        assert ours == pytest.approx(theirs, abs=0.2)
        return f"discriminator's loss {ours:.2f} against {theirs:.2f}"

    race(
        "an epoch of the default `GAN`",
        lambda: GAN(max_iter=1, random_state=0).fit(X).discriminator_loss_curve_[0],
        twins("gan_epoch", small._generator.model.stages, DISCRIMINATOR, X),
        check,
    )
