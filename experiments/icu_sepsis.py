"""What a log of patients says about two ways to treat sepsis, in the ICU-Sepsis MDP.

That MDP is by Kartik Choudhary, Dhawal Gupta and Philip S. Thomas (MIT licence), who estimated it from the MIMIC-III
records. Only its arrays are read, so `pip install --no-deps icu-sepsis` is enough.
"""

import importlib.metadata

import numpy as np
import pandas as pd
from _lab import Lab, join, panels, show

import jaxpsrl as jp

lab = Lab(__doc__)
PATIENTS, DRAWS = lab.pick(([100, 1000, 10_000, 100_000], 200), ([100, 1000], 4))
HORIZON, NO_LIMIT = 50, 500
DIED, SURVIVED = 713, 714  # the package's last state only follows these two

try:
    assets = importlib.metadata.distribution("icu-sepsis").locate_file("icu_sepsis/envs/assets")
except importlib.metadata.PackageNotFoundError:
    raise SystemExit("This needs the model: pip install --no-deps icu-sepsis") from None
arrays = np.load(assets / "dynamics.npz")
admissible = [line.split() for line in (assets / "admissible_actions.txt").read_text().splitlines()[1:]]
pairs = [(state, int(action)) for state in range(DIED) for action in admissible[state]]
allowed = np.zeros((DIED, 25), bool)
allowed[*zip(*pairs, strict=True)] = True

moves = arrays["tx_mat"][:DIED] * allowed[..., None]
state, action, after = moves.nonzero()
table = pd.DataFrame({"state": state, "action": action, "next_state": after, "probability": moves[moves > 0]})
ends = pd.DataFrame({"state": [DIED, SURVIVED], "action": 0, "next_state": [DIED, SURVIVED], "probability": 1})
table = pd.concat([table, ends]).assign(reward=0)


def sepsis(horizon):
    """A policy's value is the chance of being discharged alive within so many steps."""
    return jp.from_table(table, horizon, arrays["d_0"][: SURVIVED + 1], terminal_rewards={SURVIVED: 1})


def on_admissible(chances):
    """The package gives any other action the mean row of the admissible ones, so it acts as one of those at random."""
    spare = np.where(allowed, 0, chances).sum(1, keepdims=True)
    return pd.DataFrame(allowed * (chances + spare / allowed.sum(1, keepdims=True))).rename_axis(index="state")


endless = sepsis(NO_LIMIT)
policies = {"clinicians": on_admissible(arrays["expert_policy"][:DIED]), "optimal": jp.solve(endless).policy[0]}
published = {"random": 0.78, "clinicians": 0.78, "optimal": 0.88}
for name, policy in ({"random": on_admissible(np.full(allowed.shape, 1 / 25))} | policies).items():
    print(f"{name}: survival {jp.evaluate(endless, policy):.4f}, published {published[name]}")

mdp = sepsis(HORIZON)
truths = {name: float(jp.evaluate(mdp, policy)) for name, policy in policies.items()}
print(f"Within {HORIZON} steps:", {name: round(value, 4) for name, value in truths.items()})


def treated(patients, rng):
    """The steps of patients under the clinicians' policy."""

    def draw(rows):
        totals = rows.cumsum(1)
        return (totals < rng.random((len(rows), 1)) * totals[:, -1:]).sum(1)

    chances, successors, p = (np.asarray(x) for x in (policies["clinicians"], mdp.successors, mdp.probabilities))
    patient, state, steps = np.arange(patients), rng.choice(len(arrays["d_0"]), patients, p=arrays["d_0"]), []
    while len(patient):
        action = draw(chances[state])
        after = successors[state, action, draw(p[state, action])]
        steps.append(pd.DataFrame({"patient": patient, "state": state, "action": action, "next_state": after}))
        patient, state = patient[after < DIED], after[after < DIED]
    return pd.concat(steps, ignore_index=True).assign(reward=0)


log = treated(PATIENTS[-1], np.random.default_rng(0))
# The prior knows the rewards and which moves can happen. Its rows weigh as much as one step.
prior = jp.priors.dirichlet_normal(like=mdp, known_support=True, std=0)
posteriors = {count: prior.update(log[log.patient < count]) for count in PATIENTS}
drawn = join("patients", {count: jp.posterior_values(x, policies, DRAWS) for count, x in posteriors.items()})
interval = jp.credible_interval(drawn.value)
show(f"Survival within {HORIZON} steps", interval)
print("\nThe prior's mean MDP:", {name: round(float(jp.evaluate(prior.mean(), x)), 4) for name, x in policies.items()})
for count, posterior in posteriors.items():
    visits = np.asarray(posterior.rewards.visits)[np.arange(DIED), policies["optimal"][:DIED]]
    print(f"{count} patients: the optimal action has fewer than 10 steps in {(visits < 10).mean():.0%} of states")

figure, axes = panels(1, 2)
for name, ax, colour in zip(policies, axes, jp.analysis.COLOURS, strict=False):
    own = interval.sel(policy=name)
    errors = own.estimate - own.low, own.high - own.estimate
    ax.errorbar(PATIENTS, own.estimate, errors, fmt="o", color=colour, capsize=4, label="mean, 95% credible interval")
    ax.axhline(truths[name], color="black", linestyle="--", label="true value")
    ax.set(title=f"Policy: {name}", xscale="log", xlabel="patients logged under the clinicians' policy")
    ax.set(ylabel=f"survival within {HORIZON} steps", ylim=(interval.low.min() - 0.02, max(truths.values()) + 0.02))
    ax.legend(frameon=False, loc="lower right")
lab.save(figure)
