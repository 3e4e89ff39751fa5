"""A user's policy, in any of its forms."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl import _checks
from jaxpsrl._axes import entry, nearest
from jaxpsrl.models.setting import Described
from jaxpsrl.models.sizes import Sizes


def checked_policy(name: str, policy: Any, model: Described) -> Array:
    """As actions (H, S) or probabilities (H, S, A). A stationary one has a single stage."""
    states, actions, horizon, _ = model.sizes
    array = _by_name(name, policy, model) if isinstance(policy, Mapping) else _checks.real_array(name, policy)
    if array.shape not in ((states,), (states, actions), (horizon, states), (horizon, states, actions)):
        raise ValueError(
            f"{name} has shape {array.shape}, but must be {(horizon, states)} actions or {(horizon, states, actions)} "
            f"probabilities; or {(states,)} actions or {(states, actions)} probabilities for every stage."
        )
    is_random = array.ndim == 3 or (array.shape == (states, actions) and _holds_probabilities(name, array, model.sizes))
    axes = model.setting.axes(array.ndim == 2 + is_random)
    if is_random:
        array = _checks.distributions(name, array, axes)
    else:
        _checks.require(
            name, array, lambda x: np.isin(x, np.arange(actions)), f"an action from 0 to {actions - 1}", axes[:-1]
        )
    _require_allowed(name, array, is_random, model)
    return jnp.asarray(array if len(axes) == 3 else array[None], jnp.float32 if is_random else jnp.int32)


def require_policy_shape(name: str, shape: tuple[int, ...], sizes: Sizes) -> None:
    full = (sizes.horizon, sizes.states, sizes.actions)
    if shape not in (full[:2], full):
        raise ValueError(f"{name} has shape {shape}, but must be {full[:2]} actions or {full} probabilities.")


def _holds_probabilities(name: str, array: Any, sizes: Sizes) -> bool:
    """Of an array (S, A), which may also be (H, S). Only its values can then tell."""
    if array.shape != (sizes.horizon, sizes.states):
        return True
    if _checks.is_traced(array):
        return False
    if not np.isin(array, np.arange(sizes.actions)).all():
        return sizes.actions == 1 or bool((array != np.rint(array)).any())
    if (array.sum(-1) == 1).all():
        raise ValueError(
            f"{name} has shape {array.shape}, which could be (H, S) actions or (S, A) probabilities. Pass (H, S, A) "
            "probabilities, or (S,) actions if they are the same at every stage."
        )
    return False


def _by_name(name: str, policy: Mapping[Any, Any], model: Described) -> np.ndarray:
    """A state with only one allowed action may be left out."""
    numbers = [{label: i for i, label in enumerate(labels)} for labels in (model.state_names, model.action_names)]
    allowed = np.asarray(model.allowed).reshape(-1, model.states, model.actions).any(0)
    chosen = np.where(allowed.sum(-1) == 1, allowed.argmax(-1), -1)
    for pair in policy.items():
        for word, label, known in zip(("state", "action"), pair, numbers, strict=True):
            if label not in known:
                raise ValueError(
                    f"{name} has the unknown {word} {label!r}. The nearest is {nearest(label, list(known))!r}."
                )
        chosen[numbers[0][pair[0]]] = numbers[1][pair[1]]
    if (chosen < 0).any():
        raise ValueError(f"{name} has no action for {entry(model.setting.axes(False)[0], int(chosen.argmin()))}.")
    return chosen


def _require_allowed(name: str, array: Any, is_random: bool, model: Described) -> None:
    if model.setting.mask is None or _checks.is_traced((array, model.setting)):
        return
    chosen = array > 0 if is_random else array[..., None] == np.arange(model.actions)
    if (wrong := chosen & ~np.asarray(model.setting.mask)).any():
        raise model.setting.forbids(f"{name} takes", np.unravel_index(wrong.argmax(), wrong.shape))
