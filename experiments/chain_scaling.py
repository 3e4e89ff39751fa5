"""How does the time to learn the chain grow with its size N? The three bounds predict N⁵, N⁴ and N³."""

from _lab import Lab
from _learning import learning_times

import jaxpsrl as jp

lab = Lab(__doc__)
full = {
    "PSRL": (jp.agents.PSRL(), [4, 6, 8, 12, 16, 24, 32, 48, 100]),
    "Gaussian PSRL": (jp.agents.GaussianPSRL(), [4, 6, 8, 12, 16, 24]),
    "UCRL2": (jp.agents.UCRL2(), [4, 6, 8, 12, 16, 24]),
}
agents = lab.pick(full, {"PSRL": (jp.agents.PSRL(), [2, 3])})
title = "Chain: episodes until mean regret is 0.1"
learning_times(lab, jp.envs.chain, agents, title=title, threshold=0.1, episodes=10**7, runs=16)
