"""`tune` on problems whose best parameters are known, its guards, and its plot."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import jaxpsrl as jp
from jaxpsrl import agents, priors
from jaxpsrl.simulation import runner
from jaxpsrl.tuning.parameters import Coordinate, parameters

BANDIT = jp.envs.gaussian_bandit([1.0, 0.0])


def thompson(mean=(0.0, 0.0), std=(1.0, 1.0)):
    return agents.PSRL(priors.dirichlet_normal(1, 2, 1, mean=[mean], std=[std]))


def quick(agent=None, **options):
    defaults = {"episodes": 1, "steps": 8, "scans": 0, "runs": 2048, "learn": "mean", "method": "score"}
    return jp.tune(agent or thompson(), BANDIT, **defaults | options)


@pytest.fixture(scope="module")
def tuned():
    return quick(steps=20, optimizer=optax.adam(0.3))


def test_the_gradient_teaches_a_prior_which_arm_is_better(tuned):
    first, second = tuned.agent.prior.rewards.mean[0]
    exact, regret = stats.norm.cdf((second - first) / np.sqrt(2)), tuned.regret
    assert exact < 0.15
    for name, expected in {"start": 0.5, "tuned": exact, "gain": 0.5 - exact}.items():
        assert abs(regret.estimate.sel(agent=name) - expected) < 4 * regret.stderr.sel(agent=name)
    assert (tuned.agent.prior.rewards.std == 1).all()
    assert tuned.history["mean"].shape == (20, 1, 2)
    assert (tuned.parameters["mean"] == tuned.agent.prior.rewards.mean).all()
    assert "8,192 fresh runs" in str(tuned)


@pytest.mark.parametrize("method", ["score", "differences"])
def test_a_step_of_sgd_follows_the_exact_slope(method):
    # A mean moves in sixths of the reward scale, and a deviation by its logarithm.
    rate, density, steps = 1e-3, stats.norm.pdf(1 / np.sqrt(2)) / np.sqrt(2), 41
    learn = "mean" if method == "score" else "std"
    path = quick(thompson((0, 1)), learn=learn, optimizer=optax.sgd(rate), steps=steps, method=method).history[learn]
    free, expected = (6 * path, [-density / 6, density / 6]) if learn == "mean" else (np.log(path), [-density / 2] * 2)
    slopes = -np.diff(free.values[:, 0], axis=0) / rate
    errors = slopes.std(0, ddof=1) / np.sqrt(steps - 1)
    assert (abs(slopes.mean(0) - expected) < 4 * errors).all()
    assert (4 * errors < 0.5 * np.abs(expected)).all()


def test_a_seed_fixes_the_result_on_any_number_of_cores(monkeypatch):
    first = quick(runs=8192, steps=3, method="auto")
    monkeypatch.setattr(runner, "worker_count", lambda: 1)
    assert quick(runs=8192, steps=3, method="auto").history.equals(first.history)
    assert not quick(runs=8192, steps=3, method="auto", seed=1).history.equals(first.history)


def test_an_agent_that_only_gets_worse_is_returned_as_given():
    result = quick(optimizer=optax.scale(100.0))
    assert result.history.regret[-1] > 0.7
    assert (result.agent.prior.rewards.mean == 0).all()


def test_bounds_and_known_rewards_hold():
    result = quick(
        thompson((1, 0), (0, 1)), learn=["mean", "std"], bounds={"std": (0.5, 2)}, method="differences", scans=2
    )
    std = result.history["std"][:, 0]
    assert (std[:, 0] == 0).all()
    assert 0.5 <= std[:, 1].min() < 0.99


def test_a_gradient_that_is_not_finite_stops_with_its_name_and_the_best_agent():
    def five_good_steps(count):
        return jnp.where(count < 5, -30.0, jnp.nan)

    with pytest.warns(RuntimeWarning, match="step in mean is not finite at step 5"):
        result = quick(optimizer=optax.scale_by_schedule(five_good_steps))
    assert result.regret.high.sel(agent="tuned") < 0.3
    assert len(result.history.step) == 6

    with pytest.warns(RuntimeWarning, match="gradient by lean is not finite"):
        assert quick(Brittle(), learn="lean").agent.lean < 1


@dataclass(frozen=True)
class Brittle(agents.Agent):
    """Its slope is NaN once `lean` falls below 0.9."""

    lean: float = 1.0

    def init(self, task):
        return ()

    def policy(self, state, key):
        chance = jax.nn.sigmoid(self.lean + jnp.sqrt(jnp.maximum(self.lean - 0.9, 0)))
        return jnp.stack([1 - chance, chance])[None, None]

    def update(self, state, trajectory):
        return state


@dataclass(frozen=True)
class Dial(agents.Agent):
    """Its regret is least, 0.1, where `width` is e^-6 and `centre` is -1.5, and flat for widths above e^-3."""

    width: float = 1.0
    centre: float = 0.0

    def init(self, task):
        return ()

    def policy(self, state, key):
        near = jnp.maximum(0, 1 - (jnp.log(self.width) + 6) ** 2 / 9) / (1 + (self.centre + 1.5) ** 2)
        return jnp.array([[[0.9 * near, 1 - 0.9 * near]]])

    def update(self, state, trajectory):
        return state


def test_the_search_leaves_a_plateau_and_finds_the_minimum(capsys):
    result = jp.tune(Dial(), BANDIT, episodes=1, runs=128, steps=40, progress=True)
    assert (np.log(result.agent.width), result.agent.centre) == pytest.approx((-6, -1.5), abs=0.15)
    assert set(result.history.stage.values) == {"scan", "descent"}
    assert "steps" in capsys.readouterr().err


def test_a_default_prior_is_written_out_and_mixture_weights_stay_probabilities():
    result = jp.tune(agents.PSRL(), jp.envs.plus_minus_bandit(3), episodes=20, runs=512, steps=25, method="score")
    # Thompson sampling loses 2 here. Believing in M+ finds out at once, for the optimum of 1.5.
    assert result.agent.prior.weights.sum() == pytest.approx(1)
    assert result.agent.prior.weights[0] > 0.9
    assert result.regret.estimate.sel(agent="tuned") < 1.7


@given(st.sampled_from(["epsilon", "std", "mean", "concentration"]), st.floats(-1e30, 1e30), st.floats(-5, 5))
def test_any_free_number_is_a_valid_value_with_the_right_slope(name, wild, tame):
    agent = agents.Greedy(priors.dirichlet_normal(1, 2, 1), 0.2)
    coordinate = Coordinate.of(parameters(agent)[name], None, 3.0)
    value = coordinate.value(wild)
    agents.Greedy(epsilon=value) if name == "epsilon" else priors.dirichlet_normal(1, 2, 1, **{name: value})
    assert coordinate.value(coordinate.start) == pytest.approx(coordinate.parameter.value)
    rise = np.float64(coordinate.value(tame + 0.01)) - coordinate.value(tame - 0.01)
    assert coordinate.slope(tame) == pytest.approx(rise / 0.02, rel=2e-3)


def test_the_plot_shows_the_history(tuned):
    regret, mean = jp.plot_tuning(tuned).axes
    assert (regret.lines[0].get_ydata() == tuned.history.regret).all()
    assert (np.transpose([line.get_ydata() for line in mean.lines]) == tuned.history["mean"][:, 0]).all()
    assert (regret.get_ylabel(), mean.get_ylabel(), mean.get_xlabel()) == ("BayesRegret", "mean", "step")
    plt.close("all")
    with pytest.raises(TypeError, match=r"result of jp\.tune"):
        jp.plot_tuning(tuned.history)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"learn": "scale"}, ValueError, "learn names 'scale'.*'noise_std'"),
        ({"learn": []}, ValueError, "nothing to tune"),
        ({"agent": agents.OptimisticPSRL(), "learn": "concentration"}, ValueError, "never uses concentration"),
        ({"bounds": {"std": (0, 1)}}, ValueError, "bounds names 'std'"),
        ({"bounds": {"mean": (1, 2)}}, ValueError, "mean is 0 .* inside its bounds"),
        ({"bounds": {"mean": (1, -1)}}, ValueError, "bounds of mean must be a pair"),
        ({"optimizer": optax.adam}, TypeError, "optimizer must be an Optax optimiser"),
        ({"method": "newton"}, ValueError, "method must be one of"),
        ({"steps": -1}, ValueError, "steps must be a whole number"),
    ],
)
def test_bad_input_is_named(options, error, message):
    with pytest.raises(error, match=message):
        quick(**options)


def test_tune_refuses_to_be_traced():
    with pytest.raises(TypeError, match=r"use jp\.bayes_regret"):
        jax.jit(quick)(thompson())
