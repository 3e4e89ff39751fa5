"""The M+/M− bandit, where one arm tells which world is true: Bayesian and worst-case regret against p+ and L."""

import xarray as xr
from _lab import Lab, join, panels, show

import jaxpsrl as jp

lab = Lab(__doc__)
RUNS, ARMS = lab.pick(20_000, 16), 10
KINDS = {
    "Bayes-optimal": jp.agents.BayesOptimal,
    "Thompson": jp.agents.PSRL,
    "K-learning": jp.agents.KLearning,
    "soft Q-learning": jp.agents.SoftQLearning,
}
KINDS = lab.pick(KINDS, {"Bayes-optimal": jp.agents.BayesOptimal})


def regrets(kind, p_plus=0.5, rounds=50):
    """Each run's regret averaged over the two worlds, and in the world where the mean is worse."""
    prior = jp.envs.plus_minus_bandit(ARMS, p_plus)
    by_world = jp.simulate(kind(prior), prior.members, episodes=rounds, runs=RUNS, record=[rounds]).regret.squeeze(
        drop=True
    )
    worst = by_world.isel(mdp=by_world.mean("run").argmax("mdp"), drop=True)
    return xr.Dataset({"Bayesian": p_plus * by_world[0] + (1 - p_plus) * by_world[1], "worst-case": worst})


SETTINGS = {
    "p_plus": (
        "p+, with L = 50",
        lab.pick([0.005, 0.01, 0.02, 0.04, 0.05, 0.07, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9], [0.01, 0.5]),
    ),
    "rounds": ("L, with p+ = 0.5", lab.pick([1, 2, 4, 8, 16, 50, 150, 500], [50])),
}
figure, axes = panels(2, 2, width=5.5)
for (dim, (label, values)), row in zip(SETTINGS.items(), axes.reshape(2, 2), strict=True):
    result = join(
        "agent", {name: join(dim, {x: regrets(kind, **{dim: x}) for x in values}) for name, kind in KINDS.items()}
    )
    for (measure, regret), ax in zip(result.items(), row, strict=True):
        show(f"{measure} regret", jp.mean_interval(regret))
        jp.plot_curves(regret, dim, ax).set(xlabel=label, ylabel=f"{measure} regret", xscale="log", yscale="log")
for ax in axes[[0, 1, 3]]:
    ax.get_legend().remove()
lab.save(figure)
