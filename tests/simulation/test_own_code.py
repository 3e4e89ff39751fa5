"""Users' agents and priors: their keys, what counts as their code, and the errors for their mistakes."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import assert_mean, assert_same_mean

import jaxpsrl as jp
from jaxpsrl.agents import OFU, PSRL, UCBVI, UCRL2, Agent, L1Ball, Plan

CHAIN, ARMS = jp.envs.chain(3), jp.envs.bernoulli_bandit([0.25, 0.75])


@dataclass(frozen=True)
class Made(Agent):
    """An agent from three functions."""

    first: Any = lambda task: jnp.zeros(2)
    choose: Any = lambda state, key: jnp.zeros((1, 1), jnp.int32)
    learn: Any = lambda state, steps: state

    def init(self, task):
        return self.first(task)

    def policy(self, state, key):
        return self.choose(state, key)

    def update(self, state, steps):
        return self.learn(state, steps)


def regret(agent, problem, episodes=20, runs=64):
    return jp.simulate(agent, problem, episodes=episodes, runs=runs).regret.values[:, -1]


def test_each_run_has_a_key_of_its_own_which_it_can_carry():
    def first(task):
        key, other = jax.random.split(task.key)
        return key, jax.random.normal(other), 0.0

    def learn(state, steps):
        key, other = jax.random.split(state[0])
        return key, state[1], state[2] + jax.random.normal(other)

    def kept(runs, seed=0):
        return jp.simulate(
            Made(first, learn=learn), ARMS, episodes=4, runs=runs, seed=seed, keep="agent_state"
        ).agent_state

    keys, start, walk = kept(5000)
    assert_mean(np.c_[start, start**2, walk**2, start * walk], [0, 1, 4, 0])
    assert keys.shape == (5000,)
    assert np.isfinite(jax.random.normal(keys[7]))
    np.testing.assert_allclose(kept(3)[2], walk[:3], atol=1e-5)
    assert abs(kept(5000, seed=1)[1] - start).min() > 0


def test_a_draw_that_needs_threefry_gets_it():
    agent = Made(choose=lambda _, key: jnp.minimum(jax.random.poisson(key, 1.0, (1, 1)), 1))
    assert_mean(regret(agent, ARMS, runs=500), 20 * 0.5 / np.e)


def test_a_warm_start_tosses_each_runs_own_coins():
    agent = jp.agents.WarmStart(PSRL(jp.priors.beta_bernoulli(2)), jp.Trajectory([0], [0], [0.3], [0]))
    kept = jp.simulate(agent, jp.envs.bernoulli_bandit([0, 0]), episodes=1, runs=2000, keep="agent_state").agent_state
    assert_mean(kept.posterior.rewards.wins[:, 0, 0], 0.3)


@pytest.mark.usefixtures("keeps_programs")
def test_a_changed_global_counts_and_an_equal_trace_compiles_nothing(caplog):
    settings = {"arm": 0, "table": np.zeros((1, 1), np.int32)}

    def agent():
        return Made(choose=lambda *_: jnp.asarray(settings["table"]) + settings["arm"])

    fixed = agent()
    assert (regret(fixed, ARMS) == 10).all()
    settings["table"] = np.ones((1, 1), np.int32)
    with jax.log_compiles():
        assert not regret(fixed, ARMS).any()
        assert not regret(agent(), ARMS).any()
    assert "Compiling" not in caplog.text
    settings["arm"] = -1
    assert (regret(fixed, ARMS) == 10).all()


def test_a_plan_by_hand_sees_a_changed_global():
    settings = {}
    agent = OFU(lambda seen: L1Ball(seen.rewards + settings["bonus"], seen.transitions, seen.visits))
    state = agent.init(jp.agents.Task.of(ARMS, 1))
    assert [settings.update(bonus=x) or agent.plan(state, jax.random.key(0)).value for x in (0.5, 2)] == [0.5, 2]


def test_counts_of_a_sparse_mdp_read_as_real_states():
    class Reads(UCRL2):
        def confidence_sets(self, seen):
            sets = super().confidence_sets(seen)
            return sets.replace(centre=seen.moves / jnp.maximum(seen.visits, 1)[..., None])

    river = jp.envs.river_swim(12, 15)
    assert_same_mean(*(regret(kind(scale=0.02), river, 150, 200) for kind in (UCRL2, Reads)))


def test_made_up_moves_are_counted_where_they_lead():
    class Mirrors(UCBVI):
        def update(self, seen, steps):
            return seen.update(steps.replace(next_states=11 - steps.next_states))

    result = jp.simulate(Mirrors(), jp.envs.chain(12), episodes=1, runs=20, keep=["agent_state", "trajectories"])
    arrivals = (result.next_states.values[:, 0, :, None] == np.arange(12)).sum(1)
    np.testing.assert_array_equal(result.agent_state.moves.sum((1, 2))[:, ::-1], arrivals)


def test_kept_states_work_across_runs():
    def kept(agent, problem):
        return jp.simulate(agent, problem, episodes=9, runs=2, keep="agent_state").agent_state

    def second(state):
        return jax.tree.map(lambda x: x[1], state)

    seen = kept(UCRL2(), jp.envs.chain(8))
    np.testing.assert_array_equal(seen.transitions[1], second(seen).transitions)
    for prior in (
        jp.priors.dirichlet_normal(2, 2, 2, mean=[0, 1]),
        jp.priors.mixture([CHAIN, CHAIN.replace(reward_std=2)]),
    ):
        beliefs = kept(PSRL(), prior).posterior
        np.testing.assert_allclose(beliefs.mean().rewards[1], second(beliefs).mean().rewards, atol=1e-6)
    rewards = kept(PSRL(), jp.priors.dirichlet_normal(2, 2, 2, mean=[0, 1])).posterior.rewards
    np.testing.assert_allclose(rewards.posterior[0][1], second(rewards).posterior[0])


def test_a_beta_prior_that_is_given_other_rewards_is_contradicted():
    agent = Made(lambda task: jp.priors.beta_bernoulli(2), learn=lambda belief, steps: belief.update(steps))
    with pytest.raises(ValueError, match="rules out the true MDP"):
        regret(agent, jp.make_mdp([[[1], [1]]], [[0.3, 0.6]], 1))


@dataclass(frozen=True, eq=False)
class Poisson(jp.priors.RewardModel):
    """A new reward family: counts whose means are Gamma(shape, 1)."""

    shape: Any
    seen: Any

    @property
    def visits(self):
        return self.seen.count

    def update(self, pairs, rewards):
        return self.replace(seen=self.seen.update(pairs, rewards))

    def sample(self, key):
        means = jnp.exp(jp.random.loggamma(key, self.shape + self.seen.total.value)) / (1 + self.visits)
        return jp.priors.Rewards(means, 0, 0, 5)

    def expected(self):
        return jp.priors.Rewards((self.shape + self.seen.total.value) / (1 + self.visits), 0, 0, 5)

    def deviation(self):
        return jnp.sqrt(self.shape + self.seen.total.value) / (1 + self.visits)

    def share_of(self, count):
        return count / (count + 1 + self.visits)

    def log_density(self, mdp):
        return jax.scipy.stats.gamma.logpdf(
            mdp.rewards, self.shape + self.seen.total.value, scale=1 / (1 + self.visits)
        ).sum()


def test_a_new_reward_family_is_one_class_and_has_a_gradient():
    # Of two Gamma(a) and Gamma(b) draws, the first is the greater with probability 1 - 2^-a if b = 1.
    prior = jp.priors.dirichlet_normal(1, 2, 1).replace(
        rewards=Poisson(jnp.array([[2.0, 1.0]]), jp.priors.Tally.empty((1, 2)))
    )
    found = jp.regret_gradient(jax.random.key(0), PSRL(prior), jp.envs.bernoulli_bandit([0, 1]), episodes=1, runs=2**16)
    assert abs(found.value - 0.75) < 4 * found.value_stderr
    assert abs(found.gradient["shape"][0, 0] - np.log(2) / 4) < 4 * found.stderr["shape"][0, 0] < 0.01


@dataclass(frozen=True)
class Counter(Agent):
    width: int = 2

    def init(self, task):
        return jnp.zeros(self.width)

    def policy(self, state, key):
        return jnp.zeros((1, 1), int)

    def update(self, state, steps):
        return state


class Branches(Counter):
    def init(self, task):
        return ()

    def policy(self, state, key):
        return jnp.full((1, 1), 1 if self.width > 1 else 0)


class Loops(Branches):
    def policy(self, state, key):
        return jnp.full((1, 1), sum(range(self.width)))


class Forgets(Agent):
    init = update = lambda *_: ()


@dataclass(frozen=True)
class Known(jp.priors.Prior):
    draw: Any
    sizes: Any = field(default=CHAIN.sizes, metadata={"static": True})

    def sample(self, key):
        return self.draw()

    def mean(self):
        return CHAIN

    def update(self, steps):
        return self

    def log_density(self, mdp):
        return 0.0


def nan_sets(seen):
    return L1Ball(seen.rewards / seen.visits, seen.transitions, seen.visits)


@pytest.mark.parametrize(
    ("agent", "problem", "message"),
    [
        (OFU(nan_sets), CHAIN, r"OFU\.plan is invalid in episode 1.*NaN.*0 / 0"),
        (
            OFU(lambda seen: L1Ball(seen.rewards, seen.transitions, seen.visits * jnp.nan)),
            jp.envs.garnet(20, 2, 20, 3),
            "NaN",
        ),
        (Made(choose=lambda q, _: Plan((q / q).argmax().reshape(1, 1), (q / q).max())), ARMS, r"Made\.policy.*NaN"),
        (Made(choose=lambda q, _: jax.nn.softmax(q / q).reshape(1, 1, 2)), ARMS, r"Made\.policy.*NaN"),
        (Made(choose=lambda *_: jp.solve(ARMS.replace(rewards=[[0, np.nan]])).policy), ARMS, r"Made\.policy.*NaN"),
        (
            Made(learn=lambda x, steps: jnp.append(x, steps.rewards)),
            ARMS,
            r"Made\.update changed state from shape \(2,\).*\(3,\).*in init",
        ),
        (
            Made(lambda _: {"total": 0}, learn=lambda x, steps: {"total": steps.rewards[0]}),
            ARMS,
            r"state\['total'\].*int32.*float32",
        ),
        (Made(learn=lambda x, steps: None), ARMS, r"Made\.update must return a state with the structure"),
        (Counter(), ARMS, r"Counter\.init.*width.*static"),
        (Branches(), ARMS, r"Branches\.policy.*width.*static"),
        (Loops(), ARMS, r"Loops\.policy.*width.*static"),
        (Counter(object()), ARMS, r"Counter's width is a object.*static"),
        (PSRL(), Known(lambda: jp.envs.chain(4)), r"Known\.sample returned an MDP with 4 states"),
        (
            PSRL(Known(lambda: dataclasses.replace(CHAIN, rewards=jnp.zeros(2)))),
            CHAIN,
            r"Known\.sample, rewards has shape \(2,\).*\(3, 2\).*make_mdp",
        ),
        (
            PSRL(),
            Known(lambda: CHAIN.replace(transitions=jnp.ones((3, 3)))),
            r"MDP\.replace, transitions has shape \(3, 3\)",
        ),
    ],
)
def test_a_mistake_is_named_with_its_cure(agent, problem, message):
    with pytest.raises(ValueError, match=message):
        regret(agent, problem, 2, 2)


def test_an_agent_needs_a_policy_or_a_plan():
    with pytest.raises(TypeError, match="Forgets needs a method policy"):
        regret(Forgets(), ARMS)


def test_replace_keeps_an_mdp_and_an_agent_consistent():
    lake = jp.make_mdp(np.full((2, 1, 2), 0.5), [[[0, 1]], [[0, 1]]], horizon=1)

    def mean_reward(mdp):
        return jp.simulate(jp.agents.Greedy(), mdp, episodes=1, runs=4000).reward.values

    assert_mean(mean_reward(lake.replace(reward_std=0.5)), 0.5)
    assert (mean_reward(lake.replace(rewards=[[0.25], [0.25]])) == 0.25).all()
    assert jp.solve(lake.replace(transitions=np.tile([0.25, 0.75], (2, 1, 1)))).value == 0.75
    with pytest.raises(ValueError, match=r"scale must be one number, but has shape \(2,\)"):
        UCRL2().replace(scale=[1, 2])
