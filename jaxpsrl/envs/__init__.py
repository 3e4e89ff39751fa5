"""Named benchmarks."""

from jaxpsrl.envs.bandits import bernoulli_bandit
from jaxpsrl.envs.chains import chain, river_swim

__all__ = ["bernoulli_bandit", "chain", "river_swim"]
