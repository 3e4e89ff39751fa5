from dataclasses import dataclass

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from messy import STOCK
from reference import assert_mean, draw, induct
from scipy import stats

import jaxpsrl as jp

OPTIONS = {"initial": "low", "discount": 0.9, "terminal_rewards": {"full": 2}}
TABLES = STOCK, STOCK.assign(reward=STOCK.reward.where(STOCK.action == "wait", 4))
MDPS = [jp.from_table(table, 4, **OPTIONS) for table in TABLES]
POLICIES = {"wait": {"low": "wait"}, "toss": np.array([[1, 0], [0.5, 0.5], [0, 1]]), "order": np.array([0, 0, 1])}


def test_every_policy_meets_the_same_mdp_and_regret_is_against_its_optimum():
    policies = POLICIES | {"best": jp.solve(MDPS[1]).policy}
    drawn = jp.posterior_values(jp.priors.mixture(MDPS, [0.25, 0.75]), policies, draws=1000)
    assert (drawn.value.dims, drawn.regret.dtype, list(drawn.policy)) == (("policy", "draw"), float, list(policies))
    values = np.array([[jp.evaluate(mdp, policy) for mdp in MDPS] for policy in policies.values()])
    member = abs(drawn.value.values[2, :, None] - values[2]).argmin(1)
    best = np.array([jp.solve(mdp).value for mdp in MDPS])
    assert_mean(member, 0.75)
    np.testing.assert_allclose(drawn.value, values[:, member], atol=1e-5)
    np.testing.assert_allclose(drawn.regret, (best - values)[:, member], atol=1e-5)
    assert not drawn.regret.sel(policy="best")[member == 1].any()


def test_a_draw_depends_on_its_number_and_the_seed_alone():
    prior = jp.priors.dirichlet_normal(like=MDPS[0], known_support=True)
    few, many, other = (jp.posterior_values(prior, {"low": "wait"}, *x) for x in [(3, 0), (3000, 0), (3, 1)])
    xr.testing.assert_identical(few, many.isel(draw=slice(3)))
    assert len(np.unique(many.value)) > 2990
    assert not np.isin(other.value, many.value).any()


@dataclass(frozen=True, eq=False)
class Sales(jp.priors.Prior):
    """It leaves its names to its MDP, and needs Threefry."""

    mdp: jp.MDP
    sizes = MDPS[0].sizes
    update = log_density = None

    def sample(self, key):
        return self.mdp.replace(rewards=self.mdp.rewards * jax.random.poisson(key, 2))

    def mean(self):
        return self.mdp


def test_a_users_prior():
    mdp = MDPS[0].replace(terminal_rewards=None)
    drawn = jp.posterior_values(Sales(mdp), {"low": "wait"}, draws=1000)
    assert_mean(drawn.value[0], 2 * jp.evaluate(mdp, {"low": "wait"}))


def test_bad_requests_are_refused():
    prior = jp.priors.dirichlet_normal(like=MDPS[0])
    with pytest.raises(ValueError, match="The policy 'rash' takes action 'order' at state 'full'"):
        jp.posterior_values(prior, {"rash": [0, 0, 0]})
    with pytest.raises(ValueError, match="has no states"):
        jp.posterior_values(jp.priors.dirichlet_normal(), [0])
    with pytest.raises(TypeError, match="use evaluate"):
        jp.posterior_values(MDPS[0], POLICIES)
    with pytest.raises(TypeError, match="dimension 'draw'"):
        jp.credible_interval(xr.DataArray([1.0], dims="run"))


def test_the_interval_is_that_of_a_known_law():
    law = stats.beta(3, 9)
    values = xr.DataArray(law.ppf(np.linspace(0, 1, 20_001)) * [[1], [-1]], dims=("policy", "draw"))
    interval = jp.credible_interval(values, 0.9).to_dataarray()
    low, high = law.interval(0.9)
    np.testing.assert_allclose(interval.T, [[0.25, low, high], [-0.25, -high, -low]], atol=1e-4)


def test_intervals_cover_truths_from_the_prior_as_often_as_they_say():
    """Truths, logs and values are NumPy's. A posterior that counts each row twice must fail."""
    rng, truths, horizon, steps = np.random.default_rng(0), 500, 3, 24
    prior, policy = jp.priors.dirichlet_normal(2, 2, horizon), np.array([[0.5, 0.5], [0, 1]])
    covered = []
    for seed in range(truths):
        p, r = rng.dirichlet([0.5, 0.5], (2, 2)), rng.normal(size=(2, 2))
        actions, states = rng.integers(2, size=steps), [0]
        for action in actions:
            states.append(draw(rng, p[states[-1], action]))
        rewards = rng.normal(r[states[:-1], actions])
        log = pd.DataFrame({"state": states[:-1], "action": actions, "reward": rewards, "next_state": states[1:]})
        value, posterior = induct(p, r, horizon, [policy] * horizon)[1][0], prior.update(log)
        for belief in [posterior, posterior.update(log)][: 1 + (seed < 200)]:
            interval = jp.credible_interval(jp.posterior_values(belief, policy, 1024, seed).value)
            covered.append((belief is posterior, interval.low.item() <= value <= interval.high.item()))
    is_right, hits = np.array(covered).T
    right, wrong = ((x.mean() - 0.95) / np.sqrt(0.95 * 0.05 / len(x)) for x in (hits[is_right], hits[~is_right]))
    assert abs(right) < 3
    assert wrong < -4
