"""The definition of contrastive divergence (Hinton, 2002), and its persistent form."""

import numpy as np
from scipy.special import expit

from steepest._backends.boltzmann import Machine, Schedule, StepArguments
from steepest._backends.random.reference import coarse_uniform, random_bits, random_word
from steepest._base.types import Block, Vector


@np.errstate(over="ignore", invalid="ignore")
def contrastive_steps(*arguments: *StepArguments) -> None:
    """Take a step for each batch of as many rows as there are chains."""
    machine = Machine(*arguments[:5])
    X = arguments[5]
    schedule = Schedule(*arguments[6:])
    batch_size = len(machine.chains)
    for t, first in enumerate(range(0, len(X), batch_size), schedule.n_steps):
        _step(machine, X[first : first + batch_size], schedule, random_word(schedule.key, t))


def unit_chances(fields: Block, bias: Vector, /) -> None:
    """Turn each row's log odds, less the bias, into chances."""
    expit(fields + bias, out=fields)


def _step(machine: Machine, data: Block, schedule: Schedule, key: int) -> None:
    W = machine.weights[:, : machine.n_hidden]
    visible_bias = machine.visible_bias
    hidden_bias = machine.hidden_bias[: machine.n_hidden]
    chains = machine.chains[:, : machine.n_hidden]
    keys = iter(random_bits(key, 0, 2 * schedule.n_gibbs_steps + 1).tolist())

    data_hidden = expit(data @ W + hidden_bias)
    start_key = next(keys)
    if not schedule.persistent:
        chains = chains[: len(data)]
        chains[:] = _bernoulli(data_hidden, start_key)
    for _ in range(schedule.n_gibbs_steps):
        # The visible draws are numbered unit by unit, and the hidden ones chain by chain.
        samples = _bernoulli(expit(chains @ W.T + visible_bias).T, next(keys)).T
        sample_hidden = expit(samples @ W + hidden_bias)
        chains[:] = _bernoulli(sample_hidden, next(keys))

    positive_phase = data.T @ data_hidden / len(data)
    negative_phase = samples.T @ sample_hidden / len(samples)
    W += schedule.rate * (positive_phase - negative_phase)
    visible_bias += schedule.rate * (data.mean(axis=0) - samples.mean(axis=0))
    hidden_bias += schedule.rate * (data_hidden.mean(axis=0) - sample_hidden.mean(axis=0))


def _bernoulli(probabilities: Block, key: int) -> Block:
    uniforms = coarse_uniform(key, 0, probabilities.size).reshape(probabilities.shape)
    return (uniforms < probabilities).astype(probabilities.dtype)
