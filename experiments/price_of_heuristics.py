"""How far is each bandit agent from Bayes-optimal, and how quickly does BAMCP close the gap?"""

from _lab import Lab, panels, show

import jaxpsrl as jp
from jaxpsrl import agents

lab = Lab(__doc__)
ROUNDS, RUNS, BUDGETS = lab.pick((20, 20_000, [10, 30, 100, 300, 1000, 3000]), (5, 16, [10]))
bandit = {"2 arms": jp.priors.beta_bernoulli(2)}
least = jp.bayes_optimal(bandit["2 arms"], episodes=ROUNDS).regret
print(f"The least possible BayesRegret over {ROUNDS} rounds is {least:.4f}")

heuristics = {
    "Bayes-optimal": agents.BayesOptimal(),
    "Gittins, γ = 0.9": agents.Gittins(discount=0.9),
    "Gittins, γ = 0.99": agents.Gittins(),
    "IDS": agents.IDS(),
    "greedy": agents.Greedy(),
    "ε-greedy": agents.Greedy(epsilon=0.1),
    "Bayes-UCB": agents.BayesUCB(),
    "KL-UCB": agents.KLUCB(),
    "UCB1": agents.UCB1(),
    "Thompson": agents.PSRL(),
    "K-learning": agents.KLearning(),
    "soft Q-learning": agents.SoftQLearning(),
}
searches = {"BAMCP": jp.grid(agents.BAMCP, simulations=BUDGETS, discount=[1.0])}


def ratio(part, agents, runs):
    regret = lab.sweep(part, agents, bandit, episodes=ROUNDS, runs=runs, record=[ROUNDS], flat=True).regret
    return jp.mean_interval(regret[:, 0, :, 0].reset_coords(drop=True) / least)


found = ratio("heuristics", lab.pick(heuristics, {"Thompson": agents.PSRL()}), RUNS)
found, searched = found.sortby("estimate"), ratio("searches", searches, lab.pick(2048, 16))
figure, axes = panels(1, 2, width=5.5, height=4.2)
for rows, labels, ax in (
    (found, found.agent.values, axes[0]),
    (searched, [f"BAMCP, {n:,} simulations" for n in BUDGETS], axes[1]),
):
    show("BayesRegret over the least possible", rows)
    ax.errorbar(
        rows.estimate, labels, xerr=(rows.estimate - rows.low, rows.high - rows.estimate), fmt="o", color="#0072B2"
    )
    ax.axvline(1, color="black", linewidth=1)
    ax.set_xlabel("BayesRegret over the least possible\n(bars: 95% confidence)")
axes[1].sharex(axes[0])
figure.suptitle(f"Two uniform Bernoulli arms, {ROUNDS} rounds")
lab.save(figure)

DOMAINS = [
    ("Double-loop", jp.envs.double_loop(), jp.priors.dirichlet_normal, {100: 128, 1000: 16}),
    ("Grid5, flat prior", jp.envs.grid_world(5), jp.priors.dirichlet_normal, {100: 128}),
    ("Grid5, sparse prior", jp.envs.grid_world(5), jp.priors.sparse_dirichlet_normal, {100: 128, 1000: 16}),
    ("Grid10, sparse prior", jp.envs.grid_world(10, 2000), jp.priors.sparse_dirichlet_normal, {100: 16}),
]
for name, mdp, make_prior, runs_by_budget in lab.pick(DOMAINS, []):
    prior = make_prior(*mdp.sizes[:3], mean=mdp.rewards, std=0)
    for budget, runs in runs_by_budget.items():
        result = lab.sweep(
            f"{name} {budget}", {f"BAMCP {budget}": agents.BAMCP(prior, budget)}, {name: mdp}, episodes=1, runs=runs
        )
        show(f"Total reward, of a possible {jp.solve(mdp).value:.1f}", jp.mean_interval(result.reward.sel(episode=1)))
