"""One episode of one run: plan, play, score and learn. An invalid plan makes the regret NaN, which is reported."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._checks import ROW_TOLERANCE
from jaxpsrl._compiler import continuous, named
from jaxpsrl._record import Record
from jaxpsrl.agents import Plan
from jaxpsrl.models import Step, Trajectory
from jaxpsrl.planning.backup import stages_of
from jaxpsrl.simulation.job import Job, State
from jaxpsrl.simulation.world import World


@dataclass(frozen=True, eq=False)
class Episode(Record):
    """What happened, and the agent's `state` afterwards. An agent that replans at each step has no `plan`.

    If some actions are forbidden, `trespass` is the place in the flattened mask of one that was chosen, or else -1.
    """

    plan: Plan | None
    steps: Trajectory
    regret: Array
    state: State
    trespass: Array | None

    @property
    def checked_regret(self) -> Array:
        """NaN too if the plan's value is. The gradient leaves that out, or it would count as a use of every draw."""
        if self.plan is None or self.plan.value is None:
            return self.regret
        return _nan_unless(~jnp.isnan(self.plan.value), self.regret)


def play_episode(job: Job, world: World, state: State, key: Array) -> Episode:
    for_plan, for_world = jax.random.split(key)
    if job.replans:
        return _replan(job, world, state, for_plan, for_world)
    plan = job.decide(job.agent, state, for_plan)
    if plan.policy.ndim == 2:
        policy, valid = _checked_actions(plan.policy, job.sizes.actions)
    else:
        policy, valid = _checked_probabilities(plan.policy)
    trespass = None if (mask := world.setting.mask) is None else _trespass(mask, policy)
    steps = world.play(policy, for_world)
    regret = _nan_unless(valid if trespass is None else valid & (trespass < 0), world.regret(policy))
    return Episode(Plan(policy, plan.value), steps, regret, job.learn(job.agent, state, steps), trespass)


def _replan(job: Job, world: World, state: State, for_plan: Array, for_world: Array) -> Episode:
    """With no policy to evaluate, regret is the sum of the gaps V* - Q* along the path, which has the same mean."""
    noise = world.noise(for_world)

    def step(carry: tuple[State, Array], stage: Array) -> tuple[tuple[State, Array], tuple[Trajectory, Array]]:
        state, position = carry
        action = job.decide(job.agent, state, stage, position, jax.random.fold_in(for_plan, stage))
        action, valid = _checked_actions(action, job.sizes.actions)
        reward, after = world.respond(stage, position, action, noise)
        state = job.learn(job.agent, state, Step(*(x[None] for x in (position, action, reward, after, stage))))
        gap = _nan_unless(valid, world.gaps[stage, action, position])
        return (state, after), (Trajectory(position, action, reward, after), gap)

    (state, _), played = lax.scan(step, (state, noise.first), stages_of(job.sizes.horizon))
    steps, gaps = played
    regret = world.setting.weighted(gaps, steps.stages, job.sizes.horizon).sum()
    if (mask := world.setting.mask) is None:
        return Episode(None, steps, regret, state, None)
    pairs = (steps.stages, steps.states, steps.actions)[-mask.ndim :]
    trespass = jnp.where(mask[pairs] | (steps.actions < 0), -1, jnp.ravel_multi_index(pairs, mask.shape, "clip")).max()
    return Episode(None, steps, _nan_unless(trespass < 0, regret), state, trespass.astype(jnp.int32))


@continuous
def _trespass(mask: Array, policy: Array) -> Array:
    places = jnp.arange(mask.size, dtype=jnp.int32).reshape(mask.shape)
    forbidden = jnp.where(mask, -1, places).mT.reshape(-1, *mask.shape[:-3:-1])
    chosen = policy.mT > 0 if policy.ndim == 3 else policy[:, None] == jnp.arange(mask.shape[-1])[:, None]
    return jnp.where(chosen, forbidden, -1).max()


def _checked_actions(chosen: Array, actions: int) -> tuple[Array, Array]:
    whole = chosen.astype(jnp.int32)
    if chosen.dtype != jnp.int32:
        whole = jnp.where(whole == chosen, whole, -1)
    return whole, lax.bitcast_convert_type(whole, jnp.uint32).max() < actions  # unsigned, a negative one is huge


@continuous
def _checked_probabilities(policy: Array) -> tuple[Array, Array]:
    by_action = policy.astype(jnp.float32).mT
    totals = by_action.sum(1, keepdims=True)
    valid = (by_action >= 0).all(1, keepdims=True) & (abs(totals - 1) <= ROW_TOLERANCE)
    return (by_action * (1 / totals)).mT, (~valid).sum(dtype=jnp.int32) == 0


def _nan_unless(valid: Array, regret: Array) -> Array:
    return regret + _penalty(valid)


@named("check")
def _penalty(valid: Array) -> Array:
    return jnp.where(valid, jnp.float32(0), jnp.nan)
