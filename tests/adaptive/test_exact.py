import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import induct, random_model

import jaxpsrl as jp
from jaxpsrl.adaptive import graph

P, R = random_model(0, 2, 2)


def best_over_histories(sizes, episodes, starts, outcomes, history=(), step=0, state=None):
    """Plain recursion, which merges no histories. The functions list what can happen next, with its probability."""
    stage = step % sizes.horizon
    if step == episodes * sizes.horizon:
        return 0

    def then(event, *where):
        return best_over_histories(sizes, episodes, starts, outcomes, (*history, event), *where)

    if state is None:
        return sum(p * then((s,), step, s) for s, p in enumerate(starts(history)) if p > 0)

    def q(action):
        pair = (stage,) * sizes.stage_dependent + (state, action)
        ends = stage == sizes.horizon - 1
        listed = outcomes(history, pair)
        return sum(p * (r + then((pair, j, r), step + 1, None if ends else j)) for j, r, p in listed if p > 0)

    return max(map(q, range(sizes.actions)))


def conjugate_by_histories(prior, episodes, alpha, means=None, wins=None, losses=None):
    def outcomes(history, pair):
        seen = [event[1:] for event in history if event[0] == pair]
        row = np.broadcast_to(alpha, prior.sizes.moves)[pair] + np.bincount(
            [j for j, _ in seen], minlength=prior.states
        )
        won = means is None and (wins + sum(r for _, r in seen)) / (wins + losses + len(seen))
        rewards = [(0, 1 - won), (1, won)] if means is None else [(means[pair], 1)]
        return [(j, r, p * q) for j, p in enumerate(row / row.sum()) for r, q in rewards]

    return best_over_histories(prior.sizes, episodes, lambda _: np.float64(prior.initial), outcomes)


def mixture_by_histories(mdps, weights, episodes):
    tables = [[np.float64(x) for x in (m.initial, m.transitions, m.rewards)] for m in mdps]
    paid = [
        r[..., None] + 0 * p if m.move_rewards is None else np.float64(m.move_rewards)
        for m, (_, p, r) in zip(mdps, tables, strict=True)
    ]

    def chance(i, event):
        if len(event) == 1:
            return tables[i][0][event]
        (pair, j, r), mean = event, paid[i][event[0]][event[1]]
        return tables[i][1][pair][j] * ((mean if r else 1 - mean) if mdps[0].bernoulli else r == mean)

    def predict(history, events):
        posterior = np.array([w * np.prod([chance(i, e) for e in history]) for i, w in enumerate(weights)])
        return [posterior @ [chance(i, e) for i in range(len(mdps))] / posterior.sum() for e in events]

    def outcomes(history, pair):
        rewards = (0, 1) if mdps[0].bernoulli else np.unique([x[pair] for x in paid])
        events = [(pair, j, r) for j in range(mdps[0].states) for r in rewards]
        return [(j, r, p) for (_, j, r), p in zip(events, predict(history, events), strict=True)]

    starts = [(s,) for s in range(mdps[0].states)]
    return best_over_histories(mdps[0].sizes, episodes, lambda history: predict(history, starts), outcomes)


@pytest.mark.parametrize(("rounds", "value"), [(10, 6.0217857), (60, 38.562343246635564), (100, 64.91842065)])
def test_two_arms_match_the_published_values(rounds, value):
    best = jp.bayes_optimal(jp.priors.beta_bernoulli(2), episodes=rounds)
    assert best.value == pytest.approx(value, rel=1e-8)
    assert best.regret == pytest.approx(rounds * 2 / 3 - value, rel=1e-7)
    assert best.regret_stderr == 0


@pytest.mark.parametrize(("p_plus", "rounds"), [(0.5, 2), (0.5, 4), (0.1, 26), (0.1, 28), (0.01, 1000), (0, 5), (1, 5)])
def test_the_informative_arm_is_tried_exactly_when_it_pays(p_plus, rounds):
    best = jp.bayes_optimal(jp.envs.plus_minus_bandit(5, p_plus), episodes=rounds)
    assert best.regret == pytest.approx(min(3 * (1 - p_plus), p_plus * rounds), rel=1e-6, abs=1e-12)
    assert (best.q[0].argmax() == 1) == (p_plus * rounds > 3 * (1 - p_plus))


@pytest.mark.parametrize(
    ("horizon", "episodes", "options"),
    [
        (5, 1, {}),
        (2, 2, {"initial": [0.25, 0.75]}),
        (2, 2, {"stage_dependent": True, "initial": 1}),
        (3, 2, {"concentration": [[[1, 0], [0.5, 2]], [[0, 3], [0.25, 0.25]]]}),
    ],
)
def test_dirichlet_mdps_match_the_enumeration_of_histories(horizon, episodes, options):
    prior = jp.priors.dirichlet_normal(2, 2, horizon, mean=R, std=0, **options)
    means = np.broadcast_to(np.float64(np.float32(R)), prior.sizes.pairs)
    expected = conjugate_by_histories(prior, episodes, options.get("concentration", 0.5), means)
    assert jp.bayes_optimal(prior, episodes=episodes).value == pytest.approx(expected, rel=1e-12)


def test_unknown_rewards_and_small_blocks_match_the_enumeration_of_histories(monkeypatch):
    monkeypatch.setattr(graph, "BLOCK_WORDS", 500)
    prior = jp.priors.dirichlet_beta(2, 2, 2, alpha=0.5, beta=2)
    expected = conjugate_by_histories(prior, 2, 0.5, wins=0.5, losses=2)
    assert jp.bayes_optimal(prior, episodes=2).value == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("kind", ["bernoulli", "noise-free", "by move", "starts", "staged"])
def test_mixtures_match_the_enumeration_of_histories(kind):
    def member(seed):
        p, r = random_model(seed, 2, 2, stages=(2,) * (kind == "staged"), successors=1 + seed % 2)
        rewards = {"bernoulli": r, "by move": (p > 0.5) + 0.0}.get(kind, r.round())
        initial = [0.25 * seed, 1 - 0.25 * seed] if kind == "starts" else 0
        return jp.make_mdp(p, rewards, 2, initial, bernoulli=kind == "bernoulli")

    mdps, weights = [member(seed) for seed in range(4)], [0.125, 0.25, 0.125, 0.5]
    best = jp.bayes_optimal(jp.priors.mixture(mdps, weights), episodes=2)
    assert best.value == pytest.approx(mixture_by_histories(mdps, weights, 2), rel=1e-6)
    optima = [induct(m.transitions, m.rewards, 2)[1] @ m.initial for m in mdps]
    assert best.value + best.regret == pytest.approx(2 * np.dot(weights, optima), rel=1e-6)


def test_a_posterior_is_solved_from_what_it_has_seen():
    seen = jp.priors.beta_bernoulli(2).update(jp.Trajectory([0, 0, 0], [0, 1, 1], [1, 0, 0], [0, 0, 0]))
    told = jp.priors.beta_bernoulli(2, [2, 1], [1, 3])
    ours, theirs = (jp.bayes_optimal(prior, episodes=12) for prior in (seen, told))
    assert (ours.value, ours.regret) == (theirs.value, theirs.regret)


def test_the_least_regret_of_a_dirichlet_mdp_has_a_standard_error():
    # The better of two actions reaches the paying state with the greater of two uniform chances.
    alpha = np.broadcast_to([1, 0], (2, 2, 2, 2)).copy()
    alpha[0, 0] = 1
    prior = jp.priors.dirichlet_normal(2, 2, 2, concentration=alpha, mean=[[0], [1]], std=0, stage_dependent=True)
    best = jp.bayes_optimal(prior, episodes=10)
    assert 0 < best.regret_stderr < 3e-3
    assert best.value == pytest.approx(6.0217857)
    assert best.regret == pytest.approx(20 / 3 - 6.0217857, abs=4 * best.regret_stderr)


@given(st.lists(st.tuples(*[st.floats(0.01, 1e4)] * 2), min_size=3, max_size=3), st.integers(1, 6))
def test_learning_is_worth_more_than_the_best_mean_and_less_than_knowing(arms, rounds):
    alpha, beta = np.transpose(arms)
    best = jp.bayes_optimal(jp.priors.beta_bernoulli(3, alpha, beta), episodes=rounds)
    assert best.value >= rounds * (alpha / (alpha + beta)).max() * (1 - 1e-6)
    assert best.regret >= -1e-9
    assert best.q.max() == best.value


def test_known_noisy_rewards_tell_nothing():
    mdps = [
        jp.make_mdp(random_model(seed, 2, 2)[0], R, 3, reward_std=std)
        for std, seed in itertools.product((0, 1), (1, 2))
    ]
    quiet, noisy = (jp.bayes_optimal(jp.priors.mixture(pair), episodes=2).value for pair in (mdps[:2], mdps[2:]))
    assert quiet == noisy


@pytest.mark.parametrize(
    ("prior", "episodes", "message"),
    [
        (jp.priors.beta_bernoulli(10), 1000, r"about 4.96e\+41 states.* GiB"),  # C(1019, 20)
        (jp.priors.beta_bernoulli(2), 10**9, "at most 100,000 steps"),
        (jp.priors.dirichlet_normal(300, 5, 10, std=0), 100, "states.* GiB"),
        (jp.priors.dirichlet_beta(3, 2, 5), 4, "states.* GiB"),
        (jp.priors.dirichlet_normal(2, 2, 2), 1, "known ones"),
        (jp.priors.sparse_dirichlet_normal(2, 2, 2, std=0), 1, "dense"),
        (jp.priors.mixture([jp.envs.gaussian_bandit([0, x]) for x in (1, 2)]), 1, "noisy reward"),
    ],
)
def test_what_cannot_be_solved_is_refused_with_a_pointer(prior, episodes, message):
    with pytest.raises(ValueError, match=f"{message}.*BAMCP"):
        jp.bayes_optimal(prior, episodes=episodes)


def test_an_mdp_is_not_a_prior():
    with pytest.raises(TypeError, match=r"jp\.solve"):
        jp.bayes_optimal(jp.envs.chain(3), episodes=2)
