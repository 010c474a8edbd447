"""Markov decision processes with a known model."""

from steepest.mdp._average import average_reward
from steepest.mdp._chains import evaluate, stationary_distribution
from steepest.mdp._files import read_mdp
from steepest.mdp._horizon import backward_induction
from steepest.mdp._model import MDP
from steepest.mdp._reach import reach_probability, reach_reward
from steepest.mdp._results import AverageSolution, Episodes, Plan, Reachability, Solution
from steepest.mdp._simulate import simulate
from steepest.mdp._solve import solve

__all__ = [
    "MDP",
    "AverageSolution",
    "Episodes",
    "Plan",
    "Reachability",
    "Solution",
    "average_reward",
    "backward_induction",
    "evaluate",
    "reach_probability",
    "reach_reward",
    "read_mdp",
    "simulate",
    "solve",
    "stationary_distribution",
]
