"""Compiled loops: what a careful researcher writes today instead of using jaxpsrl.

Each function plays `runs` independent learners and returns cumulative exact regret,
shape (runs, episodes). They share no code with jaxpsrl, so they are both the speed
baseline and an independent check of its regret curves. Every episode starts in state 0.
"""

import numba
import numpy as np

kernel = numba.njit(fastmath=True, nogil=True, error_model="numpy")


@kernel
def backup(by_next, reward, value, q):
    """q = reward + P value, with P stored (next state, state * A + action) so that it vectorises."""
    for i in range(q.size):
        q[i] = reward[i]
    for j in range(value.size):
        v = value[j]
        for i in range(q.size):
            q[i] += by_next[j, i] * v


@kernel
def greedy(rng, q, actions, value, policy):
    """Row maxima of q and their actions, ties broken uniformly."""
    for s in range(value.size):
        best, ties = 0, 1
        for a in range(1, actions):
            if q[s * actions + a] > q[s * actions + best]:
                best, ties = a, 1
            elif q[s * actions + a] == q[s * actions + best]:
                ties += 1
                if rng.random() * ties < 1:
                    best = a
        policy[s] = best
        value[s] = q[s * actions + best]


@kernel
def plan(rng, by_next, reward, policy, value, q):
    value[:] = 0
    for h in range(policy.shape[0] - 1, -1, -1):
        backup(by_next, reward, value, q)
        greedy(rng, q, q.size // value.size, value, policy[h])
    return value[0]


@kernel
def evaluate(transitions, reward, policy, value, scratch):
    states = value.size
    actions = reward.size // states
    value[:] = 0
    for h in range(policy.shape[0] - 1, -1, -1):
        for s in range(states):
            i = s * actions + policy[h, s]
            total = reward[i]
            for j in range(states):
                total += transitions[i, j] * value[j]
            scratch[s] = total
        for s in range(states):
            value[s] = scratch[s]
    return value[0]


@kernel
def play(rng, transitions, reward, noise, policy, moves, visits, earned, see_last):
    horizon, states = policy.shape
    actions = reward.size // states
    s = 0
    for h in range(horizon):
        i = s * actions + policy[h, s]
        u, s, mass = rng.random(), 0, transitions[i, 0]
        while mass <= u and s < states - 1:
            s += 1
            mass += transitions[i, s]
        visits[i] += 1
        earned[i] += reward[i] + noise[i] * rng.standard_normal()
        if see_last or h < horizon - 1:
            moves[i, s] += 1


@kernel
def draw(rng, concentration, moves, visits, earned, by_next, reward, row):
    """One MDP from the posterior: Dirichlet rows, N(0, 1) mean rewards seen through unit noise."""
    for i in range(reward.size):
        total = 0.0
        for j in range(row.size):
            row[j] = rng.standard_gamma(concentration + moves[i, j])
            total += row[j]
        for j in range(row.size):
            by_next[j, i] = row[j] / total
        precision = 1.0 + visits[i]
        reward[i] = earned[i] / precision + rng.standard_normal() / np.sqrt(precision)


@kernel
def optimistic_plan(rng, step, scale, moves, visits, earned, policy, value, q, empirical):
    """Extended value iteration over the UCRL2 sets, delta 0.05, as docs/agents.md defines them."""
    pairs, states = moves.shape
    actions = pairs // states
    top = np.empty(pairs, np.float32)
    shift = np.empty(pairs, np.float32)
    left = np.empty(pairs, np.float32)
    log_reward = 3.5 * np.log(2 * states * actions * step / 0.05)
    log_move = 14 * states * np.log(2 * actions * step / 0.05)
    for i in range(pairs):
        n = max(visits[i], 1.0)
        top[i] = min(1.0, earned[i] / n + scale * np.sqrt(log_reward / n)) if visits[i] else 1.0
        shift[i] = min(1.0, 0.5 * scale * np.sqrt(log_move / n)) if visits[i] else 1.0
        for j in range(states):
            empirical[j, i] = moves[i, j] / n
    value[:] = 0
    order = np.arange(states)
    for h in range(policy.shape[0] - 1, -1, -1):
        for k in range(1, states):  # insertion sort: the order barely changes between stages
            j, m = order[k], k
            while m > 0 and value[order[m - 1]] > value[j]:
                order[m] = order[m - 1]
                m -= 1
            order[m] = j
        best = value[order[-1]]
        for i in range(pairs):
            q[i] = top[i] + best
            left[i] = shift[i]
        for j in order:  # the worst next states lose their mass to the best one
            loss = best - value[j]
            for i in range(pairs):
                taken = min(left[i], empirical[j, i])
                left[i] -= taken
                q[i] -= (empirical[j, i] - taken) * loss
        greedy(rng, q, actions, value, policy[h])


@kernel
def learn(rng, transitions, reward, noise, horizon, runs, episodes, concentration, scale, from_prior, see_last):
    """PSRL where scale is 0, else UCRL2. With from_prior, each run draws its true MDP from PSRL's prior."""
    pairs, states = transitions.shape
    transitions, reward = transitions.copy(), reward.copy()
    regret = np.empty((runs, episodes))
    by_next, sampled = np.empty((states, pairs), np.float32), np.empty(pairs, np.float32)
    value, q = np.empty(states, np.float32), np.empty(pairs, np.float32)
    policy, row = np.empty((horizon, states), np.int32), np.empty(states)
    for run in range(runs):
        moves, visits, earned = np.zeros((pairs, states)), np.zeros(pairs), np.zeros(pairs)
        if from_prior:
            draw(rng, concentration, moves, visits, earned, by_next, reward, row)
            transitions[:] = by_next.T
        by_next[:] = transitions.T
        optimum, total = plan(rng, by_next, reward, policy, value, q), 0.0
        for k in range(episodes):
            if scale == 0:
                draw(rng, concentration, moves, visits, earned, by_next, sampled, row)
                plan(rng, by_next, sampled, policy, value, q)
            else:
                optimistic_plan(rng, k * horizon + 1, scale, moves, visits, earned, policy, value, q, by_next)
            total += optimum - evaluate(transitions, reward, policy, value, q)
            regret[run, k] = total
            play(rng, transitions, reward, noise, policy, moves, visits, earned, see_last)
    return regret


@kernel
def thompson(rng, means, runs, steps):
    """Thompson sampling on a Bernoulli bandit from Beta(1, 1) priors."""
    regret = np.empty((runs, steps))
    optimum = means.max()
    for run in range(runs):
        wins, losses, total = np.ones(means.size), np.ones(means.size), 0.0
        for t in range(steps):
            arm, best = 0, -1.0
            for a in range(means.size):
                sample = rng.beta(wins[a], losses[a])
                if sample > best:
                    arm, best = a, sample
            if rng.random() < means[arm]:
                wins[arm] += 1
            else:
                losses[arm] += 1
            total += optimum - means[arm]
            regret[run, t] = total
    return regret
