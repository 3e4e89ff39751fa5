"""A sweep knows its agents and priors by what they trace to."""

import json
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest
import xarray as xr

import jaxpsrl as jp
from jaxpsrl.simulation.identity import identity, reads_episodes
from jaxpsrl.simulation.simulate import Request
from jaxpsrl.sweeps import Study, cluster

ARMS = jp.envs.bernoulli_bandit([0.25, 0.75])
SOURCE = """
import dataclasses, jax, jax.numpy as jnp, numpy as np, jaxpsrl as jp

LIMIT, TABLE = 3.0, {"rows": np.arange(100)}

@jax.jit
def bonus(x, power=2):
    return jnp.tanh(x) ** power + LIMIT + TABLE["rows"]

@dataclasses.dataclass(frozen=True)
class Own(jp.agents.Agent):
    squash: object
    offset: float = 0.0

    def prepare(self, problem, episodes):
        return self.replace(offset=0.25)

    def init(self, task):
        return {"sum": jnp.float32(0), "late": jnp.int32(7), "later": jnp.int32(8), "task": task}

    def policy(self, state, key):
        score = self.squash(bonus(state["sum"]).sum()) + self.offset
        return jnp.full((1, 1), score > state["late"], jnp.int32)

    def update(self, state, steps):
        return state | {"sum": state["sum"] + steps.rewards.sum(), "late": state["later"]}

class Coins(jp.priors.Prior):
    sizes = jp.envs.bernoulli_bandit([0, 1]).sizes
    def update(self, steps): return self
    def log_density(self, mdp): return 0.0
    def sample(self, key): return jp.envs.bernoulli_bandit(jax.random.uniform(key, (2,)))
    def mean(self): return jp.envs.bernoulli_bandit([0.5, 0.5])

agent, problem = Own(lambda x: x - 1), Coins()
"""


def defined(*change):
    assert not change or change[0] in SOURCE
    exec(SOURCE.replace(*change) if change else SOURCE, scope := {"__name__": __name__})
    return scope


def job(agent, problem):
    return Request(agent, problem, 10, 1, 0, None, (), None, False).job()


def prepared(*change):
    scope = defined(*change)
    return job(scope["agent"], scope["problem"])


def sweep(out, *change, **options):
    return jp.sweep({"own": defined(*change)["agent"]}, {"arms": ARMS}, out=out, **{"episodes": 9, "runs": 4} | options)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "change",
    [
        ("3.0", "4.0"),
        ("arange(100)", "arange(100).clip(0, 98)"),
        ("power=2", "power=3"),
        ("jnp.tanh", "jnp.sinh"),
        ("0.25", "0.5"),
        ("int32(7)", "int32(6)"),
        ("rewards.sum", "rewards.max"),
        ("x - 1", "x - 2"),
        ("(2,))", "(2,)) / 2"),
        ("[0.5, 0.5]", "[0.5, 0.4]"),
    ],
    ids=str,
)
def test_any_change_to_what_is_computed_shows(change):
    assert identity(prepared(*change)) != identity(prepared())


def test_comments_names_and_the_process_do_not_show():
    code = "# moved down\n" + SOURCE.replace("score", "index").replace("bonus", "extra") + "unused = 1\n"
    code += "from jaxpsrl.simulation.identity import identity\n"
    code += "from jaxpsrl.simulation.simulate import Request\n"
    code += "for x in agent, jp.agents.PSRL():\n"
    code += "    print(identity(Request(x, problem, 10, 1, 0, None, (), None, False).job()))"
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "7"}, text=True)
    assert printed.split() == [identity(prepared()), identity(job(jp.agents.PSRL(), defined()["problem"]))]


@pytest.mark.parametrize(
    ("change", "reads"),
    [
        ((), False),
        (("jnp.int32(7)", "task.episodes"), True),
        (("jnp.int32(8)", "task.episodes"), True),
        (('> state["late"]', '> state["task"].episodes'), True),
    ],
    ids=["held", "at once", "after an update", "through the task"],
)
def test_the_length_is_read_if_it_can_reach_a_decision(change, reads):
    assert reads_episodes(prepared(*change)) == reads


@pytest.mark.parametrize("name", ["PSRL", "UCRL2", "UCBVI", "OptimisticQLearning", "KLUCB", "IDS", "BAMCP"])
def test_which_built_in_agents_read_the_length(name):
    agent = getattr(jp.agents, name)().prepare(ARMS, 10)
    log = jp.Trajectory(*jnp.zeros((4, 1, 1), int))
    for player in agent, jp.agents.WarmStart(agent, log):
        assert reads_episodes(job(player, ARMS)) == (name == "BAMCP")


@pytest.mark.parametrize("more", [{}, {"episodes": 20}, {"runs": 100}], ids=str)
def test_edited_code_is_refused_and_a_renamed_variable_is_not(tmp_path, more):
    first = sweep(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=r"agent 'own' on problem 'arms'.*code, or a value that it reads, has changed"):
        sweep(tmp_path, "3.0", "-3.0", **more)
    assert contents(tmp_path) == before
    xr.testing.assert_identical(sweep(tmp_path, "score", "index", **more).sel(first.coords), first)


def test_a_study_sees_a_global_change_between_its_runs(tmp_path):
    scope = defined("@jax.jit", "")
    study = Study({"own": scope["agent"]}, {"arms": ARMS}, episodes=9, runs=4)
    study.run(tmp_path)
    scope["LIMIT"] = -3.0
    with pytest.raises(ValueError, match="has changed"):
        study.run(tmp_path)


def test_a_trace_that_differs_under_another_jax_or_x64_says_so(tmp_path, monkeypatch):
    first = sweep(tmp_path)
    with jax.enable_x64(True), pytest.raises(ValueError, match="jax_enable_x64 was false and is now true"):
        sweep(tmp_path)
    monkeypatch.setattr(jax, "__version__", "99")
    with pytest.raises(ValueError, match=r'jax was "0.*" and is now "99".*still load'):
        sweep(tmp_path, "3.0", "4.0")
    xr.testing.assert_identical(jp.load(tmp_path), first)


def test_a_worker_with_other_code_plays_nothing(tmp_path):
    sweep(tmp_path)
    (run_set,) = json.loads((tmp_path / "manifest.json").read_text())["series"]
    stale = Study({"own": defined("3.0", "4.0")["agent"]}, {"arms": ARMS}, episodes=9, runs=4)
    with pytest.raises(ValueError, match=r"On a Dask worker.*Restart the workers"):
        cluster._play_checked(run_set, None, cluster._Recipe(lambda: stale.requests["own", "arms"].player(1)))
