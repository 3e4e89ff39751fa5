"""Playing legs on a Dask cluster. Only the client touches the folder, so the machines need no shared disk."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import jaxlib
from tqdm import tqdm

from jaxpsrl.simulation import chunks
from jaxpsrl.simulation.runner import Player
from jaxpsrl.simulation.simulate import Request
from jaxpsrl.sweeps import checkpoints
from jaxpsrl.sweeps.legs import Chunk, Leg
from jaxpsrl.sweeps.tasks import Shared, Task, Tasks

SPARE_LEGS = 256  # waiting for a thread, so that an adaptive cluster sees a reason to grow


class Machine:
    """Where runs are played: here, or on a client's workers, which may have another kind of device."""

    def __init__(self, client: Any = None) -> None:
        if client is not None and not hasattr(client, "nthreads"):
            raise TypeError(f"client must be a distributed.Client, such as Client(address), not {client!r:.60}.")
        self.client = client
        self.width, self.software = functools.cache(self._width), functools.cache(lambda: self._ask(_software))

    def _width(self, request: Request, runs: int) -> int:
        job = request.agent, request.problem.sizes, runs, request.columns, request.state
        return self._ask(functools.partial(chunks.chunk_width, *job))

    def _ask(self, question: Callable[[], Any]) -> Any:
        if self.client is None:
            return question()
        tasks = Tasks(self.client)
        tasks.submit(Task(functools.partial(_in_release, checkpoints.release(), question)))
        return tasks.next_finished()[1]


def _software() -> dict[str, str]:
    versions = {"jaxpsrl": checkpoints.release(), "jax": jax.__version__, "jaxlib": jaxlib.__version__}
    return versions | {"device": jax.local_devices()[0].device_kind}


def _in_release(release: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Every task checks, since a worker may join at any time."""
    if checkpoints.release() != release:
        raise ValueError(f"A Dask worker has jaxpsrl {checkpoints.release()}. Install {release} there, as here.")
    return function(*arguments)


def run_all(client: Any, cells: Iterable[tuple[Callable[[], Player], list[Chunk]]], bar: tqdm) -> None:
    def every_chunk() -> Iterator[tuple[Shared, Chunk]]:
        for make_player, missing in cells:
            yield from zip(itertools.repeat(Shared(make_player)), missing)

    def submit(player: Shared, chunk: Chunk, leg: Leg) -> None:
        # In a partial, Dask does not take the leg apart. Chunks that have begun go first, to keep few in memory.
        play = functools.partial(_in_release, checkpoints.release(), leg.play)
        tasks.submit(task := Task(play, player, priority=int(bool(leg.before))))
        playing[task] = player, chunk, leg.before.name.done if leg.before else 0

    playing: dict[Task, tuple[Shared, Chunk, int]] = {}
    waiting, tasks = every_chunk(), Tasks(client)
    try:
        while True:
            for player, chunk in itertools.islice(waiting, max(0, tasks.threads + SPARE_LEGS - len(playing))):
                submit(player, chunk, chunk.first_leg())
            if not playing:
                return
            task, (piece, continued) = tasks.next_finished()
            player, chunk, began = playing.pop(task)
            bar.update((piece.name.done - began) * len(chunk.span))
            if leg := chunk.store(piece, continued):
                submit(player, chunk, leg)
    finally:
        tasks.release()
