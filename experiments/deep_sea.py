"""Does DeepSea take dithering an exponential time, and deep exploration a polynomial one?"""

from _lab import Lab
from _learning import learning_times

import jaxpsrl as jp

lab = Lab(__doc__)
SIZES = [4, 6, 8, 12, 16, 20]  # below 4, playing at random meets the threshold
full = {
    "PSRL": (jp.agents.PSRL(), SIZES),
    "RLSVI": (jp.agents.RLSVI(), SIZES),
    "K-learning": (jp.agents.KLearning(), SIZES[:4]),
    "K-learning, scaled by 0.01": (jp.agents.KLearning(scale=0.01**2, temperature=0.01), SIZES),
    "soft Q-learning": (jp.agents.SoftQLearning(), SIZES),
    "ε-greedy": (jp.agents.Greedy(epsilon=0.1), [4, 6, 8]),
}
agents = lab.pick(full, {"PSRL": (jp.agents.PSRL(), [2, 3])})
title = "DeepSea: episodes until mean regret is 0.9"
learning_times(lab, jp.envs.deep_sea, agents, title=title, threshold=0.9, episodes=lab.pick(200_000, 1000), runs=16)
