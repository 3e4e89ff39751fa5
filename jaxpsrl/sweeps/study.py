"""`sweep`: check a request, find what its folder lacks, and play that."""

import contextlib
import functools
import itertools
import logging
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
from jaxpsrl.sweeps import checkpoints, cluster, loading, releases
from jaxpsrl.sweeps import manifest as manifests
from jaxpsrl.sweeps.archive import Archive
from jaxpsrl.sweeps.grids import Grid, entries
from jaxpsrl.sweeps.legs import Chunk
from jaxpsrl.sweeps.manifest import Cell, Manifest
from jaxpsrl.sweeps.names import noting
from jaxpsrl.sweeps.pieces import Shelf
from jaxpsrl.sweeps.series import plays_alike, serves
from jaxpsrl.sweeps.specification import RELEASE, describe, difference

STORABLE = ("imagined", "realised_regret")
CHECKPOINT_SECONDS = 10.0
LOG = logging.getLogger("jaxpsrl")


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
    Two releases' draws are never mixed: if another began the folder and something is new, all is played again.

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
        return loading.dataset(played, flat)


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
        # The same class may be another algorithm in another release. Stamped, it is refused by those that would mix.
        stamp = {RELEASE: checkpoints.release()}
        for kind, group in named.items():
            self.asked[kind] = {
                label: {"name": name, "setting": setting, "specification": stamp | describe(value)}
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
    ) -> Archive:
        """Play what the folder lacks. Returns the part of it that this request covers."""
        folder, share = Path(out).expanduser(), _checked_shard(shard)
        seconds = float(_checks.bounded("checkpoint_seconds", checkpoint_seconds, least=0))
        machine, found = cluster.Machine(client), releases.archives(folder)
        own, record = releases.own_folder(folder, found), self.asked["record"]
        if found and (standing := releases.standing(found)).folder != own:
            manifests.require_same_sweep(folder, standing.manifest, self.asked, other_release=True)
            has_own = any(x.folder == own and "finished" in x.manifest and self._finished_in(x) for x in found)
            if not has_own and (whole := self._finished_in(standing)):
                LOG.warning(
                    "Release %s finished this sweep in %s, and these are its results.", standing.release, folder
                )
                return whole
            message = "%s has results of release %s, which stay as they are. This release plays all of its own, in %s."
            LOG.warning(message, folder, standing.release, own)
            # These results may come to stand for the folder, so they must have the episodes of those that do now.
            settled = standing.manifest.get("finished", standing.manifest)["record"]
            if earlier := [episode for episode in settled if episode <= record[-1]]:
                record = manifests.merged_record(earlier, record)
        return self._fill(own, self.asked | {"record": record}, machine, share, seconds, progress)

    def _finished_in(self, archive: Archive) -> Archive | None:
        """The request's part of these results, if they are all there and all of one release."""
        served = {
            cell: series
            for series in archive.manifest["series"]
            if (cell := (series["agent"], series["problem"])) in self.requests
            and plays_alike(self.requests[cell], series["episodes"])
        }
        if len(archive.releases) == 1 and archive.holds(self.asked, served):
            return archive.narrowed(**self.asked, series=list(served.values()))
        return None

    def _fill(
        self,
        folder: Path,
        asked: Manifest,
        machine: cluster.Machine,
        share: tuple[int, int],
        seconds: float,
        progress: bool | None,
    ) -> Archive:
        """Play a share of what this release's folder lacks. `asked` is the request, maybe with more to record."""
        index, shards = share
        players: dict[tuple[Cell, int], runner.Player] = {}

        def player(cell: Cell, width: int) -> runner.Player:
            with _naming(cell):
                return players.pop((cell, width), None) or self.requests[cell].player(width)

        # Whatever is new is prepared and traced first, so that a bad cell is refused now, with the folder untouched.
        stored = manifests.read(folder)
        known = {series["folder"] for series in stored["series"]} if stored else set()
        planned = self._joined(folder, asked, cluster.Machine(), stored)
        for cell, series in self._series(planned, cluster.Machine()).items():
            if series["folder"] not in known:
                players[cell, series["width"]] = player(cell, series["width"])
        if machine.client is not None:
            self._joined(folder, asked, machine, stored)  # waits for a worker, which must not happen under the lock
        manifest = manifests.update(folder, functools.partial(self._joined, folder, asked, machine))
        _warn_of_rounding(folder, manifest)

        chosen, wanted = self._series(manifest, machine), np.array(self.asked["record"])
        record = np.union1d(asked["record"], np.minimum(manifest.get("finished", asked)["record"], wanted[-1]))
        numbers, cells = itertools.count(), []
        for cell, series in chosen.items():
            shelf, spans = Shelf(folder, series["folder"]), runner.spans(asked["runs"], series["width"])
            mine = (span for span in spans if next(numbers) % shards == index % shards)
            if missing := [chunk for span in mine if (chunk := Chunk.missing(shelf, span, wanted, record, seconds))]:
                cells.append((cell, series["width"], missing))

        def work() -> Iterator[runner.Work]:
            for cell, width, missing in cells:
                ready = player(cell, width)
                yield from (functools.partial(_play, cell, chunk, ready) for chunk in missing)

        with runner.progress_bar(sum(c.episodes_left for *_, missing in cells for c in missing), progress) as bar:
            if machine.client is None:
                runner.run_all(work(), bar)
            else:
                players.clear()
                tasks = [(functools.partial(self.requests[c].player, width), missing) for c, width, missing in cells]
                cluster.run_all(machine.client, tasks, bar)

        archive, served = Archive(folder, manifest), list(chosen.values())
        if shards == 1 or archive.holds(self.asked, chosen):
            manifests.update(folder, lambda now: manifests.finished(now or manifest, asked, served))
        return archive.narrowed(**self.asked, series=served)

    def _joined(self, folder: Path, asked: Manifest, machine: cluster.Machine, stored: Manifest | None) -> Manifest:
        """The manifest with this request in it, and a series that serves it for every cell."""
        manifest = manifests.joined(folder, stored, asked, machine.software())
        current, served = manifests.latest_series(manifest), self._series(manifest, machine)
        for cell, request in self.requests.items():
            if cell in served:
                served[cell]["runs"] = max(served[cell]["runs"], request.runs)
                continue
            new = manifests.new_series(*cell, machine.width(request, request.runs), request.runs, request.episodes)
            # The current series stays the last until the request is finished, which a mistyped one never is.
            place = manifest["series"].index(current[cell]) if cell in current else len(manifest["series"])
            manifest["series"].insert(place, new)
        return manifest

    def _series(self, manifest: Manifest, machine: cluster.Machine) -> dict[Cell, dict[str, Any]]:
        """For each cell that has one, the last series that serves the request."""
        served: dict[Cell, dict[str, Any]] = {}
        for series in reversed(manifest["series"]):
            cell = series["agent"], series["problem"]
            if cell in self.requests and cell not in served and serves(series, self.requests[cell], machine):
                served[cell] = series
        return {cell: served[cell] for cell in self.requests if cell in served}


def _warn_of_rounding(folder: Path, manifest: Manifest) -> None:
    own = [software for software in manifest["software"] if software["jaxpsrl"] == checkpoints.release()]
    if len(own) > 1:
        message = "%s has been run with more than one version of JAX or kind of device, so rounding may differ: %s"
        LOG.warning(message, folder, difference(*own[-2:]))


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
