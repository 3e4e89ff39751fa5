"""Time agents as a user might write them, without the package's parts, beside the built-in that does the same work.

    python experiments/benchmarks/own_agents.py [PATTERN]

Each figure is the agent's speed as a share of its twin's: the median of three alternating warm runs.
"""

import re
import sys
import time
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

import jaxpsrl as jp


def backward_induction(rewards, transitions):
    """The rewards are (H, S, A)."""

    def backup(values, reward):
        q = reward + jnp.einsum("sat,t->sa", transitions, values)
        return q.max(1), q.argmax(1)

    return jax.lax.scan(backup, jnp.zeros(len(transitions)), rewards, reverse=True)[1]


@dataclass(frozen=True)
class Counting(jp.agents.Agent):
    horizon: int = jp.agents.count(1)

    def init(self, task):
        pairs = task.states, task.actions
        return {"moves": jnp.zeros((*pairs, task.states)), "visits": jnp.zeros(pairs), "earned": jnp.zeros(pairs)}

    def update(self, seen, steps):
        s, a = steps.states, steps.actions
        return {
            "moves": seen["moves"].at[s, a, steps.next_states].add(1),
            "visits": seen["visits"].at[s, a].add(1),
            "earned": seen["earned"].at[s, a].add(steps.rewards),
        }

    def model(self, seen):
        """With one pseudo-visit: the visits, the rewards and the transitions."""
        n = seen["visits"] + 1
        return n, seen["earned"] / n, (seen["moves"] + 1 / len(n)) / n[..., None]


class NoisyValues(Counting):
    """Draws with `jax.random.normal`."""

    def policy(self, seen, key):
        n, rewards, transitions = self.model(seen)
        noise = jax.random.normal(key, (self.horizon, *n.shape)) / jnp.sqrt(n)
        return backward_induction(rewards + noise, transitions)


class Dithering(Counting):
    def policy(self, seen, key):
        n, rewards, transitions = self.model(seen)
        greedy = backward_induction(jnp.broadcast_to(rewards, (self.horizon, *n.shape)), transitions)
        return 0.9 * jax.nn.one_hot(greedy, n.shape[1]) + 0.1 / n.shape[1]


class Boltzmann(Counting):
    def policy(self, seen, key):
        _, rewards, transitions = self.model(seen)

        def backup(values, _):
            logits = (rewards + transitions @ values) / 0.01
            return 0.01 * jax.nn.logsumexp(logits, 1), jax.nn.softmax(logits)

        return jax.lax.scan(backup, jnp.zeros(len(rewards)), length=self.horizon, reverse=True)[1]


class Sampling(Counting):
    def policy(self, seen, key):
        for_rewards, for_rows = jax.random.split(key)
        n, rewards, _ = self.model(seen)
        rewards += jax.random.normal(for_rewards, n.shape) / jnp.sqrt(n)
        transitions = jp.random.dirichlet(for_rows, seen["moves"] + 1 / len(n))
        return backward_induction(jnp.broadcast_to(rewards, (self.horizon, *n.shape)), transitions)


class UpperBound(jp.agents.Agent):
    def init(self, task):
        return jnp.zeros(task.actions), jnp.zeros(task.actions)

    def policy(self, state, key):
        pulls, earned = state
        index = earned / pulls + jnp.sqrt(2 * jnp.log(pulls.sum() + 1) / pulls)
        return jnp.argmax(jnp.where(pulls > 0, index, jnp.inf))[None, None]

    def update(self, state, steps):
        arm = steps.actions[0]
        return state[0].at[arm].add(1), state[1].at[arm].add(steps.rewards[0])


def lines():
    """Each has a name, two agents, a problem, episodes and runs."""
    small, large = jp.envs.garnet(8, 3, 8, 12), jp.envs.garnet(40, 4, 40, 15)
    twins = {
        NoisyValues: jp.agents.RLSVI(),
        Dithering: jp.agents.Greedy(epsilon=0.1),
        Boltzmann: jp.agents.SoftQLearning(),
        Sampling: jp.agents.PSRL(),
    }
    for own, twin in twins.items():
        yield f"{own.__name__}, 8x3x12", own(12), twin, small, 1000, 1024
        yield f"{own.__name__}, 40x4x15", own(15), twin, large, 200, 256
        yield f"{own.__name__}, 8x3x12, one run", own(12), twin, small, 100_000, 1
    arms = jp.envs.bernoulli_bandit(np.linspace(0.2, 0.8, 20))
    yield "UpperBound, 20 arms", UpperBound(), jp.agents.UCB1(), arms, 5000, 4096
    yield "UpperBound, 20 arms, one run", UpperBound(), jp.agents.UCB1(), arms, 2_000_000, 1


def seconds(agent, problem, episodes, runs):
    began = time.perf_counter()
    jp.simulate(agent, problem, episodes=episodes, runs=runs, record=[episodes], progress=False)
    return time.perf_counter() - began


if __name__ == "__main__":
    for name, own, twin, *work in lines():
        if re.search(sys.argv[1] if sys.argv[1:] else "", name):
            shares = [seconds(twin, *work) / seconds(own, *work) for _ in range(4)]
            print(f"{name:32}{np.median(shares[1:]):5.2f} of {type(twin).__name__}", flush=True)
