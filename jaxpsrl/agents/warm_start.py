"""Starting an agent from a user's logged transitions."""

from dataclasses import dataclass, field
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxpsrl import MDP, Log, NamedLog, Trajectory
from jaxpsrl.agents import Agent, Plan, Task, plan_of
from jaxpsrl.priors import Prior


@dataclass(frozen=True, eq=False)
class WarmStart(Agent):
    """An agent that has already learned from `log` when its first episode begins.

    Args:
        log: a DataFrame with the columns state, action, reward and next_state, and stage where that matters, in the
            problem's names and any order. Or a `Trajectory` of arrays of shape (episodes, H); or of shape (steps,), for
            any steps of a stationary problem, in any order.
    """

    agent: Agent
    log: Trajectory | NamedLog | pd.DataFrame
    order: Any = field(default_factory=lambda: None, init=False, repr=False)
    successors: Array | None = field(default_factory=lambda: None, init=False, repr=False)

    def __post_init__(self) -> None:
        vars(self).update(order=None, successors=None)
        if not isinstance(self.log, Trajectory):  # its names mean nothing until it meets a problem
            object.__setattr__(self, "log", self.log if isinstance(self.log, NamedLog) else NamedLog.of(self.log))
            return
        object.__setattr__(self, "log", self.log.as_arrays())
        arrays = vars(self.log)
        columns = [arrays[name] for name in sorted(arrays)]
        is_flat = all(x.ndim == 1 and x.shape == columns[0].shape for x in columns)
        # Sorted, a flat log teaches the same in any order, even to an agent that weighs later steps more.
        numpy = np if all(isinstance(x, np.ndarray) for x in columns) else jnp
        object.__setattr__(self, "order", numpy.lexsort(columns) if is_flat else None)

    def replace(self, **changes: Any) -> Self:
        new = super().replace(**changes)
        if "log" in changes:  # the order follows from it
            new.__post_init__()
        return new

    def check(self, problem: MDP | Prior) -> None:
        self.agent.check(problem)
        self._checked(self._numbered(task := _task_of(problem)), task)
        if (getattr(self.agent, "prior", None) or problem).bernoulli:
            self.log.require_unit_rewards("With Bernoulli rewards, the log's rewards")

    def prepare(self, problem: MDP | Prior, episodes: int) -> Agent:
        log = self._numbered(task := _task_of(problem))
        ready = self.replace(agent=self.agent.prepare(problem, episodes), log=log)
        # A sparse problem's counts are short lists, which must have room for the log's moves.
        return ready.replace(successors=self._checked(log, task).successors(task.sizes))

    @property
    def replans(self) -> bool:
        return self.agent.replans

    def init(self, task: Task) -> Any:
        log = self._checked(self._numbered(task), task)
        first = self.agent.init(task.with_room(self.successors))

        def learn(state: Any, steps: Trajectory) -> tuple[Any, None]:
            with steps.listed():
                return self.agent.update(state, steps), None

        if not isinstance(log, Log):
            return jax.lax.scan(learn, first, log)[0]
        return learn(first, log if self.order is None else jax.tree.map(lambda x: x[self.order], log))[0]

    def plan(self, state: Any, key: Array) -> Plan:
        return plan_of(self.agent, state, key)

    def act(self, state: Any, stage: Array, position: Array, key: Array) -> Array:
        return self.agent.act(state, stage, position, key)  # type: ignore[attr-defined]

    def update(self, state: Any, trajectory: Trajectory) -> Any:
        return self.agent.update(state, trajectory)

    def _numbered(self, task: Task) -> Trajectory:
        if isinstance(self.log, Trajectory):
            return self.log
        prior = (self.agent.prior or task.prior) if hasattr(self.agent, "prior") else None
        return self.log.steps(task, prior and prior.sized(task.summary()))

    @staticmethod
    def _checked(log: Trajectory, task: Task) -> Trajectory:
        """A flat `Log`, or whole episodes."""
        shape = jnp.shape(log.states)
        if len(shape) == 1:
            log = log if isinstance(log, Log) else Log(**vars(log))
        elif len(shape) != 2 or shape[1] != task.horizon:
            raise ValueError(f"The log has shape {shape}, but must be (episodes, {task.horizon}) or (steps,).")
        axes = ("episode", "step")[-len(shape) :]
        log = log.checked(task.sizes, axes)
        log.require_allowed(task.setting, axes)
        return log


def _task_of(problem: MDP | Prior) -> Task:
    """In a batch, a logged action must be allowed in every MDP."""
    task, mask = Task.of(problem, 1), problem.setting.mask
    if mask is None or not getattr(problem, "batch_shape", ()):
        return task
    return task.replace(setting=task.setting.replace(mask=mask.all(0)))
