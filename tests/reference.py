"""Plain float64 NumPy statements of what the package computes, and statistical assertions."""

import itertools

import numpy as np
from scipy import optimize, special


def random_model(seed, states, actions, stages=(), successors=None):
    rng = np.random.default_rng(seed)
    p = rng.dirichlet(np.ones(states), (*stages, states, actions))
    if successors:
        p *= rng.permuted(np.broadcast_to(np.arange(states) < successors, p.shape), axis=-1)
        p /= p.sum(-1, keepdims=True)
    return p, rng.random((*stages, states, actions))


def induct(p, r, horizon, policy=None):
    """Q and V_0, of the optimal policy or of the given action probabilities."""
    p, r = np.float64(p), np.float64(r)
    p, r = np.broadcast_to(p, (horizon, *p.shape[-3:])), np.broadcast_to(r, (horizon, *r.shape[-2:]))
    q, v = np.zeros(r.shape), np.zeros(p.shape[-1])
    for h in reversed(range(horizon)):
        q[h] = r[h] + p[h] @ v
        v = q[h].max(-1) if policy is None else (q[h] * policy[h]).sum(-1)
    return q, v


def learn(rng, p, r, noise, horizon, episodes, runs, epsilon=None):
    """Total exact regret of PSRL, or of ε-greedy, from the prior Dirichlet(1/S) and N(0, 1), starting in state 0."""
    states, actions = r.shape
    moves = np.zeros((runs, *p.shape))
    earned, run, total = np.zeros((runs, *r.shape)), np.arange(runs), np.zeros(runs)
    best = induct(p, r, horizon)[1][0]
    for _ in range(episodes):
        weights, precision = 1 / states + moves, 1 + moves.sum(-1)
        means = earned / precision
        if epsilon is None:
            weights, means = rng.gamma(weights), rng.normal(means, precision**-0.5)
        model = weights / weights.sum(-1, keepdims=True)
        policy, imagined, true = np.zeros((horizon, *means.shape)), np.zeros((runs, states)), np.zeros((runs, states))
        for h in reversed(range(horizon)):
            q = means + np.einsum("rsaj,rj->rsa", model, imagined)
            imagined = q.max(-1)
            greedy = np.eye(actions)[(q + 1e-9 * rng.random(q.shape)).argmax(-1)]
            policy[h] = greedy + (epsilon or 0) * (1 / actions - greedy)
            true = (policy[h] * (r + np.einsum("saj,rj->rsa", p, true))).sum(-1)
        total += best - true[:, 0]
        s = np.zeros(runs, int)
        for h in range(horizon):
            a = draw(rng, policy[h, run, s])
            after = draw(rng, p[s, a])
            moves[run, s, a, after] += 1
            earned[run, s, a] += rng.normal(r[s, a], noise[s, a])
            s = after
    return total


def draw(rng, probabilities):
    return (probabilities / rng.exponential(size=probabilities.shape)).argmax(-1)


def sparse_posterior(counts, concentration, decay):
    """The probability and the Dirichlet parameters of every support that holds the counts."""
    parts = []
    for support in map(np.array, itertools.product([0, 1], repeat=len(counts))):
        if (size := support.sum()) and support[counts > 0].all():
            evidence = special.gammaln(size * concentration) - special.gammaln(size * concentration + counts.sum())
            prior = -decay * np.log(size) - np.log(special.comb(len(counts), size))
            parts.append((prior + evidence, support * (concentration + counts)))
    return list(zip(special.softmax([log for log, _ in parts]), (alpha for _, alpha in parts), strict=True))


def best_in_intervals(values, low, high):
    return -optimize.linprog(-values, A_eq=[np.ones(len(low))], b_eq=[1], bounds=np.c_[low, high]).fun


def best_in_l1_ball(values, centre, radius):
    """The variables are the row and a bound on each entry's distance from the centre."""
    eye, ones = np.eye(len(centre)), np.ones(len(centre))
    limits = np.block([[eye, -eye], [-eye, -eye], [0 * ones, ones]]), np.r_[centre, -centre, radius]
    return -optimize.linprog(np.r_[-values, 0 * ones], *limits, [np.r_[ones, 0 * ones]], [1]).fun


def best_in_kl_ball(values, centre, radius):
    seen = centre > 0
    constraints = [
        {"type": "eq", "fun": lambda p: p.sum() - 1},
        {"type": "ineq", "fun": lambda p: 1 - centre[seen] @ np.log(centre[seen] / p[seen]) / radius},
    ]
    bounds, options = [(1e-12, 1)] * len(centre), {"ftol": 1e-11, "maxiter": 1000}
    return -optimize.minimize(
        lambda p: -p @ values, centre, bounds=bounds, constraints=constraints, options=options
    ).fun


def assert_mean(samples, expected, error=0.0):
    """The mean over the first axis is within four combined standard errors of the expected one."""
    samples = np.asarray(samples, np.float64)
    limit = 4 * np.sqrt(samples.var(0, ddof=1) / len(samples) + np.square(error))
    gap = abs(samples.mean(0) - np.asarray(expected))
    assert np.all(gap <= limit + 1e-6 * np.abs(expected)), f"mean {samples.mean(0)}, expected {expected} ± {limit}"


def assert_same_mean(samples, others):
    others = np.asarray(others, np.float64)
    assert_mean(samples, others.mean(0), others.std(0, ddof=1) / np.sqrt(len(others)))
