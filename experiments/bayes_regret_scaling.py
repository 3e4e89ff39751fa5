"""How does PSRL's BayesRegret grow with S, A, H and T, beside the bounds?

The prior meets their assumptions: independent Dirichlet rows for each stage, and rewards of 0 or 1.
"""

import numpy as np
from _lab import Lab, join, panels, show

import jaxpsrl as jp

lab = Lab(__doc__)
EPISODES, RUNS, VALUES = lab.pick((5000, 256, [2, 4, 8, 16]), (100, 16, [2, 4]))
AGENTS = lab.pick({"PSRL": jp.agents.PSRL(), "UCRL2": jp.agents.UCRL2()}, {"PSRL": jp.agents.PSRL()})
RATES = {"HS√(AT)": jp.bounds.optimism_rate, "H√(SAT)": jp.bounds.sampling_rate, "√(HSAT)": jp.bounds.minimax_rate}
STEPS = 4 * EPISODES


def case(S=4, A=4, H=4, T=STEPS):
    """A prior and the episodes of T steps."""
    return jp.priors.dirichlet_beta(S, A, H, stage_dependent=True), T // H


def regret(prior, episodes):
    part = f"{prior.states}x{prior.actions}x{prior.horizon}x{episodes}"
    return lab.sweep(part, AGENTS, {"prior": prior}, episodes=episodes, runs=RUNS, record=[episodes]).regret[:, 0, :, 0]


varied = lab.pick(dict.fromkeys("SAH", VALUES), {}) | {"T": [STEPS * value // 4 for value in VALUES]}
figure, axes = panels(*lab.pick((2, 2), (1, 1)), width=5.5, height=4.2)
for (size, values), ax in zip(varied.items(), axes, strict=True):
    cases = {value: case(**{size: value}) for value in values}
    result = join(size, {value: regret(*setting).reset_coords(drop=True) for value, setting in cases.items()})
    show("BayesRegret", jp.mean_interval(result))
    show(f"Its exponent in {size}", jp.loglog_slope(result, size))
    heights = {name: [rate(*setting) for setting in cases.values()] for name, rate in RATES.items()}
    slopes = ", ".join(f"{name} {np.polyfit(np.log(values), np.log(y), 1)[0]:.2g}" for name, y in heights.items())
    print(
        f"The bounds' exponents: {slopes}\n2f + 2:", *(f"{jp.bounds.psrl(*setting):.0f}" for setting in cases.values())
    )
    jp.plot_scaling(result, size, ax)
    ax.set_ylabel("BayesRegret")
    ax.set_title(f"The bounds' slopes: {slopes}", fontsize="medium")
lab.save(figure)
