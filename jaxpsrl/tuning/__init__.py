"""The gradient of BayesRegret, and agents tuned with it. docs/tuning.md is the manual."""

from jaxpsrl.tuning.gradient import Gradient, bayes_regret, regret_gradient
from jaxpsrl.tuning.plots import plot_tuning
from jaxpsrl.tuning.tune import Tuning, tune

__all__ = ["Gradient", "Tuning", "bayes_regret", "plot_tuning", "regret_gradient", "tune"]
