"""Starting an agent from a user's logged transitions."""

from dataclasses import dataclass, field
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl import MDP, Log, Trajectory
from jaxpsrl.agents import Agent, Plan, Task, plan_of
from jaxpsrl.priors import Prior


@dataclass(frozen=True, eq=False)
class WarmStart(Agent):
    """An agent that has already learned from `log` when its first episode begins.

    Args:
        log: arrays of shape (episodes, H); or of shape (steps,), for any steps of a stationary problem, in any order.
    """

    agent: Agent
    log: Trajectory
    order: Any = field(default_factory=lambda: None, init=False, repr=False)

    def __post_init__(self) -> None:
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
        self._checked_log(problem)
        if (getattr(self.agent, "prior", None) or problem).bernoulli:
            self.log.require_unit_rewards("With Bernoulli rewards, the log's rewards")

    def prepare(self, problem: MDP | Prior, episodes: int) -> Agent:
        return self.replace(agent=self.agent.prepare(problem, episodes))

    @property
    def replans(self) -> bool:
        return self.agent.replans

    def init(self, task: Task) -> Any:
        log = self._checked_log(task)
        if self.order is not None:
            log = jax.tree.map(lambda x: x[:, self.order], log)
        first = self.agent.init(task)
        return jax.lax.scan(lambda state, steps: (self.agent.update(state, steps), None), first, log)[0]

    def plan(self, state: Any, key: Array) -> Plan:
        return plan_of(self.agent, state, key)

    def act(self, state: Any, stage: Array, position: Array, key: Array) -> Array:
        return self.agent.act(state, stage, position, key)  # type: ignore[attr-defined]

    def update(self, state: Any, trajectory: Trajectory) -> Any:
        return self.agent.update(state, trajectory)

    def _checked_log(self, problem: MDP | Prior | Task) -> Trajectory:
        """With a leading axis of episodes."""
        shape = jnp.shape(self.log.states)
        if len(shape) == 1:
            return jax.tree.map(lambda x: x[None], Log(**vars(self.log)).checked(problem.sizes))
        if len(shape) != 2 or shape[1] != problem.horizon:
            raise ValueError(f"The log has shape {shape}, but must be (episodes, {problem.horizon}) or (steps,).")
        return self.log.checked(problem.sizes, ("episode", "step"))
