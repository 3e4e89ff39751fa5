"""Credible intervals cover a truth that is drawn from the prior as often as they say, and need not cover any other."""

import jax
import numpy as np
import pandas as pd
import xarray as xr
from _lab import Lab, join, panels, show

import jaxpsrl as jp

lab = Lab(__doc__)
TRUTHS, DRAWS, EPISODES = lab.pick(2000, 16), 1024, 10
LEVELS = 0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95
STATES, HORIZON = 5, 4
POLICIES = {"old": np.full((STATES, 2), 0.5), "new": np.ones(STATES, int)}

normal = jp.priors.dirichlet_normal(STATES, 2, HORIZON)
like = jp.envs.garnet(STATES, 2, HORIZON, 2, 0).replace(discount=0.9, terminal_rewards=np.arange(STATES))
priors = {
    "Normal": normal,
    "Normal-gamma": jp.priors.dirichlet_normal_gamma(STATES, 2, HORIZON, shape=3, stage_dependent=True),
    "Beta": jp.priors.dirichlet_beta(like=like, known_support=True),
    "Sparse Dirichlet": jp.priors.sparse_dirichlet_normal(STATES, 2, HORIZON),
}
cases = {name: (prior, prior) for name, prior in priors.items()}
cases["Too sure"] = normal, jp.priors.dirichlet_normal(STATES, 2, HORIZON, std=1 / 3)
cases = lab.pick(cases, {"Normal": cases["Normal"]})


def played(mdp, rng):
    """A log of the old policy."""
    p, means, noise = (np.asarray(x, float) for x in (mdp.transitions, mdp.rewards, mdp.reward_std))
    state, steps = rng.multinomial(1, mdp.initial, EPISODES).argmax(1), []
    for stage in range(HORIZON):
        action = rng.integers(2, size=EPISODES)
        pair = mdp.sizes.pair(stage, state, action)
        after = (p[pair] / rng.exponential(size=(EPISODES, STATES))).argmax(1)
        reward = rng.binomial(1, means[pair]) if mdp.bernoulli else rng.normal(means[pair], noise[pair])
        steps.append([np.full(EPISODES, stage), state, action, reward, after])
        state = after
    return pd.DataFrame(np.hstack(steps).T, columns=["stage", "state", "action", "reward", "next_state"])


def coverage(source, belief, rng):
    """Whether each truth is inside each interval, of the new policy's value and of its gain on the old."""
    sample, truths, draws = jax.jit(source.sample), [], []
    for seed in rng.integers(2**31, size=TRUTHS):
        mdp = sample(jax.random.key(seed))
        truths.append([jp.evaluate(mdp, policy) for policy in POLICIES.values()])
        draws.append(jp.posterior_values(belief.update(played(mdp, rng)), POLICIES, DRAWS, seed).value.values)
    truth, drawn = (
        join("of", {"value": x.isel(policy=1), "gain": x.isel(policy=1) - x.isel(policy=0)})
        for x in (xr.DataArray(truths, dims=("run", "policy")), xr.DataArray(draws, dims=("run", "policy", "draw")))
    )
    intervals = join("level", {level: jp.credible_interval(drawn, level) for level in LEVELS})
    return 100.0 * ((intervals.low <= truth) & (truth <= intervals.high))


rng = np.random.default_rng(0)
covered = join("prior", {name: coverage(*case, rng) for name, case in cases.items()})
show("Per cent of truths inside the 95% credible interval", jp.mean_interval(covered.sel(level=0.95)))

covered = covered.assign_coords(level=100 * covered.level)
figure, axes = panels(1, 2, width=5.2, height=4.2)
for quantity, title, ax in zip(["value", "gain"], ["A policy's value", "Its gain on another"], axes, strict=True):
    jp.plot_curves(covered.sel(of=quantity, drop=True), "level", ax)
    ax.axline((0, 0), slope=1, color="black", linewidth=0.8, linestyle=":")
    ax.set(title=title, xlabel="level of the interval, per cent", ylabel="truths inside it, per cent")
    ax.set(xlim=(0, 100), ylim=(0, 100))
lab.save(figure)
