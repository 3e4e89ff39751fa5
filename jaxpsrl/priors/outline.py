"""What a conjugate prior is about: its sizes, names, start and possible moves."""

import math
import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl import _checks
from jaxpsrl.models import MDP, Setting, Sizes, initial_distribution
from jaxpsrl.models.lists import lists_of_moves
from jaxpsrl.models.setting import checked_names


class Outline(NamedTuple):
    sizes: Sizes
    setting: Setting
    initial: Array

    @classmethod
    def of(
        cls, like: Any, states: Any, actions: Any, horizon: Any, stage_dependent: Any, initial: Any, **known: Any
    ) -> Outline:
        """From a prior's arguments. Those that are None are as in `like`, and `known` go to `Setting.changed`."""
        if like is not None and np.ndim(getattr(like, "initial", 0)) != 1:
            raise TypeError(f"like must be one MDP or a conjugate prior, not {like!r:.60}.")
        setting, counts = Setting() if like is None else like.setting, {}
        for name, given in ("state", states), ("action", actions):
            count, names = _count_and_names(f"{name}s", given)
            if like is not None:
                own = getattr(like, f"{name}s")
                if count not in (None, own):
                    raise ValueError(f"The prior has {count} {name}s, but the problem has {like.sizes}.")
                count = own
            counts[f"{name}s"] = count
            setting = setting if names is None else setting.replace(**{f"{name}_names": names})
        if like is not None:
            setting.require_names_of(like.setting)
            horizon = like.horizon if horizon is None else horizon
            stage_dependent = like.sizes.stage_dependent if stage_dependent is None else stage_dependent
        sizes = Sizes(**counts, horizon=_checks.integer("horizon", horizon), stage_dependent=bool(stage_dependent))
        _checks.fits_in_memory(f"A prior with {sizes}", 64 * math.prod(sizes.pairs), "Use fewer states.")
        if setting.mask is not None and setting.mask.shape[:-2] not in ((), (sizes.horizon,)):
            raise ValueError("The allowed actions of like change with the stage, so the horizon must be its own.")
        setting = setting.changed(sizes, **{name: value for name, value in known.items() if value is not None})
        start = like.initial if like is not None and initial is None else None
        return cls(sizes, setting, initial_distribution(initial, sizes.states, setting) if start is None else start)

    def per_pair(self, name: str, array: Any) -> Array:
        return _checks.broadcastable(name, array, self.sizes.pairs, self.setting.axes(self.sizes.stage_dependent))


def possible_moves(mdp: Any, sizes: Sizes) -> tuple[Array, Array]:
    """The distinct next states (*pairs, K) of the moves that can happen, and which columns are not padding."""
    if not isinstance(mdp, MDP) or _checks.is_traced(mdp):
        raise ValueError("known_support=True takes the possible moves from an MDP. Pass like=mdp, outside jax.jit.")
    p = np.asarray(mdp.probabilities)
    *pairs, columns = index = np.nonzero(p)
    after = columns if mdp.successors is None else np.asarray(mdp.successors)[index]
    # A stationary prior allows what any stage does.
    axes = min(p.ndim - 1, len(sizes.pairs))
    lists = lists_of_moves(sizes.pairs[-axes:], [*pairs[-axes:], after], np.ones(len(after), np.int32))
    successors, counts = (jnp.broadcast_to(x, (*sizes.pairs, x.shape[-1])) for x in lists)
    return successors, counts > 0


def _count_and_names(argument: str, given: Any) -> tuple[Any, Any]:
    if given is None:
        return None, None
    if isinstance(given, numbers.Number | str) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0:
        return _checks.integer(argument, given), None
    names = given if isinstance(given, set | frozenset) else list(given)
    return _checks.integer(argument, len(names)), checked_names(argument, names)
