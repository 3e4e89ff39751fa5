"""Learning time against the size of a problem, for agents that reach different sizes."""

from _lab import join, panels, show

import jaxpsrl as jp


def learning_times(lab, make_mdp, agents, *, title, **options):
    """`agents` maps a name to an agent and its sizes. A run stops once it has learned."""
    parts = {
        name: lab.sweep(name, {name: agent}, {"mdp": jp.grid(make_mdp, size=sizes)}, stop=True, record=[1], **options)
        for name, (agent, sizes) in agents.items()
    }
    result = join("agent", {name: part.squeeze(["agent", "problem"], drop=True) for name, part in parts.items()})
    result = result.reset_coords(drop=True).rename(size="N")
    show("Median learning time (inf: not within the run)", jp.learning_time(result))
    show("Its log-log slope against N", jp.loglog_slope(result.learning_time, "N", "median"))
    figure, (ax,) = panels(1, 1, width=9.5, height=4.4)
    jp.plot_scaling(result.learning_time, "N", ax, "median")
    ax.set(title=title, ylabel="median learning time, episodes")
    ax.get_legend().set(loc="upper left", bbox_to_anchor=(1, 1))
    lab.save(figure)
