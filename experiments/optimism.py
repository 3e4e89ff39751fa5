"""Why does optimism lose? With one action, compare the value that an agent imagines with the truth, as S or H grows."""

import jax.numpy as jnp
import numpy as np
from _lab import Lab, join, panels, show

import jaxpsrl as jp

lab = Lab(__doc__)
EPISODES, RUNS, DELTA = lab.pick(1000, 50), lab.pick(256, 16), 0.05


def unsure_of_transitions(seen):
    """Weissman's L1 ball, which is far tighter than UCRL2's."""
    radius = jnp.sqrt(2 * (seen.task.states * np.log(2) - np.log(DELTA)) / jnp.maximum(seen.visits, 1))
    return jp.agents.L1Ball(seen.rewards, seen.transitions, radius)


def known_rewards(mdp):
    prior = jp.priors.dirichlet_normal(*mdp.sizes[:3], mean=mdp.rewards, std=0)
    return {"optimism": jp.agents.OFU(unsure_of_transitions), "PSRL": jp.agents.PSRL(prior)}


def known_transitions(mdp):
    def unsure_of_rewards(seen):
        """Hoeffding's bonus."""
        bonus = jnp.sqrt(np.log(2 / DELTA) / (2 * jnp.maximum(seen.visits, 1)))
        return jp.agents.L1Ball(seen.rewards + bonus, mdp.transitions, 0 * bonus)

    prior = jp.priors.dirichlet_normal(*mdp.sizes[:3], concentration=1e9 * mdp.transitions, mean=0.5, noise_std=0.5)
    return {"optimism": jp.agents.OFU(unsure_of_rewards), "PSRL": jp.agents.PSRL(prior)}


def errors(part, agents, mdp):
    """How far each run's imagined value is from the true one."""
    result = lab.sweep(part, agents, {"mdp": mdp}, episodes=EPISODES, runs=RUNS, record=[EPISODES], keep="imagined")
    return (result.imagined.squeeze(drop=True) - float(jp.solve(mdp).value)).rename("error")


wide = {2 * n + 1: jp.envs.miscalibration_in_states(n) for n in lab.pick([1, 2, 4, 8, 16, 32], [1])}
long = {h: jp.envs.miscalibration_in_horizon(h) for h in [4, 8, 16, 32, 64, 128]}
cases = [("S", wide, known_rewards), ("S", wide, known_transitions), ("H", long, known_rewards)][: lab.pick(3, 1)]
figure, axes = panels(1, len(cases), width=4.6, height=4.2)
for (size, mdps, agents), ax in zip(cases, axes, strict=True):
    title = f"As {size} grows, with {agents.__name__.replace('_', ' ')}"
    error = join(size, {x: errors(f"{size}{x} {agents.__name__}", agents(mdp), mdp) for x, mdp in mdps.items()})
    show(f"{title}: imagined less true value after {EPISODES} episodes", jp.mean_interval(error))
    show("The slope of its absolute value", jp.loglog_slope(abs(error), size))
    jp.plot_scaling(abs(error), size, ax).set(ylabel="mean |imagined − true value|", title=title)
lab.save(figure)
