"""Thompson sampling against greedy play on three Bernoulli arms (Russo et al., Figure 3.2), and where it explores."""

from _lab import Lab, join, panels, show

import jaxpsrl as jp

lab = Lab(__doc__)
ROUNDS, RUNS = lab.pick((1000, 20_000), (100, 16))
figure, axes = panels(2, 2, width=5.5)

agents = {"Thompson": jp.agents.PSRL(), "greedy": jp.agents.Greedy()}
problems = lab.pick({"θ = (0.9, 0.8, 0.7)": jp.envs.bernoulli_bandit([0.9, 0.8, 0.7])}, {})
problems["uniformly random θ"] = jp.priors.beta_bernoulli(3)
regret = lab.sweep("regret", agents, problems, episodes=ROUNDS, runs=RUNS).regret
each_round = regret - regret.shift(episode=1, fill_value=0)
show(f"Regret after {ROUNDS} rounds", jp.mean_interval(regret.sel(episode=ROUNDS)))
show("Regret in the last round", jp.mean_interval(each_round.sel(episode=ROUNDS)))
for problem, ax in zip(problems, axes, strict=False):
    jp.plot_curves(each_round.sel(problem=problem), "episode", ax)
    ax.set(title=problem, xlabel="round", ylabel="mean regret in the round", ylim=(0, None))

# Arm 0 is good and arm 1 is bad, both for sure. Only arm 2 is worth exploring.
belief = jp.priors.beta_bernoulli(3, alpha=[601, 401, 2], beta=[401, 601, 3])
jp.plot_posterior(belief, axes[2]).set(title="A belief")
agents = {"Thompson": jp.agents.PSRL(), "ε-greedy": jp.agents.Greedy(epsilon=0.1)}
played = {
    name: jp.simulate(agent, belief, episodes=1, runs=5 * RUNS, keep="trajectories") for name, agent in agents.items()
}
first = join("agent", played).actions.squeeze(drop=True)
pulls = join("action", {arm: 100.0 * (first == arm) for arm in range(3)})
show("Per cent of next pulls", jp.mean_interval(pulls))
for offset, name, colour in zip((-0.2, 0.2), agents, jp.analysis.COLOURS, strict=False):
    share = jp.mean_interval(pulls.sel(agent=name))
    errors = share.estimate - share.low, share.high - share.estimate
    axes[3].bar_label(
        axes[3].bar(share.action + offset, share.estimate, 0.4, yerr=errors, label=name, color=colour), fmt="%.1f"
    )
axes[3].set(
    title="The next pull, with that belief", xlabel="action", ylabel="per cent of runs", xticks=range(3), ylim=(0, 105)
)
axes[3].legend(title="error bars: 95% confidence", frameon=False)
lab.save(figure)
