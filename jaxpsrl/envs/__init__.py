"""Named benchmarks and importers. Each returns an MDP or a prior."""

from jaxpsrl.envs.bandits import bernoulli_bandit, gaussian_bandit, plus_minus_bandit
from jaxpsrl.envs.chains import chain, river_swim
from jaxpsrl.envs.continuing import double_loop, grid_world
from jaxpsrl.envs.gymnasium_tables import from_gymnasium
from jaxpsrl.envs.miscalibration import miscalibration_in_horizon, miscalibration_in_states
from jaxpsrl.envs.random_mdps import garnet
from jaxpsrl.envs.sea import deep_sea

__all__ = [
    "bernoulli_bandit",
    "chain",
    "deep_sea",
    "double_loop",
    "from_gymnasium",
    "garnet",
    "gaussian_bandit",
    "grid_world",
    "miscalibration_in_horizon",
    "miscalibration_in_states",
    "plus_minus_bandit",
    "river_swim",
]
