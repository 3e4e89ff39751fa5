"""Playing legs on a Dask cluster. Only the client touches the folder, so the machines need no shared disk."""

import functools
import itertools
import math
import time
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

SPARE_LEGS = 256  # waiting for a thread, so that an adaptive cluster sees a reason to grow
RECOUNT_SECONDS = 5.0


class Machine:
    """Where runs are played: here, or on a client's workers, which may have another kind of device."""

    def __init__(self, client: Any = None) -> None:
        if client is not None and not hasattr(client, "nthreads"):
            raise TypeError(f"client must be a distributed.Client, such as Client(address), not {client!r:.60}.")
        self.client = client
        self.width, self.software = functools.cache(self._width), functools.cache(lambda: self._ask(_software))

    def _width(self, request: Request, runs: int) -> int:
        job = request.agent, request.problem.sizes, runs, request.columns
        return self._ask(functools.partial(chunks.chunk_width, *job))

    def _ask(self, question: Callable[[], Any]) -> Any:
        return question() if self.client is None else self.client.submit(question, pure=False).result()


def _software() -> dict[str, str]:
    versions = {"jaxpsrl": checkpoints.release(), "jax": jax.__version__, "jaxlib": jaxlib.__version__}
    return versions | {"device": jax.local_devices()[0].device_kind}


def run_all(client: Any, cells: Iterable[tuple[Callable[[], Player], list[Chunk]]], bar: tqdm) -> None:
    from distributed import as_completed

    # A player is a task, not scattered data, so that Dask can make it again when a worker dies.
    def every_chunk() -> Iterator[tuple[Any, Chunk]]:
        for make_player, missing in cells:
            yield from zip(itertools.repeat(client.submit(make_player, pure=False)), missing)

    def submit(player: Any, chunk: Chunk, leg: Leg) -> None:
        # In a partial, Dask does not take the leg apart. Chunks that have begun go first, to keep few in memory.
        future = client.submit(functools.partial(Leg.play, leg), player, pure=False, priority=int(bool(leg.before)))
        playing[future] = player, chunk, leg.before.name.done if leg.before else 0
        finished.add(future)

    playing: dict[Any, tuple[Any, Chunk, int]] = {}
    waiting, finished = every_chunk(), as_completed(loop=client.loop)
    counted, room = -math.inf, 0
    try:
        while True:
            if time.monotonic() > counted + RECOUNT_SECONDS:
                counted, room = time.monotonic(), sum(client.nthreads().values()) + SPARE_LEGS
            for player, chunk in itertools.islice(waiting, max(0, room - len(playing))):
                submit(player, chunk, chunk.first_leg())
            if not playing:
                return
            future = next(finished)
            (player, chunk, began), (piece, continued) = playing.pop(future), future.result()
            bar.update((piece.name.done - began) * len(chunk.span))
            if leg := chunk.store(piece, continued):
                submit(player, chunk, leg)
    finally:
        for future in playing:
            future.release()
