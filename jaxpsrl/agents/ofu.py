"""Optimism in the face of uncertainty: extended value iteration over confidence sets."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl._arrays import settle
from jaxpsrl.agents.base import Plan, number
from jaxpsrl.agents.counting import CountingAgent, Experience
from jaxpsrl.agents.planning import greedy_plan
from jaxpsrl.planning.confidence import Intervals, KLBall, L1Ball
from jaxpsrl.random._stream import Stream

TINY = 1e-20


class Optimist(CountingAgent):
    """Plays the policy that is best over all policies and all MDPs in the sets that `sets_for_runs` builds."""

    sorts_states = True

    def sets_for_runs(self, seen: Experience) -> Any:
        return self.confidence_sets(seen)  # type: ignore[attr-defined]

    def plan_runs(self, state: Experience, stream: Stream) -> Plan:
        fixed = None if state.task.sizes.stage_dependent else self.sets_for_runs(state).maximiser()

        def backup(values: Array, stage: Array) -> Array:
            return (fixed or self.sets_for_runs(state.at(stage)).maximiser())(values)

        return greedy_plan(state.task, backup, (), False, stream, steady=fixed is not None)


@dataclass(frozen=True, eq=False)
class OFU(Optimist):
    """OFU-RL (Osband and Van Roy 2017, Algorithm 1), with your own constructor Φ of confidence sets.

    Args:
        confidence_sets: takes one run's `Experience` (of one stage, if the problem is stage-dependent), and returns an
            `L1Ball`, a `KLBall`, `Intervals`, or any object with their method `maximise`.
    """

    confidence_sets: Callable[[Experience], Any]

    compacts = False

    def sets_for_runs(self, seen: Experience) -> Any:
        return _EachRun(self.confidence_sets, seen)


@dataclass(frozen=True)
class _EachRun:
    build: Any
    seen: Experience

    def maximiser(self) -> Callable[[Array], Array]:
        build = jax.tree.map(lambda x: x if callable(x) else x[..., 0], self.build)
        return functools.partial(jax.vmap(lambda seen, values: build(seen).maximise(values), -1, -1), self.seen)


@dataclass(frozen=True, eq=False)
class UCRL2(Optimist):
    """UCRL2 (Jaksch, Ortner and Auer 2010) for episodes. With n visits, at step t:

    the reward is min(1, r̂ + scale √(3.5 log(2SAt/δ) / n)), and the L1 radius is scale √(14 S log(2At/δ) / n).
    An unvisited pair pays 1 and leads to the best state. TabulaRL's UCRL2 has other radii and no cap.
    """

    delta: Any = number(0.05, TINY, 1)
    scale: Any = number(1.0)

    def confidence_sets(self, seen: Experience) -> L1Ball:
        radius = self.scale * jnp.sqrt(14 * _uncertainty(seen, self.delta))
        return L1Ball(_best_rewards(seen, self.delta, self.scale), seen.transitions, settle(radius), seen.successors)


@dataclass(frozen=True, eq=False)
class KLUCRL(Optimist):
    """KL-UCRL (Filippi, Cappé and Garivier 2010): UCRL2's rewards, and KL(p̂ ‖ p) <= scale S log(2At/δ) / n."""

    delta: Any = number(0.05, TINY, 1)
    scale: Any = number(1.0)

    sorts_states = False

    def confidence_sets(self, seen: Experience) -> KLBall:
        radius = self.scale * _uncertainty(seen, self.delta)
        return KLBall(_best_rewards(seen, self.delta, self.scale), seen.transitions, settle(radius), seen.successors)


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


def _uncertainty(seen: Experience, delta: Array) -> Array:
    """S log(2At/δ) / n."""
    confidence = settle(jnp.log(2 * seen.task.actions * seen.time / delta))
    return seen.task.states * confidence / jnp.maximum(seen.visits, 1)


def _best_rewards(seen: Experience, delta: Array, scale: Array) -> Array:
    confidence = settle(jnp.log(2 * seen.task.states * seen.task.actions * seen.time / delta))
    bonus = scale * jnp.sqrt(3.5 * confidence / jnp.maximum(seen.visits, 1))
    return settle(jnp.where(seen.visits > 0, jnp.minimum(1, seen.rewards + bonus), 1))
