"""Optimism in the face of uncertainty: extended value iteration over confidence sets."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxpsrl import Trajectory
from jaxpsrl.agents import Agent, Experience, Intervals, KLBall, L1Ball, Plan, Task, number, optimistic_plan

TINY = 1e-20


class Optimist(Agent):
    """Plays the policy that is best over all policies and all MDPs in its `confidence_sets`."""

    def init(self, task: Task) -> Experience:
        return Experience.of(task)

    def plan(self, seen: Experience, key: Array) -> Plan:
        return optimistic_plan(seen, self.confidence_sets, key)  # type: ignore[attr-defined]

    def update(self, seen: Experience, trajectory: Trajectory) -> Experience:
        return seen.update(trajectory)


@dataclass(frozen=True, eq=False)
class OFU(Optimist):
    """OFU-RL (Osband and Van Roy 2017, Algorithm 1), with your own constructor Φ of confidence sets.

    Args:
        confidence_sets: takes an `Experience` (of one stage, if the problem is stage-dependent), and returns an
            `L1Ball`, a `KLBall`, `Intervals`, or any object with their method `maximise`.
    """

    confidence_sets: Callable[[Experience], Any]


@dataclass(frozen=True, eq=False)
class UCRL2(Optimist):
    """UCRL2 (Jaksch, Ortner and Auer 2010) for episodes. With n visits, at step t:

    the reward is min(1, r̂ + scale √(3.5 log(2SAt/δ) / n)), and the L1 radius is scale √(14 S log(2At/δ) / n).
    An unvisited pair pays 1 and leads to the best state. TabulaRL's UCRL2 has other radii and no cap.
    """

    delta: float = number(0.05, TINY, 1)
    scale: float = number(1.0)

    def confidence_sets(self, seen: Experience) -> L1Ball:
        states, actions, n = seen.task.states, seen.task.actions, jnp.maximum(seen.visits, 1)
        bonus = self.scale * jnp.sqrt(3.5 * jnp.log(2 * states * actions * seen.time / self.delta) / n)
        radius = self.scale * jnp.sqrt(14 * states * jnp.log(2 * actions * seen.time / self.delta) / n)
        return L1Ball(_best_rewards(seen, bonus), seen.transitions, radius)


@dataclass(frozen=True, eq=False)
class KLUCRL(Optimist):
    """KL-UCRL (Filippi, Cappé and Garivier 2010) for episodes. With n visits, at step t:

    the reward is min(1, r̂ + scale √(log(4SAl/δ) / 1.99n)), and KL(p̂ ‖ p) <= scale² S (B + (1 + 1/B') log B') / n,
    where l = log max(2, t), B = log(2eS²Al/δ) and B' = B + 1/l. A divergence is the square of a distance, so `scale`
    shrinks the sets as it does UCRL2's. An unvisited pair pays 1 and leads to the best state.
    """

    delta: float = number(0.05, TINY, 1)
    scale: float = number(1.0)

    def confidence_sets(self, seen: Experience) -> KLBall:
        states, actions, n = seen.task.states, seen.task.actions, jnp.maximum(seen.visits, 1)
        log_time = jnp.log(jnp.maximum(seen.time, 2))
        bonus = self.scale * jnp.sqrt(jnp.log(4 * states * actions * log_time / self.delta) / (1.99 * n))
        b = jnp.log(2 * math.e * states**2 * actions * log_time / self.delta)
        b_prime = b + 1 / log_time
        radius = self.scale**2 * states * (b + (1 + 1 / b_prime) * jnp.log(b_prime)) / n
        return KLBall(_best_rewards(seen, bonus), seen.transitions, radius)


@dataclass(frozen=True, eq=False)
class UCFH(Optimist):
    """UCFH (Dann and Brunskill 2015) in TabulaRL's form: an empirical Bernstein interval for each probability.

    Its half-width is scale (√(2 p̂ (1 - p̂) L / n') + 7L / 3n'), with n' = max(n - 1, 1), L = log(12 U S / δ) and
    U = SA log₂(4S²H² / ε). The reward is r̂ + scale √(4 log(2SA(k + 2)/δ) / max(n, 1)) after k episodes.
    """

    delta: float = number(0.05, TINY, 1)
    scale: float = number(1.0)
    epsilon: float = number(0.1, TINY, 1)

    def confidence_sets(self, seen: Experience) -> Intervals:
        states, actions, horizon, _ = seen.task.sizes
        p, n = seen.transitions, seen.visits
        updates = states * actions * jnp.log2(4.0 * (states * horizon) ** 2 / self.epsilon)
        share = (jnp.log(12 * updates * states / self.delta) / jnp.maximum(n - 1, 1))[:, :, None]
        width = jnp.where(n[:, :, None] > 0, self.scale * (jnp.sqrt(2 * p * (1 - p) * share) + 7 / 3 * share), 1)
        confidence = jnp.log(2 * states * actions * ((seen.time - 1) / horizon + 2) / self.delta)
        rewards = seen.rewards + self.scale * jnp.sqrt(4 * confidence / jnp.maximum(n, 1))
        return Intervals(rewards, jnp.maximum(p - width, 0), jnp.minimum(p + width, 1))


def _best_rewards(seen: Experience, bonus: Array) -> Array:
    return jnp.where(seen.visits > 0, jnp.minimum(1, seen.rewards + bonus), 1)
