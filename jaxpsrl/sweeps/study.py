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
lazy from distributed import Client

from jaxpsrl import _checks
from jaxpsrl.agents import Agent
from jaxpsrl.models import MDP
from jaxpsrl.priors import Prior
from jaxpsrl.simulation import runner
from jaxpsrl.simulation.simulate import Request
from jaxpsrl.sweeps import checkpoints, cluster, loading, releases
from jaxpsrl.sweeps import manifest as manifests
from jaxpsrl.sweeps.archive import Archive
from jaxpsrl.sweeps.grids import Grid, entries
from jaxpsrl.sweeps.manifest import Cell, Manifest, RunSet
from jaxpsrl.sweeps.programs import Program, naming
from jaxpsrl.sweeps.segments import Chunk, Device
from jaxpsrl.sweeps.snapshots import Store
from jaxpsrl.sweeps.specification import RELEASE, describe_record, difference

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
    client: "Client | None" = None,  # noqa: UP037 (the signature can then be read without Dask)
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
        If any problem is a batch, `mdp` comes before `run`. A problem with fewer members is NaN from there on.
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
        # Every cell reads these, and an iterator can be read only once.
        record = list(record) if isinstance(record, Iterator) else record
        keep = list(keep) if isinstance(keep, Iterator) else keep
        self.requests: dict[Cell, Request] = {}
        for (a, agent), (p, problem) in itertools.product(*(group.items() for group in named.values())):
            with naming((a, p)):
                request = Request(agent.value, problem.value, episodes, runs, seed, record, keep, threshold, stop)
            self.requests[a, p] = request
        if others := request.keep.difference(STORABLE):
            raise ValueError(f"A sweep can keep {' and '.join(map(repr, STORABLE))}. For {min(others)!r}, simulate.")

        self.asked: Manifest = {key: getattr(request, key) for key in ("seed", "threshold", "stop", "runs", "episodes")}
        self.asked |= {"keep": sorted(request.keep), "record": request.record.tolist()}
        # The same class may be another algorithm in another release. Stamped, it is refused by those that would mix.
        stamp = {RELEASE: checkpoints.release()}
        for kind, group in named.items():
            self.asked[kind] = {
                label: {"name": name, "setting": setting, "specification": stamp | describe_record(value)}
                for label, (name, setting, value) in group.items()
            }
        for (_, label), request in self.requests.items():
            if request.batch:
                self.asked["problems"][label]["members"] = request.members

    def run(
        self,
        out: str | os.PathLike[str],
        *,
        client: Client | None = None,
        shard: tuple[int, int] | None = None,
        checkpoint_seconds: float = CHECKPOINT_SECONDS,
        progress: bool | None = None,
    ) -> Archive:
        """Play what the folder lacks. Returns the part of it that this request covers."""
        folder = Path(out).expanduser()
        share = _checked_shard(shard)
        seconds = float(_checks.bounded("checkpoint_seconds", checkpoint_seconds, least=0))
        machine = cluster.Machine(client)
        # Made for each call, since the code or what it reads may have changed since the last.
        programs = {cell: Program(cell, request) for cell, request in self.requests.items()}
        found = releases.archives(folder)
        own = releases.own_folder(folder, found)
        record = self.asked["record"]
        if found and (standing := releases.standing(found)).folder != own:
            manifests.require_same_sweep(folder, standing.manifest, self.asked, other_release=True)
            has_own = any(
                x.folder == own and "finished" in x.manifest and self._finished_in(x, programs) for x in found
            )
            if not has_own and (whole := self._finished_in(standing, programs)):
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
        return self._fill(own, self.asked | {"record": record}, programs, machine, share, seconds, progress)

    def _finished_in(self, archive: Archive, programs: dict[Cell, Program]) -> Archive | None:
        """The request's part of these results, if they are all there and all of one release."""
        served = {
            cell: run_set
            for run_set in archive.manifest["series"]
            if (cell := manifests.cell_of(run_set)) in programs and programs[cell].plays_like(run_set)
        }
        if len(archive.releases) == 1 and archive.holds(self.asked, served):
            return archive.narrowed(**self.asked, series=list(served.values()))
        return None

    def _fill(
        self,
        folder: Path,
        asked: Manifest,
        programs: dict[Cell, Program],
        machine: cluster.Machine,
        share: tuple[int, int],
        seconds: float,
        progress: bool | None,
    ) -> Archive:
        """Play a share of what this release's folder lacks. `asked` is the request, maybe with more to record."""
        index, shards = share

        # Every cell is prepared and traced first, so that a bad one is refused now, with the folder untouched.
        stored = manifests.read(folder)
        if stored:
            manifests.require_same_sweep(folder, stored, asked)
        known = manifests.current_run_sets(stored) if stored else {}
        players = {
            cell: program.player(program.width(cluster.Machine(), program.request.runs))
            for cell, program in programs.items()
            if cell not in known
        }
        join = functools.partial(_joined, folder, asked, programs, machine)
        join(stored)  # this may be slow, or wait for a worker, which must not happen under the lock
        manifest = manifests.update(folder, join)
        _warn_of_rounding(folder, manifest)

        chosen = _serving(manifest, programs, machine)
        wanted = np.array(self.asked["record"])
        record = np.union1d(asked["record"], np.minimum(manifest.get("finished", asked)["record"], wanted[-1]))
        numbers = itertools.count()
        missing: dict[Cell, list[Chunk]] = {}
        for cell, run_set in chosen.items():
            store = Store(folder, run_set)
            spans = manifests.chunk_spans(run_set, asked["runs"])
            mine = (span for span in spans if next(numbers) % shards == index % shards)
            if chunks := [chunk for span in mine if (chunk := Chunk.missing(store, span, wanted, record, seconds))]:
                missing[cell] = chunks

        def work() -> Iterator[runner.Work]:
            for cell, chunks in missing.items():
                program, player = programs.pop(cell), players.pop(cell, None)  # so that each is freed once played
                if player is None or player.width != chosen[cell]["width"]:
                    player = program.player(chosen[cell]["width"])
                yield from (functools.partial(_play, cell, chunk, player) for chunk in chunks)

        episodes = sum(chunk.episodes_left for chunks in missing.values() for chunk in chunks)
        with runner.progress_bar(episodes, progress) as bar:
            if machine.client is None:
                runner.run_all(work(), bar)
            else:
                players.clear()
                programs.clear()
                cells = [(self.requests[cell], chosen[cell], chunks) for cell, chunks in missing.items()]
                cluster.run_all(machine.client, cells, bar)

        archive = Archive(folder, manifest)
        served = list(chosen.values())
        if shards == 1 or archive.holds(self.asked, chosen):
            manifests.update(folder, lambda now: manifests.finished(now or manifest, asked, served))
        return archive.narrowed(**self.asked, series=served)


def _joined(
    folder: Path, asked: Manifest, programs: dict[Cell, Program], machine: cluster.Machine, stored: Manifest | None
) -> Manifest:
    """The manifest with this request in it, and a run set that serves it for every cell."""
    manifest = manifests.joined(folder, stored, asked, machine.software())
    earlier = manifests.run_sets_by_cell(manifest)
    served = _serving(manifest, programs, machine)
    run_sets = manifest["series"]
    for cell, program in programs.items():
        if cell in served:
            served[cell]["runs"] = max(served[cell]["runs"], program.request.runs)
        elif cell in earlier:
            program.require_same_code(folder, earlier[cell])
            # The current run set stays the last until the request is finished, which a mistyped one never is.
            run_sets.insert(run_sets.index(earlier[cell][-1]), program.new_run_set(machine))
        else:
            run_sets.append(program.new_run_set(machine))
    return manifest


def _serving(manifest: Manifest, programs: dict[Cell, Program], machine: cluster.Machine) -> dict[Cell, RunSet]:
    """For each cell that has one, the last run set that serves the request."""
    stored = manifests.run_sets_by_cell(manifest)
    served = {}
    for cell, program in programs.items():
        for run_set in reversed(stored.get(cell, [])):
            if program.can_extend(run_set, machine):
                served[cell] = run_set
                break
    return served


def _warn_of_rounding(folder: Path, manifest: Manifest) -> None:
    own = [software for software in manifest["software"] if software["jaxpsrl"] == checkpoints.release()]
    if len(own) > 1:
        message = "%s has been run with more than one version of JAX or kind of device, so rounding may differ: %s"
        LOG.warning(message, folder, difference(*own[-2:]))


def _play(cell: Cell, chunk: Chunk, player: runner.Player, device: Device, tick: runner.Tick) -> None:
    with naming(cell):
        chunk.play(player, device, tick)


def _checked_shard(shard: tuple[int, int] | None) -> tuple[int, int]:
    if shard is None:
        return 0, 1
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise ValueError(f"shard must be a pair (i, n), such as (3, 8), not {shard!r}.")
    shards = _checks.integer("The number of shards", shard[1])
    return _checks.integer("The shard", shard[0], 0, shards), shards
