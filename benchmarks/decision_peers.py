"""QuantEcon's and MDPSolver's methods."""

import functools
import itertools

import numpy as np

from benchmarks.decision_models import garnet
from benchmarks.racing import Peer

TOL = 1e-6
_EPSILON = 2 * TOL  # the peers' values are within half of this
# The numbers of sweeps for each policy. Likely winners come first, to cut the rest short.
_SWEEPS = (20, 40, 10, 5)


def _solve(arguments, **options):
    from quantecon.markov import DiscreteDP

    return DiscreteDP(*arguments).solve(epsilon=_EPSILON, max_iter=10**6, **options).v


def _as_arguments(model):
    return model.rewards, model.transitions, model.discount, model.states, model.actions


@functools.cache
def compile_quantecon():
    for method in ("mpi", "pi"):
        _solve(_as_arguments(garnet(10)), method=method)


def _prepare_quantecon(arguments, **options):
    compile_quantecon()
    return functools.partial(_solve, arguments, **options)


def _cut(items, starts):
    return [items[first:last] for first, last in itertools.pairwise(starts.tolist())]


def _prepare_mdp_solver(model):
    """Its own form of the data, nested lists, is made before the clock starts."""
    import mdpsolver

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
        process.solve("mpi", _EPSILON)
        return process.getValueVector()

    return build_and_solve


def peers_on(model, dense_arguments=None):
    """QuantEcon gets the ``dense_arguments``, if there are any, in place of the sparse rows."""
    quantecon = functools.partial(
        functools.partial, _prepare_quantecon, dense_arguments or _as_arguments(model)
    )
    peers = {f"QuantEcon, k={k}": Peer("quantecon", quantecon(method="mpi", k=k)) for k in _SWEEPS}
    peers["QuantEcon, policy iteration"] = Peer("quantecon", quantecon(method="pi"), in_child=True)
    mdp_solver = functools.partial(_prepare_mdp_solver, model)
    peers["MDPSolver"] = Peer("mdpsolver", mdp_solver, in_child=True)
    return peers
