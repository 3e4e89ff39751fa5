"""Does DeepSea take dithering an exponential time, and deep exploration a polynomial one?"""

from _lab import Lab
from _learning import learning_times

import jaxpsrl as jp

lab = Lab(__doc__)
SIZES = [3, 4, 6, 8, 12, 16, 20]
full = {
    "PSRL": (jp.agents.PSRL(), SIZES),
    "RLSVI": (jp.agents.RLSVI(), SIZES[:5]),
    "K-learning": (jp.agents.KLearning(), SIZES[:5]),
    "soft Q-learning": (jp.agents.SoftQLearning(), SIZES),
    "ε-greedy": (jp.agents.Greedy(epsilon=0.1), [2, 3, 4, 5, 6, 8]),
}
agents = lab.pick(full, {"PSRL": (jp.agents.PSRL(), [2, 3])})
title = "DeepSea: episodes until mean regret is 0.9"
learning_times(lab, jp.envs.deep_sea, agents, title=title, threshold=0.9, episodes=lab.pick(200_000, 1000), runs=16)
