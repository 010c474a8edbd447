"""An epoch of the default VAE and GAN in PyTorch."""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from benchmarks.report import THREADS

BATCH_SIZE = 64
_ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "identity": nn.Identity}

torch.set_num_threads(THREADS)
# The first optimiser imports much of PyTorch.
torch.optim.AdamW(nn.Linear(1, 1).parameters(), fused=True).step()


def _like(stages):
    layers = []
    for stage in stages:
        n_in, n_out = stage.input[-1], stage.output[-1]
        layers.append(nn.Linear(n_in, n_out) if stage.kind == "dense" else nn.BatchNorm1d(n_in))
        layers.append(
            nn.LeakyReLU(stage.slope) if stage.slope else _ACTIVATIONS[stage.activation]()
        )
    return nn.Sequential(*layers)


def _adam(nets, rates, **settings):
    """Return the function that takes a step down a loss, each time at the next of the rates."""
    parameters, rates = list(nn.ModuleList(nets).parameters()), iter(rates)
    optimizer = torch.optim.AdamW(parameters, fused=True, **settings)

    def descend(loss):
        optimizer.param_groups[0]["lr"] = float(next(rates))
        optimizer.zero_grad()
        loss.backward(inputs=parameters)
        optimizer.step()
        return loss.item()

    return descend


def vae_epoch(encoder_stages, decoder_stages, X):
    def epoch():
        encoder, decoder = _like(encoder_stages), _like(decoder_stages)
        batches, losses = torch.randperm(len(X)).split(BATCH_SIZE), []
        rates = 0.001 * (1 + np.cos(np.linspace(0, np.pi, len(batches), endpoint=False)))
        descend = _adam([encoder, decoder], rates, weight_decay=0)
        for rows in batches:
            x = torch.from_numpy(X)[rows]
            means, logs = encoder(x).chunk(2, dim=1)
            outputs = decoder(means + (logs / 2).exp() * torch.randn_like(means))
            divergence = (means**2 + logs.exp() - 1 - logs).sum() / 2
            loss = (cross_entropy(outputs, x, reduction="sum") + divergence) / len(x)
            losses.append(descend(loss))
        return np.mean(losses)

    return epoch


def gan_epoch(generator_stages, discriminator_stages, X):
    def epoch():
        make, judge = _like(generator_stages), _like(discriminator_stages)
        batches, losses = torch.randperm(len(X)).split(BATCH_SIZE), []
        rates = np.linspace(0.001, 0, len(batches), endpoint=False)
        train_generator, train_discriminator = (
            _adam([net], rates, betas=(0.5, 0.99), weight_decay=0.03) for net in (make, judge)
        )
        data, pool = torch.from_numpy(X) * 2 - 1, torch.randn(1024, X.shape[1])
        for number, rows in enumerate(batches):
            n, noise = len(rows), 0.4 * max(1 - 1.5 * number / len(batches), 0.05)
            blur = noise * pool[number % 512 :][: 2 * n]
            made = make(torch.randn(n, generator_stages[0].input[-1])) + blur[n:]
            labels = torch.arange(2 * n)[:, None].lt(n).float()
            both = torch.cat([data[rows] + blur[:n], made.detach()])
            losses.append(train_discriminator(cross_entropy(judge(both), labels)))
            train_generator(cross_entropy(judge(made), labels[:n]))
        return np.mean(losses)

    return epoch
