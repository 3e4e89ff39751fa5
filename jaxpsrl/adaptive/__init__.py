"""Planning in the Bayes-adaptive MDP: exactly, by Gittins indices, or by Monte Carlo tree search."""

from jaxpsrl.adaptive.exact import BayesSolution, bayes_optimal
from jaxpsrl.adaptive.gittins import gittins_index

__all__ = ["BayesSolution", "bayes_optimal", "gittins_index"]
