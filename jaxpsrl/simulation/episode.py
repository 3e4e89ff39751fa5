"""One episode of a chunk of runs: plan, play, score and learn."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import fold, settle, take
from jaxpsrl._record import Record
from jaxpsrl.agents import Agent, Plan, StepAgent
from jaxpsrl.mdp import Step, Trajectory
from jaxpsrl.random._stream import Stream, split
from jaxpsrl.simulation.batching import batched, unwrapped
from jaxpsrl.simulation.world import World


@dataclass(frozen=True, eq=False)
class Episode(Record):
    """What happened, and the agent's `state` afterwards. An agent that replans at each step has no `plan.policy`."""

    plan: Plan
    steps: Trajectory
    regret: Array
    state: Any


def play_episode(agent: Agent, world: World, state: Any, stream: Stream) -> Episode:
    learner, (for_plan, for_world, for_update) = batched(agent, world.sizes), split(stream, 3)
    if isinstance(unwrapped(agent), StepAgent):
        return _replan(learner, world, state, for_plan, for_world, for_update)
    plan = learner.plan_runs(state, for_plan)
    plan = plan.replace(policy=settle(plan.policy))
    steps = world.play(plan.policy, for_world)
    return Episode(plan, steps, world.regret(plan.policy), learner.update_runs(state, steps, for_update))


def _replan(learner: Any, world: World, state: Any, for_plan: Stream, for_world: Stream, for_update: Stream) -> Episode:
    """With no policy to evaluate, regret is the sum of the gaps V* - Q* along the path, which has the same mean."""
    luck = world.luck(for_world)

    def step(carry: tuple[Any, Array], stage: Array) -> tuple[tuple[Any, Array], Any]:
        state, position = carry
        action = settle(learner.decide_runs(state, stage, position, for_plan.child(stage)).action)
        valid = (action >= 0) & (action < world.sizes.actions)
        action = jnp.where(valid, action, 0)
        reward, after = world.respond(stage, position, action, luck)
        seen = Step(*(x[None] for x in (position, action, reward, after, jnp.full_like(position, stage))))
        gap = jnp.where(valid, take(world.gaps, (stage, action, position)), jnp.nan)  # the runner reports a NaN
        state = learner.update_runs(state, seen, for_update.child(stage))
        return (state, after), (Trajectory(position, action, reward, after), gap)

    (state, _), (steps, gaps) = lax.scan(step, (state, luck.first), jnp.arange(world.sizes.horizon, dtype=jnp.int32))
    regret = fold(jnp.add, gaps, 0)
    return Episode(Plan(None, jnp.full_like(regret, jnp.nan)), steps, regret, state)  # type: ignore[arg-type]
