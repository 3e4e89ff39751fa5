"""The figure of a tuning run. Matplotlib is imported only when it is drawn."""

import numpy as np
lazy import matplotlib.pyplot as plt
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import FormatStrFormatter, LogLocator, MaxNLocator, NullFormatter

from jaxpsrl.analysis.plots import COLOURS
from jaxpsrl.tuning.tune import Tuning

MOST_LINES = 64


def plot_tuning(result: Tuning) -> Figure:
    """Draw regret at each step, the result on fresh runs, and below them the path of each parameter.

    An array has a line for each entry, or for 64 evenly spaced ones if it is larger.
    """
    if not isinstance(result, Tuning):
        raise TypeError(f"plot_tuning takes the result of jp.tune, not {type(result).__name__}.")
    history, count = result.history, len(result.parameters)
    steps, regret, margin = history["step"].values, history["regret"].values, 1.96 * history["stderr"].values
    figure = plt.figure(figsize=(6, 3 + 1.1 * count), layout="constrained")
    top, *panels = figure.subplots(1 + count, sharex=True, height_ratios=[2.5] + [1] * count)

    top.plot(steps, regret, color=COLOURS[0], label="at each step")
    top.fill_between(steps, regret - margin, regret + margin, color=COLOURS[0], alpha=0.25, linewidth=0)
    tuned = result.regret.sel(agent="tuned")
    top.axhline(float(tuned["estimate"]), color=COLOURS[1], linestyle="--", label="tuned, on fresh runs")
    top.axhspan(float(tuned["low"]), float(tuned["high"]), color=COLOURS[1], alpha=0.25, linewidth=0)
    top.set(ylabel="BayesRegret")
    for ax, name in zip(panels, result.parameters, strict=True):
        paths = history[name].values.reshape(len(steps), result.parameters[name].size)
        paths = paths[:, :: -(-paths.shape[1] // MOST_LINES)]
        ax.plot(steps, paths, color=COLOURS[0], linewidth=1.5 if paths.shape[1] == 1 else 0.6)
        ax.set_ylabel(name, parse_math=False)

    scanned = int((history["stage"] == "scan").sum())
    for ax in top, *panels:
        drawn = np.concatenate([line.get_ydata() for line in ax.lines])
        if drawn.size and 0 < 3 * drawn.min() < drawn.max():
            ax.set_yscale("log")
            subs = (1, 2, 5) if drawn.max() < 100 * drawn.min() else (1,)
            ax.yaxis.set(major_locator=LogLocator(subs=subs), major_formatter=FormatStrFormatter("%g"))
            ax.yaxis.set_minor_formatter(NullFormatter())
        if scanned > 1:
            ax.axvspan(0, scanned - 1, color="0.92", zorder=0, label="long jumps")
    top.legend(title="bands: 95% confidence", frameon=False)
    panels[-1].set_xlabel("step")
    panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.align_ylabels()
    return figure
