"""Collecting what chunks record, on the host, and labelling it."""

from typing import Any

import jax
import numpy as np
import xarray as xr

from jaxpsrl import _checks
from jaxpsrl.priors.base import RULED_OUT
from jaxpsrl.simulation.batching import is_native
from jaxpsrl.simulation.loop import Runs

REMEDY = "Keep fewer episodes with record=, less with keep=, or ask for fewer runs."


class Results:
    """Arrays for all runs, with the run axis last as in the loop. Workers write to different runs, and need no lock."""

    def __init__(
        self, agent: Any, members: int, runs: int, record: np.ndarray, chunk: Runs, recorded: dict[str, Any]
    ) -> None:
        self.agent, self.shape, self.record = agent, (members, runs), record
        final, total = self._final(chunk), members * runs
        size = sum(8 * len(record) * x[0, ..., 0].size for x in map(np.asarray, recorded.values()))
        size += sum(x.nbytes // x.shape[-1] for x in jax.tree.leaves(final))
        _checks.fits_in_memory(f"Keeping this much of {total:,} runs", size * total, REMEDY)
        # float64, so that a mean over a million runs keeps its digits.
        self.series = {
            name: np.empty((len(record), *x.shape[1:-1], total), float if x.dtype.kind == "f" else x.dtype)
            for name, x in recorded.items()
        }
        self.final = jax.tree.map(lambda x: np.empty((*x.shape[:-1], total), x.dtype), final)

    def add_segment(self, runs: range, episodes: range, recorded: dict[str, Any], chunk: Runs) -> None:
        """`episodes` count from 0."""
        arrays = {name: np.asarray(x)[: len(episodes), ..., : len(runs)] for name, x in recorded.items()}
        self._require_sound(runs, episodes, arrays["regret"], chunk)
        low, high = np.searchsorted(self.record, (episodes.start + 1, episodes.stop + 1))
        kept = slice(None) if high - low == len(episodes) else self.record[low:high] - episodes.start - 1
        for name, array in arrays.items():
            self.series[name][low:high, ..., runs.start : runs.stop] = array[kept]

    def add_final(self, runs: range, chunk: Runs) -> None:
        for whole, part in zip(*map(jax.tree.leaves, (self.final, self._final(chunk))), strict=True):
            whole[..., runs.start : runs.stop] = np.asarray(part)[..., : len(runs)]

    def dataset(self, batch: bool, seed: int) -> xr.Dataset:
        dims, shape = ("mdp", "run")[not batch :], self.shape[not batch :]

        def runs_first(x: np.ndarray) -> np.ndarray:
            return np.moveaxis(x, -1, 0).reshape(*shape, *x.shape[:-1])

        variables = {
            name: ((*dims, "episode", "step")[: len(dims) + x.ndim - 1], runs_first(x))
            for name, x in self.series.items()
        }
        attrs, final = {"seed": seed}, jax.tree.map(runs_first, self.final)
        if "policy" in final:
            variables["policy"] = (*dims, "stage", "state", "action"), final.pop("policy")
        coords = {dim: np.arange(size) for dim, size in zip(dims, shape, strict=True)} | {"episode": self.record}
        return xr.Dataset(variables, coords, attrs | final)

    def _final(self, chunk: Runs) -> dict[str, Any]:
        final: dict[str, Any] = {} if chunk.policy is None else {"policy": chunk.policy}
        if "agent_state" in chunk.keep:
            final["agent_state"] = (
                jax.vmap(self.agent.expand, -1, -1)(chunk.state) if is_native(self.agent) else chunk.state
            )
        return final

    def _require_sound(self, runs: range, episodes: range, regret: np.ndarray, chunk: Runs) -> None:
        for part in jax.tree.leaves(chunk.state, is_leaf=lambda x: hasattr(x, "contradicted")):
            if hasattr(part, "contradicted") and np.any(part.contradicted()):
                raise ValueError(RULED_OUT)
        if not np.isfinite(regret[-1]).all():
            episode, run = np.argwhere(~np.isfinite(regret))[0]
            raise ValueError(
                f"The agent's policy is invalid in episode {episodes[episode] + 1} of run {runs[run] % self.shape[1]}. "
                "It must hold actions from 0 to A - 1, or probabilities that sum to 1."
            )
