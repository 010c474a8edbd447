"""The model of a decision process, and its constructors."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence, Sized
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from steepest._base.fields import Fields, Rebuilt, Values
from steepest._base.parameters import check_integer, check_number, refusal
from steepest._base.types import MatrixLike
from steepest.mdp._environments import Environment, read_environment
from steepest.mdp._exploration import Action, Exploration, State
from steepest.mdp._labels import LabelIndex, Start, Terminal
from steepest.mdp._matrices import (
    check_pairs,
    draft_of_actions,
    draft_of_pairs,
    draft_of_product,
)
from steepest.mdp._outcomes import Outcomes, Records, draft_of_outcomes, read_rows
from steepest.mdp._process import DecisionProcess
from steepest.mdp._saved import SAVED_FIELDS, draft_of_fields, groups_of_fields


def check_mdp(mdp: object) -> "MDP":
    if not isinstance(mdp, MDP):
        raise refusal("mdp", "an MDP", mdp)
    return mdp


class MDP(DecisionProcess, Rebuilt):
    """A finite Markov decision process. It keeps a sparse copy of the data, and never changes.

    Parameters
    ----------
    transitions : (A, S, S) array, or list of A sparse (S, S) matrices
        ``transitions[a][s, t]`` is the probability that action a leads from state s to t.
    rewards : (S,) or (S, A) array, or one for each transition in the form of ``transitions``
        In an (S, A) array, -inf marks an action that is not available, as does +inf for costs.
    discount : float
        From 0 to 1.
    rows : (S, A) integers, or what broadcasts to them, optional
        For a model whose pairs share their transitions. Then ``transitions`` is one (R, S) matrix,
        ``rewards`` is (S, A), and action a in state s moves by ``transitions[rows[s, a]]``.
    allowed : (S, A) flags, optional
        The actions that each state has.
    state_labels, action_labels : list, optional
        Distinct and hashable. By default they are the numbers from 0.
    terminal : labels, or a flag for each state, optional
        States that end an episode, and are worth 0. Their own rows and rewards are not read.
    start : label, dict from labels to probabilities, or (S,) probabilities, optional
        Where `simulate` starts. By default it is the first state.
    minimize : bool
        ``rewards`` are costs, and values are expected costs.
    normalize : bool
        Rescale every row to sum to 1. Otherwise a row must be within 1e-5 of that.

    Examples
    --------
    >>> wait = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]]
    >>> cut = [[1, 0, 0]] * 3
    >>> MDP([wait, cut], [[0, 0], [0, 1], [4, 2]], 0.9, action_labels=["wait", "cut"])
    <MDP with 3 states, 2 actions, 6 pairs, 9 transitions, discount 0.9>
    """

    _saved_fields: ClassVar[Fields] = SAVED_FIELDS

    def __init__(
        self,
        transitions: "MatrixLike | Sequence[MatrixLike]",
        rewards: "MatrixLike | Sequence[MatrixLike]",
        discount: float,
        *,
        rows: ArrayLike | None = None,
        allowed: ArrayLike | None = None,
        state_labels: Collection[Hashable] | None = None,
        action_labels: Collection[Hashable] | None = None,
        terminal: Terminal = None,
        start: Start | None = None,
        minimize: bool = False,
        normalize: bool = False,
    ) -> None:
        if rows is None:
            draft = draft_of_actions(transitions, rewards, allowed)
        else:
            draft = draft_of_product(transitions, rewards, rows, allowed)
        self._states = LabelIndex("state", state_labels, len(draft.first_pair) - 1)
        self._actions = LabelIndex("action", action_labels, int(draft.first_pair[1]))
        self._finish(draft, discount, terminal, start, minimize, normalize)

    @classmethod
    def from_pairs(
        cls,
        states: ArrayLike,
        actions: ArrayLike,
        transitions: MatrixLike,
        rewards: MatrixLike,
        discount: float,
        *,
        rows: ArrayLike | None = None,
        state_labels: Collection[Hashable] | None = None,
        action_labels: Collection[Hashable] | None = None,
        terminal: Terminal = None,
        start: Start | None = None,
        minimize: bool = False,
        normalize: bool = False,
    ) -> Self:
        """Build a model from one row for each pair of a state and an action, in any order.

        Parameters
        ----------
        states, actions : (L,) integers
            The indices of each pair's state and action.
        transitions : (L, S) array or sparse matrix
            The probability of each next state.
        rewards : (L,) array, or one for each transition in the form of ``transitions``
            The reward of each pair, or of each of its transitions.
        discount : float
            From 0 to 1.
        rows : (L,) integers, optional
            The row of ``transitions`` that each pair uses, so that pairs can share one. Then
            ``transitions`` has any number of rows, and ``rewards`` is (L,).
        state_labels, action_labels, terminal, start, minimize, normalize : optional
            As in `MDP`.
        """
        pairs = check_pairs(states, actions, transitions, rows)
        n_actions = pairs.in_order.n_actions
        if isinstance(action_labels, Sized):
            n_actions = max(n_actions, len(action_labels))
        self = cls.__new__(cls)
        self._states = LabelIndex("state", state_labels, pairs.transitions.shape[-1])
        self._actions = LabelIndex("action", action_labels, n_actions)
        draft = draft_of_pairs(pairs, rewards, self._states, self._actions)
        return self._finish(draft, discount, terminal, start, minimize, normalize)

    @classmethod
    def from_table(
        cls,
        rows: Records,
        discount: float,
        *,
        terminal: Terminal = None,
        start: Start | None = None,
        minimize: bool = False,
        normalize: bool = False,
    ) -> Self:
        """Build a model from rows of (state, action, next_state, probability, reward).

        Labels are numbered by size if all are integers, and otherwise in the order in which they
        first have a row.

        Parameters
        ----------
        rows : list of tuples or dicts, data frame, or dict of columns
            One row for each transition.
        discount : float
            From 0 to 1.
        terminal, start, minimize, normalize : optional
            As in `MDP`.

        Examples
        --------
        >>> rows = [("in", "stay", "in", 2 / 3, 4), ("in", "stay", "out", 1 / 3, 4)]
        >>> MDP.from_table([*rows, ("in", "quit", "out", 1, 10)], 1, terminal=["out"]).states
        ('in', 'out')
        """
        outcomes, states, actions = read_rows(rows)
        return cls._from_outcomes(
            outcomes,
            discount,
            states=states,
            actions=actions,
            terminal=terminal,
            start=start,
            minimize=minimize,
            normalize=normalize,
        )

    @classmethod
    def from_function(
        cls,
        start: Start,
        actions: Callable[[State], Iterable[Action]] | Sequence[Action],
        outcomes: Callable[[State, Action], Iterable[tuple[State, float, float]]],
        discount: float,
        *,
        max_states: int = 1_000_000,
        max_transitions: int = 50_000_000,
        minimize: bool = False,
        normalize: bool = False,
    ) -> Self:
        """Build the model of the states that can be reached from a start.

        Parameters
        ----------
        start : label, or dict from labels to probabilities
            The state in which episodes begin, or the probability of each such state.
        actions : list, or function of a state
            A state with no actions is terminal.
        outcomes : function of a state and an action
            Returns or yields each (next_state, probability, reward).
        discount : float
            From 0 to 1.
        max_states, max_transitions : int
            To find more is an error.
        minimize, normalize : bool
            As in `MDP`.
        """
        check_number("discount", discount, 0, 1, "[]")
        if not callable(outcomes):
            raise refusal("outcomes", "a function of a state and an action", outcomes)
        if not (callable(actions) or hasattr(actions, "__len__")):
            raise refusal("actions", "a list, or a function of a state", actions)
        max_states = check_integer("max_states", max_states)
        max_transitions = check_integer("max_transitions", max_transitions)
        search = Exploration(start, max_states, max_transitions)
        found, terminal = search.run(actions if callable(actions) else lambda _: actions, outcomes)
        return cls._from_outcomes(
            found,
            discount,
            states=search.states,
            actions=list(search.actions),
            terminal=terminal,
            start=start,
            minimize=minimize,
            normalize=normalize,
        )

    @classmethod
    def from_gymnasium(cls, env: Environment, discount: float) -> Self:
        """Build the model of an environment that lists its transitions in ``env.unwrapped.P``.

        States and actions keep their numbers. Nothing is earned after a transition that terminates.
        A time limit is no part of the model. An environment that does not follow its table is
        refused, as is one in a wrapper that may change its rewards, observations or actions.

        Parameters
        ----------
        env : gymnasium.Env
            Such as FrozenLake or Taxi.
        discount : float
            From 0 to 1.
        """
        outcomes, n_states, n_actions, terminal = read_environment(env)
        return cls._from_outcomes(
            outcomes,
            discount,
            states=range(n_states),
            actions=range(n_actions),
            terminal=terminal,
            start=getattr(env.unwrapped, "initial_state_distrib", None),
        )

    @classmethod
    def _from_outcomes(
        cls,
        outcomes: Outcomes,
        discount: float,
        *,
        states: Sequence[Hashable],
        actions: Sequence[Hashable],
        terminal: Terminal = None,
        start: Start | None = None,
        minimize: bool = False,
        normalize: bool = False,
        must_end: bool = False,
    ) -> Self:
        self = cls.__new__(cls)
        self._states = LabelIndex("state", states, len(states))
        self._actions = LabelIndex("action", actions, len(actions))
        draft = draft_of_outcomes(outcomes, len(states))
        return self._finish(draft, discount, terminal, start, minimize, normalize, must_end)

    def _to_fields(self) -> Values:
        model = self._model
        by_entry = self._entry_rewards is not None
        return {
            "states": self.states,
            "actions": self.actions,
            "first_pair": model.first_pair[: self.n_states + 1],
            "pair_actions": self._pair_actions,
            "rows": model.rows,
            "first_entry": model.first_entry,
            "successors": model.successors,
            "probabilities": model.probabilities,
            "rewards": self._entry_rewards if by_entry else self._signed(model.rewards),
            "rewards_by_entry": by_entry,
            "can_end": model.n_states > self.n_states,
            "discount": self.discount,
            "start": self._start,
            "minimize": self.minimize,
            "must_end": self._must_end,
            "label_names": list(self._groups),
            "label_states": list(self._groups.values()),
        }

    @classmethod
    def _from_fields(cls, fields: Values) -> Self:
        """The kernels trust a model's indices, so a saved one is checked as a new one is."""
        draft = draft_of_fields(fields)
        self = cls.__new__(cls)
        self._states = LabelIndex("state", fields["states"], len(draft.first_pair) - 1)
        self._actions = LabelIndex("action", fields["actions"], len(fields["actions"]))
        self._groups = groups_of_fields(fields)
        return self._finish(
            draft,
            fields["discount"],
            terminal=np.diff(draft.first_pair) == 0,
            start=fields["start"],
            minimize=fields["minimize"],
            must_end=bool(fields["must_end"]),
        )
