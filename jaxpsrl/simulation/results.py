"""Collecting what chunks record, on the host, and labelling it."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr

from jaxpsrl import _checks
from jaxpsrl._compiler import is_key
from jaxpsrl.priors.base import RULED_OUT
from jaxpsrl.simulation import chunks
from jaxpsrl.simulation.job import Job
from jaxpsrl.simulation.loop import Run

REMEDY = "Keep fewer episodes with record=, less with keep=, or ask for fewer runs."


def censored(time: np.ndarray, last: int) -> np.ndarray:
    """The loop's learning times, with infinity for a run that had not learned by episode `last`."""
    return np.where((time > 0) & (time <= last), time, np.inf)


def run_and_member(numbers: np.ndarray, members: int, member_runs: int | None) -> tuple[np.ndarray, np.ndarray]:
    """What a span counts: the `member_runs` of each member in turn, since runs that stop alike had best play together.

    With None, it counts run 0 of every member, then run 1, and so on, so that a sweep can add runs at the end.
    """
    return np.divmod(numbers, member_runs)[::-1] if member_runs else np.divmod(numbers, members)


def attributes(seed: int, threshold: float | None, stop: bool) -> dict[str, Any]:
    """What a Dataset says of its request. NetCDF 3 has neither None, booleans nor 64-bit integers."""
    stored = seed if seed < 2**31 else str(seed)
    return {"seed": stored} | ({} if threshold is None else {"threshold": threshold, "stop": int(stop)})


class Results:
    """Arrays for the runs of `span`, with the run axis last. Workers write to different runs, and need no lock.

    Args:
        shapes: those of a chunk and of what it records.
        runs: how many each member of a batch has, as in `run_and_member`.
    """

    def __init__(self, job: Job, shapes: tuple[Run, Any], span: range, runs: int | None, record: np.ndarray) -> None:
        self.job, self.span, self.runs, self.record = job, span, runs, record
        (chunk, recorded), total = shapes, len(span)
        recorded = {name: x for name, x in recorded.items() if name != "contradicted"}
        self.kinds = self._final(chunk, chunks.kept_states.jitted().eval_shape)
        final = jax.tree.map(lambda x: jax.eval_shape(_plain, x) if is_key(x) else x, self.kinds)

        def kept_shape(x: Any) -> tuple[int, ...]:
            """What a chunk's runs share is kept once."""
            return (*x.shape[:-1], total) if x.shape[-1:] == chunk.key.shape else x.shape

        size = total * sum(8 * len(record) * math.prod(x.shape[1:-1]) for x in recorded.values())
        size += sum(x.dtype.itemsize * math.prod(kept_shape(x)) for x in jax.tree.leaves(final))
        _checks.fits_in_memory(f"Keeping {len(record):,} episodes of {total:,} runs", size, REMEDY)
        # float64, so that a mean over a million runs keeps its digits.
        self.series = {
            name: np.empty((len(record), *x.shape[1:-1], total), float if x.dtype.kind == "f" else x.dtype)
            for name, x in recorded.items()
        }
        self.final = jax.tree.map(lambda x: np.empty(kept_shape(x), x.dtype), final)

    def add_segment(self, runs: range, episodes: range, recorded: dict[str, Any]) -> None:
        """`episodes` count from 0."""
        arrays = {name: np.asarray(recorded[name])[: len(episodes), ..., : len(runs)] for name in self.series}
        self._require_sound(runs, episodes, arrays["regret"], np.asarray(recorded["contradicted"])[: len(runs)])
        low, high = np.searchsorted(self.record, (episodes.start + 1, episodes.stop + 1))
        kept = slice(None) if high - low == len(episodes) else self.record[low:high] - episodes.start - 1
        for name, array in arrays.items():
            self.series[name][low:high, ..., self._columns(runs)] = array[kept]

    def require_allowed(self, runs: range, chunk: Run) -> None:
        if chunk.trespass is not None and (place := np.asarray(chunk.trespass)[: len(runs)].max()) >= 0:
            setting = self.job.setting
            assert setting.mask is not None
            error = setting.forbids(f"{self.job.culprit.name} chooses", np.unravel_index(place, setting.mask.shape))
            raise ValueError(f"{error} An agent must keep to task.allowed in every state.")

    def add_final(self, runs: range, chunk: Run) -> None:
        parts = jax.tree.leaves(self._final(chunk, chunks.kept_states))
        for whole, part in zip(jax.tree.leaves(self.final), parts, strict=True):
            columns = self._columns(runs) if whole.shape[-1] > 1 else slice(1)
            whole[..., columns] = np.asarray(_plain(part))[..., : len(runs)]
        if self.job.stop:
            time = self.final["learning_time"][self._columns(runs)]
            stopped = (time > 0) & (self.record[:, None] > time)
            for x in self.series.values():
                np.moveaxis(x[..., self._columns(runs)], -1, 1)[stopped] = np.nan if x.dtype.kind == "f" else -1

    def dataset(self, batch: bool, attrs: dict[str, Any]) -> xr.Dataset:
        dims, shape = ("mdp", "run")[not batch :], (self.job.members, len(self.span) // self.job.members)[not batch :]

        def runs_first(x: np.ndarray) -> np.ndarray:
            x = np.broadcast_to(x, (*x.shape[:-1], len(self.span))) if x.shape[-1] < len(self.span) else x
            return np.moveaxis(x, -1, 0).reshape(*shape, *x.shape[:-1])

        variables = {
            name: ((*dims, "episode", "step")[: len(dims) + x.ndim - 1], runs_first(x))
            for name, x in self.series.items()
        }

        def restored(x: np.ndarray, kind: Any) -> Any:
            array: Any = runs_first(x)
            return jax.random.wrap_key_data(array, dtype=kind.dtype) if is_key(kind) else array

        final = jax.tree.map(restored, self.final, self.kinds)
        if "learning_time" in final:
            variables["learning_time"] = dims, censored(final.pop("learning_time"), self.record[-1])
        coords = {dim: np.arange(size) for dim, size in zip(dims, shape, strict=True)} | {"episode": self.record}
        if "policy" in final:
            variables["policy"] = (*dims, "stage", "state", "action"), final.pop("policy")
            names = {"state": self.job.setting.state_names, "action": self.job.setting.action_names}
            coords |= {dim: pd.Index(labels, name=dim, tupleize_cols=False) for dim, labels in names.items() if labels}
        return xr.Dataset(variables, coords, attrs | final)

    def _columns(self, runs: range) -> slice:
        return slice(runs.start - self.span.start, runs.stop - self.span.start)

    def _final(self, chunk: Run, kept_states: Callable[[Job, Run], Any]) -> dict[str, Any]:
        final: dict[str, Any] = {} if chunk.policy is None else {"policy": chunk.policy}
        if "agent_state" in self.job.keep:
            final["agent_state"] = kept_states(self.job, chunk)
        if chunk.learning_time is not None:
            final["learning_time"] = chunk.learning_time
        return final

    def _require_sound(self, runs: range, episodes: range, regret: np.ndarray, contradicted: np.ndarray) -> None:
        if contradicted.any():
            raise ValueError(RULED_OUT)
        if not np.isfinite(regret[-1]).all():
            episode, column = np.argwhere(~np.isfinite(regret))[0]
            run, _ = run_and_member(runs.start + column, self.job.members, self.runs)
            raise ValueError(
                f"The result of {self.job.culprit.name} is invalid in episode {episodes[episode] + 1} of run "
                f"{run}. It must hold actions from 0 to A - 1, or probabilities that sum to 1, and "
                "no NaN may be in it or in the values behind it. Look for 0 / 0 or inf - inf, as where a count is 0."
            )


def _plain(x: Any) -> Any:
    """Keys as their words, with the runs still last."""
    return jax.random.key_data(x).mT if is_key(x) else x
