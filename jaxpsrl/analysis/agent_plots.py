"""Figures of what an agent believes, and of where it has been."""

import itertools
from collections.abc import Hashable, Sequence
from typing import Any, Literal

import numpy as np
import xarray as xr
lazy from matplotlib.axes import Axes
lazy from matplotlib.colors import ListedColormap
lazy from scipy import stats

from jaxpsrl import _checks
from jaxpsrl.analysis import _drawing
from jaxpsrl.analysis.intervals import mean_interval
from jaxpsrl.analysis.plots import COLOURS, styles
from jaxpsrl.models import Setting
from jaxpsrl.models.frames import advice
from jaxpsrl.priors import Beta, Normal, NormalGamma, Prior

TAIL = 1e-3
POINTS = 200
FORBIDDEN = "0.8"  # a light grey


def plot_posterior(belief: Prior, ax: Axes | None = None, state: Hashable = None, stage: int = 0) -> Axes:
    """Draw the density of each allowed action's mean reward in one state. A known reward is a vertical line.

    Args:
        belief: a conjugate prior, or the posterior of one run.
        state: its name, or its number if states have none. By default it is the first.
    """
    if not isinstance(rewards := getattr(belief, "rewards", None), Beta | Normal | NormalGamma):
        raise TypeError(f"belief must be a prior or posterior with Beta or Normal rewards, not {belief!r:.60}.")
    if rewards.visits.shape != belief.sizes.pairs:
        raise ValueError("This belief has an axis of runs. Take one, as in jax.tree.map(lambda x: x[0], belief).")
    stage = _checks.integer("stage", stage, 0, belief.horizon - 1)
    number = _state_number(belief, state)
    place = (stage,) * belief.sizes.stage_dependent + (number,)
    actions = np.flatnonzero(np.broadcast_to(belief.allowed, (belief.horizon, *belief.sizes.pairs[-2:]))[stage, number])
    parameters = np.array([np.broadcast_to(x, belief.sizes.pairs)[place][actions] for x in rewards.posterior], float)
    if isinstance(rewards, Beta):
        laws = [stats.beta(*arm) for arm in parameters.T]
    elif isinstance(rewards, Normal):
        laws = [stats.norm(mean, std) if std else mean for mean, std in parameters.T]
    else:
        laws = [stats.t(2 * a, mean, np.sqrt(b / (a * strength))) for mean, strength, a, b in parameters.T]

    # Each law adds its own points, so that a narrow peak is not missed.
    quantiles = [law.ppf(np.linspace(TAIL, 1 - TAIL, POINTS)) for law in laws if hasattr(law, "ppf")]
    x = np.unique([(q, np.linspace(q[0], q[-1], POINTS)) for q in quantiles])
    ax, lines = _drawing.axes(ax), []
    by_action = list(itertools.islice(styles(), belief.actions))  # an action looks the same in every state
    for law, style in zip(laws, (by_action[action] for action in actions), strict=True):
        if hasattr(law, "pdf"):
            lines += ax.plot(x, law.pdf(x), **style)
            ax.fill_between(x, law.pdf(x), color=style["color"], alpha=0.15, linewidth=0)
        else:
            lines.append(ax.axvline(law, **style))
    ax.set_ylim(bottom=0)
    names = [belief.action_names[action] for action in actions]
    _drawing.legend(ax, lines, (name if isinstance(name, str) else f"action {name}" for name in names))
    where = f" in state {belief.state_names[number]}" if belief.setting.state_names else ""
    _drawing.label(ax, f"mean reward{where}", "density")
    return ax


def plot_visits(result: xr.Dataset, ax: Axes | None = None, level: float = 0.95) -> Axes:
    """Draw the mean visits of a run to each state and action: a heat map, or for a bandit, bars with intervals.

    Args:
        result: from `simulate` with `keep="agent_state"`, for an agent that counts its visits.
    """
    visits = xr.DataArray(_visits(result), dims=("run", "state", "action"))
    setting, shape = _setting(result.attrs["agent_state"]), visits.shape[1:]
    allowed = np.ones(shape, bool) if setting.mask is None else np.reshape(setting.mask, (-1, *shape)).any(0)
    ax = _drawing.axes(ax)
    if visits.sizes["state"] == 1:
        actions = np.flatnonzero(allowed[0])
        mean, places = mean_interval(visits.isel(state=0, action=actions), level), np.arange(len(actions))
        bars = ax.bar(places, mean["estimate"], color=[COLOURS[action % len(COLOURS)] for action in actions])
        ax.vlines(places, mean["low"], mean["high"], color="black")
        ax.margins(x=0.5 / (len(bars) + 4))
        _drawing.label(ax, "action", f"mean pulls, with {100 * level:g}% confidence")
        names = setting.action_names or range(shape[1])
        _ticks(ax, "x", None if names == range(len(actions)) else [names[action] for action in actions])
    else:
        means = np.ma.masked_equal(visits.mean("run").values.T, 0)
        layout: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
        image = ax.imshow(means, cmap="viridis", norm="log", **layout)
        if not allowed.all():
            ax.imshow(np.ma.masked_where(allowed.T, allowed.T), cmap=ListedColormap([FORBIDDEN]), **layout)
        key = " (blank: none)" if allowed.all() else "\n(blank: none; grey: not allowed)"
        ax.figure.colorbar(image, ax=ax, label=f"mean visits{key}")
        _drawing.label(ax, "state", "action")
        _ticks(ax, "x", setting.state_names)
        _ticks(ax, "y", setting.action_names)
    return ax


def _state_number(belief: Prior, state: Hashable) -> int:
    if state is None or belief.setting.state_names is None:
        return _checks.integer("state", state or 0, 0, belief.states - 1)
    if state not in belief.state_names:
        raise ValueError(f"The belief has no state {state!r}. {advice('state', state, belief.state_names)}")
    return belief.state_names.index(state)


def _setting(state: Any) -> Setting:
    """That of an agent's state. Its mask leads with the run."""
    known = (getattr(state, name, None) for name in ("task", "posterior"))
    return next((part.setting for part in known if hasattr(part, "setting")), Setting())  # type: ignore[union-attr]


def _ticks(ax: Axes, axis: Literal["x", "y"], names: Sequence[Any] | None) -> None:
    if names is None:
        ax.locator_params(axis=axis, integer=True)
    else:
        _drawing.name_ticks(getattr(ax, f"{axis}axis"), names)


def _visits(result: xr.Dataset) -> np.ndarray:
    """(run, S, A), over all stages."""
    if "agent_state" not in result.attrs or "mdp" in result.dims:
        raise ValueError('This needs a result of simulate on one MDP or a prior, with keep="agent_state".')
    state: Any = result.attrs["agent_state"]
    counter = getattr(getattr(state, "posterior", None), "rewards", state)
    if not hasattr(counter, "visits"):
        raise ValueError(f"The agent's state, a {type(state).__name__}, does not count its visits.")
    visits = np.asarray(counter.visits, float)
    return visits.sum(1) if visits.ndim == 4 else visits
