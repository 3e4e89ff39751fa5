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


def errors(name, mdp):
    """How far each run's imagined value is from the true one."""
    result = lab.sweep(
        name, known_rewards(mdp), {"mdp": mdp}, episodes=EPISODES, runs=RUNS, record=[EPISODES], keep="imagined"
    )
    return (result.imagined.squeeze(drop=True) - float(jp.solve(mdp).value)).rename("error")


families = {"S": {2 * n + 1: jp.envs.miscalibration_in_states(n) for n in lab.pick([1, 2, 4, 8, 16, 32], [1, 2])}}
families |= lab.pick({"H": {h: jp.envs.miscalibration_in_horizon(h) for h in [4, 8, 16, 32, 64, 128]}}, {})
figure, axes = panels(1, len(families), width=5.5, height=4.2)
for (size, mdps), ax in zip(families.items(), axes, strict=True):
    error = join(size, {value: errors(f"{size}{value}", mdp) for value, mdp in mdps.items()})
    show(f"Imagined less true value after {EPISODES} episodes", jp.mean_interval(error))
    show(f"Slope of its absolute value against {size}", jp.loglog_slope(abs(error), size))
    jp.plot_scaling(abs(error), size, ax)
    ax.set(ylabel="mean |imagined − true value|", title=f"As {size} grows")
lab.save(figure)
