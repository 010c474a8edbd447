"""Reads the forms that a user's policy takes."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from steepest._backends.bellman.model import Model, offsets_of
from steepest._base.parameters import refusal
from steepest._base.types import AnyArray, Indices, Vector
from steepest._validation.arrays import real_view
from steepest.mdp._graph import chain_of
from steepest.mdp._labels import SUM_TOLERANCE, ByLabel
from steepest.mdp._model import MDP
from steepest.mdp._results import Solution

Policy: TypeAlias = Solution | ArrayLike | Sequence[Hashable] | ByLabel


class _Choices(NamedTuple):
    """Each choice that a policy can make."""

    states: Indices
    actions: Indices
    probabilities: Vector


def _read_choices(mdp: MDP, policy: object) -> _Choices:
    if isinstance(policy, Solution):
        policy = policy.policy
    if isinstance(policy, list | tuple) and any(isinstance(item, str) for item in policy):
        if len(policy) != mdp.n_states:
            raise ValueError(f"policy has {len(policy)} actions for {mdp.n_states} states.")
        policy = dict(zip(mdp.states, policy, strict=True))
    if isinstance(policy, Mapping):
        return _choices_by_label(mdp, policy)
    array = real_view("policy", policy)
    table_shape = (mdp.n_states, mdp.n_actions)
    if array.shape == table_shape:
        states, actions = np.nonzero(array)
        return _Choices(states, actions, array[states, actions].astype(float))
    if array.shape != (mdp.n_states,):
        wanted = f"({mdp.n_states},) for actions, or {table_shape} for probabilities"
        raise refusal("The shape of policy", wanted, array.shape)
    return _choices_by_index(mdp, array)


def _choices_by_label(mdp: MDP, policy: Mapping[Hashable, object]) -> _Choices:
    terminal = mdp.terminal
    listed = []
    for label, choice in policy.items():
        state = mdp._states.index("policy", label)
        if terminal[state]:
            continue
        mixture = choice.items() if isinstance(choice, Mapping) else [(choice, 1)]
        for action, probability in mixture:
            listed.append((state, mdp._actions.index("policy", action), probability))
    states, actions, probabilities = real_view("policy", listed).reshape(-1, 3).T
    return _Choices(states.astype(np.int64), actions.astype(np.int64), probabilities.astype(float))


def _choices_by_index(mdp: MDP, policy: AnyArray) -> _Choices:
    states = np.flatnonzero(~mdp.terminal)
    actions = policy[states].astype(float)
    valid = (actions >= 0) & (actions < mdp.n_actions) & (actions == np.floor(actions))
    if not valid.all():
        state = states[valid.argmin()]
        name = f"policy: the action of {mdp._states.name(state)}"
        raise refusal(name, f"an index from 0 to {mdp.n_actions - 1}", policy[state].item())
    return _Choices(states, actions.astype(np.int64), np.ones(len(states)))


class Mixture(NamedTuple):
    """The pairs that a policy may take, in order, and their probabilities."""

    first_pair: Indices  # of each state, among these
    pairs: Indices
    weights: Vector


def mixture_of(mdp: MDP, policy: Policy) -> Mixture:
    choices = _read_choices(mdp, policy)
    counted = ~mdp.terminal[choices.states] & (choices.probabilities != 0)
    states = choices.states[counted]
    actions = choices.actions[counted]
    probabilities = choices.probabilities[counted]
    pairs = mdp._find_pairs(states, actions)
    for valid, problem in (
        (probabilities > 0, "has a probability that is negative or NaN"),
        (pairs >= 0, "is not available"),
    ):
        if not valid.all():
            state = mdp._states.name(states[valid.argmin()])
            action = mdp._actions.name(actions[valid.argmin()])
            raise ValueError(f"policy: in {state}, {action} {problem}.")
    sums = np.bincount(states, probabilities, mdp.n_states)
    _check_sums(mdp, sums)
    order = np.argsort(pairs, kind="stable")
    first_pair = offsets_of(np.bincount(states, minlength=mdp._model.n_states))
    return Mixture(first_pair, pairs[order], (probabilities / sums[states])[order])


def _check_sums(mdp: MDP, sums: AnyArray) -> None:
    wrong = (np.abs(sums - 1) > SUM_TOLERANCE) & ~mdp.terminal
    if not wrong.any():
        return
    total = sums[wrong.argmax()]
    state = mdp._states.name(wrong.argmax())
    if total == 0:
        raise ValueError(f"policy: {state} has no action.")
    raise ValueError(f"policy: the probabilities of {state} sum to {total:g}, not 1.")


def chain_under(mdp: MDP, policy: Policy) -> Model:
    """Return the model in which each state's one action is to follow the policy."""
    model = mdp._model
    first_pair, used, weights = mixture_of(mdp, policy)
    going = ~model.terminal
    if len(used) == going.sum():
        pairs = np.full(model.n_states, -1)
        pairs[going] = used
        return chain_of(model, pairs)
    offsets = np.append(0, first_pair[1:][going])
    rewards = np.add.reduceat(weights * model.rewards[used], offsets[:-1])
    rows = model.rows_of(used)
    by_row = sp.csr_array((weights, rows, offsets), shape=(len(offsets) - 1, model.n_rows))
    transitions = by_row @ model._replace(rows=None).transitions
    return Model.of(offsets_of(going), transitions, rewards, model.discount)
