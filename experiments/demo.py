"""BayesRegret of PSRL against ε-greedy: prints a table and saves a figure."""

import argparse
import time

import jaxpsrl as jp

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--episodes", type=int, default=1000)
parser.add_argument("--runs", type=int, default=4096)
parser.add_argument("--out", default="demo.png", help="where to save the figure")
args = parser.parse_args()

prior = jp.priors.dirichlet_normal(states=10, actions=3, horizon=10)
agents = {"PSRL": jp.agents.PSRL(), "epsilon-greedy (0.1)": jp.agents.Greedy(epsilon=0.1)}

print(f"BayesRegret after {args.episodes:,} episodes, over {args.runs:,} random MDPs with {prior.sizes}\n")
print(f"{'agent':22}{'regret':>9}{'95% interval':>22}{'seconds':>10}")
results = {}
for name, agent in agents.items():
    began = time.perf_counter()
    results[name] = jp.simulate(agent, prior, episodes=args.episodes, runs=args.runs, seed=0)
    seconds = time.perf_counter() - began
    final = jp.mean_interval(results[name].regret.isel(episode=-1))
    interval = f"{final.low:.1f} to {final.high:.1f}"
    print(f"{name:22}{final.estimate:9.1f}{interval:>22}{seconds:10.1f}")

ax = jp.plot_regret(results)
ax.set_title(f"BayesRegret over {args.runs:,} random MDPs")
ax.figure.savefig(args.out, dpi=150)
print(f"\nSaved {args.out}")
