"""Does DeepSea take dithering an exponential time, and deep exploration a polynomial one?"""

from _lab import Lab, papers_prior
from _learning import learning_times

import jaxpsrl as jp

lab = Lab(__doc__)
SIZES = [4, 6, 8, 12, 16, 20]  # below 4, playing at random meets the threshold
full = {
    "PSRL": (lambda _: jp.agents.PSRL(), SIZES),
    "PSRL, the paper's prior": (lambda mdp: jp.agents.PSRL(papers_prior(mdp)), SIZES),
    "RLSVI": (lambda _: jp.agents.RLSVI(), SIZES),
    "K-learning": (lambda _: jp.agents.KLearning(), SIZES),
    "soft Q-learning": (lambda _: jp.agents.SoftQLearning(), SIZES),
    "ε-greedy": (lambda _: jp.agents.Greedy(epsilon=0.1), [4, 6, 8]),
}
agents = lab.pick(full, {"PSRL": (full["PSRL"][0], [2, 3])})
title = "DeepSea: episodes until mean regret is 0.9"
learning_times(lab, jp.envs.deep_sea, agents, title=title, threshold=0.9, episodes=lab.pick(200_000, 1000), runs=16)
