"""`bayes_regret` and `regret_gradient` against closed forms and reference values, and how they compose with JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import jaxpsrl as jp
from jaxpsrl import agents, priors
from jaxpsrl.random._scores import digamma

KEY = jax.random.key(0)
BANDIT = jp.envs.gaussian_bandit([1.0, 0.0])
TRUTH = priors.dirichlet_normal(3, 2, 3)
START = agents.PSRL(priors.dirichlet_normal(3, 2, 3, concentration=0.5))


def thompson(mean=(0.0, 0.0), std=(1.0, 1.0), noise_std=1.0):
    return agents.PSRL(
        priors.dirichlet_normal(1, 2, 1, mean=jnp.array([mean]), std=jnp.array([std]), noise_std=noise_std)
    )


def one_step(agent, key=KEY, **options):
    return jp.regret_gradient(key, agent, BANDIT, episodes=1, runs=2**18, by=["mean", "std"], **options)


def close(found, name, expected):
    return (abs(found.gradient[name] - np.array(expected)) <= 4 * found.stderr[name]).all()


@given(st.floats(-1, 1), st.floats(0.5, 2), st.floats(0.5, 2))
def test_one_step_of_thompson_sampling_has_the_closed_form(lead, first, second):
    # The worse arm costs 1, and is drawn higher with probability Φ(lead / spread).
    spread = np.hypot(first, second)
    density = stats.norm.pdf(lead / spread) / spread
    found = one_step(thompson((0, lead), (first, second)))
    assert abs(found.value - stats.norm.cdf(lead / spread)) < 4 * found.value_stderr
    assert close(found, "mean", [[-density, density]])
    assert close(found, "std", -density * lead / spread**2 * np.array([[first, second]]))
    assert (4 * found.stderr["mean"] < 0.03 * density).all()


def test_the_gradient_problem_matches_its_reference_and_simulate():
    found = jp.regret_gradient(KEY, START, TRUTH, episodes=6, runs=2**19)
    assert abs(found.value - 6.576) < 4 * np.hypot(found.value_stderr, 0.006)
    # Finite differences from separate NumPy code, by the logarithm of all but the mean.
    for name, unit, expected, error in [
        ("concentration", 0.5, -0.010, 0.011),
        ("mean", 1, 0.114, 0.008),
        ("std", 1, -0.055, 0.007),
        ("noise_std", 1, 1.757, 0.008),
    ]:
        assert abs(unit * found.gradient[name] - expected) < 4 * np.hypot(unit * found.stderr[name], error)
    assert 4 * found.stderr["noise_std"] < 0.05 * 1.757

    few = jp.regret_gradient(jax.random.key(7), START, TRUTH, episodes=6, runs=1000)  # not a whole number of chunks
    same = jp.mean_interval(jp.simulate(START, TRUTH, episodes=6, runs=1000, seed=7).regret.sel(episode=6))
    assert (few.value, few.value_stderr) == pytest.approx((float(same.estimate), float(same.stderr)), rel=2e-3)


def test_standard_errors_match_the_spread_between_keys():
    found = [jp.regret_gradient(key, START, TRUTH, episodes=6) for key in jax.random.split(KEY, 128)]
    for name in found[0].gradient:
        spread = np.std([x.gradient[name] for x in found], ddof=1)
        assert spread / np.mean([x.stderr[name] for x in found]) == pytest.approx(1, abs=4 / np.sqrt(2 * 127))


def test_tiny_concentrations_give_the_closed_form_and_integration_lowers_the_noise():
    # Action 0 is worth 0.5 in all. Action 1 is worth 0.25 + 0.5 p, where p, truly 1, is believed to be Beta(a, b).
    a, b, rewards = 1e-3, 3e-3, [[0.25, 0], [0.75, 0.75]]
    moves = np.array([[[1, 0], [0, 1]], [[1, 0], [1, 0]]], float)
    concentration = moves.copy()
    concentration[0, 1] = b, a
    agent = agents.PSRL(priors.dirichlet_normal(2, 2, 2, concentration=concentration, mean=rewards, std=0))

    def regret(a, b):
        return 0.25 * special.betainc(a, b, 0.5)

    expected = (regret(a, b + 1e-7) - regret(a, b - 1e-7)) / 2e-7, (regret(a + 1e-7, b) - regret(a - 1e-7, b)) / 2e-7
    errors = []
    for options in {}, {"reductions": "baseline"}:
        found = jp.regret_gradient(
            KEY, agent, jp.make_mdp(moves, rewards, 2), episodes=1, runs=2**19, by="concentration", **options
        )
        gradient, error = found.gradient["concentration"], found.stderr["concentration"][0, 1]
        assert (abs(gradient[0, 1] - np.array(expected)) < 4 * error).all()
        assert (4 * error < 0.1 * np.abs(expected)).all()
        assert (gradient[concentration == 0] == 0).all()
        errors.append(error)
    assert (errors[0] < 0.85 * errors[1]).all()


def test_digamma_is_accurate_at_every_scale():
    x = np.geomspace(1e-30, 1e15, 2000, dtype=np.float32)
    np.testing.assert_allclose(digamma(jnp.asarray(x)), special.digamma(np.float64(x)), rtol=1e-6, atol=2e-6)


def regret_of(agent, key=KEY):
    return jp.bayes_regret(key, agent, BANDIT, episodes=1, runs=2**18)


def test_grad_reaches_a_network_under_jit_and_vmap():
    features, weights = jnp.array([[1.0, 2.0], [-1.0, 0.5]]), jnp.array([[0.1, 0.2], [0.5, -0.3]])

    def network(w):
        return jnp.tanh(features @ w), jax.nn.softplus(features @ w)

    def exact(w):
        mean, std = network(w)
        return jax.scipy.stats.norm.cdf((mean[1] - mean[0]) / jnp.linalg.norm(std))

    def regret(w, key):
        return regret_of(thompson(*network(w)), key)

    found = jax.jit(jax.vmap(jax.grad(regret)))(weights, jax.random.split(KEY))
    np.testing.assert_allclose(found, jax.vmap(jax.grad(exact))(weights), atol=0.005)  # four standard errors
    assert abs(found).max() > 0.3


def test_every_way_to_differentiate_gives_one_estimate():
    agent, mean = thompson((0, 0.5)), jnp.array([0, 0.5])
    found = one_step(agent)

    def regret(mean, std, key=KEY):
        return regret_of(thompson(mean, std), key)

    value, (by_mean, _) = jax.value_and_grad(regret, (0, 1))(mean, jnp.ones(2), jax.random.PRNGKey(0))
    forward = jax.jvp(regret, (mean, jnp.ones(2)), (jnp.array([0.0, 1.0]), jnp.zeros(2)))[1]
    tree = jax.grad(regret_of, allow_int=True)(agent).prior
    assert value == found.value == pytest.approx(float(regret_of(agent)), rel=1e-4)
    for estimate in by_mean[1], forward, tree.rewards.mean[0, 1]:
        assert estimate == pytest.approx(float(found.gradient["mean"][0, 1]), rel=1e-3)
    assert not tree.initial.any()
    assert one_step(agent, jax.random.key(0, impl="rbg")).value == pytest.approx(float(value), abs=4e-3)


def test_a_run_is_left_out_of_its_own_baseline():
    """With 8 runs, a baseline that included it would shrink the gradient by an eighth."""

    def gradient(key):
        return jp.regret_gradient(key, thompson(), jp.stack([BANDIT] * 2), episodes=1, runs=3, by="mean")

    found = jax.jit(jax.vmap(gradient))(jax.random.split(KEY, 2**14)).gradient["mean"][:, 0, 1]
    error = found.std() / 2**7
    assert abs(found.mean() - stats.norm.pdf(0) / np.sqrt(2)) < 4 * error < 0.01


def test_memory_does_not_grow_with_the_episodes():
    def entries(jaxpr):
        inner = [getattr(x, "jaxpr", x) for eqn in jaxpr.eqns for x in jax.tree.leaves(eqn.params)]
        sizes = [getattr(var.aval, "size", 0) for eqn in jaxpr.eqns for var in eqn.outvars]
        return max([0, *sizes, *(entries(x) for x in inner if hasattr(x, "eqns"))])

    def largest_array(episodes):
        gradient = jax.grad(lambda agent: jp.bayes_regret(KEY, agent, TRUTH, episodes=episodes), allow_int=True)
        return entries(jax.make_jaxpr(gradient)(START).jaxpr)

    assert 0 < largest_array(2) == largest_array(10**6) < 10**5


def test_a_batch_has_the_gradient_by_its_noise_that_its_member_has():
    def slope(wrap):
        def regret(std):
            return jp.bayes_regret(KEY, thompson(), wrap(jp.envs.gaussian_bandit([1, 0], std)), episodes=5, runs=2**14)

        return float(jax.grad(regret)(1.0))

    assert slope(lambda mdp: jp.stack([mdp])) == pytest.approx(slope(lambda mdp: mdp), rel=1e-3)
    assert slope(lambda mdp: mdp) > 0


def normal(**hyperparameters):
    return priors.dirichlet_normal(1, 2, 1, **hyperparameters)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: (agents.UCRL2(scale=x), BANDIT), "UCRL2 has no gradient by its scale"),
        (lambda x: (agents.BayesUCBVI(quantile=x), BANDIT), "its quantile"),
        (lambda x: (agents.Greedy(normal(mean=x), 0.1), BANDIT), "its prior's rewards.mean"),
        (lambda x: (agents.GaussianPSRL(priors.dirichlet_normal(3, 2, 3, concentration=x)), TRUTH), "concentration"),
        (lambda x: (agents.UCB1(), normal(std=x)), "what the agent is told"),
        (lambda x: (agents.PSRL(), jp.envs.gaussian_bandit(jnp.stack([x, 0]))), "the problem's reward"),
        (lambda x: (agents.PSRL(priors.mixture([jp.envs.gaussian_bandit([1, 0], x)])), BANDIT), "members"),
        (
            lambda x: (
                agents.OFU(lambda seen: agents.L1Ball(seen.rewards + x, seen.transitions, 0 * seen.visits)),
                BANDIT,
            ),
            "closes over",
        ),
        (lambda x: (agents.Greedy(epsilon=x - 0.5), BANDIT), "epsilon where it is 0"),
        (lambda x: (agents.PSRL(normal(mean=x, std=[[0, 1]])), BANDIT), "a mean whose std is 0"),
        (lambda x: (thompson(), normal(noise_std=x - 0.5)), "noise_std where it is 0"),
        (lambda x: (agents.PSRL(normal().update(jp.Trajectory([0], [0], x[None], [0]))), BANDIT), "observed rewards"),
    ],
)
def test_a_parameter_with_no_gradient_points_to_tune(build, message):
    with pytest.raises(ValueError, match=rf"{message}.*jp\.tune"):
        jax.grad(lambda x: jp.bayes_regret(KEY, *build(x), episodes=2))(jnp.float32(0.5))


def test_jit_never_hides_a_missing_gradient():
    with pytest.raises(ValueError, match=r"jp\.tune"):
        jax.grad(jax.jit(regret_of))(agents.UCRL2())
    found = jax.jit(one_step)(thompson(std=(0, 1)))
    assert np.isnan(found.gradient["mean"]).tolist() == [[True, False]]
    with pytest.raises(ValueError, match="cannot be differentiated again"):
        jax.grad(jax.grad(lambda x: regret_of(thompson((0, x)))))(0.0)


def test_a_prior_that_rules_out_the_truth_is_reported():
    agent = agents.PSRL(priors.mixture([jp.envs.gaussian_bandit([1, 2], 0)]))
    with pytest.raises(ValueError, match="rules out the true MDP"):
        jp.bayes_regret(KEY, agent, BANDIT, episodes=1, runs=1)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"key": 0}, TypeError, "key must be one JAX key"),
        ({"key": jax.random.split(KEY)}, TypeError, "use jax.vmap"),
        ({"agent": agents.PSRL}, TypeError, "agent must be an instance"),
        ({"agent": START}, ValueError, "3 states.*1 states"),
        ({"agent": agents.KLUCB()}, ValueError, "needs bounded rewards"),
        ({"episodes": 0}, ValueError, "episodes must be a whole number"),
        ({"runs": 1.5}, ValueError, "runs must be a whole number"),
        ({"by": "sd"}, ValueError, "by names 'sd'.*'std'"),
        ({"reductions": "magic"}, ValueError, "not 'magic'"),
    ],
)
def test_bad_input_is_named(changes, error, message):
    with pytest.raises(error, match=message):
        jp.regret_gradient(**{"key": KEY, "agent": thompson(), "problem": BANDIT, "episodes": 1} | changes)
