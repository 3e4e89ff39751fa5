"""Regret and its gradient, averaged over many chunks of runs."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import settle_by_branch
from jaxpsrl._record import STATIC, Record
from jaxpsrl.simulation import chunks, loop
from jaxpsrl.simulation.simulate import members
from jaxpsrl.tuning.estimator import REDUCTIONS, play_chunk

REGRET = "regret"


@dataclass(frozen=True, eq=False)
class Request(Record):
    """`runs` runs of a job on each member of its problem, and the paths to differentiate by."""

    job: loop.Job
    runs: Array
    width: int = field(metadata=STATIC)
    paths: tuple[str, ...] = field(default=(), metadata=STATIC)
    reductions: frozenset[str] = field(default=frozenset(REDUCTIONS), metadata=STATIC)

    @classmethod
    def of(cls, job: loop.Job, runs: int) -> "Request":
        total = runs * members(job.problem)
        width = chunks.chunk_width(
            job.agent, job.problem.sizes, total, state=chunks.state_words(job.agent, job.problem)
        )
        width = min(width, 2 ** (total - 1).bit_length())
        # A run's baseline comes from the rest of its chunk.
        return cls(job, jnp.int32(runs), max(width, chunks.VECTOR))


@dataclass(frozen=True, eq=False)
class Moments(Record):
    """The mean of `count` values, and the sum of their squared distances from it."""

    count: Array
    mean: Array
    squares: Array

    @classmethod
    def of(cls, values: Array, counted: Array) -> "Moments":
        count = counted.sum(dtype=jnp.float32)
        mean = values.sum(-1, where=counted) / count
        return cls(count, mean, ((values - mean[..., None]) ** 2).sum(-1, where=counted))

    @property
    def stderr(self) -> Array:
        return (self.squares / (self.count * (self.count - 1))) ** 0.5

    def merge(self, other: "Moments") -> "Moments":
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / count
        return Moments(count, self.mean + share * gap, self.squares + other.squares + self.count * share * gap * gap)


def average(request: Request) -> dict[str, Moments]:
    """The moments of `REGRET`, and of the gradient by each path."""
    job, width, count = request.job, request.width, members(request.job.problem)

    @jax.jit  # traced once, for its shapes and for the loop
    def chunk(number: Array) -> dict[str, Moments]:
        # No two runs share a number, on any member, or a baseline would depend on its own run's draws.
        run = number * width + jnp.arange(width, dtype=jnp.int32)
        member = jnp.minimum(run // request.runs, count - 1)
        with settle_by_branch(jax.default_backend() == "cpu"):
            regret, gradient = play_chunk(job, run.astype(jnp.uint32), member, request.paths, request.reductions)
        return {name: Moments.of(x, run < count * request.runs) for name, x in (gradient | {REGRET: regret}).items()}

    def add(number: Array, totals: dict[str, Moments]) -> dict[str, Moments]:
        return {name: totals[name].merge(moments) for name, moments in chunk(number).items()}

    first = jnp.int32(0)
    return lax.fori_loop(
        first, -(-count * request.runs // width), add, jax.tree.map(jnp.zeros_like, chunk.eval_shape(first))
    )
