"""What a run's state costs, and what runs share."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpsrl as jp
from jaxpsrl import _machine
from jaxpsrl._compiler import widths
from jaxpsrl.simulation import chunks
from jaxpsrl.simulation.simulate import Request
from jaxpsrl.sweeps.cluster import Machine

FAMILY = jp.priors.mixture([jp.envs.garnet(6, 2, 6, 3, seed) for seed in range(40)])


@dataclass(frozen=True)
class Sampler(jp.agents.Agent):
    def init(self, task):
        return task.belief()

    def policy(self, belief, key):
        return jp.solve(belief.sample(key)).policy

    def update(self, belief, steps):
        return belief.update(steps)


@dataclass(frozen=True)
class Particles(Sampler):
    def update(self, belief, steps):
        return belief.replace(members=belief.members.replace(rewards=belief.members.rewards + steps.rewards[0]))


@dataclass(frozen=True)
class Hoarder(jp.agents.Agent):
    words: int = field(metadata={"static": True})

    def init(self, task):
        return jnp.zeros(self.words, jnp.float32)

    def policy(self, state, key):
        return jnp.zeros((1, 1), jnp.int32)

    def update(self, state, steps):
        return state + steps.rewards[0]


def request(agent, problem):
    return Request(agent, problem, 5, 1000, 0, None, (), None, False)


@pytest.mark.parametrize(
    ("agent", "problem"),
    [(jp.agents.PSRL(), FAMILY), (jp.agents.Greedy(FAMILY), FAMILY.members), (Sampler(), FAMILY)],
    ids=["prior", "batch", "own"],
)
def test_a_chunk_holds_a_mixtures_members_once(agent, problem):
    state = request(agent, problem).player(128).shapes[0].state
    assert sum(x.size for x in jax.tree.leaves(state)) < 3 * FAMILY.members.transitions.size + 128 * 60


def test_kept_states_share_the_members_and_still_lead_with_the_run():
    options = {"episodes": 30, "runs": 300, "keep": "agent_state", "threshold": 1e-3, "stop": True}
    beliefs = jp.simulate(jp.agents.PSRL(), FAMILY, **options).agent_state.posterior
    assert beliefs.members.transitions.strides[0] == 0
    belief = jax.tree.map(lambda x: x[299], beliefs)
    np.testing.assert_array_equal(belief.members.transitions, FAMILY.members.transitions)
    assert belief.weights.max() == pytest.approx(1)


def test_an_agent_that_moves_the_members_has_its_own_in_each_run():
    result = jp.simulate(Particles(), FAMILY, episodes=1, runs=20, keep=["agent_state", "trajectories"])
    moved = result.agent_state.members.rewards - np.asarray(FAMILY.members.rewards)
    np.testing.assert_allclose(moved[:, 7, 0, 0], result.rewards[:, 0, 0], atol=1e-6)


def test_a_large_state_narrows_the_chunk_or_is_refused(monkeypatch):
    monkeypatch.setattr(_machine, "memory", lambda: 2**32)
    arms = jp.envs.bernoulli_bandit([0.5])
    heavy, light = (chunks.load(request(Hoarder(words), arms).job()) for words in (2**24 - 9, 1))
    assert Machine().width(heavy, 1000) == widths.chunk_width(heavy, 1000) == 1
    assert widths.chunk_width(light, 1000) >= 32
    with pytest.raises(ValueError, match=r"needs about \d+ GiB; this process may use 4\.0"):
        request(Hoarder(2**30), arms).run(False)
