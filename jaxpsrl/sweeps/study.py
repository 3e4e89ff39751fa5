"""`sweep`: check a request, find what its folder lacks, and play that."""

import contextlib
import functools
import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from jaxpsrl import _checks
from jaxpsrl.agents import Agent
from jaxpsrl.mdp import MDP
from jaxpsrl.priors import Prior
from jaxpsrl.simulation import runner
from jaxpsrl.simulation.simulate import Request
from jaxpsrl.sweeps import cluster, loading
from jaxpsrl.sweeps import manifest as manifests
from jaxpsrl.sweeps.grids import Grid, entries
from jaxpsrl.sweeps.legs import Chunk
from jaxpsrl.sweeps.manifest import Manifest
from jaxpsrl.sweeps.names import noting
from jaxpsrl.sweeps.pieces import Shelf
from jaxpsrl.sweeps.series import serves
from jaxpsrl.sweeps.specification import describe

STORABLE = ("imagined", "realised_regret")
CHECKPOINT_SECONDS = 10.0

Cell = tuple[str, str]
"""The labels of an agent and a problem."""


def sweep(
    agents: Mapping[str, Agent | Grid],
    problems: Mapping[str, MDP | Prior | Grid],
    *,
    episodes: int,
    runs: int = 1024,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    client: Any = None,
    record: Iterable[int] | None = None,
    keep: Iterable[str] | str = (),
    threshold: float | None = None,
    stop: bool = False,
    shard: tuple[int, int] | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    flat: bool = False,
    progress: bool | None = None,
) -> xr.Dataset:
    """`simulate` every agent on every problem, storing the results as they come. The numbers are those of `simulate`.

    Run it again to resume it. Ask for more runs, episodes, agents or problems, and only what is new is computed.

    Args:
        agents, problems: by name. A `grid` in the place of one adds its parameters as dimensions.
        out: a new or empty folder, or that of the same sweep. Without one, nothing outlasts the call.
        client: a `distributed.Client` whose workers do the computing.
        keep: "realised_regret" and "imagined" can be stored.
        shard: (i, n) plays only every nth chunk, for n jobs that share the folder. Count i from 0 or from 1.
        checkpoint_seconds: the most work that each thread can lose.
        flat: as in `load`.

    Returns:
        `regret` and `reward`, with dimensions (agent, problem, run, episode). What other shards still owe is NaN.
    """
    options: dict[str, Any] = {"record": record, "keep": keep, "threshold": threshold, "stop": stop}
    study = Study(agents, problems, episodes=episodes, runs=runs, seed=seed, **options)
    loading.require_room(study.asked, flat)
    if shard is not None and out is None:
        raise ValueError("Shards need a folder to share: give out=.")
    with tempfile.TemporaryDirectory() if out is None else contextlib.nullcontext(out) as folder:
        played = study.run(folder, client=client, shard=shard, checkpoint_seconds=checkpoint_seconds, progress=progress)
        return loading.dataset(Path(folder).expanduser(), played, flat)


class Study:
    """A sweep's request, checked. `run` fills a folder and loads nothing, so the results need not fit in memory."""

    def __init__(
        self,
        agents: Mapping[str, Agent | Grid],
        problems: Mapping[str, MDP | Prior | Grid],
        *,
        episodes: int,
        runs: int = 1024,
        seed: int = 0,
        record: Iterable[int] | None = None,
        keep: Iterable[str] | str = (),
        threshold: float | None = None,
        stop: bool = False,
    ) -> None:
        named = {"agents": entries("agent", agents), "problems": entries("problem", problems)}
        record, keep = (list(x) if isinstance(x, Iterator) else x for x in (record, keep))  # type: ignore[assignment]
        self.requests: dict[Cell, Request] = {}
        for (a, agent), (p, problem) in itertools.product(*(group.items() for group in named.values())):
            with _naming((a, p)):
                request = Request(agent.value, problem.value, episodes, runs, seed, record, keep, threshold, stop)
            if request.batch:
                raise ValueError(f"{p!r} is a batch of MDPs. In a sweep, give each a name of its own, or use a grid.")
            self.requests[a, p] = request
        if others := request.keep.difference(STORABLE):
            raise ValueError(f"A sweep can keep {' and '.join(map(repr, STORABLE))}. For {min(others)!r}, simulate.")

        self.asked: Manifest = {key: getattr(request, key) for key in ("seed", "threshold", "stop", "runs", "episodes")}
        self.asked |= {"keep": sorted(request.keep), "record": request.record.tolist()}
        for kind, group in named.items():
            self.asked[kind] = {
                label: {"name": name, "setting": setting, "specification": describe(value)}
                for label, (name, setting, value) in group.items()
            }

    def run(
        self,
        out: str | os.PathLike[str],
        *,
        client: Any = None,
        shard: tuple[int, int] | None = None,
        checkpoint_seconds: float = CHECKPOINT_SECONDS,
        progress: bool | None = None,
    ) -> Manifest:
        """Play what the folder lacks. Returns the part of its manifest that this request covers."""
        folder, (index, shards) = Path(out).expanduser(), _checked_shard(shard)
        seconds = float(_checks.bounded("checkpoint_seconds", checkpoint_seconds, least=0))
        machine = cluster.Machine(client)
        players: dict[tuple[Cell, int], runner.Player] = {}

        def player(cell: Cell, width: int) -> runner.Player:
            with _naming(cell):
                return players.pop((cell, width), None) or self.requests[cell].player(width)

        # Whatever is new is prepared and traced first, so that a bad cell is refused now, with the folder untouched.
        stored = manifests.read(folder)
        known = {series["folder"] for series in stored["series"]} if stored else set()
        for cell, series in self._series(self._joined(folder, cluster.Machine(), stored)).items():
            if series["folder"] not in known:
                players[cell, series["width"]] = player(cell, series["width"])
        if client is not None:
            self._joined(folder, machine, stored)  # waits for a worker, which must not happen under the folder's lock
        manifest = manifests.update(folder, functools.partial(self._joined, folder, machine))

        chosen, wanted = self._series(manifest), np.array(self.asked["record"])
        record = np.union1d(wanted, np.minimum(manifest["record"], wanted[-1]))
        numbers, cells = itertools.count(), []
        for cell, series in chosen.items():
            request, shelf = self.requests[cell], Shelf(folder, series["folder"])
            spans = (span for span in runner.spans(series["runs"], series["width"]) if span.start < request.runs)
            mine = (span for span in spans if next(numbers) % shards == index % shards)
            if missing := [chunk for span in mine if (chunk := Chunk.missing(shelf, span, wanted, record, seconds))]:
                cells.append((cell, series["width"], missing))

        def work() -> Iterator[runner.Work]:
            for cell, width, missing in cells:
                ready = player(cell, width)
                yield from (functools.partial(_play, cell, chunk, ready) for chunk in missing)

        with runner.progress_bar(sum(c.episodes_left for *_, missing in cells for c in missing), progress) as bar:
            if client is None:
                runner.run_all(work(), bar)
            else:
                players.clear()
                tasks = [(functools.partial(self.requests[c].player, width), missing) for c, width, missing in cells]
                cluster.run_all(client, tasks, bar)
        return self.asked | {"series": list(chosen.values())}

    def _joined(self, folder: Path, machine: cluster.Machine, stored: Manifest | None) -> Manifest:
        """The manifest with this request in it. Of a cell's series, the one that serves the request comes last."""
        manifest = manifests.joined(folder, stored, self.asked, machine.software())
        for cell, request in self.requests.items():
            places = [i for i, series in enumerate(manifest["series"]) if (series["agent"], series["problem"]) == cell]
            place = next((i for i in reversed(places) if serves(manifest["series"][i], request, machine)), None)
            if place is None:
                width = machine.width(request, request.runs)
                manifest["series"].append(manifests.new_series(*cell, width, request.runs, request.episodes))
                continue
            series = manifest["series"][place]
            series["runs"] = max(series["runs"], request.runs)
            if place != places[-1]:
                manifest["series"].append(manifest["series"].pop(place))
        return manifest

    def _series(self, manifest: Manifest) -> dict[Cell, dict[str, Any]]:
        latest = manifests.latest_series(manifest)
        return {cell: latest[cell] for cell in self.requests}


def _play(cell: Cell, chunk: Chunk, player: runner.Player, device: Any, tick: runner.Tick) -> None:
    with _naming(cell):
        chunk.play(player, device, tick)


def _naming(cell: Cell) -> contextlib.AbstractContextManager[None]:
    return noting("This is agent {!r} on problem {!r}.".format(*cell))


def _checked_shard(shard: tuple[int, int] | None) -> tuple[int, int]:
    if shard is None:
        return 0, 1
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise ValueError(f"shard must be a pair (i, n), such as (3, 8), not {shard!r}.")
    shards = _checks.integer("The number of shards", shard[1])
    return _checks.integer("The shard", shard[0], 0, shards), shards
