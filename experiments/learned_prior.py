"""Can a learned prior beat the true one, and does it still on a shorter or a longer run?"""

from functools import partial

from _lab import Lab, panels, show

import jaxpsrl as jp

lab = Lab(__doc__)
LEARNED_FOR, RUNS, LENGTHS = lab.pick((50, 4096, [2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000]), (5, 16, [2, 5]))
prior = partial(jp.priors.dirichlet_normal, *lab.pick((5, 3, 5), (1, 2, 1)))
truth, vague = prior(), jp.agents.PSRL(prior(concentration=5, std=5, noise_std=5))

tuning = jp.tune(
    vague, truth, episodes=LEARNED_FOR, **lab.pick({}, {"steps": 1, "scans": 1, "runs": 16, "method": "differences"})
)
print(tuning)
agents = {
    "true": jp.agents.PSRL(truth),
    f"learned for {LEARNED_FOR} episodes": tuning.agent,
    "vague": vague,
    "overconfident": jp.agents.PSRL(prior(std=0.1)),
    "pessimistic": jp.agents.PSRL(prior(mean=-2)),
}
result = jp.sweep(agents, {"truth": truth}, episodes=LENGTHS[-1], runs=RUNS, seed=1, record=LENGTHS)
regret = result.regret.squeeze("problem", drop=True)
show("BayesRegret", jp.mean_interval(regret))
show("The learned prior's, less the true prior's", jp.paired_difference(regret[1], regret[0]))

figure, (ax,) = panels(1, 1, width=7, height=4.6)
jp.plot_curves(regret, "episode", ax).set(
    xscale="log", yscale="log", xlabel="episodes in the run", ylabel="BayesRegret"
)
ax.set_title("PSRL with five priors, on random MDPs")
lab.save(figure)
