"""A user's policy, in any of its forms."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxpsrl import _checks
from jaxpsrl.models import named_policies
from jaxpsrl.models.setting import Described
from jaxpsrl.models.sizes import Sizes


def checked_policy(name: str, policy: Any, model: Described) -> Array:
    """As actions (H, S) or probabilities (H, S, A). A stationary one has a single stage."""
    read = named_policies.by_number if isinstance(policy, named_policies.NAMED) else _from_array
    array, is_random = read(name, policy, model)
    _require_allowed(name, array, is_random, model)
    return jnp.asarray(array if array.ndim == 2 + is_random else array[None], jnp.float32 if is_random else jnp.int32)


def policy_table(model: Described, policy: Any) -> pd.DataFrame:
    """A policy in the names of an MDP or a prior. `evaluate` takes the table back.

    Returns:
        The action for each stage (row) and state (column). For a policy of probabilities, that of each action (column)
        for each stage and state (row).
    """
    if not isinstance(model, Described) or getattr(model, "batch_shape", None):
        raise TypeError(f"policy_table takes one MDP or a prior, and then the policy, not {model!r:.60}.")
    return named_policies.labelled(np.asarray(checked_policy("policy", policy, model)), model)


def require_policy_shape(name: str, shape: tuple[int, ...], sizes: Sizes) -> None:
    full = (sizes.horizon, sizes.states, sizes.actions)
    if shape not in (full[:2], full):
        raise ValueError(f"{name} has shape {shape}, but must be {full[:2]} actions or {full} probabilities.")


def _from_array(name: str, policy: Any, model: Described) -> tuple[Any, bool]:
    """The array, and whether it holds probabilities."""
    states, actions, horizon, _ = model.sizes
    array = _checks.real_array(name, policy)
    if array.shape not in ((states,), (states, actions), (horizon, states), (horizon, states, actions)):
        raise ValueError(
            f"{name} has shape {array.shape}, but must be {(horizon, states)} actions or {(horizon, states, actions)} "
            f"probabilities; or {(states,)} actions or {(states, actions)} probabilities for every stage."
        )
    is_random = array.ndim == 3 or (
        array.shape == (states, actions) and _holds_probabilities(name, policy, model.sizes)
    )
    axes = model.setting.axes(array.ndim == 2 + is_random)
    if is_random:
        return _checks.distributions(name, array, axes), True
    rule = f"an action from 0 to {actions - 1}"
    _checks.require(name, array, lambda x: np.isin(x, np.arange(actions)), rule, axes[:-1])
    return array, False


def _holds_probabilities(name: str, policy: Any, sizes: Sizes) -> bool:
    """Of an array (S, A), which may also be (H, S). Only its values can then tell, or their type if traced."""
    if (sizes.states, sizes.actions) != (sizes.horizon, sizes.states):
        return True
    if _checks.is_traced(policy):
        fits_both = jnp.issubdtype(jnp.asarray(policy).dtype, jnp.floating)
    elif not np.isin(array := np.asarray(policy, float), np.arange(sizes.actions)).all():
        return sizes.actions == 1 or bool((array != np.rint(array)).any())
    else:
        fits_both = (array.sum(-1) == 1).all()
    if fits_both:
        raise ValueError(
            f"{name} has shape {sizes[:2]}, which could be (H, S) actions or (S, A) probabilities. Pass (H, S, A) "
            "probabilities, or (S,) actions if they are the same at every stage."
        )
    return False


def _require_allowed(name: str, array: Any, is_random: bool, model: Described) -> None:
    if model.setting.mask is None or _checks.is_traced((array, model.setting)):
        return
    chosen = array > 0 if is_random else array[..., None] == np.arange(model.actions)
    if (wrong := chosen & ~np.asarray(model.setting.mask)).any():
        raise model.setting.forbids(f"{name} takes", np.unravel_index(wrong.argmax(), wrong.shape))
