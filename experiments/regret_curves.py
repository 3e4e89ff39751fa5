"""Does posterior sampling beat optimism? Every agent on RiverSwim and the chain, by default and tuned."""

from functools import partial

from _lab import Lab, join, panels, papers_prior, show

import jaxpsrl as jp
from jaxpsrl import agents

lab = Lab(__doc__)
EPISODES, RUNS, SCALES = lab.pick((2000, 1024, [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3]), (100, 16, [0.1, 1]))
PROBLEMS = lab.pick({"RiverSwim": jp.envs.river_swim(), "chain 8": jp.envs.chain(8)}, {"chain 3": jp.envs.chain(3)})


def families(mdp):
    """Each agent as a function of its scale. At 1 it has its default constants, and any prior is the paper's."""

    def by_prior(kind):
        return lambda scale: kind(papers_prior(mdp, scale))

    prior = papers_prior(mdp)
    sampling = {
        "PSRL": by_prior(agents.PSRL),
        "Gaussian PSRL": partial(agents.GaussianPSRL, prior),
        "optimistic PSRL": by_prior(agents.OptimisticPSRL),
        "RLSVI": agents.RLSVI,
        "Bayes-UCBVI": by_prior(agents.BayesUCBVI),
        "K-learning": lambda scale: agents.KLearning(prior, scale=scale**2),
        "soft Q-learning": lambda scale: agents.SoftQLearning(prior, temperature=0.01 * scale),
        "ε-greedy": lambda scale: agents.Greedy(prior, epsilon=0.1 * scale),
    }
    optimism = {
        "UCRL2": agents.UCRL2,
        "UCFH": agents.UCFH,
        "KL-UCRL": agents.KLUCRL,
        "UCBVI": agents.UCBVI,
        "UCBVI Bernstein": partial(agents.UCBVI, "bernstein"),
        "Q-learning": agents.OptimisticQLearning,
        "BEB": partial(agents.BEB, prior),
        "BOLT": partial(agents.BOLT, prior),
    }
    groups = {"sampling and dithering": sampling, "optimism": {"PSRL": sampling["PSRL"]} | optimism}
    return lab.pick(groups, {"optimism": {"PSRL": sampling["PSRL"], "UCRL2": optimism["UCRL2"]}})


def default_and_tuned(problem, name, build):
    """The scale is chosen on other runs than those that are reported."""
    sweep = partial(lab.sweep, problems={problem: PROBLEMS[problem]}, episodes=EPISODES)
    runs = RUNS // 8 if name in ("Bayes-UCBVI", "KL-UCRL", "K-learning") else RUNS  # these are far slower
    grid = {name: jp.grid(build, scale=SCALES)}
    trials = sweep(f"{problem} {name} trials", grid, runs=runs // 8, seed=1, record=[EPISODES])
    best = trials.regret.mean("run").squeeze().idxmin("scale").item()
    print(f"{problem}: {name} does best at scale {best:g}")
    both = sweep(f"{problem} {name}", {"default": build(scale=1.0), "tuned": build(scale=best)}, runs=runs)
    return both.squeeze("problem", drop=True).rename(agent="constants")


rows = [(problem, *group) for problem, mdp in PROBLEMS.items() for group in families(mdp).items()]
figure, axes = panels(len(rows), 2, width=5.5, height=3.3)
for (problem, group, builders), (left, right) in zip(rows, axes.reshape(-1, 2), strict=True):
    results = {name: default_and_tuned(problem, name, build) for name, build in builders.items()}
    final = {name: jp.mean_interval(result.regret.sel(episode=EPISODES)) for name, result in results.items()}
    show(f"Regret on {problem} after {EPISODES} episodes", join("agent", final))
    right.sharey(left)
    for constants, ax in ("default", left), ("tuned", right):
        jp.plot_regret({name: result.sel(constants=constants) for name, result in results.items()}, ax)
        ax.set(title=f"{problem}, {group}: {constants}", xscale="log", yscale="log")
    left.get_legend().remove()
    right.get_legend().set(loc="upper left", bbox_to_anchor=(1, 1))
lab.save(figure)
