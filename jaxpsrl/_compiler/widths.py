"""How many runs a program plays, and the memory that takes. It follows from the trace of an episode."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax

from jaxpsrl._compiler import backend
from jaxpsrl._compiler.graph import Marks, Op, graph_of, settled, spread
from jaxpsrl._compiler.rules.planning import FEW_COLUMNS
from jaxpsrl._compiler.rules.products import VECTOR
from jaxpsrl._compiler.rules.reductions import RANKED
from jaxpsrl._compiler.values import LANES
from jaxpsrl._compiler.walk import FITS_KERNEL, RULES

FEW_RUNS = 16
LONG_TRANSITIONS = 44  # from here on, one run vectorises as well by itself
CACHE_FLOATS = 2**17
KERNEL_RECORDS = 30_000  # writing to a longer array would count as a large pass: see `scopes.LARGE_BYTES`
MOST_FLOATS = 2**31 - 1  # tables are indexed by 32-bit integers
GIB = 2**30
DEVICE_BYTES, DEVICE_RUNS = 5 * GIB, 2**16
DEVICE_THREADS = 2  # one copies results out while the other's chunk plays
SEARCH_BYTES, SEARCH_RUNS = GIB, 128
WORKING_COPIES, STATE_COPIES = 10, 4
STATE_BYTES = GIB  # of all the copies of a chunk's states

PER_RUN, LISTED = 1, 2
READS_LISTS = "dot_general", "by_rows", "best_share", "follow", "reduce_sum"
MOVES_LISTS = "dynamic_slice", "squeeze"


class Load(NamedTuple):
    """What one run needs.

    Attributes:
        sizes: those of the MDP.
        row: the entries in a row of its transition tables, which may be lists.
        largest, state: the 32-bit words in its largest array, and in all that it carries between episodes.
        sorts: whether it reads long rows in order of value, which differs from run to run.
        searches: whether it is mostly short passes in loops of unknown length.
        one_kernel: whether a CPU can compile its whole loop as one function.
    """

    sizes: Any
    row: int
    largest: int
    state: int = 0
    sorts: bool = False
    searches: bool = False
    one_kernel: bool = True

    @classmethod
    def least(cls, sizes: Any) -> Load:
        """What any agent needs: Q."""
        return cls(sizes, sizes.states, sizes.horizon * sizes.states * sizes.actions)


def load_of(
    start: Callable[..., Any],
    step: Callable[..., Any],
    job: Any,
    numbers: Sequence[Any],
    sizes: Any,
) -> Load:
    """Of runs that begin as `world, run = start(job, *numbers)`, and go on as `run = step(job, run, world)`."""
    beginning, (world, run) = jax.make_jaxpr(start, return_shape=True)(job, *numbers)
    episode, fixed = graph_of(jax.make_jaxpr(step)(job, run, world)), [0] * len(jax.tree.leaves(job))
    largest, columns, notes = [0], [], set()

    def note(op: Op, inputs: Marks) -> Marks | None:
        if op.name == "in_any_run":
            return [0]
        if op.name in ("from_lists", "listed_product") and any(inputs[:2]):
            columns.append(op.inputs[0].shape[-1])
            notes.update(["scattered"] if inputs[1] else [])
            return [PER_RUN | LISTED * (op.name == "from_lists")]
        if op.name in ("scan", "while", "cond") or (op.bodies and op.name not in RULES):
            return None
        listed = [node for node, mark in zip(op.inputs, inputs, strict=True) if mark & LISTED]
        if listed and op.name in MOVES_LISTS:
            return [PER_RUN | LISTED]
        if listed and op.name not in READS_LISTS:
            notes.add("dense")
            largest.extend(math.prod(node.shape) for node in listed)
        if op.name == "best_share" and not listed and op.inputs[0].shape[-1] > FEW_COLUMNS:
            notes.add("sorts")
        if op.name != "broadcast_in_dim":
            largest.extend(math.prod(node.shape) for node in op.outputs)
        return [PER_RUN] * len(op.outputs)

    marks = spread(graph_of(beginning), [*fixed, PER_RUN, PER_RUN * int(job.members > 1)], note)
    of_world, of_run = marks[: len(jax.tree.leaves(world))], marks[len(jax.tree.leaves(world)) :]
    of_run = settled(lambda carry: spread(episode, fixed + carry + of_world, note), of_run)
    state = sum(x.size * x.dtype.itemsize for x, mark in zip(jax.tree.leaves(run), of_run, strict=True) if mark) // 4

    ops = list(_unnamed(episode))
    row = max(columns) if columns and not notes & {"dense", "scattered"} else sizes.states
    return Load.least(sizes)._replace(
        row=row,
        largest=max(Load.least(sizes).largest, *largest),
        state=state,
        sorts="sorts" in notes,
        searches=sum(op.name == "while" for op in ops) > 2 and any(op.name == "in_any_run" for op in ops),
        one_kernel=all(_fits_kernel(op) for op in ops),
    )


def working_bytes(load: Load, width: int) -> int:
    """A generous estimate for one chunk."""
    if load.largest * width > MOST_FLOATS:
        raise ValueError(f"This agent on {load.sizes} needs a table of over {MOST_FLOATS:,} entries, the limit.")
    return 4 * (WORKING_COPIES * load.largest + STATE_COPIES * load.state) * width


def chunk_width(load: Load, runs: int) -> int:
    """Runs in a chunk. XLA may round differently at another width, so it follows from the load, but for a few runs."""
    needed = working_bytes(load, 1)
    if (memory := backend.device_bytes()) is not None:
        if needed > memory:
            raise ValueError(
                f"One run of {load.sizes} needs about {needed / GIB:,.1f} GiB; the device has {memory / GIB:,.1f}."
            )
        width = _power_of_two(min(DEVICE_BYTES, memory / 2 / DEVICE_THREADS) / needed, DEVICE_RUNS)
    elif runs <= FEW_RUNS and (load.one_kernel or runs == 1):
        width = 1  # kernels that are dispatched one by one had better serve several runs
    elif load.searches:  # it gains more from width than from the cache
        width = _power_of_two(SEARCH_BYTES / needed, SEARCH_RUNS)
    else:
        width = _cpu_width(load)
    if memory is None:
        width = _room_for_states(load, width)
    return min(width, VECTOR) if runs <= FEW_RUNS else width


def lanes(load: Load, width: int) -> int:
    """How many of a chunk's runs play side by side."""
    return math.gcd(width, LANES) if backend.device_bytes() is None and load.one_kernel else width


def widest(load: Load, width: int) -> int:
    """More runs for each call from the host, where the chunk is played in groups and so its width changes no result."""
    if lanes(load, 2 * width) != LANES or width < LANES or load.searches:
        return width
    return max(width, _power_of_two(4 * CACHE_FLOATS / load.largest, _room_for_states(load, 1024)))


def _unnamed(graph: Any) -> Any:
    """The operations that are compiled as they are, which those inside a named function with a rule are not."""
    for op in graph.ops:
        yield op
        if op.equation.primitive.name != "named" or op.name not in RULES:
            for body in op.bodies:
                yield from _unnamed(body)


def _fits_kernel(op: Op) -> bool:
    if op.name in ("sort", "top_k"):
        return max(op.inputs[0].shape) <= RANKED
    return not op.equation.effects and (op.name in RULES or op.name in FITS_KERNEL or bool(op.bodies))


def _cpu_width(load: Load) -> int:
    sizes = load.sizes
    if load.sorts or load.row >= LONG_TRANSITIONS or LANES * load.largest > 2**25:
        return 1
    hot = math.prod(sizes.pairs) * load.row + sizes.horizon * sizes.states
    # Wide chunks would leave cores idle in a sweep, so only the tiniest models get them.
    most = _power_of_two(2**24 / load.largest, 1024 if hot <= 16 else 512 if hot <= 64 else 128)
    return max(LANES, _power_of_two(CACHE_FLOATS / max(hot, load.largest // 8), most))


def _room_for_states(load: Load, most: int) -> int:
    return _power_of_two(STATE_BYTES / (4 * STATE_COPIES * max(load.state, 1)), most)


def _power_of_two(limit: float, most: int) -> int:
    return min(most, 2 ** max(0, int(math.log2(limit))))
