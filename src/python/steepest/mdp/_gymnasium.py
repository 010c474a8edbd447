"""A decision process as a Gymnasium environment. Importing this needs Gymnasium."""

from typing import TypeAlias

import gymnasium
import numpy as np

from steepest._base.parameters import check_integer
from steepest._base.types import Vector
from steepest.mdp._process import DecisionProcess

Info: TypeAlias = dict[str, object]


class ProcessEnv(gymnasium.Env[object, object]):
    """See `MDP.to_gymnasium`."""

    def __init__(self, mdp: DecisionProcess) -> None:
        self.mdp = mdp
        self.observation_space = gymnasium.spaces.Discrete(mdp.n_states)
        self.action_space = gymnasium.spaces.Discrete(mdp.n_actions)
        self._state: int | None = None
        self._start_sums = np.cumsum(mdp.start)

    def _draw(self, sums: Vector) -> int:
        return int(sums[:-1].searchsorted(self.np_random.random() * sums[-1], side="right"))

    def _enter(self, state: int) -> Info:
        self._state = state
        self._first_pair, end = self.mdp._model.first_pair[state : state + 2]
        self._available = self.mdp._pair_actions[self._first_pair : end].tolist()
        mask = np.zeros(self.mdp.n_actions, np.int8)
        mask[self._available] = 1
        return {"action_mask": mask}

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[int, Info]:
        super().reset(seed=seed)
        state = self._draw(self._start_sums)
        return state, self._enter(state)

    def step(self, action: object) -> tuple[int, float, bool, bool, Info]:
        state = self._state
        if state is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        action = check_integer("action", np.asarray(action)[()], 0, self.mdp.n_actions - 1)
        if not self._available:
            return state, 0.0, True, False, self._enter(state)
        model = self.mdp._model
        choice = self._available.index(action) if action in self._available else 0
        pair = self._first_pair + choice
        row = model.rows_of(pair)
        first_entry, end = model.first_entry[row : row + 2]
        entry = first_entry + self._draw(model.probabilities[first_entry:end].cumsum())
        successor = int(model.successors[entry])
        ended = bool(model.first_pair[successor] == model.first_pair[successor + 1])
        if successor < self.mdp.n_states:
            state = successor
        reward = self.mdp._earnings(pair, np.asarray(entry))
        return state, float(reward), ended, False, self._enter(state)
