"""Where an episode of PSRL goes on one CPU core, beside an estimate of each phase's limit. `survey.py` runs it.

Unlike the other benchmarks it reaches into the package, to time each phase in the form that the episode loop compiles.
"""

import re
import time

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxpsrl._arrays import for_runs, settle
from jaxpsrl.planning.dynamics import GATHER_COST
from jaxpsrl.simulation.programs import KERNEL_OPTIONS, as_one_kernel

import jaxpsrl as jp
from jaxpsrl.priors.sticks import COLUMNS, Sticks, most_error
from jaxpsrl.simulation import loop
from jaxpsrl.simulation.simulate import Request

# A Zen 3 core. The caches give their size, and the bytes that they deliver in a cycle.
CYCLES_A_MICROSECOND, OPERATIONS_A_CYCLE, LOADS_A_CYCLE = 3500, 4 * 8, 3
CACHES = {2**15: 64, 2**19: 32, np.inf: 24}
DRAW_OPERATIONS = 140  # for an entry: two hashes 34, two logarithms 28, the normal 22, the gamma 36, normalising 20

PROBLEMS = {
    "chain 10": lambda: jp.envs.chain(10),
    "chain 30": lambda: jp.envs.chain(30),
    "chain 100": lambda: jp.envs.chain(100),
    "prior 20x5x10": lambda: jp.priors.dirichlet_normal(20, 5, 10),
    "dense 100x2x100": lambda: jp.envs.garnet(100, 2, 100, 100),
    "sparse 500x6x200": lambda: jp.envs.garnet(500, 6, 1, 200),
}


def microseconds(phase, stream, *inputs):
    """Of `phase(stream, *inputs)`, which returns a new first input."""

    @jax.jit(compiler_options=KERNEL_OPTIONS)
    def repeat(count, stream, first, *rest):
        return as_one_kernel(lambda: lax.fori_loop(0, count, lambda i, x: phase(stream.child(i), x, *rest), first))

    def seconds(count):
        began = time.perf_counter()
        jax.block_until_ready(repeat(count, stream, *inputs))
        return time.perf_counter() - began

    seconds(count := 1)
    while seconds(count) < 0.2:
        count *= 4
    return min(seconds(count) for _ in range(3)) / count * 1e6 / stream.runs[0]


def streamed(entries, lanes):
    """Cycles to read a table of so many floats, from the least cache that holds one for each lane."""
    return 4 * entries / next(speed for size, speed in CACHES.items() if 4 * entries * lanes <= size)


def phases(problem, episodes=100):
    """Microseconds and limits in cycles, for one run's episode, from the state after so many."""
    request = Request(jp.agents.PSRL(), problem, episodes, 1024, 0, None, (), None, False)
    player = request.player(request.width)
    job, lanes, (states, actions, horizon, _) = player.job, player.lanes, problem.sizes
    world, runs = jax.jit(loop.start)(job, jnp.arange(lanes, dtype=jnp.uint32), jnp.zeros(lanes, jnp.int32))
    state = jax.jit(loop.advance, static_argnames="room")(job.agent, world, runs, 0, episodes, room=episodes)[0].state
    agent, sticks = for_runs(job.agent, 1), Sticks.of(state.posterior)
    listed = sticks is not None and sticks.error() <= most_error(horizon)
    policy = jax.jit(agent.plan_runs)(state, runs.stream).policy

    def draw(stream, _, posterior):
        if listed:  # the counts must seem new, or XLA would list them once for all
            counts = posterior.transitions.counts + settle(jnp.int32(stream.words[0, 0] == 0))
            fresh = posterior.replace(transitions=posterior.transitions.replace(counts=counts))
            return Sticks.of(fresh).sample(stream, posterior.sizes.pairs)
        return posterior.sample(stream).transitions

    def plan(stream, _, agent, state):
        return agent.plan_runs(state, stream).policy

    def evaluate(stream, _, world, policy):
        return world.regret(settle(policy * jnp.int32(stream.words[0] > 0)))

    def play(stream, state, agent, world, policy):
        return agent.update_runs(state, world.play(policy, stream), stream)

    stream, blank = runs.stream, jax.eval_shape(draw, runs.stream, None, state.posterior)
    drawing = microseconds(draw, stream, jax.tree.map(jnp.zeros_like, blank), state.posterior)
    times = [
        drawing,
        microseconds(plan, stream, policy, agent, state) - drawing,
        microseconds(evaluate, stream, jnp.zeros(lanes), world, policy),
        microseconds(play, stream, state, agent, world, policy),
    ]

    pairs, columns = states * actions, world.move_edges.shape[-2]
    gathered = 3 / LOADS_A_CYCLE  # the probability, the state and its value
    backup = (
        pairs * COLUMNS * gathered if listed and states >= GATHER_COST * COLUMNS else streamed(pairs * states, lanes)
    )
    if columns < states:
        score = streamed(pairs * columns, 1) if lanes > 1 else pairs * columns * gathered
    else:
        score = streamed(states * states, lanes)
    limits = [
        pairs * (COLUMNS if listed else states) * DRAW_OPERATIONS / OPERATIONS_A_CYCLE
        + listed * streamed(pairs * states, 1),
        horizon * backup,
        horizon * score,
        horizon * 2 * (7 + np.log2(columns)),  # two cycles for each table that a step reads or writes
    ]
    return times, limits


def report(only=""):
    print(f"\n{'phases: µs (limit)':20}" + "".join(f"{name:>20}" for name in ("draw", "plan", "evaluate", "play")))
    for name, build in PROBLEMS.items():
        if re.search(only, name):
            cells = (f"{t:,.2f} ({c / CYCLES_A_MICROSECOND:,.2f})" for t, c in zip(*phases(build()), strict=True))
            print(f"{name:20}" + "".join(f"{cell:>20}" for cell in cells), flush=True)
