"""Does posterior sampling beat optimism? Every agent on RiverSwim and the chain, by default and tuned."""

from functools import partial

from _lab import Lab, join, panels, show

import jaxpsrl as jp
from jaxpsrl import agents

lab = Lab(__doc__)
EPISODES, RUNS, SCALES = lab.pick((2000, 128, [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3]), (100, 16, [0.1, 1]))
PROBLEMS = lab.pick({"RiverSwim": jp.envs.river_swim(), "chain 8": jp.envs.chain(8)}, {"chain 3": jp.envs.chain(3)})


def families(mdp):
    """Each agent as a function of its scale, which is 1 by default."""

    def by_prior(kind):
        return lambda scale: kind(jp.priors.dirichlet_normal(*mdp.sizes[:3], std=scale, noise_std=scale))

    sampling = {
        "PSRL": by_prior(agents.PSRL),
        "Gaussian PSRL": agents.GaussianPSRL,
        "optimistic PSRL": by_prior(agents.OptimisticPSRL),
        "RLSVI": agents.RLSVI,
        "Bayes-UCBVI": by_prior(agents.BayesUCBVI),
        "K-learning": lambda scale: agents.KLearning(scale=scale**2, temperature=scale),
        "soft Q-learning": lambda scale: agents.SoftQLearning(temperature=0.01 * scale),
        "ε-greedy": lambda scale: agents.Greedy(epsilon=0.1 * scale),
    }
    optimism = {
        "UCRL2": agents.UCRL2,
        "UCFH": agents.UCFH,
        "KL-UCRL": agents.KLUCRL,
        "UCBVI": agents.UCBVI,
        "UCBVI Bernstein": partial(agents.UCBVI, "bernstein"),
        "Q-learning": agents.OptimisticQLearning,
        "BEB": agents.BEB,
        "BOLT": agents.BOLT,
    }
    return lab.pick(sampling | optimism, {"PSRL": sampling["PSRL"], "UCRL2": optimism["UCRL2"]})


def default_and_tuned(problem, name, build):
    """The scale is chosen on other runs than those that are reported."""
    sweep = partial(lab.sweep, problems={problem: PROBLEMS[problem]}, episodes=EPISODES)
    few = 16 if name in ("Bayes-UCBVI", "KL-UCRL") else RUNS  # these two are a hundred times slower
    trials = sweep(
        f"{problem} {name} trials", {name: jp.grid(build, scale=SCALES)}, runs=few, seed=1, record=[EPISODES]
    )
    best = trials.regret.mean("run").squeeze().idxmin("scale").item()
    print(f"{problem}: {name} does best at scale {best:g}")
    both = sweep(f"{problem} {name}", {"default": build(scale=1.0), "tuned": build(scale=best)}, runs=RUNS)
    return both.squeeze("problem", drop=True).rename(agent="constants")


figure, axes = panels(len(PROBLEMS), 2, width=7, height=4.4)
for problem, row in zip(PROBLEMS, axes.reshape(-1, 2), strict=True):
    result = join(
        "agent", {name: default_and_tuned(problem, name, build) for name, build in families(PROBLEMS[problem]).items()}
    )
    show(f"Regret on {problem} after {EPISODES} episodes", jp.mean_interval(result.regret.sel(episode=EPISODES)))
    for constants, ax in zip(("default", "tuned"), row, strict=True):
        jp.plot_regret(result.sel(constants=constants), ax)
        ax.set(title=f"{problem}, {constants} constants", xscale="log", yscale="log", xlim=(10, EPISODES))
        ax.set_ylim(bottom=0.7 * result.regret.sel(episode=10).mean("run").min())
lab.save(figure)
