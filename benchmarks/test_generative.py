import time

import numpy as np
import pytest
import torch
from sklearn import neural_network
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from benchmarks.report import THREADS, seconds
from steepest.generative import GAN, VAE, BernoulliRBM
from tests.samples import shares_near_a_ring

torch.set_num_threads(THREADS)


@pytest.mark.parametrize(("size", "target"), [(10, 4), (100, None)])
def test_rbm(race, fashion, size, target):
    X, held_out = ((part > 0.5).astype(np.float32) for part in (fashion[0][:20_000], fashion[2]))
    kinds = BernoulliRBM, neural_network.BernoulliRBM

    def fit(kind, seed=0):
        return kind(batch_size=size, n_iter=3, random_state=seed).fit(X)

    def error(m):
        fields = m.transform(held_out) @ m.components_ + m.intercept_visible_
        return np.mean(((1 + np.tanh(fields / 2)) / 2 - held_out) ** 2)

    errors = [np.mean([error(fit(kind, seed)) for seed in range(5)]) for kind in kinds]

    def check(*_):
        assert errors[0] <= 1.02 * errors[1]
        return "reconstruction error {:.4f} against {:.4f}, over five seeds".format(*errors)

    race(
        f"RBM, 256 units, 20,000 images, 3 epochs, batch {size}",
        lambda: fit(kinds[0]),
        {"scikit-learn": lambda: fit(kinds[1])},
        check,
        rounds=3,
    )


def like(state):
    """The same net in PyTorch."""
    kinds, layers = {"relu": nn.ReLU, "tanh": nn.Tanh, "identity": nn.Identity}, []
    for stage in state.model.stages:
        activation = nn.LeakyReLU(stage.slope) if stage.slope else kinds[stage.activation]()
        sizes = stage.input[-1], stage.output[-1]
        layers += (
            nn.Linear(*sizes) if stage.kind == "dense" else nn.BatchNorm1d(sizes[0]),
            activation,
        )
    return nn.Sequential(*layers)


def adam(nets, n_steps, schedule, *rule, decay=0):
    optimizer = torch.optim.AdamW(
        nn.ModuleList(nets).parameters(), *rule, weight_decay=decay, fused=True
    )
    first, done = rule[0], iter(range(n_steps))

    def descend(loss):
        optimizer.param_groups[0]["lr"] = first * schedule(next(done) / n_steps)
        optimizer.zero_grad()
        loss.backward(inputs=optimizer.param_groups[0]["params"])
        optimizer.step()
        return loss.item()

    return descend


def test_an_epoch_of_the_vae(race, fashion):
    X, small = fashion[0], VAE(max_iter=1).fit(fashion[0][:64])

    def peer():
        encoder, decoder, batches = (
            like(small._encoder),
            like(small._decoder),
            torch.randperm(len(X)).split(64),
        )
        descend = adam(
            [encoder, decoder], len(batches), lambda t: (1 + np.cos(np.pi * t)) / 2, 0.002
        )
        losses = []
        for rows in batches:
            means, logs = encoder(x := torch.from_numpy(X)[rows]).chunk(2, dim=1)
            outputs = decoder(means + (logs / 2).exp() * torch.randn_like(means))
            divergence = (means**2 + logs.exp() - 1 - logs).sum() / 2
            losses.append(
                descend((cross_entropy(outputs, x, reduction="sum") + divergence) / len(x))
            )
        return np.mean(losses)

    def check(ours, theirs):
        assert ours <= 1.02 * theirs
        return f"loss {ours:.1f} against {theirs:.1f}"

    def ours():
        return VAE(max_iter=1, random_state=0).fit(X).loss_curve_[0]

    race("an epoch of the default VAE", ours, {"PyTorch": peer}, check, rounds=3)


def test_an_epoch_of_the_gan(race, fashion):
    X, small = fashion[0], GAN(max_iter=1).fit(fashion[0][:64])

    def peer():
        maker, batches = like(small._generator), torch.randperm(len(X)).split(64)
        judge = nn.Sequential(
            nn.Linear(784, 256),
            nn.LeakyReLU(0.2),
            nn.Linear(256, 128),
            nn.LeakyReLU(0.2),
            nn.Linear(128, 1),
        )
        steps = [
            adam([net], len(batches), lambda t: 1 - t, 0.001, (0.5, 0.99), decay=0.03)
            for net in (maker, judge)
        ]
        data, pool, losses = torch.from_numpy(X) * 2 - 1, torch.randn(1024, 784), []
        for t, rows in enumerate(batches):
            n, noise = len(rows), 0.4 * max(1 - 1.5 * t / len(batches), 0.05)
            blur = noise * pool[t % 512 :][: 2 * n]
            made, labels = (
                maker(torch.randn(n, 32)) + blur[n:],
                torch.arange(2 * n)[:, None].lt(n).float(),
            )
            losses.append(
                steps[1](
                    cross_entropy(judge(torch.cat([data[rows] + blur[:n], made.detach()])), labels)
                )
            )
            steps[0](cross_entropy(judge(made), labels[:n]))
        return np.mean(losses)

    def check(ours, theirs):
        assert ours == pytest.approx(theirs, abs=0.15)
        return f"discriminator's loss {ours:.2f} against {theirs:.2f}"

    def ours():
        return GAN(max_iter=1, random_state=0).fit(X).discriminator_loss_curve_[0]

    race("an epoch of the default GAN", ours, {"PyTorch": peer}, check, rounds=3)


def test_the_gan_covers_a_ring(record):
    shares = np.array([shares_near_a_ring(seed) for seed in range(5)])
    assert shares.min() > 0.05
    note = f"five seeds; each mode has {shares.min():.1%} or more within three deviations"
    record("the default `GAN` on a ring of eight Gaussians", "8 modes of 8", note=note)


def nearest(X, rows):
    squares = np.einsum("ij,ij->i", X, X) - 2 * rows.astype(np.float32) @ X.T
    places = squares.argmin(axis=1)
    return places, np.linalg.norm(X[places] - rows, axis=1).mean()


@pytest.mark.parametrize("net", [VAE, GAN])
def test_samples_cover_the_classes(record, fashion, net):
    X, labels, held_out, _ = fashion
    start = time.perf_counter()
    model, took = net(random_state=0).fit(X), time.perf_counter() - start
    (places, distance), usual = nearest(X, model.sample(2000)), nearest(X, held_out[:2000])[1]
    shares = np.bincount(labels[places], minlength=10) / 2000
    assert shares.min() >= 0.03
    assert distance < 1.25 * usual
    note = (
        f"classes get {shares.min():.1%} to {shares.max():.1%} of the samples; the nearest "
        f"training image is at {distance:.2f}, and {usual:.2f} from a test image"
    )
    record(f"the default `{net.__name__}`, whole", seconds(took), note=note)
