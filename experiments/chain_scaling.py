"""How does the time to learn the chain grow with its size N? The three bounds predict N⁵, N⁴ and N³."""

from _lab import Lab, papers_prior
from _learning import learning_times

import jaxpsrl as jp

lab = Lab(__doc__)
full = {
    "PSRL": (lambda mdp: jp.agents.PSRL(papers_prior(mdp)), [4, 6, 8, 12, 16, 24, 32, 48, 100]),
    "Gaussian PSRL": (lambda mdp: jp.agents.GaussianPSRL(papers_prior(mdp)), [4, 6, 8, 12, 16, 24]),
    "UCRL2": (lambda _: jp.agents.UCRL2(), [4, 6, 8, 12, 16, 24]),
}
agents = lab.pick(full, {"PSRL": (full["PSRL"][0], [2, 3])})
title = "Chain: episodes until mean regret is 0.1"
learning_times(lab, jp.envs.chain, agents, title=title, threshold=0.1, episodes=10**7, runs=16)
