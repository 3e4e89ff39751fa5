"""The Bayes-adaptive MDP's states, a layer for each step: every belief and state that some history reaches."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import scipy

from jaxpsrl import _checks
from jaxpsrl.adaptive.statistics import USE_BAMCP, Statistics
from jaxpsrl.models import Sizes

BLOCK_WORDS = 2**20  # nodes are handled in blocks, so that only their successors take memory
PROBE_BYTES = 5e6  # after this much work, a fraction of a second, the growth so far says how large the rest is
MOST_STEPS = 10**5
MOST_ENTRIES = 2**31 - 1  # the policy's table is indexed by 32-bit integers
GIB = 2**30


@dataclass(frozen=True)
class Layer:
    """Nodes at the same step. If `stage` is None an episode is about to start, and chance picks its first state.

    Attributes:
        successors: (nodes, A, outcomes) or (nodes, starts): a node of the next layer, or -1 if there is none.
        mask: (S, A), the actions that its stage allows, if not all.
    """

    stage: int | None
    rows: np.ndarray
    states: np.ndarray
    successors: np.ndarray
    mask: np.ndarray | None

    def blocks(self) -> list[slice]:
        size = 1 + BLOCK_WORDS // (self.successors[0].size * self.rows.shape[1])
        return [slice(first, first + size) for first in range(0, len(self.rows), size)]

    def pairs(self, sizes: Sizes, nodes: slice) -> np.ndarray:
        """The flat number of each node's pairs, (nodes, A)."""
        first = (self.stage or 0) * sizes.states * sizes.stage_dependent + self.states[nodes].astype(np.intp)
        return sizes.actions * first[:, None] + np.arange(sizes.actions)

    def allowed(self, beliefs: Statistics, sizes: Sizes, nodes: slice) -> np.ndarray:
        """Which of these nodes' successors exist."""
        rows = self.rows[nodes]
        if self.stage is None:
            return beliefs.predict_start(rows) > 0
        possible = beliefs.allows(rows, self.pairs(sizes, nodes))
        return possible if self.mask is None else possible & self.mask[self.states[nodes], :, None]


def unfold(beliefs: Statistics, sizes: Sizes, mask: np.ndarray | None, episodes: int, max_gib: float) -> list[Layer]:
    """Every layer, or ValueError as soon as it is clear that they would not fit."""
    if episodes * sizes.horizon > MOST_STEPS:
        steps = episodes * sizes.horizon
        raise ValueError(f"Exact planning takes at most {MOST_STEPS:,} steps, not {steps:,}. {USE_BAMCP}")
    stages = [*[None] * (len(beliefs.starts) > 1), *range(sizes.horizon)] * episodes
    options = sizes.actions, beliefs.outcomes.states.shape[1]
    # The layer's own table, the policy's copies of it, and values; then the beliefs.
    width = max(math.prod(options), len(beliefs.starts))
    node_bytes = 12 * (width + sizes.actions + 1) + beliefs.root.nbytes
    rows, states, totals, layers = beliefs.root[None], beliefs.starts[:1].astype(np.uint16), [0], []
    for step, stage in enumerate(stages):
        totals.append(totals[-1] + len(rows))
        if totals[-1] * width * (8 + beliefs.root.nbytes) > PROBE_BYTES:
            log_nodes = _extrapolate(totals, len(stages), len(stages) // episodes, width)
            _require_room(log_nodes, node_bytes, width, max_gib)
        shape = beliefs.starts.shape if stage is None else options
        own_mask = mask[stage or 0] if mask is not None and mask.ndim == 3 else mask
        layers.append(Layer(stage, rows, states, np.full((len(rows), *shape), -1, np.int32), own_mask))
        if step + 1 < len(stages):
            rows, states = _expand(layers[-1], beliefs, sizes)
    last = layers[-1]
    for nodes in last.blocks():  # whatever can happen at the last step leads to one final node
        last.successors[nodes] += last.allowed(beliefs, sizes, nodes)
    return layers


def _expand(layer: Layer, beliefs: Statistics, sizes: Sizes) -> tuple[np.ndarray, np.ndarray]:
    """Fill in the layer's successors, and return the next layer's rows and states."""
    edges_per_node = layer.successors[0].size

    def follow(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        node, option = np.divmod(edges, edges_per_node)
        rows = layer.rows.take(node, 0)
        if layer.stage is None:
            return beliefs.learn_start(rows, option), beliefs.starts[option]
        action, outcome = np.divmod(option, layer.successors.shape[2])
        pair = first_pairs[node] + action
        ends = layer.stage == sizes.horizon - 1
        states = np.full_like(node, beliefs.starts[0]) if ends else beliefs.outcomes.states[pair, outcome]
        return beliefs.learn(rows, pair, outcome), states

    first_pairs = layer.pairs(sizes, slice(None))[:, 0]
    edges, keys = [], []
    for nodes in layer.blocks():
        edges.append(np.flatnonzero(layer.allowed(beliefs, sizes, nodes)) + nodes.start * edges_per_node)
        keys.append(_fingerprints(*follow(edges[-1])))
    every_edge, every_key = np.concatenate(edges), np.concatenate(keys)
    order = np.argsort(every_key)
    every_edge, every_key = every_edge[order], every_key[order]
    is_first = np.append(True, every_key[1:] != every_key[:-1])
    layer.successors.put(every_edge, is_first.cumsum(dtype=np.int32) - 1)
    rows, states = follow(every_edge[is_first])
    return rows, states.astype(np.uint16)


def _fingerprints(rows: np.ndarray, states: np.ndarray) -> np.ndarray:
    """64-bit hashes. Two of a layer's n nodes share one with a chance of about n² / 2^65."""
    factors, words = _factors(rows.shape[1] + 1), rows.astype(np.uint64)
    if rows.itemsize == 8:  # a product keeps only the low bits of a wide number's hash
        words ^= words >> 32
    return words @ factors[1:] + states.astype(np.uint64) * factors[0]


@functools.lru_cache(1)
def _factors(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64) | 1


def _extrapolate(totals: list[int], layers: int, period: int, width: int) -> float:
    """The log of the number of nodes in all the layers, from the running totals so far.

    With d kinds of count, the total after t steps is C(t + d, d). That is exact for a bandit. Other problems get the d
    that matches their latest growth.
    """

    def log_total(layer: int, kinds: float) -> float:
        return float(-scipy.special.betaln(layer, kinds + 1) - math.log(layer + kinds))

    now = len(totals) - 1
    before = now - period if now > 2 * period else now - 1
    if before < 1:
        return log_total(layers, width)
    growth = math.log(totals[now] / totals[before])
    kinds = scipy.optimize.brentq(lambda d: log_total(now, d) - log_total(before, d) - growth, 0, 1e15)
    return math.log(totals[now]) + log_total(layers, kinds) - log_total(now, kinds)


def _require_room(log_nodes: float, node_bytes: int, width: int, max_gib: float) -> None:
    log_gib = log_nodes + math.log(node_bytes / GIB)
    problem = f"The Bayes-adaptive MDP has about {_rounded(log_nodes)} states"
    if log_gib > math.log(max_gib):
        need = f"needs about {_rounded(log_gib)} GiB of memory"
        raise ValueError(f"{problem}, and {need}; max_gib is {max_gib:g}. {USE_BAMCP}")
    if log_nodes + math.log(width) > math.log(MOST_ENTRIES):
        raise ValueError(f"{problem}, so its policy would have over {MOST_ENTRIES:,} entries, the limit. {USE_BAMCP}")
    _checks.fits_in_memory(f"{problem}, and", math.exp(log_gib) * GIB, USE_BAMCP)


def _rounded(log: float) -> str:
    """Three digits of a number that may overflow a float."""
    exponent = math.floor(log / math.log(10))
    return f"{math.exp(log):.3g}" if exponent < 3 else f"{math.exp(log - exponent * math.log(10)):.2f}e+{exponent:02}"
