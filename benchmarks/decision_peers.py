"""QuantEcon's and MDPSolver's methods, and heats that find the fastest on a model."""

import functools
import itertools
import math
import multiprocessing
import signal
import time

import mdpsolver
import numpy as np
import threadpoolctl
from quantecon.markov import DiscreteDP

from benchmarks.decision_models import garnet
from benchmarks.report import THREADS

TOL = 1e-6
EPSILON = 2 * TOL  # the peers' values are within half of this
FIRST_HEAT_SECONDS = 60


def quantecon(model, **options):
    states, actions, transitions, rewards, discount = model

    def build_and_solve():
        process = DiscreteDP(rewards, transitions, discount, states, actions)
        return process.solve(epsilon=EPSILON, max_iter=10**6, **options).v

    return build_and_solve


def _cut(items, starts):
    return [items[first:last] for first, last in itertools.pairwise(starts.tolist())]


def mdp_solver(model):
    """Its own form of the data, nested lists, is made before the clock starts."""
    rows = model.transitions
    first_pair = np.searchsorted(model.states, np.arange(rows.shape[1] + 1))
    lists = {
        "rewards": _cut(model.rewards.tolist(), first_pair),
        "tranMatProbs": _cut(_cut(rows.data.tolist(), rows.indptr), first_pair),
        "tranMatColumns": _cut(_cut(rows.indices.tolist(), rows.indptr), first_pair),
    }

    def build_and_solve():
        process = mdpsolver.model()
        process.mdp(discount=model.discount, **lists)
        process.solve("mpi", EPSILON)
        return process.getValueVector()

    return build_and_solve


# Each takes a model and returns the call to time. Likely winners come first, to cut the rest short.
PEERS = {
    "QuantEcon, k=20": functools.partial(quantecon, method="mpi", k=20),
    "QuantEcon, policy iteration": functools.partial(quantecon, method="pi"),
    "QuantEcon, k=40": functools.partial(quantecon, method="mpi", k=40),
    "QuantEcon, k=10": functools.partial(quantecon, method="mpi", k=10),
    "QuantEcon, k=5": functools.partial(quantecon, method="mpi", k=5),
    "MDPSolver": mdp_solver,
}

# Numba compiles on import, so that each heat's process inherits the code.
for _method in ("mpi", "pi"):
    quantecon(garnet(10), method=_method)()


def _run_heat(name, model, limit, took):
    call = PEERS[name](model)
    with threadpoolctl.threadpool_limits(THREADS):
        signal.setitimer(signal.ITIMER_REAL, limit)  # ends the process, even inside SuperLU
        start = time.perf_counter()
        call()
        took.value = time.perf_counter() - start
        signal.setitimer(signal.ITIMER_REAL, 0)


def fastest_peer(model):
    """Return the name of the fastest. Each runs once, and is stopped when it has lost."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    times = {}
    for name in PEERS:
        limit = min([FIRST_HEAT_SECONDS, *times.values()])
        took = context.RawValue("d", math.inf)
        heat = context.Process(target=_run_heat, args=(name, model, limit, took))
        heat.start()
        heat.join()
        assert heat.exitcode in (0, -signal.SIGALRM), f"{name} failed"
        times[name] = took.value
    assert min(times.values()) < math.inf, "no peer finished"
    return min(times, key=times.get)
