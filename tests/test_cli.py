"""The command in this process. tests/sweeps/test_interruptions.py runs it in others."""

import inspect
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
    (lake,) = config.from_flags("problems", ["FrozenLake-v1:horizon=9,options.is_slippery=false"]).values()
    assert describe(lake) == describe(jp.envs.from_gymnasium(gymnasium.make("FrozenLake-v1", is_slippery=False), 9))
    flag = 'PSRL:prior={kind="beta_bernoulli",arms=2},grid.prior.alpha=[2,3]'
    setting, agent = config.from_flags("agents", [flag])[flag].points[1]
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
    for name in {*jp.envs.__all__, *jp.priors.__all__} - {"from_gymnasium"}:
        assert (f"  {name}(" in printed) == inspect.isfunction(getattr(jp.envs, name, None) or getattr(jp.priors, name))


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[1].glob("examples/*.toml")), ids=lambda path: path.name)
def test_the_examples_are_valid(path):
    study, _ = config.study(config.read(path) | {"out": Path("out")})
    assert len(study.requests) > 1
