"""Whether stored runs can serve a request: the same code must have played them, with the same behaviour."""

import contextlib
import functools
from pathlib import Path

from jaxpsrl.simulation import chunks
from jaxpsrl.simulation.identity import identity, reads_episodes
from jaxpsrl.simulation.job import Job
from jaxpsrl.simulation.runner import Player
from jaxpsrl.simulation.simulate import Request
from jaxpsrl.sweeps import manifest as manifests
from jaxpsrl.sweeps.cluster import Machine, tracer
from jaxpsrl.sweeps.manifest import Cell, RunSet
from jaxpsrl.sweeps.names import noting
from jaxpsrl.sweeps.specification import difference


class Program:
    """One agent on one problem, as their code is now. It keeps the traced job, since preparing may be slow."""

    def __init__(self, cell: Cell, request: Request) -> None:
        self.cell = cell
        self.request = request
        self._jobs: dict[int, Job] = {}
        self._traces: dict[int, str] = {}

    def player(self, width: int) -> Player:
        job = self._job(self.request.episodes)
        with naming(self.cell):
            return self.request.player(width, job)

    def width(self, machine: Machine, runs: int) -> int:
        return machine.width(chunks.load(self._job(self.request.episodes)), runs * self.request.members)

    def new_run_set(self, machine: Machine) -> RunSet:
        runs, episodes = self.request.runs, self.request.episodes
        width = self.width(machine, runs)
        run_set = manifests.new_run_set(self.cell, width, runs, episodes, self._trace(episodes), tracer())
        if self.request.batch:
            run_set["members"] = self.request.members
        return run_set

    def can_extend(self, run_set: RunSet, machine: Machine) -> bool:
        """The stored width stands, whatever this machine would choose, unless the number of runs calls for another."""
        request, runs = self.request, run_set["runs"]
        fits = request.runs <= runs or self.width(machine, runs) == self.width(machine, request.runs)
        return fits and self.plays_like(run_set)

    def plays_like(self, run_set: RunSet) -> bool:
        """Whether it is the code that played these runs, and would play the same if it were told of their length."""
        if self._stored_trace(run_set) != self._trace(self.request.episodes):
            return False
        return run_set["episodes"] == self.request.episodes or not self._reads_episodes

    def require_same_code(self, folder: Path, run_sets: list[RunSet]) -> None:
        """Refuse to add to these runs of its cell, if other code may have played them."""
        if any(self._stored_trace(run_set) == self._trace(self.request.episodes) for run_set in run_sets):
            return
        # Preparing may depend on the length, so compare at a stored one. The shortest is the quickest to prepare.
        shortest = min(run_sets, key=lambda run_set: run_set["episodes"])
        if self._stored_trace(shortest) == self._trace(shortest["episodes"]):
            return
        if shortest["traced_with"] == tracer():
            cause = "their code, or a value that it reads, has changed since. Undo that"
        else:
            change = difference(shortest["traced_with"], tracer())
            cause = f"{change}, so it cannot be told whether their code is the same. Go back to that"
        agent, problem = self.cell
        raise ValueError(
            f"{folder} holds runs of agent {agent!r} on problem {problem!r}, which now trace to another program: "
            f"{cause}, or use another name or folder. The stored results still load."
        )

    def _stored_trace(self, run_set: RunSet) -> str:
        # Where none was stored, the specification has a digest of any code that is not the release's.
        return run_set.get("trace") or self._trace(run_set["episodes"])

    def _trace(self, episodes: int) -> str:
        if episodes not in self._traces:
            self._traces[episodes] = identity(self._job(episodes))
        return self._traces[episodes]

    @functools.cached_property
    def _reads_episodes(self) -> bool:
        return reads_episodes(self._job(self.request.episodes))

    def _job(self, episodes: int) -> Job:
        if episodes not in self._jobs:
            with naming(self.cell):
                self._jobs[episodes] = self.request.job(episodes)
        return self._jobs[episodes]


def naming(cell: Cell) -> contextlib.AbstractContextManager[None]:
    return noting("This is agent {!r} on problem {!r}.".format(*cell))
