"""The command in this process. tests/sweeps/test_interruptions.py runs it in others."""

import subprocess
import sys
from pathlib import Path

import gymnasium
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

import jaxpsrl as jp
from jaxpsrl.cli import app
from jaxpsrl.sweeps import config
from jaxpsrl.sweeps.catalogue import Catalogue
from jaxpsrl.sweeps.specification import describe

TOML = """\
# ε is not ASCII
episodes = 30
runs = 2e1
out = "out"

[agents.psrl]

[agents."=ε/$1$"]
kind = "Greedy"
grid.epsilon = [0, 0.1]

[problems."../$x{$"]
kind = "chain"
size = 3
"""


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*words):
    result = CliRunner().invoke(app, [*words, *["--no-cache"] * (words[0] == "run")], catch_exceptions=False)
    assert (result.exit_code, result.stderr) == (0, "")
    return result.stdout


def test_a_file_from_windows_gives_what_python_gives_and_a_report():
    Path("a b").mkdir()
    agents = {"psrl": jp.agents.PSRL(), "=ε/$1$": jp.grid(jp.agents.Greedy, epsilon=[0, 0.1])}
    expected = jp.sweep(agents, {"../$x{$": jp.envs.chain(3)}, episodes=30, runs=20, seed=4)
    for encoding in "utf-8", "utf-8-sig", "utf-16":
        Path("a b/sweep.toml").write_text(TOML, encoding, newline="\r\n")
        printed = command("run", "a b/sweep.toml", "--seed=4")
        xr.testing.assert_identical(jp.load("a b/out"), expected)

    assert command("report", "a b/out").startswith(printed)
    table = pd.read_csv("a b/out/report/summary.csv")
    assert table.agent.tolist() == ["psrl", "'=ε/$1$ epsilon=0", "'=ε/$1$ epsilon=0.1"]
    np.testing.assert_allclose(table.regret, expected.regret[..., -1].mean("run").values.ravel()[1:])
    assert plt.imread("a b/out/report/1-regret-x.png").ndim == 3


def test_flags_and_an_own_mdp():
    chain = jp.envs.chain(3)
    np.savez("my:chain.npz", transitions=chain.transitions, rewards=chain.rewards, reward_std=chain.reward_std)
    problem = "--problem=my:chain.npz:horizon=3"
    command("run", "--agent=Greedy:epsilon=0.25", problem, "--episodes=1e1", "--runs=20", "--out=out")
    expected = jp.simulate(jp.agents.Greedy(epsilon=0.25), chain, episodes=10, runs=20)
    xr.testing.assert_identical(jp.load("out").squeeze(drop=True), expected)


def test_gymnasium_ids_nested_priors_and_their_grids():
    (lake,) = config.from_flags("problems", ["FrozenLake-v1:horizon=9,options.is_slippery=false"], Catalogue()).values()
    assert describe(lake) == describe(jp.envs.from_gymnasium(gymnasium.make("FrozenLake-v1", is_slippery=False), 9))
    flag = 'PSRL:prior={kind="beta_bernoulli",arms=2},grid.prior.alpha=[2,3]'
    setting, agent = config.from_flags("agents", [flag], Catalogue())[flag].points[1]
    assert (setting, describe(agent)) == ({"prior.alpha": 3}, describe(jp.agents.PSRL(jp.priors.beta_bernoulli(2, 3))))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("episodes", "epsiodes"), "Did you mean 'episodes'"),
        (("episodes = 30", ""), "has no episodes"),
        (("30", '"30"'), "episodes must be a whole number"),
        (("agents.psrl", "agents.psrk"), "Did you mean 'PSRL'"),
        (("agents.psrl", "agent.psrl"), "Did you mean 'agents'"),
        (("[agents.psrl]", "[[agents.psrl]]"), "a table for each name"),
        (("grid.epsilon", "grid.epsilom"), "(?s)Did you mean 'epsilon'.*agent '=ε"),
        (("grid.epsilon", "epsilon"), "one number"),
        (("grid.epsilon", "epsilon = 0\ngrid.epsilon"), "both a value and a grid"),
        (('kind = "Greedy"', 'knid = "Greedy"'), "sets no kind"),
        (('"chain"', '"chian"'), "Did you mean 'chain'"),
        (("size = 3", ""), "chain needs a value for size"),
        (("size = 3", "size = 3\nruns = 5"), "parameter of chain: 'runs'"),
        (('kind = "chain"\nsize', 'gymnasium = "Frozenlake-v1"\nhorizon'), "Did you mean 'FrozenLake-v1'"),
        (('kind = "chain"\nsize', 'file = "sweep.toml"\nhorizon'), "not an .npz file"),
        (('kind = "chain"\nsize', 'file = "odd.npz"\nhorizon'), "Did you mean 'transitions'"),
        (('kind = "chain"\nsize', 'file = "pickled.npz"\nhorizon'), "not an .npz file of numbers"),
        (('"out"', r'"results\new"'), "single quotes"),
        (("size = 3", "size = "), "(?s)line 14.*sweep.toml"),
    ],
    ids=str,
)
def test_a_mistake_is_refused_before_anything_is_written(change, message):
    Path("sweep.toml").write_text(TOML.replace(*change), "utf-8")
    np.savez("odd.npz", transition=[1])
    np.savez("pickled.npz", transitions=np.array([{}]))
    with pytest.raises(ValueError, match=message):
        command("run", "sweep.toml")
    assert len(list(Path().iterdir())) == 3


def test_list_shows_what_can_be_named_with_its_parameters():
    printed = command("list")
    assert "UCRL2(delta=0.05, scale=1.0)" in printed
    for name in "river_swim", "plus_minus_bandit", "dirichlet_normal", "mixture", "BAMCP":
        assert f"  {name}(" in printed
    for name in "from_gymnasium", "Agent", "Task", "L1Ball", "Conjugate":
        assert f"  {name}(" not in printed


def test_helpers_that_the_package_exports_are_not_kinds(monkeypatch):
    def helper(size: int) -> int:
        return size

    for module in jp.agents, jp.priors:
        monkeypatch.setattr(module, "helper", helper, raising=False)
        monkeypatch.setattr(module, "__all__", [*module.__all__, "helper"])
    assert "helper" not in command("list")


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[1].glob("examples/*.toml")), ids=lambda path: path.name)
def test_the_examples_are_valid(path):
    study, _ = config.study(config.read(path, Catalogue()) | {"out": Path("out")})
    assert len(study.requests) > 1


MODULE = """
import dataclasses, os
from os import mkdir
from shutil import copy

import jax.numpy as jnp
import jaxpsrl as jp
from jaxpsrl.agents import PSRL

@dataclasses.dataclass(frozen=True)
class Mine(jp.agents.Agent):
    "Always pulls one arm."
    arm: int = 0
    def init(self, task): return jnp.int32(0)
    def policy(self, state, key): return jnp.full((1, 1), self.arm)
    def update(self, state, steps): return state

def arms(best=0.75): return jp.envs.bernoulli_bandit([0.25, best])
def nothing(): pass
my_mdp, my_prior, ready = arms(), jp.priors.beta_bernoulli(2, 3), Mine(1)
"""
SMALL = "--episodes=8", "--runs=4", "--out=out"


@pytest.fixture
def own(monkeypatch):
    """my_agents.py, and the same in a package."""
    Path("my_package").mkdir()
    Path("my_package/__init__.py").write_text("from my_package.agents import Mine")
    for path in "my_agents.py", "my_package/agents.py":
        Path(path).write_text(MODULE)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    yield
    for name in "my_agents", "my_package", "my_package.agents":
        sys.modules.pop(name, None)


def regrets():
    return jp.load("out", flat=True).regret[..., -1].mean("run").values.tolist()


@pytest.mark.usefixtures("own")
def test_imported_classes_functions_and_instances_in_grids_and_nested():
    Path("sweep.toml").write_text("""
        agents.grid = {kind = "my_package.Mine", grid.arm = [0, 1]}
        agents.ready.kind = "my_package.agents.ready"
        problems.ready.kind = "my_agents.my_mdp"
        problems.made = {kind = "my_agents.arms", best = 0.5}
    """)
    command("run", "sweep.toml", "--import=my_agents.py", "--import=my_package", "--import=my_package.agents", *SMALL)
    assert regrets() == [[4, 2], [0, 0], [0, 0]]
    module, flag = sys.modules["my_agents"], 'PSRL:prior.kind="my_agents.my_prior"'
    assert config.from_flags("agents", [flag], Catalogue([module]))[flag].prior is module.my_prior

    listed = command("list", "--import=my_agents").partition("From my_agents")[2]
    assert "my_agents.Mine(arm=0)\n      Always pulls one arm." in listed
    assert "my_agents.my_mdp\n" in listed
    assert "copy" not in listed


@pytest.mark.usefixtures("own")
@pytest.mark.parametrize(
    ("module", "kind", "message"),
    [
        ("my_agents", 'my_agents.mkdir:path="made"', "Unknown name among those that my_agents defines"),
        ("my_agents", 'my_agents.copy:src="my_agents.py",dst="made"', "Unknown name among"),
        ("my_agents", 'my_agents.os.mkdir:path="made"', "not imported"),
        ("my_agents", 'PSRL:prior={kind="my_agents.copy",src="my_agents.py",dst="made"}', "Unknown name among"),
        ("my_agents", "my_agents.PSRL", "Unknown name among"),
        ("my_agents", "my_agents.Mien", "Did you mean 'my_agents.Mine'"),
        ("my_agents", "my_agents.ready:arm=0", "ready-made, so it takes no arm"),
        ("my_agents", "my_agents.nothing", "must return an agent"),
        ("my_agents", "my_agents.my_mdp", "must be an instance of jp.agents.Agent"),
        ("my_agent", "PSRL", "There is no module my_agent in"),
        ("my_package/agents.py", "PSRL", "takes the name of a module"),
    ],
)
def test_only_what_an_imported_module_defines_can_be_named(module, kind, message):
    with pytest.raises((ValueError, TypeError), match=message):
        command("run", f"--import={module}", f"--agent={kind}", "--problem=chain:size=3", *SMALL)
    assert not Path("made").exists()
    assert not Path("out").exists()


@pytest.mark.usefixtures("own")
def test_a_file_alone_imports_nothing():
    Path("sweep.toml").write_text('agents.mine.kind = "my_agents.Mine"')
    with pytest.raises(ValueError, match=r"Pass --import my_agents\."):
        command("run", "sweep.toml")
    assert "my_agents" not in sys.modules


@pytest.mark.usefixtures("own")
def test_a_modules_own_missing_import_is_not_taken_for_a_missing_module():
    Path("my_agents.py").write_text("import my_missing_helper")
    with pytest.raises(ModuleNotFoundError, match=r"(?s)my_missing_helper.*while importing my_agents"):
        command("list", "--import=my_agents")


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_dask_workers_need_no_copy_of_the_module(tmp_path):
    from distributed import LocalCluster

    Path("client").mkdir()
    Path("client/my_agents.py").write_text(MODULE)
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=1, threads_per_worker=1, local_directory=tmp_path, **local) as cluster:
        words = ["run", "--import=my_agents", "--agent=my_agents.Mine", "--problem=my_agents.my_mdp", *SMALL[:2]]
        words += ["--out=../out", "--no-cache", f"--scheduler={cluster.scheduler_address}"]
        # -P leaves the current folder off the path, as the jaxpsrl script does.
        subprocess.run([sys.executable, "-P", "-m", "jaxpsrl", *words], cwd="client", check=True, timeout=120)
    assert regrets() == [[4]]
