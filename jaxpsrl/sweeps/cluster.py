"""Playing segments on a Dask cluster. Only the client touches the folder, so the machines need no shared disk."""

import functools
import itertools
import pickle
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import jaxlib
from tqdm import tqdm
lazy import cloudpickle
lazy from distributed import Client

from jaxpsrl._compiler import widths
from jaxpsrl.simulation.identity import identity
from jaxpsrl.simulation.runner import Player
from jaxpsrl.simulation.simulate import Request
from jaxpsrl.sweeps import checkpoints
from jaxpsrl.sweeps.manifest import RunSet, cell_of
from jaxpsrl.sweeps.segments import Chunk, Segment
from jaxpsrl.sweeps.snapshots import FileName, Snapshot
from jaxpsrl.sweeps.tasks import Shared, Task, Tasks

SPARE_SEGMENTS = 256  # waiting for a thread, so that an adaptive cluster sees a reason to grow

_checked_traces: set[str] = set()
"""On a worker: the programs that its own code is known to trace to."""


class Machine:
    """Where runs are played: here, or on a client's workers, which may have another kind of device."""

    def __init__(self, client: Client | None = None) -> None:
        if client is not None and not hasattr(client, "nthreads"):
            raise TypeError(f"client must be a distributed.Client, such as Client(address), not {client!r:.60}.")
        self.client = client
        self.width = functools.cache(self._width)
        self.software = functools.cache(lambda: self._ask(_software))

    def _width(self, load: widths.Load, runs: int) -> int:
        return self._ask(functools.partial(widths.chunk_width, load, runs))

    def _ask[T](self, question: Callable[[], T]) -> T:
        if self.client is None:
            return question()
        tasks = Tasks(self.client)
        tasks.submit(Task(functools.partial(_in_release, checkpoints.release(), _portable(question))))
        return tasks.next_finished()[1]


def tracer() -> dict[str, str | bool]:
    """What can change a trace, besides the code."""
    return {"jax": jax.__version__, "jax_enable_x64": jax.config.read("jax_enable_x64")}


def _software() -> dict[str, str]:
    versions = {"jaxpsrl": checkpoints.release(), "jax": jax.__version__, "jaxlib": jaxlib.__version__}
    return versions | {"device": jax.local_devices()[0].device_kind}


def _in_release[T](release: str, function: Callable[..., T], *arguments: object) -> T:
    """Every task checks, since a worker may join at any time."""
    if checkpoints.release() != release:
        raise ValueError(f"A Dask worker has jaxpsrl {checkpoints.release()}. Install {release} there, as here.")
    return function(*arguments)


def _portable[T](function: Callable[[], T]) -> Callable[[], T]:
    """Dask tries plain pickle first, which only names a module, even one that cloudpickle was told to send whole."""
    return functools.partial(_call_pickled, cloudpickle.dumps(function))


def _call_pickled(function: bytes) -> Any:
    return pickle.loads(function)()


class _Recipe:
    """A trace cannot be pickled. So what travels between workers is how to make a player, and each makes its own."""

    def __init__(self, make: Callable[[], Player]) -> None:
        self.make = make
        self._made = functools.cache(make)
        self._making = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[Callable[[], Player]]]:
        return _Recipe, (self.make,)

    def player(self) -> Player:
        with self._making:
            return self._made()


def _play_checked(run_set: RunSet, segment: Segment, recipe: _Recipe) -> tuple[Snapshot, FileName | None]:
    """A worker may have imported another version of the user's modules than the client has."""
    player = recipe.player()
    if (trace := run_set.get("trace")) and trace not in _checked_traces:
        if identity(player.job) != trace:
            agent, problem = cell_of(run_set)
            raise ValueError(
                f"On a Dask worker, agent {agent!r} on problem {problem!r} traces to another program than here. "
                f"Restart the workers with the same code, and with {run_set['traced_with']}; that one has {tracer()}."
            )
        _checked_traces.add(trace)
    return segment.play(player)


def run_all(client: Client, cells: Iterable[tuple[Request, RunSet, list[Chunk]]], bar: tqdm) -> None:
    def every_chunk() -> Iterator[tuple[Shared, RunSet, Chunk]]:
        for request, run_set, missing in cells:
            make = _portable(functools.partial(request.player, run_set["width"]))
            player = Shared(functools.partial(_Recipe, make))
            yield from ((player, run_set, chunk) for chunk in missing)

    def submit(player: Shared, run_set: RunSet, chunk: Chunk, segment: Segment) -> None:
        # In a partial, Dask does not take the segment apart. Chunks that have begun go first, to keep few in memory.
        play = functools.partial(_in_release, checkpoints.release(), _play_checked, run_set, segment)
        task = Task(play, player, priority=1 if segment.before else 0)
        tasks.submit(task)
        playing[task] = player, run_set, chunk, segment.before.name.done if segment.before else 0

    playing: dict[Task, tuple[Shared, RunSet, Chunk, int]] = {}
    waiting = every_chunk()
    tasks = Tasks(client)
    try:
        while True:
            room = max(0, tasks.threads + SPARE_SEGMENTS - len(playing))
            for player, run_set, chunk in itertools.islice(waiting, room):
                submit(player, run_set, chunk, chunk.first_segment())
            if not playing:
                return
            task, (snapshot, continued) = tasks.next_finished()
            player, run_set, chunk, began = playing.pop(task)
            bar.update((snapshot.name.done - began) * len(chunk.span))
            if segment := chunk.save(snapshot, continued):
                submit(player, run_set, chunk, segment)
    finally:
        tasks.release()
