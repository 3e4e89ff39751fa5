"""How many runs a compiled program plays, and the memory that takes.

A chunk is the runs of one call from the host, and a sweep's unit of work. `columns` is the length of the rows that the
agent stores, if it keeps them as successor lists. `state` is what `state_words` gives.
"""

import math
from typing import Any

import jax

from jaxpsrl._arrays import LANES
from jaxpsrl.agents import Agent, StepAgent, Task
from jaxpsrl.agents.task import first_member
from jaxpsrl.mdp import MDP, Sizes
from jaxpsrl.planning.confidence import FEW_COLUMNS
from jaxpsrl.planning.dynamics import VECTOR
from jaxpsrl.priors import Prior
from jaxpsrl.priors.mixtures import mixtures_in
from jaxpsrl.simulation.batching import all_built_in, unwrapped

FEW_RUNS = 16
LONG_ROW = 44  # from here on, one run vectorises as well by itself
CACHE_FLOATS = 2**17
MOST_FLOATS = 2**31 - 1  # tables are indexed by 32-bit integers
GIB = 2**30
DEVICE_BYTES, DEVICE_RUNS = 5 * GIB, 2**16
DEVICE_THREADS = 2  # one copies results out while the other's chunk plays
SEARCH_BYTES, SEARCH_RUNS = GIB, 128
WORKING_COPIES, STATE_COPIES = 10, 4
STATE_BYTES = GIB  # of all the copies of a chunk's states


def state_words(agent: Agent, problem: MDP | Prior) -> int:
    """The 32-bit words in one run's state. The agent must be prepared."""
    state = _first_state.eval_shape(agent, problem)
    words = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(state)) // 4
    for belief in mixtures_in(state):  # each run weighs every member's pairs and steps
        words += belief.log_weights.size * (math.prod(belief.sizes.pairs) + belief.horizon)
        if all_built_in((agent, problem)):  # and all runs share the members
            words -= sum(x.size for x in jax.tree.leaves(belief.members))
    return words


@jax.jit  # so that it is traced once
def _first_state(agent: Agent, problem: MDP | Prior) -> Any:
    return agent.init(Task.of(first_member(problem), 1))


def working_bytes(agent: Agent, sizes: Sizes, width: int, columns: int | None = None, state: int = 0) -> int:
    """A generous estimate for one chunk."""
    table, scratch = _largest_array(_load(agent, sizes), columns), _scratch(agent, sizes)
    if max(table * width, scratch * width, math.prod(sizes.moves)) > MOST_FLOATS:
        raise ValueError(f"This agent on {sizes} needs a table of over {MOST_FLOATS:,} entries, the limit.")
    return 4 * (WORKING_COPIES * table + 2 * scratch + STATE_COPIES * state) * width


def chunk_width(agent: Agent, sizes: Sizes, runs: int, columns: int | None = None, state: int = 0) -> int:
    """Runs in a chunk. XLA may round differently at another width, so it follows from the shape, but for a few runs."""
    needed = working_bytes(agent, sizes, 1, columns, state)
    if (memory := device_bytes()) is not None:
        if needed > memory:
            raise ValueError(
                f"One run of {sizes} needs about {needed / GIB:,.1f} GiB; the device has {memory / GIB:,.1f}."
            )
        width = _power_of_two(min(DEVICE_BYTES, memory / 2 / DEVICE_THREADS) / needed, DEVICE_RUNS)
    elif runs <= FEW_RUNS and (all_built_in(agent) or runs == 1):
        width = 1  # a user's agent pays for dispatching each kernel, which several runs had better share
    elif _scratch(agent, sizes):  # a search is many short passes, and gains more from width than from the cache
        width = _power_of_two(SEARCH_BYTES / needed, SEARCH_RUNS)
    else:
        width = _cpu_width(agent, _load(agent, sizes), columns)
    if memory is None:
        width = _room_for_states(state, width)
    return min(width, VECTOR) if runs <= FEW_RUNS else width


def widened(width: int, agent: Agent, problem: MDP | Prior, columns: int | None, state: int) -> int:
    """More runs for each call from the host, where the chunk is played in groups and so its width changes no result."""
    if width < LANES or _scratch(agent, problem.sizes) or not one_kernel(agent, problem):
        return width
    most = _room_for_states(state, 1024)
    return max(width, _power_of_two(4 * CACHE_FLOATS / _largest_array(_load(agent, problem.sizes), columns), most))


def one_kernel(agent: Agent, problem: MDP | Prior) -> bool:
    """Whether the loop is compiled whole, and plays a chunk in groups of `LANES` runs."""
    return device_bytes() is None and all_built_in((agent, problem))


def device_bytes() -> int | None:
    """The memory that JAX may use on an accelerator, or None on a CPU."""
    if jax.default_backend() == "cpu":
        return None
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 2 * DEVICE_BYTES)


def _load(agent: Agent, sizes: Sizes) -> Sizes:
    """Each further table that the agent holds weighs as much as so many more actions."""
    return sizes._replace(actions=sizes.actions * agent.tables_per_plan())


def _scratch(agent: Agent, sizes: Sizes) -> int:
    agent = unwrapped(agent)
    return agent.scratch_words(sizes) if isinstance(agent, StepAgent) else 0


def _largest_array(sizes: Sizes, columns: int | None) -> int:
    """Entries in the largest array of a run: its transition table, or Q."""
    return max(math.prod(sizes.pairs) * (columns or sizes.states), sizes.horizon * sizes.states * sizes.actions)


def _cpu_width(agent: Agent, sizes: Sizes, columns: int | None) -> int:
    row, largest = columns or sizes.states, _largest_array(sizes, columns)
    sorts = unwrapped(agent).sorts_states and columns is None and row > FEW_COLUMNS
    if sorts or row >= LONG_ROW or LANES * largest > 2**25:
        return 1
    hot = math.prod(sizes.pairs) * row + sizes.horizon * sizes.states
    # Wide chunks would leave cores idle in a sweep, so only the tiniest models get them.
    most = _power_of_two(2**24 / largest, 1024 if hot <= 16 else 512 if hot <= 64 else 128)
    return max(LANES, _power_of_two(CACHE_FLOATS / hot, most))


def _room_for_states(state: int, most: int) -> int:
    return _power_of_two(STATE_BYTES / (4 * STATE_COPIES * max(state, 1)), most)


def _power_of_two(limit: float, most: int) -> int:
    return min(most, 2 ** max(0, int(math.log2(limit))))
