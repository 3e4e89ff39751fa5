"""Each agent's plan after one fixed history, against a plain NumPy statement of its formula."""

import functools
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from reference import assert_same_mean, best_in_intervals, best_in_kl_ball, best_in_l1_ball, random_model
from scipy import optimize, special

import jaxpsrl as jp
from jaxpsrl import agents

S, A, H, EPISODES = 3, 2, 3, 12
LOW, SCALE = -2.0, 4.0
DRAWS = 6000
KEY = jax.random.key(0)
STAGED = pytest.mark.parametrize("staged", [False, True], ids=["stationary", "stage-dependent"])


@functools.cache
def history(staged):
    """A log in which one pair is never tried, and its statistics on the unit scale, by stage."""
    rng = np.random.default_rng(0)
    p, r = random_model(0, S, A, (H,) * staged)
    mdp = jp.make_mdp(p, LOW + SCALE * r, H, [0.5, 0.3, 0.2], reward_std=SCALE, reward_range=(LOW, LOW + SCALE))
    states, actions, after = (rng.integers(n, size=(EPISODES, H)) for n in (S, A, S))
    actions[states == 2] = 0
    unit, stage = rng.random((EPISODES, H)) ** 3, np.indices(states.shape)[1] * staged
    moves, total = np.zeros((H, S, A, S)), np.zeros((H, S, A))
    np.add.at(moves, (stage, states, actions, after), 1)
    np.add.at(total, (stage, states, actions), unit)

    def at(h):
        counts, earned = moves[h * staged], total[h * staged]
        n = counts.sum(-1)
        some = np.maximum(n, 1)
        empirical = {"counts": counts, "n": n, "some": some, "r": earned / some, "p": counts / some[..., None]}
        alpha = counts + 1 / S
        return SimpleNamespace(**empirical, alpha=alpha, m=earned / (n + 1), mean=alpha / (n + 1)[..., None])

    log = jp.Trajectory(states, actions, LOW + SCALE * unit, after)
    return SimpleNamespace(mdp=mdp, log=log, unit=unit, at=at, staged=staged)


def learned(agent, staged):
    seen = history(staged)
    return agents.WarmStart(agent, seen.log).init(agents.Task.of(seen.mdp, 100))


def induct(backup, seen, value=lambda q: q.max(-1), shape=()):
    """Q on the unit scale, (..., H, S, A), and the first value on the problem's. `shape` is a batch of random plans."""
    v, qs = np.zeros((*shape, S)), []
    for h in reversed(range(H)):
        qs.insert(0, backup(seen.at(h), v, h))
        v = value(qs[0])
    return np.stack(qs, -3), H * LOW + SCALE * v @ np.float64(seen.mdp.initial)


def each_pair(solver, v, d, *tables):
    return np.array(
        [[solver(v, *(x[s, a] for x in tables)) if d.n[s, a] else v.max() for a in range(A)] for s in range(S)]
    )


T = EPISODES * H + 1


def ucrl2_rewards(d, scale, delta):
    return np.where(d.n, np.minimum(1, d.r + scale * np.sqrt(3.5 * np.log(2 * S * A * T / delta) / d.some)), 1)


def ucrl2(d, v, h, scale=0.05, delta=0.1):
    radius = scale * np.sqrt(14 * S * np.log(2 * A * T / delta) / d.some)
    return ucrl2_rewards(d, scale, delta) + each_pair(best_in_l1_ball, v, d, d.p, radius)


def kl_ucrl(d, v, h, scale=0.2, delta=0.1):
    b = np.log(2 * np.e * S**2 * A * np.log(T) / delta)
    radius = scale**2 * S * (b + (1 + 1 / (b + 1 / np.log(T))) * np.log(b + 1 / np.log(T))) / d.some
    bonus = scale * np.sqrt(np.log(4 * S * A * np.log(T) / delta) / (1.99 * d.some))
    return np.where(d.n, np.minimum(1, d.r + bonus), 1) + each_pair(best_in_kl_ball, v, d, d.p, radius)


def bolt(d, v, h, imagined=2 * H):
    return ((d.n + 1) * d.m + d.alpha @ v + imagined * (1 + v.max())) / (d.n + 1 + imagined)


def ucfh(d, v, h, scale=0.03, delta=0.1, epsilon=0.2):
    updates = S * A * np.log2(S * H / (epsilon / (4 * S * H)))
    share = np.log(12 * updates * S / delta) / np.maximum(d.n - 1, 1)[..., None]
    width = scale * (np.sqrt(2 * d.p * (1 - d.p) * share) + 7 * share / 3)
    bonus = scale * np.sqrt(4 * np.log(2 * S * A * (EPISODES + 2) / delta) / d.some)
    return d.r + bonus + each_pair(best_in_intervals, v, d, np.clip(d.p - width, 0, 1), np.clip(d.p + width, 0, 1))


def ucbvi(d, v, h, bernstein=False, scale=0.3):
    variance = np.maximum(0, d.p @ v**2 - (d.p @ v) ** 2)
    bonus = np.sqrt(variance / d.some) + (H - h) / d.some if bernstein else (H - h) / (2 * np.sqrt(d.some))
    return np.where(d.n, np.minimum(H - h, d.r + d.p @ v + np.minimum(H - h, scale * bonus)), H - h)


def own_sets(seen):
    return agents.L1Ball(seen.rewards + 1 / (seen.visits + 1), seen.transitions, 0.5 / (seen.visits + 1))


def own(d, v, h):
    return d.r + 1 / (d.n + 1) + each_pair(best_in_l1_ball, v, d, d.p, 0.5 / (d.n + 1))


class Capped:
    """Sets of a user's own, which need the values themselves and not only their differences."""

    def __init__(self, seen):
        self.seen = seen

    def maximise(self, values):
        return jax.numpy.minimum(2, self.seen.rewards + 0.5 + self.seen.transitions @ values)


GREEDY_PLANS = {
    "own-class": (agents.OFU(Capped), lambda d, v, h: np.minimum(2, d.r + 0.5 + d.p @ v)),
    "ucrl2": (agents.UCRL2(0.1, 0.05), ucrl2),
    "kl-ucrl": (agents.KLUCRL(0.1, 0.2), kl_ucrl),
    "ucfh": (agents.UCFH(0.1, 0.03, 0.2), ucfh),
    "own-sets": (agents.OFU(own_sets), own),
    "ucrl2-as-sets": (agents.OFU(agents.UCRL2(0.1, 0.05).confidence_sets), ucrl2),
    "hoeffding": (agents.UCBVI(scale=0.3), ucbvi),
    "bernstein": (agents.UCBVI("bernstein", 0.3), functools.partial(ucbvi, bernstein=True)),
    "beb": (agents.BEB(scale=0.5), lambda d, v, h: d.m + 1.25 / (1 + d.alpha.sum(-1)) + d.mean @ v),
    "bolt": (agents.BOLT(scale=2), bolt),
    "greedy": (agents.Greedy(), lambda d, v, h: d.m + d.mean @ v),
}


def assert_greedy(plan, q, value):
    actions = plan.policy if plan.policy.ndim == 2 else plan.policy.argmax(-1)
    np.testing.assert_allclose(np.take_along_axis(q, np.asarray(actions)[..., None], -1)[..., 0], q.max(-1), atol=1e-4)
    assert plan.value == pytest.approx(float(value), abs=2e-4)


@STAGED
@pytest.mark.parametrize("name", GREEDY_PLANS)
def test_greedy_plans(name, staged):
    agent, backup = GREEDY_PLANS[name]
    assert_greedy(jp.compiled(agent.plan)(learned(agent, staged), KEY), *induct(backup, history(staged)))


def test_optimistic_q_learning():
    seen, agent = history(False), agents.OptimisticQLearning(scale=0.1)
    most = np.arange(H, -1, -1.0)
    q, n = np.tile(most[:, None, None], (1, S, A)), np.zeros((H, S, A))
    for k, h in np.ndindex(EPISODES, H):
        pair = h, seen.log.states[k, h], seen.log.actions[k, h]
        n[pair] += 1
        future = min(most[h + 1], q[h + 1, seen.log.next_states[k, h]].max())
        bonus = min(most[h], 0.1 / np.sqrt(n[pair]) + most[h] / n[pair])
        q[pair] += (H + 1) / (H + n[pair]) * (seen.unit[k, h] + future + bonus - q[pair])
    state = learned(agent, False)
    np.testing.assert_allclose(state.q, q[:H], rtol=1e-5)
    assert_greedy(
        jp.compiled(agent.plan)(state, KEY), q[:H], H * LOW + SCALE * np.minimum(H, q[0].max(-1)) @ seen.mdp.initial
    )


def soft_induct(backup, seen, tau):
    return induct(backup, seen, lambda q: tau * special.logsumexp(q / tau, -1))


def assert_soft(plan, backup, seen, tau):
    q, value = soft_induct(backup, seen, tau)
    np.testing.assert_allclose(plan.policy, special.softmax(q / tau, -1), atol=1e-5)
    assert plan.value == pytest.approx(value, abs=1e-4)


@STAGED
def test_soft_q_learning(staged):
    agent = agents.SoftQLearning(temperature=0.2)
    assert_soft(
        jp.compiled(agent.plan)(learned(agent, staged), KEY), lambda d, v, h: d.m + d.mean @ v, history(staged), 0.2
    )


def assert_k_learning(agent, state, backup, seen):
    """The backup takes the temperature first."""

    def bound(log_tau):
        return soft_induct(functools.partial(backup, np.exp(log_tau)), seen, np.exp(log_tau))[1]

    best = optimize.minimize_scalar(bound, bounds=(-8, 5), options={"xatol": 1e-9}).x
    assert -7 < best < 4
    tau = float(agent.temperature) * np.exp(best)
    assert_soft(jp.compiled(agent.plan)(state, KEY), functools.partial(backup, tau), seen, tau)


@STAGED
@pytest.mark.parametrize("temperature", [1, 0.5])
def test_k_learning(staged, temperature):
    agent = agents.KLearning(scale=2, temperature=temperature)

    def backup(tau, d, v, h):
        return d.m + d.mean @ v + 2 * (1 + (H - 1 - h) ** 2) / (2 * tau * d.some)

    assert_k_learning(agent, learned(agent, staged), backup, history(staged))


@STAGED
def test_k_learning_on_a_mixture(staged):
    seen, weights = history(staged), np.full(12, 1 / 12)
    models = [random_model(seed, S, A, (H,) * staged) for seed in range(12)]
    agent = agents.KLearning(jp.priors.mixture([jp.make_mdp(p, LOW + SCALE * r, H) for p, r in models], weights))

    def backup(tau, d, v, h):
        q = np.array([(r + p @ v)[h if staged else ...] for p, r in models])
        return tau * special.logsumexp(q / tau, 0, weights[:, None, None])

    assert_k_learning(agent, agent.init(agents.Task.of(seen.mdp, 1)), backup, seen)


def by_episode(draw, seen):
    """A draw for each stage, which is the same one if the problem is stationary."""
    return [draw(seen.at(h)) for h in range(H)] if seen.staged else [draw(seen.at(0))] * H


def product(p, v):
    return np.einsum("...saj,...j->...sa", p, v)


def posterior_draws(rng, d, alpha, shape):
    rows = rng.gamma(alpha, size=(*shape, *alpha.shape))
    return rng.normal(d.m, (d.n + 1) ** -0.5, (*shape, S, A)), rows / rows.sum(-1, keepdims=True)


def psrl(rng, seen):
    models = by_episode(lambda d: posterior_draws(rng, d, d.alpha, (DRAWS,)), seen)
    return lambda d, v, h: models[h][0] + product(models[h][1], v)


def gaussian_psrl(rng, seen):
    z = by_episode(lambda d: 0.7 * rng.normal(size=(2, DRAWS, S, A)) / np.sqrt(d.n + 1), seen)
    return lambda d, v, h: d.m + product(d.mean, v) + z[h][0] + (H - 1 - h) * z[h][1]


def rlsvi(rng, seen):
    def backup(d, v, h):
        return d.m + product(d.mean, v) + rng.normal(0, 0.7 / np.sqrt(d.n + 1) + (H - h) / (d.n + 1), (DRAWS, S, A))

    return backup


def pseudo_state(rng, seen, samples, summarise):
    models = by_episode(lambda d: posterior_draws(rng, d, np.dstack([d.counts, 2 + 0 * d.n]), (samples, DRAWS)), seen)
    return lambda d, v, h: summarise(models[h][0] + product(models[h][1], np.c_[v, np.full(DRAWS, H - h - 1)]))


RANDOM_PLANS = {
    "psrl": (agents.PSRL(), psrl, np.inf),
    "gaussian-psrl": (agents.GaussianPSRL(scale=0.7), gaussian_psrl, np.inf),
    "rlsvi": (agents.RLSVI(scale=0.7), rlsvi, H),
    "opsrl": (
        agents.OptimisticPSRL(None, 3, 2),
        functools.partial(pseudo_state, samples=3, summarise=lambda q: q.max(0)),
        H,
    ),
    "bayes-ucbvi": (
        agents.BayesUCBVI(None, 5, 2, quantile=0.6),
        functools.partial(pseudo_state, samples=5, summarise=lambda q: np.sort(q, 0)[2]),
        H,
    ),
}


@STAGED
@pytest.mark.parametrize("name", RANDOM_PLANS)
def test_random_plans_have_the_right_distribution(name, staged):
    (agent, make_backup, cap), seen = RANDOM_PLANS[name], history(staged)
    backup = make_backup(np.random.default_rng(1), seen)
    q, values = induct(backup, seen, lambda q: np.minimum(cap, q.max(-1)), (DRAWS,))
    plans = jax.vmap(agent.plan, (None, 0))(learned(agent, staged), jax.random.split(KEY, DRAWS))
    assert_same_mean(plans.policy, q.argmax(-1))
    assert_same_mean(plans.value, values)
    assert_same_mean((plans.value - values.mean()) ** 2, (values - values.mean()) ** 2)


@pytest.mark.parametrize("agent", [agents.UCRL2(0.2), agents.KLUCRL(0.2), agents.UCFH(0.2)], ids=repr)
def test_confidence_sets_hold_the_truth_throughout_with_probability_one_less_delta(agent):
    p, r = random_model(3, S, A)
    mdp = jp.make_mdp(p, r, H, bernoulli=True)

    def coverage(agent):
        held = True
        for episodes in 1, 3, 10, 30, 100, 300:
            states = jp.simulate(agent, mdp, episodes=episodes, runs=300, keep="agent_state").agent_state
            sets = jax.tree.map(np.asarray, jax.vmap(agent.confidence_sets)(states))
            if isinstance(sets, agents.Intervals):
                inside = ((sets.low <= p) & (p <= sets.high)).all(-1)
            else:
                gaps = abs(sets.centre - p) if isinstance(sets, agents.L1Ball) else special.rel_entr(sets.centre, p)
                inside = gaps.sum(-1) <= sets.radius
            held &= (inside & (sets.rewards >= r)).all((1, 2))
        return held.mean()

    assert coverage(agent) >= 0.8 > coverage(type(agent)(0.2, scale=0.02))
