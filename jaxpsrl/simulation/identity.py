"""What a job's agent does on its problem, read from their traces."""

import hashlib

import jax

from jaxpsrl._compiler.graph import graph_of, settled, spread
from jaxpsrl._compiler.identity import array_digest, fingerprint
from jaxpsrl.simulation import loop
from jaxpsrl.simulation.episode import play_episode
from jaxpsrl.simulation.job import Job


def identity(job: Job) -> str:
    """A SHA-256 of the code and the arrays that decide how runs go. It is the same in every process."""
    traces = job.begin, job.decide, job.learn
    parts = [fingerprint(trace.computation.jaxpr, lasting=True) for trace in traces]
    parts += map(array_digest, jax.tree.leaves([job.agent, job.problem, traces]))
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()


def reads_episodes(job: Job) -> bool:
    """Whether `task.episodes` can reach a decision. Holding it in the state is not enough."""
    numbers = jax.ShapeDtypeStruct((), "uint32"), jax.ShapeDtypeStruct((), "int32")
    beginning, (world, run) = jax.make_jaxpr(loop.start, return_shape=True)(job, *numbers)

    def play(state: list[jax.Array], world: loop.World, key: jax.Array) -> tuple[list[jax.Array], jax.Array]:
        played = play_episode(job, world, state, key)
        return played.state, played.regret

    marked = jax.tree.leaves(jax.tree.map(lambda _: 0, job).replace(episodes=1))
    marks = spread(graph_of(beginning), [*marked, 0, 0], lambda *_: None)
    first = jax.tree.unflatten(jax.tree.structure((world, run)), marks)[1].state
    episode, rest = graph_of(jax.make_jaxpr(play)(run.state, world, run.key)), [0] * (len(jax.tree.leaves(world)) + 1)
    return bool(settled(lambda state: spread(episode, state + rest, lambda *_: None), first)[-1])
