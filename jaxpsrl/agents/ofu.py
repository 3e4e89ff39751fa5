"""Optimism in the face of uncertainty: extended value iteration over confidence sets."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl._arrays import in_float32, settle
from jaxpsrl.agents.base import Plan, number
from jaxpsrl.agents.counting import CountingAgent, Experience
from jaxpsrl.agents.planning import greedy_plan
from jaxpsrl.planning.backup import Stage
from jaxpsrl.planning.choice import Ties
from jaxpsrl.planning.confidence import Intervals, KLBall, L1Ball
from jaxpsrl.random._stream import Stream

TINY = 1e-20


class Optimist(CountingAgent):
    """Plays the policy that is best over all policies and all MDPs in its `confidence_sets`."""

    sorts_states = True

    def maximiser(self, seen: Experience) -> Callable[[Array, Array], Array]:
        """From values whose greatest is 0, and the level that was taken off them, to Q less that level."""
        maximise = in_float32(self.confidence_sets(seen)).maximiser()  # type: ignore[attr-defined]
        return lambda values, _: maximise(values)

    def plan_runs(self, state: Experience, stream: Stream) -> Plan:
        task = state.task
        fixed = None if task.sizes.stage_dependent else self.maximiser(state)

        def backup(values: Array, stage: Stage) -> Array:
            return (fixed or self.maximiser(state.at(stage.number)))(values, stage.level)

        # A reward of up to 1 and a deficit can cancel, and then their rounding is not that of their sum.
        ties = Ties.of(stream, task.states, task.actions, size=1.0)
        return greedy_plan(task, backup, (), False, ties, steady_for=task.horizon if fixed else 0, level_by=jnp.maximum)


@dataclass(frozen=True, eq=False)
class OFU(Optimist):
    """OFU-RL (Osband and Van Roy 2017, Algorithm 1), with your own constructor Φ of confidence sets.

    Args:
        confidence_sets: takes one run's `Experience` (of one stage, if the problem is stage-dependent), and returns an
            `L1Ball`, a `KLBall`, `Intervals`, or any object with their method `maximise`.
    """

    confidence_sets: Callable[[Experience], Any]

    compacts = False

    def maximiser(self, seen: Experience) -> Callable[[Array, Array], Array]:
        build = jax.tree.map(lambda x: x if callable(x) else x[..., 0], self.confidence_sets)

        def maximise(seen: Experience, values: Array, level: Array) -> Array:
            sets = build(seen)
            if type(sets) in (L1Ball, KLBall, Intervals):
                return sets.maximise(values)
            return in_float32(sets.maximise(values + level)) - level  # a user's own class may cap the values

        return lambda values, level: jax.vmap(maximise, -1, -1)(seen, values, level)


@dataclass(frozen=True, eq=False)
class UCRL2(Optimist):
    """UCRL2 (Jaksch, Ortner and Auer 2010) for episodes. With n visits, at step t:

    the reward is min(1, r̂ + scale √(3.5 log(2SAt/δ) / n)), and the L1 radius is scale √(14 S log(2At/δ) / n).
    An unvisited pair pays 1 and leads to the best state. TabulaRL's UCRL2 has other radii and no cap.
    """

    delta: Any = number(0.05, TINY, 1)
    scale: Any = number(1.0)

    def confidence_sets(self, seen: Experience) -> L1Ball:
        states, actions, n = seen.task.states, seen.task.actions, jnp.maximum(seen.visits, 1)
        bonus = self.scale * jnp.sqrt(3.5 * settle(jnp.log(2 * states * actions * seen.time / self.delta)) / n)
        radius = self.scale * jnp.sqrt(14 * states * settle(jnp.log(2 * actions * seen.time / self.delta)) / n)
        return L1Ball(_best_rewards(seen, bonus), seen.transitions, settle(radius), seen.successors)


@dataclass(frozen=True, eq=False)
class KLUCRL(Optimist):
    """KL-UCRL (Filippi, Cappé and Garivier 2010) for episodes. With n visits, at step t:

    the reward is min(1, r̂ + scale √(log(4SAl/δ) / 1.99n)), and KL(p̂ ‖ p) <= scale² S (B + (1 + 1/B') log B') / n,
    where l = log max(2, t), B = log(2eS²Al/δ) and B' = B + 1/l. A divergence is the square of a distance, so `scale`
    shrinks the sets as it does UCRL2's. An unvisited pair pays 1 and leads to the best state.
    """

    delta: Any = number(0.05, TINY, 1)
    scale: Any = number(1.0)

    sorts_states = False

    def confidence_sets(self, seen: Experience) -> KLBall:
        states, actions, n = seen.task.states, seen.task.actions, jnp.maximum(seen.visits, 1)
        log_time = jnp.log(jnp.maximum(seen.time, 2))
        bonus = self.scale * jnp.sqrt(settle(jnp.log(4 * states * actions * log_time / self.delta)) / (1.99 * n))
        b = jnp.log(2 * math.e * states**2 * actions * log_time / self.delta)
        b_prime = b + 1 / log_time
        radius = self.scale**2 * states * settle(b + (1 + 1 / b_prime) * jnp.log(b_prime)) / n
        return KLBall(_best_rewards(seen, bonus), seen.transitions, settle(radius), seen.successors)


@dataclass(frozen=True, eq=False)
class UCFH(Optimist):
    """UCFH (Dann and Brunskill 2015) in TabulaRL's form: an empirical Bernstein interval for each probability.

    Its half-width is scale (√(2 p̂ (1 - p̂) L / n') + 7L / 3n'), with n' = max(n - 1, 1), L = log(12 U S / δ) and
    U = SA log₂(4S²H² / ε). The reward is r̂ + scale √(4 log(2SA(k + 2)/δ) / max(n, 1)) after k episodes.
    """

    delta: Any = number(0.05, TINY, 1)
    scale: Any = number(1.0)
    epsilon: Any = number(0.1, TINY, 1)

    compacts = False  # moves never seen have intervals too

    def confidence_sets(self, seen: Experience) -> Intervals:
        states, actions, horizon, _ = seen.task.sizes
        p, n = seen.transitions, seen.visits
        updates = states * actions * jnp.log2(4.0 * (states * horizon) ** 2 / self.epsilon)
        share = settle(jnp.log(12 * updates * states / self.delta) / jnp.maximum(n - 1, 1))[:, :, None]
        width = jnp.where(n[:, :, None] > 0, self.scale * (jnp.sqrt(2 * p * (1 - p) * share) + 7 / 3 * share), 1)
        confidence = settle(jnp.log(2 * states * actions * ((seen.time - 1) / horizon + 2) / self.delta))
        rewards = seen.rewards + self.scale * jnp.sqrt(4 * confidence / jnp.maximum(n, 1))
        return Intervals(settle(rewards), settle(jnp.maximum(p - width, 0)), settle(jnp.minimum(p + width, 1)))


def _best_rewards(seen: Experience, bonus: Array) -> Array:
    return settle(jnp.where(seen.visits > 0, jnp.minimum(1, seen.rewards + bonus), 1))
