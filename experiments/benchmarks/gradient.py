"""The gradient of BayesRegret: its accuracy, cost, memory and noise, and what `tune` reaches with it.

python experiments/benchmarks/gradient.py [accuracy] [cost] [memory] [noise] [tuning] [methods] [--start NAME]

It fails if a measurement misses its target.
"""

import argparse
import statistics
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

import jaxpsrl as jp
from jaxpsrl import agents, priors

KEY = jax.random.key(0)
NAMES = "concentration", "mean", "std", "noise_std"
SMALL, TUNING = (3, 2, 3), (5, 3, 5)
MOST_COST, LEAST_GAIN, MOST_SECONDS = 3, 0.25, 300
REFERENCE = {
    "concentration": (-0.010, 0.011),
    "mean": (0.114, 0.008),
    "std": (-0.055, 0.007),
    "noise_std": (1.757, 0.008),
}
SOFT_PRIOR = "SoftQLearning, its prior"  # known to cost more: two reverse passes through its planner in each episode
STARTS = {
    "vague": (5, 0, 5, 5),
    "overconfident": (0.001, 0, 0.01, 0.01),
    "deaf": (100, 0, 0.05, 10),
    "pessimistic": (1, -10, 1, 1),
    "optimistic": (0.01, 20, 0.5, 3),
}


def psrl(sizes, values):
    return agents.PSRL(priors.dirichlet_normal(*sizes, **dict(zip(NAMES, values, strict=True))))


def by_logarithm(found, values):
    """The gradient and its standard errors, by the logarithms of all but the mean."""
    units = np.where(np.array(NAMES) == "mean", 1, values)
    return (units * [part[name] for name in NAMES] for part in (found.gradient, found.stderr))


def accuracy():
    """Against finite differences from separate NumPy code, and against `simulate`'s at other points."""
    truth, runs, step, gaps = priors.dirichlet_normal(*SMALL), 2**21, 0.1, []

    def differences(values):
        for i, name in enumerate(NAMES):
            ends = [np.array(values, float) for _ in range(2)]
            for end, shift in zip(ends, (step, -step), strict=True):
                end[i] = end[i] + shift if name == "mean" else end[i] * np.exp(shift)
            up, down = (
                jp.simulate(psrl(SMALL, end), truth, episodes=6, runs=runs // 4, seed=1, record=[6]) for end in ends
            )
            slope = jp.mean_interval((up.regret - down.regret)[:, 0] / (2 * step))
            yield float(slope.estimate), float(slope.stderr)

    for values in (0.5, 0, 1, 1), (0.001, -1, 0.7, 2):
        found = jp.regret_gradient(KEY, psrl(SMALL, values), truth, episodes=6, runs=runs)
        print(f"At {values}: BayesRegret {found.value:.3f} ± {found.value_stderr:.3f}")
        others = REFERENCE.values() if values == (0.5, 0, 1, 1) else differences(values)
        for name, slope, error, other in zip(NAMES, *by_logarithm(found, values), others, strict=True):
            print(f"  {name:14}{slope:7.3f} ± {error:.3f}   differences {other[0]:7.3f} ± {other[1]:.3f}")
            gaps.append(abs(slope - other[0]) / np.hypot(error, other[1]))
    return max(gaps) < 4


def regret_of(build, problem, episodes, runs):
    return lambda values: jp.bayes_regret(KEY, build(values), problem, episodes=episodes, runs=runs)


def cost():
    """Both under `jax.jit`: the median of five alternating warm calls."""

    def normal(*sizes):
        return lambda x: psrl(sizes, x), jnp.array([0.5, 0, 1, 1]), priors.dirichlet_normal(*sizes)

    def per_move(x):
        return psrl((20, 5, 10), (x, 0, 1, 1))

    def beta(x):
        return agents.PSRL(priors.beta_bernoulli(10, *x))

    def normal_gamma(x):
        return agents.PSRL(
            priors.dirichlet_normal_gamma(*TUNING, concentration=x[0], mean=x[1], strength=x[2], shape=x[3], rate=x[4])
        )

    truth, ratios = priors.dirichlet_normal(*TUNING), {}
    jobs = {
        "PSRL 3x2x3": (*normal(*SMALL), 2**14),
        "PSRL 5x3x5": (*normal(*TUNING), 4096),
        "PSRL 20x5x10, per move": (per_move, jnp.full((20, 5, 20), 0.05), priors.dirichlet_normal(20, 5, 10), 256),
        "PSRL 5x3x5, Normal-Gamma": (normal_gamma, jnp.ones(5), truth, 4096),
        "Thompson, 10 arms": (beta, jnp.ones((2, 10)), priors.beta_bernoulli(10), 2**14),
        "RLSVI 5x3x5": (lambda x: agents.RLSVI(scale=x), jnp.float32(1), truth, 4096),
        "Greedy 5x3x5": (lambda x: agents.Greedy(epsilon=x), jnp.float32(0.1), truth, 4096),
        "SoftQLearning 5x3x5": (lambda x: agents.SoftQLearning(temperature=x), jnp.float32(0.05), truth, 4096),
        SOFT_PRIOR: (lambda x: agents.SoftQLearning(psrl(TUNING, x).prior), jnp.ones(4), truth, 4096),
    }
    print(f"{'episodes a second':26}{'value':>12}{'with gradient':>15}{'ratio':>7}")
    for name, (build, values, problem, runs) in jobs.items():
        regret = regret_of(build, problem, 50, runs)
        programs, seconds = (jax.jit(regret), jax.jit(jax.value_and_grad(regret))), ([], [])
        for _ in range(6):
            for program, times in zip(programs, seconds, strict=True):
                began = time.perf_counter()
                jax.block_until_ready(program(values))
                times.append(time.perf_counter() - began)
        alone, both = (statistics.median(times[1:]) for times in seconds)
        ratios[name] = both / alone
        print(f"{name:26}{50 * runs / alone:12,.0f}{50 * runs / both:15,.0f}{ratios[name]:7.2f}", flush=True)
    return all(ratio <= MOST_COST for name, ratio in ratios.items() if name != SOFT_PRIOR)


def memory():
    """The working memory that XLA allots to value and gradient."""
    sizes, values = [], jnp.array([0.2, 0, 1, 1])
    for episodes in 10, 10_000:
        regret = regret_of(lambda x: psrl(TUNING, x), priors.dirichlet_normal(*TUNING), episodes, 256)
        program = jax.jit(jax.value_and_grad(regret)).lower(values).compile()
        sizes.append(program.memory_analysis().temp_size_in_bytes)
        value, gradient = program(values)
        print(
            f"{episodes:6,} episodes of 256 runs: {sizes[-1] / 1024:,.0f} KiB; regret {value:.1f}, gradient {gradient}"
        )
    return sizes[1] <= sizes[0] and np.isfinite(gradient).all()


def noise():
    """How many times each reduction divides the variance, on top of those before it."""
    order, runs = ("regret_to_go", "baseline", "integration"), 2**14
    for sizes, episodes, values in (
        (SMALL, 6, (0.5, 0, 1, 1)),
        (SMALL, 6, (0.001, 0, 1, 1)),
        (TUNING, 50, (0.2, 0, 1, 1)),
    ):
        job, errors = (KEY, psrl(sizes, values), priors.dirichlet_normal(*sizes)), []
        for count in range(len(order) + 1):
            found = jp.regret_gradient(*job, episodes=episodes, runs=runs, reductions=order[:count])
            errors.append([*by_logarithm(found, values)][1])
        print(f"{sizes}, {episodes} episodes, at {values}\n{'':22}" + "".join(f"{name:>14}" for name in NAMES))
        rows = dict(zip(order, (np.array(errors[:-1]) / errors[1:]) ** 2, strict=True))
        for name, row in (rows | {"deviation of one run": errors[-1] * runs**0.5}).items():
            print(f"  {name:20}" + "".join(f"{x:14.2f}" for x in row), flush=True)
    return True


def tuned(start, **options):
    """Tune, and compare with PSRL under the true prior on other runs. Returns the gain and the seconds taken."""
    truth, began = priors.dirichlet_normal(*TUNING), time.perf_counter()
    result = jp.tune(psrl(TUNING, STARTS[start]), truth, episodes=50, **options)
    seconds = time.perf_counter() - began
    after, true = (
        jp.mean_interval(jp.simulate(agent, truth, episodes=50, runs=2**15, seed=1, record=[50]).regret[:, 0])
        for agent in (result.agent, agents.PSRL())
    )
    gain = 1 - float(after.estimate / true.estimate)
    print(
        f"{start} {STARTS[start]} {options or ''}: {result.regret.estimate[0]:.1f} to {after.estimate:.2f} ± "
        f"{after.stderr:.2f}, {gain:.1%} below {true.estimate:.2f}, in {seconds:.0f} s, at",
        ", ".join(f"{result.parameters[name]:.3f}" for name in NAMES),
        flush=True,
    )
    return gain, seconds


def tuning(starts):
    """With the defaults."""
    gains, seconds = np.transpose([tuned(start) for start in starts])
    return gains.min() >= LEAST_GAIN and seconds.max() <= MOST_SECONDS


def methods(starts):
    """Each kind of slope by itself, with no long jumps."""
    for method in "score", "differences":
        tuned(starts[0], method=method, scans=0)
    return True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--start", action="append", choices=STARTS, help="the priors to tune from; by default all")
    arguments = parser.parse_args()
    starts = arguments.start or list(STARTS)
    parts = {part.__name__: part for part in (accuracy, cost, memory, noise)}
    parts |= {"tuning": lambda: tuning(starts), "methods": lambda: methods(starts)}
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"choose parts from {', '.join(parts)}, not {min(unknown)}")
    missed = [name for name in arguments.parts or parts if not parts[name]()]
    sys.exit(f"Missed the target: {', '.join(missed)}" if missed else 0)
