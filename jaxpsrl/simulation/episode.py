"""One episode of a chunk of runs: plan, play, score and learn."""

from dataclasses import dataclass
from typing import Any

from jax import Array

from jaxpsrl._arrays import settle
from jaxpsrl._record import Record
from jaxpsrl.agents import Agent, Plan
from jaxpsrl.mdp import Trajectory
from jaxpsrl.random._stream import Stream, split
from jaxpsrl.simulation.batching import batched
from jaxpsrl.simulation.world import World


@dataclass(frozen=True, eq=False)
class Episode(Record):
    """What happened, and the agent's `state` afterwards. An agent that replans at each step has no `plan.policy`."""

    plan: Plan
    steps: Trajectory
    regret: Array
    state: Any


def play_episode(agent: Agent, world: World, state: Any, stream: Stream) -> Episode:
    for_plan, for_world, for_update = split(stream, 3)
    learner = batched(agent, world.sizes)
    plan = learner.plan_runs(state, for_plan)
    plan = plan.replace(policy=settle(plan.policy))
    steps = world.play(plan.policy, for_world)
    return Episode(plan, steps, world.regret(plan.policy), learner.update_runs(state, steps, for_update))
