"""Hyperparameters that check themselves, and checks of a problem."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl import _checks
from jaxpsrl.models import MDP
from jaxpsrl.priors import Prior


def number(default: float, least: float = 0, most: float = _checks.LARGEST) -> Any:
    """A field for one number in a range. A new value does not compile again, and `jp.tune` keeps to the range."""

    def convert(name: str, value: Any) -> Array:
        array = _checks.bounded(name, value, least, most)
        if array.ndim:
            raise ValueError(f"{name} must be one number, but has shape {array.shape}.")
        return jnp.array(array, jnp.float32)

    return dataclasses.field(default=default, metadata={"convert": convert, "bounds": (least, most)})


def count(default: int, least: int = 1) -> Any:
    """A field for a whole number that shapes the compiled program."""
    return dataclasses.field(
        default=default, metadata={"static": True, "convert": lambda name, n: _checks.integer(name, n, least)}
    )


def optional_prior() -> Any:
    """A field for a prior, where None stands for `task.belief()`. `jp.tune` can then start from that one."""

    def convert(name: str, value: Any) -> Prior | None:
        if not isinstance(value, Prior | None):
            raise TypeError(f"{name} must come from jp.priors or be None, not {type(value).__name__}.")
        return value

    return dataclasses.field(default=None, metadata={"convert": convert, "suits": _suits, "default_prior": True})


def require_bounded_rewards(who: str, problem: MDP | Prior) -> MDP:
    """Refuse Normal rewards. Returns an MDP with the problem's reward range."""
    mdp = problem.mean() if isinstance(problem, Prior) else problem
    if mdp.reward_std.any():
        raise ValueError(f"{who} needs bounded rewards, Bernoulli or noise-free, but this problem's are Normal.")
    return mdp


def _suits(prior: Prior | None, problem: MDP | Prior) -> None:
    if prior is not None and prior.bernoulli:
        limits = np.asarray(require_bounded_rewards("A prior of Bernoulli rewards", problem).reward_range)
        if limits.min() < 0 or limits.max() > 1:
            raise ValueError(
                f"A prior of Bernoulli rewards needs rewards from 0 to 1, not {limits.min():g} to {limits.max():g}."
            )
