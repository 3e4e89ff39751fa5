"""Figures of what an agent believes, and of where it has been."""

from typing import Any

import numpy as np
import xarray as xr
lazy from matplotlib.axes import Axes
lazy from scipy import stats

from jaxpsrl import _checks
from jaxpsrl.analysis import _drawing
from jaxpsrl.analysis.intervals import mean_interval
from jaxpsrl.analysis.plots import COLOURS, styles
from jaxpsrl.priors import Beta, Normal, NormalGamma, Prior

TAIL = 1e-3
POINTS = 200


def plot_posterior(belief: Prior, ax: Axes | None = None, state: int = 0, stage: int = 0) -> Axes:
    """Draw the density of each action's mean reward in one state. A reward that is known is a vertical line.

    Args:
        belief: a conjugate prior, or the posterior of one run.
    """
    if not isinstance(rewards := getattr(belief, "rewards", None), Beta | Normal | NormalGamma):
        raise TypeError(f"belief must be a prior or posterior with Beta or Normal rewards, not {belief!r:.60}.")
    if rewards.visits.shape != belief.sizes.pairs:
        raise ValueError("This belief has an axis of runs. Take one, as in jax.tree.map(lambda x: x[0], belief).")
    stage = _checks.integer("stage", stage, 0, belief.horizon - 1)
    place = (stage,) * belief.sizes.stage_dependent + (_checks.integer("state", state, 0, belief.states - 1),)
    parameters = np.array([np.broadcast_to(x, belief.sizes.pairs)[place] for x in rewards.posterior], float)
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
    for law, style in zip(laws, styles(), strict=False):
        if hasattr(law, "pdf"):
            lines += ax.plot(x, law.pdf(x), **style)
            ax.fill_between(x, law.pdf(x), color=style["color"], alpha=0.15, linewidth=0)
        else:
            lines.append(ax.axvline(law, **style))
    ax.set_ylim(bottom=0)
    _drawing.legend(ax, lines, (f"action {action}" for action in range(belief.actions)))
    _drawing.label(ax, "mean reward", "density")
    return ax


def plot_visits(result: xr.Dataset, ax: Axes | None = None, level: float = 0.95) -> Axes:
    """Draw the mean visits of a run to each state and action: a heat map, or for a bandit, bars with intervals.

    Args:
        result: from `simulate` with `keep="agent_state"`, for an agent that counts its visits.
    """
    visits = xr.DataArray(_visits(result), dims=("run", "state", "action"))
    ax = _drawing.axes(ax)
    if visits.sizes["state"] == 1:
        mean, actions = mean_interval(visits.isel(state=0), level), np.arange(visits.sizes["action"])
        bars = ax.bar(actions, mean["estimate"], color=[COLOURS[action % len(COLOURS)] for action in actions])
        ax.vlines(actions, mean["low"], mean["high"], color="black")
        ax.margins(x=0.5 / (len(bars) + 4))
        _drawing.label(ax, "action", f"mean pulls, with {100 * level:g}% confidence")
    else:
        means = np.ma.masked_equal(visits.mean("run").values.T, 0)
        image = ax.imshow(means, cmap="viridis", norm="log", origin="lower", aspect="auto")
        ax.figure.colorbar(image, ax=ax, label="mean visits (blank: none)")
        ax.locator_params(axis="y", integer=True)
        _drawing.label(ax, "state", "action")
    ax.locator_params(axis="x", integer=True)
    return ax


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
