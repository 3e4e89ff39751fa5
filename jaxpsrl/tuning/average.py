"""Regret and its gradient, averaged over many chunks of runs."""

import functools
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._compiler import Program, for_each_run, widened, widths
from jaxpsrl._record import STATIC, Record
from jaxpsrl.random._scores import scoring
from jaxpsrl.simulation import chunks
from jaxpsrl.simulation.job import Job
from jaxpsrl.tuning.dependence import Dependence, dependence
from jaxpsrl.tuning.estimator import estimate

REGRET = "regret"


@dataclass(frozen=True, eq=False)
class Trial(Record):
    """`runs` runs of a job on each member of its problem, in chunks of `width`, and the paths to differentiate by."""

    job: Job
    runs: Array
    width: int = field(metadata=STATIC)
    depends: Dependence = field(metadata=STATIC)
    reductions: frozenset[str] = field(metadata=STATIC)
    paths: tuple[str, ...] = field(default=(), metadata=STATIC)

    @classmethod
    def of(cls, job: Job, runs: int, reductions: frozenset[str]) -> Trial:
        """The job must have been traced `while_scoring`."""
        total = runs * job.members
        width = min(widths.chunk_width(chunks.load(job), total), 2 ** (total - 1).bit_length())
        with while_scoring(reductions):
            depends = _dependence(*chunks.outline(job))
        # A run's baseline comes from the rest of its chunk.
        return cls(job, jnp.int32(runs), max(width, widths.VECTOR), depends, reductions)


def while_scoring(reductions: frozenset[str]) -> Any:
    return scoring("integrated" if "integration" in reductions else "plain")


@functools.lru_cache(maxsize=256)
def _dependence(structure: Any, arrays: tuple[jax.ShapeDtypeStruct, ...]) -> Dependence:
    return dependence(jax.tree.unflatten(structure, arrays))


@dataclass(frozen=True, eq=False)
class Moments(Record):
    """The mean of `count` values, and the sum of their squared distances from it."""

    count: Array
    mean: Array
    squares: Array

    @classmethod
    def of(cls, values: Array, counted: Array) -> Moments:
        count = counted.sum(dtype=jnp.float32)
        mean = values.sum(-1, where=counted) / count
        return cls(count, mean, ((values - mean[..., None]) ** 2).sum(-1, where=counted))

    @property
    def stderr(self) -> Array:
        return (self.squares / (self.count * (self.count - 1))) ** 0.5

    def merge(self, other: Moments) -> Moments:
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / count
        return Moments(count, self.mean + share * gap, self.squares + other.squares + self.count * share * gap * gap)


def average(trial: Trial, own_program: bool) -> dict[str, Moments]:
    """The moments of `REGRET`, and of the gradient by each path."""
    job, width = trial.job, trial.width

    def one_run(number: Array, member: Array) -> dict[str, Array]:
        with while_scoring(trial.reductions):
            regret, gradient = estimate(job, number, member, trial.paths, trial.depends, trial.reductions)
        return gradient | {REGRET: regret}

    @jax.jit  # traced once, for its shapes and for the loop
    def chunk(number: Array) -> dict[str, Moments]:
        # No two runs share a number, on any member, or a baseline would depend on its own run's draws.
        run = number * width + jnp.arange(width, dtype=jnp.int32)
        member = jnp.minimum(run // trial.runs, job.members - 1)
        found = widened(for_each_run(one_run, run.astype(jnp.uint32), member, own_program=own_program), width)
        return {name: Moments.of(x, run < job.members * trial.runs) for name, x in found.items()}

    def add(number: Array, totals: dict[str, Moments]) -> dict[str, Moments]:
        return {name: totals[name].merge(moments) for name, moments in chunk(number).items()}

    first = jnp.int32(0)
    blank = jax.tree.map(jnp.zeros_like, chunk.eval_shape(first))
    return lax.fori_loop(first, -(-job.members * trial.runs // width), add, blank)


@Program
def average_alone(trial: Trial) -> dict[str, Moments]:
    """Outside any JAX transformation."""
    return average(trial, own_program=True)
