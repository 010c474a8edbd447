"""The learning steps of reinforcement learning."""

from collections.abc import Sequence
from typing import Protocol

from steepest._backends.agents.deep import ReplayBatch, RolloutBatch, UpdatePlan
from steepest._backends.agents.tabular import LearningSettings, TransitionArrays
from steepest._backends.dispatch import Dispatcher
from steepest._backends.neural.memory import Model
from steepest._base.types import Indices, Vector

__all__ = ["LearningSettings", "ReplayBatch", "RolloutBatch", "TransitionArrays", "UpdatePlan"]


class Kernels(Protocol):
    def temporal_differences(
        self,
        process: TransitionArrays,
        settings: LearningSettings,
        q: Vector,
        visits: Vector,
        episode: Vector,
        first: int,
        last: int,
        /,
    ) -> tuple[Vector, Indices]: ...

    def q_steps(
        self, net: Model, replay: ReplayBatch, plan: UpdatePlan, double: bool, /
    ) -> float: ...

    def policy_steps(
        self,
        actor: Model,
        critic: Model,
        rollout: RolloutBatch,
        plan: UpdatePlan,
        clip: float,
        entropy: float,
        /,
    ) -> Sequence[float]: ...


_dispatcher: Dispatcher[Kernels] = Dispatcher("agents")


def temporal_differences(
    process: TransitionArrays,
    settings: LearningSettings,
    q: Vector,
    visits: Vector,
    episode: Vector,
    first: int,
    last: int,
) -> tuple[Vector, Indices]:
    kernel = _dispatcher.active().temporal_differences
    return kernel(process, settings, q, visits, episode, first, last)


def q_steps(net: Model, replay: ReplayBatch, plan: UpdatePlan, double: bool) -> float:
    return _dispatcher.active().q_steps(net, replay, plan, double)


def policy_steps(
    actor: Model,
    critic: Model,
    rollout: RolloutBatch,
    plan: UpdatePlan,
    clip: float,
    entropy: float,
) -> Sequence[float]:
    return _dispatcher.active().policy_steps(actor, critic, rollout, plan, clip, entropy)
