"""Learning time against the size of a problem, for agents that reach different sizes."""

from _lab import join, panels, show

import jaxpsrl as jp


def learning_times(lab, make_mdp, agents, *, title, **options):
    """`agents` maps a name to its builder, which takes the MDP, and its sizes. A run stops once it has learned."""

    def learn(name, make_agent, size):
        mdp = make_mdp(size)
        result = lab.sweep(f"{name} {size}", {name: make_agent(mdp)}, {"mdp": mdp}, stop=True, record=[1], **options)
        return result.squeeze(["agent", "problem"], drop=True)

    parts = {name: join("N", {n: learn(name, make, n) for n in sizes}) for name, (make, sizes) in agents.items()}
    result = join("agent", parts)
    show("Median learning time (inf: not within the run)", jp.learning_time(result))
    show("Its log-log slope against N", jp.loglog_slope(result.learning_time, "N", "median"))
    figure, (ax,) = panels(1, 1, width=9.5, height=4.4)
    jp.plot_scaling(result.learning_time, "N", ax, "median")
    ax.set(title=title, ylabel="median learning time, episodes")
    ax.get_legend().set(loc="upper left", bbox_to_anchor=(1, 1))
    lab.save(figure)
