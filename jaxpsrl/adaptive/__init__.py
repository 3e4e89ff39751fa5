"""The Bayes-adaptive MDP: exact planning, Gittins indices and tree search."""

from jaxpsrl.adaptive.exact import MAX_GIB, BayesPolicy, BayesSolution, bayes_optimal
from jaxpsrl.adaptive.gittins import MOST_DISCOUNT, gittins_bonus, gittins_index
from jaxpsrl.adaptive.search import Search

__all__ = [
    "MAX_GIB",
    "MOST_DISCOUNT",
    "BayesPolicy",
    "BayesSolution",
    "Search",
    "bayes_optimal",
    "gittins_bonus",
    "gittins_index",
]
