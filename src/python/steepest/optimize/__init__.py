"""First-order minimisation over convex sets, and the update rules that train networks."""

from steepest.optimize._minimize import minimize
from steepest.optimize._online import BanditGradientDescent, Hedge, OnlineGradientDescent
from steepest.optimize._rules import SGD, AdaGrad, Adam
from steepest.optimize._sets import Ball, Box, L1Ball, Simplex

__all__ = [
    "SGD",
    "AdaGrad",
    "Adam",
    "Ball",
    "BanditGradientDescent",
    "Box",
    "Hedge",
    "L1Ball",
    "OnlineGradientDescent",
    "Simplex",
    "minimize",
]
