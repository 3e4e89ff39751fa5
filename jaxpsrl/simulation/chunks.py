"""How many runs one compiled program plays side by side, and the memory that takes."""

import math

import jax

from jaxpsrl.agents import Agent, StepAgent
from jaxpsrl.mdp import Sizes
from jaxpsrl.planning.dynamics import UNROLLED_STATES
from jaxpsrl.simulation.batching import unwrapped

FEW_RUNS = 16
VECTOR = 8  # runs in the narrowest chunk that fills a vector register
CACHE_FLOATS = 2**17
MOST_FLOATS = 2**31 - 1  # tables are indexed by 32-bit integers
GIB = 2**30
DEVICE_BYTES, DEVICE_RUNS = 5 * GIB, 2**14
SEARCH_BYTES, SEARCH_RUNS = GIB, 128
WORKING_COPIES = 10


def largest_array(sizes: Sizes) -> int:
    """Entries in the largest array of a run: its transition table, or Q."""
    return max(math.prod(sizes.moves), sizes.horizon * sizes.states * sizes.actions)


def working_bytes(agent: Agent, sizes: Sizes, width: int) -> int:
    """A generous estimate for one chunk."""
    table, scratch = largest_array(_load(agent, sizes)), _scratch(agent, sizes)
    if max(table, scratch) * width > MOST_FLOATS:
        raise ValueError(f"This agent on {sizes} needs a table of over {MOST_FLOATS:,} entries, the limit.")
    return 4 * (WORKING_COPIES * table + 2 * scratch) * width


def chunk_width(agent: Agent, sizes: Sizes, runs: int) -> int:
    """Runs in a chunk. XLA may round differently at another width, so it follows from the shape, but for a few runs."""
    needed = working_bytes(agent, sizes, 1)
    if (memory := device_bytes()) is not None:
        if needed > memory:
            raise ValueError(
                f"One run of {sizes} needs about {needed / GIB:,.1f} GiB; the device has {memory / GIB:,.1f}."
            )
        width = _power_of_two(min(DEVICE_BYTES, memory / 2) / needed, DEVICE_RUNS)
    elif _scratch(agent, sizes):  # a search is many short kernels, and gains more from width than from the cache
        width = _power_of_two(SEARCH_BYTES / needed, SEARCH_RUNS)
    else:
        width = _cpu_width(_load(agent, sizes))
    return min(width, VECTOR) if runs <= FEW_RUNS else width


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


def _cpu_width(sizes: Sizes) -> int:
    states, actions, horizon, _ = sizes
    table = states * actions * states
    if states > UNROLLED_STATES or (states >= 40 and VECTOR * table > CACHE_FLOATS) or largest_array(sizes) > 2**21:
        return 1  # a vector of such runs would overflow the cache, and one is long enough to vectorise by itself
    hot = math.prod(sizes.moves) + horizon * states
    # Beyond 128 runs only the tiniest models gain, and every small job pays for the padding.
    most = _power_of_two(2**24 / largest_array(sizes), 1024 if hot <= 16 else 512 if hot <= 64 else 128)
    return max(VECTOR, _power_of_two(CACHE_FLOATS / hot, most))


def _power_of_two(limit: float, most: int) -> int:
    return min(most, 2 ** max(0, int(math.log2(limit))))
