"""Compare BAMCP with the original C++ program on its own domains."""

import argparse
import os
import time

import jaxpsrl as jp

DOMAINS = {
    "double-loop": (jp.envs.double_loop, jp.priors.dirichlet_normal),
    "grid5-sparse": (jp.envs.grid_world, jp.priors.sparse_dirichlet_normal),
    "grid5-flat": (jp.envs.grid_world, jp.priors.dirichlet_normal),
}
# Of github.com/acguez/bamcp: simulations a second on one core, and total reward by the number of simulations.
ORIGINAL = {
    "double-loop": (135_000, {100: 327.4, 1000: 388.9}),
    "grid5-sparse": (66_000, {100: 45.3, 1000: 66.1}),
    "grid5-flat": (23_000, {100: 35.5}),
}


def search(name: str, simulations: int, runs: int) -> None:
    """The clock counts the processor time of every thread, compilation included."""
    (make_mdp, make_prior), (their_rate, their_rewards) = DOMAINS[name], ORIGINAL[name]
    mdp = make_mdp(horizon=1000)
    prior = make_prior(mdp.states, mdp.actions, mdp.horizon, mean=mdp.rewards, std=0)
    start = time.process_time()
    result = jp.simulate(jp.agents.BAMCP(prior, simulations), mdp, episodes=1, runs=runs)
    rate, reward = (
        mdp.horizon * simulations * runs / (time.process_time() - start),
        jp.mean_interval(result.reward[:, 0]),
    )
    print(
        f"{name:13} {runs:4} runs: reward {reward.estimate:5.1f} ± {reward.stderr:.1f} against "
        f"{their_rewards.get(simulations)}; {rate:9,.0f} simulations a core-second ({rate / their_rate:.2f}x)",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(DOMAINS), help=", ".join(DOMAINS))
    parser.add_argument("--simulations", type=int, default=100)
    parser.add_argument("--runs", type=int, default=128 * os.cpu_count())
    args = parser.parse_args()
    for name in args.names:
        search(name, args.simulations, args.runs)
