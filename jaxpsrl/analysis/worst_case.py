"""Worst-case regret over a family of MDPs."""

from collections.abc import Iterable
from dataclasses import dataclass

import xarray as xr

from jaxpsrl.agents import Agent
from jaxpsrl.analysis.intervals import mean_interval, require_level
from jaxpsrl.models import MDP, as_batch
from jaxpsrl.priors import Mixture
from jaxpsrl.simulation.simulate import simulate


@dataclass(frozen=True)
class WorstCase:
    """The greatest mean regret `value`, the index `worst` of its MDP, and `by_mdp`, each member's `mean_interval`.

    The greatest of several noisy means is too high on average. `interval` allows for that.
    """

    value: float
    worst: int
    interval: tuple[float, float]
    by_mdp: xr.Dataset


def worst_case_regret(
    agent: Agent,
    family: MDP | Iterable[MDP] | Mixture,
    *,
    episodes: int,
    runs: int = 1024,
    seed: int = 0,
    level: float = 0.95,
    realised: bool = False,
) -> WorstCase:
    """The greatest expected regret after `episodes`, over a list, a batch, or the members of a mixture.

    The agent is not told the family: give it a prior if it should know. With `realised`, regret is measured from the
    rewards collected, which has the same mean and more noise.
    """
    require_level(level)
    batch, name = as_batch(family.members if isinstance(family, Mixture) else family), "realised_regret"
    result = simulate(agent, batch, episodes=episodes, runs=runs, seed=seed, record=[episodes], keep=[name] * realised)
    regret = result[name if realised else "regret"].isel(episode=-1)
    by_mdp = mean_interval(regret, level)
    # The upper limit needs only the truly worst member's to hold. The lower needs all of theirs (Bonferroni).
    low = mean_interval(regret, 1 - (1 - level) / regret.sizes["mdp"]).low.values.max()
    means = by_mdp.estimate.values
    return WorstCase(float(means.max()), int(means.argmax()), (float(low), float(by_mdp.high.values.max())), by_mdp)
