"""A batch of MDPs as a sweep's problem."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

import jaxpsrl as jp
from jaxpsrl.cli import app

AGENTS, CHAIN = {"psrl": jp.agents.PSRL()}, jp.envs.chain(3)
BATCH = jp.stack([CHAIN.replace(rewards=pay * CHAIN.rewards) for pay in (1, 0.5, 0.25)])


def sweep(out, problems=None, **options):
    return jp.sweep(AGENTS, problems or {"three": BATCH}, out=out, **{"episodes": 40, "runs": 200} | options)


def simulated(problem=BATCH, **options):
    return jp.simulate(AGENTS["psrl"], problem, **{"episodes": 40, "runs": 200} | options)


def assert_simulated(result, **options):
    xr.testing.assert_identical(result.sel(agent="psrl", problem="three", drop=True), simulated(**options))


def run_sets(folder):
    return json.loads((folder / "manifest.json").read_text())["series"]


def test_a_batch_is_extended_with_the_bits_of_simulate(tmp_path):
    # Six runs are few, but not on three members.
    for options in {"runs": 6}, {}, {"episodes": 50, "checkpoint_seconds": 0}:
        result = sweep(tmp_path, **options)
        options.pop("checkpoint_seconds", None)
        assert_simulated(result, **options)
        xr.testing.assert_identical(jp.load(tmp_path), result)
    assert result.regret.dims == ("agent", "problem", "mdp", "run", "episode")
    assert len(run_sets(tmp_path)) == 1

    full = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("runs0-*")}
    assert_simulated(sweep(tmp_path, episodes=50, runs=400), episodes=50, runs=400)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("runs0-*")} == full
    xr.testing.assert_identical(jp.load(tmp_path, runs=7, record=[9]), result.sel(run=range(7), episode=[9]))
    with pytest.raises(ValueError, match="another problem called 'three'"):
        sweep(tmp_path, {"three": jp.stack([CHAIN] * 4)})


def test_the_files_are_as_the_format_says(tmp_path):
    result = sweep(tmp_path)
    (run_set,) = run_sets(tmp_path)
    assert (run_set["members"], run_set["runs"]) == (3, 200)
    (path,) = (tmp_path / "results" / run_set["folder"] / "batch").glob(f"runs{run_set['width']}-*")
    with np.load(path) as arrays:
        stored = arrays["regret"]
    run, member = np.divmod(run_set["width"] + np.arange(stored.shape[1]), 3)
    np.testing.assert_array_equal(stored.T, result.regret.values[0, 0, member, run])


def test_shards_add_up_and_a_run_counts_only_once_every_member_has_it(tmp_path):
    part = sweep(tmp_path, shard=(0, 2))
    there = part.regret.isel(agent=0, problem=0, episode=-1).notnull()
    whole = there.all("mdp").values
    assert 0 < whole.sum() < there.any("mdp").sum()
    expected = simulated().isel(run=whole)
    pd.testing.assert_frame_equal(jp.summary(part).drop(columns=["agent", "problem"]), jp.summary(expected))
    assert_simulated(sweep(tmp_path, shard=(1, 2)))


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_batch_runs_on_dask(tmp_path):
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=1, processes=False, protocol="tcp", local_directory=tmp_path, **local) as cluster,
        Client(cluster) as client,
    ):
        assert_simulated(sweep(None, client=client))


def test_other_problems_are_padded_and_the_padding_counts_nowhere(tmp_path):
    problems = {"chain": CHAIN, "three": BATCH, "two": jp.stack([CHAIN, CHAIN.replace(rewards=2 * CHAIN.rewards)])}
    sweep(tmp_path / "out", {"chain": CHAIN})
    result = sweep(tmp_path / "out", problems)
    xr.testing.assert_identical(jp.load(tmp_path / "out"), result)
    assert result.has_mdp.sum("mdp").values.tolist() == [1, 3, 2]
    assert (result.regret.notnull() == result.has_mdp).all()
    result.to_netcdf(tmp_path / "result.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "result.nc"), result)

    table = jp.summary(result).set_index("problem")
    assert table.mdps.tolist() == [1, 3, 2]
    for name, problem in problems.items():
        alone = jp.summary(simulated(problem))
        np.testing.assert_allclose(table.loc[[name], alone.columns], alone)
        np.testing.assert_allclose(jp.summary(result.sel(problem=name, drop=True))[alone.columns], alone)
    assert jp.summary(result.sel(mdp=1)).problem.tolist() == ["three", "two"]
    assert jp.summary(result.sel(mdp=[1, 2])).mdps.tolist() == [2, 1]


def test_a_stored_grid_called_mdp_is_not_taken_for_a_batch(tmp_path):
    with pytest.raises(ValueError, match="cannot be called 'mdp'"):
        jp.grid(lambda mdp: CHAIN, mdp=[1, 2])
    sweep(tmp_path, {"chain": jp.grid(lambda which: CHAIN, which=[1, 2])})
    manifest = tmp_path / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"which"', '"mdp"'))
    assert jp.load(tmp_path).problem_mdp.values.tolist() == [1, 2]
    assert len(jp.summary(jp.load(tmp_path))) == 2


MODULE = """
import jaxpsrl as jp

def chains(scale):
    chain = jp.envs.chain(3)
    return jp.stack([chain.replace(rewards=scale * pay * chain.rewards) for pay in (1, 0.5, 0.25)])
"""


def test_the_command_runs_and_reports_a_grid_of_imported_batches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_batches.py").write_text(MODULE)
    run = "run --import my_batches --agent PSRL --problem my_batches.chains:grid.scale=[1,2] --episodes 40 --runs 200"
    printed, reported = (
        CliRunner().invoke(app, words.split(), catch_exceptions=False).stdout
        for words in (f"{run} --out out --no-cache", "report out")
    )
    assert reported.startswith(printed)
    table, expected = pd.read_csv("out/report/summary.csv"), jp.summary(simulated())
    np.testing.assert_allclose(table[expected.columns][:1], expected)
    assert [path.name.split("-")[1] for path in sorted(Path("out/report").glob("*.png"))] == [
        *["regret"] * 2,
        "scaling",
    ]
