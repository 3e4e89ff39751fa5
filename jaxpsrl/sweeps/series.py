"""Whether stored runs can serve a request: the same program must have played them, with the same behaviour."""

from typing import Any

import jax

from jaxpsrl._record import Record
from jaxpsrl.agents import Agent, Task
from jaxpsrl.agents.base import built_in
from jaxpsrl.priors import Prior
from jaxpsrl.simulation.simulate import Request
from jaxpsrl.sweeps.cluster import Machine
from jaxpsrl.sweeps.specification import describe


def serves(series: dict[str, Any], request: Request, machine: Machine) -> bool:
    """The stored width stands, whatever this machine would choose, unless the number of runs calls for another."""
    runs = series["runs"]
    fits = request.runs <= runs or machine.width(request, runs) == machine.width(request, request.runs)
    return fits and plays_alike(request, series["episodes"])


def plays_alike(request: Request, episodes: int) -> bool:
    """Whether the agent would play the same if it were told of this many episodes."""
    if episodes == request.episodes:
        return True
    parts = _parts(request.agent)
    if any(isinstance(part, Agent) and part.plans_to_the_end for part in parts):
        return False
    if all(isinstance(part, Record) and built_in(type(part)) for part in parts):
        return True

    # A user's code can learn of the length only through these two.
    def beginning(length: int) -> Any:
        agent = request.agent.prepare(request.problem, length)
        return describe((agent, agent.init(Task.of(request.problem, length))))

    return beginning(episodes) == beginning(request.episodes)


def _parts(value: Any) -> list[Any]:
    """The records and functions in an agent, itself included. A prior is never told the length."""
    found = []
    for leaf in jax.tree.leaves(value, is_leaf=lambda x: isinstance(x, Record) or callable(x)):
        if isinstance(leaf, Record) and not isinstance(leaf, Prior):
            found += [leaf, *_parts(list(vars(leaf).values()))]
        elif callable(leaf):
            found.append(leaf)
    return found
