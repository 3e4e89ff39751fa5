"""A request that was mistyped and interrupted hides nothing that was finished."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxpsrl as jp
from jaxpsrl import _machine
from jaxpsrl.simulation import runner
from jaxpsrl.sweeps import Study, programs, releases, report

AGENTS, PROBLEMS = {"psrl": jp.agents.PSRL(), "greedy": jp.agents.Greedy()}, {"chain": jp.envs.chain(3)}


def sweep(out, **options):
    return jp.sweep(AGENTS, PROBLEMS, out=out, **options)


def interrupt(folder, episodes_played=300, chunks=2, **options):
    """Begin a request as the command does, and stop when so many chunks have played about so many episodes."""

    def run_some(work, bar):
        for play in itertools.islice(work, chunks):
            played = []
            play(None, lambda count, played=played: played.append(count) or np.count_nonzero(played) < episodes_played)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "run_all", run_some)
        patch.setattr(runner.Player, "_segment", lambda self, left: 1)
        with pytest.raises(KeyboardInterrupt):
            Study(AGENTS, PROBLEMS, **options).run(folder)


def assert_holds(folder, result):
    xr.testing.assert_identical(jp.load(folder).sel(run=result.run, episode=result.episode), result)


def reported(folder):
    return report.write(releases.opened(folder, None), folder / "report", 0.95)


@pytest.mark.parametrize(
    ("first", "slip"),
    [
        ({}, {"runs": 10**7}),
        ({"runs": 4}, {"runs": 10**7}),
        ({}, {"episodes": 10**8}),
        ({"threshold": 0.05}, {"episodes": 10**8}),
        ({"threshold": 0.05, "stop": True}, {"episodes": 10**8}),
        ({"record": [10, 1001]}, {"record": range(1, 10**5), "episodes": 10**5}),
    ],
    ids=str,
)
def test_what_was_finished_loads_is_reported_and_can_be_extended(tmp_path, first, slip):
    first = {"episodes": 1001, "runs": 20} | first
    finished = sweep(tmp_path, **first)
    interrupt(tmp_path, **first | slip)
    assert_holds(tmp_path, finished)
    assert jp.load(tmp_path).nbytes < 10**8
    # Runs that stop can finish the longer request too, and then get rows of their own.
    pd.testing.assert_frame_equal(reported(tmp_path).query("episode < 10**8"), jp.summary(finished))

    sensible = first | {"runs": 30}
    xr.testing.assert_identical(result := sweep(tmp_path, **sensible), sweep(None, **sensible))
    assert_holds(tmp_path, result)


def test_an_agent_that_plans_to_the_end_keeps_its_finished_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "reads_episodes", lambda *_: True)
    finished = sweep(tmp_path, episodes=40, runs=20)
    interrupt(tmp_path, 10, episodes=10**6, runs=20)
    assert_holds(tmp_path, finished)


def test_runs_that_the_request_did_finish_are_read_while_memory_allows(tmp_path, monkeypatch, caplog):
    finished = sweep(tmp_path, episodes=50, runs=20)
    interrupt(tmp_path, episodes=50, runs=10**7)
    loaded = jp.load(tmp_path)
    assert loaded.sizes["run"] > 100
    assert loaded.regret.sel(agent="psrl").notnull().all()
    xr.testing.assert_identical(jp.load(tmp_path, runs=20), finished)
    monkeypatch.setattr(_machine, "memory", lambda: loaded.nbytes / 2)
    xr.testing.assert_identical(jp.load(tmp_path), finished)
    assert "20 runs and 50 episodes are read" in caplog.text


@pytest.mark.parametrize("slip", [{"runs": 10**7}, {"episodes": 10**8}], ids=str)
def test_a_folder_that_0_2_0_left_so_opens_too(tmp_path, slip):
    first = {"episodes": 50, "runs": 20}
    finished = sweep(tmp_path, **first)
    interrupt(tmp_path, 30, chunks=1, **first | slip)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    del manifest["finished"]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert_holds(tmp_path, finished)
    pd.testing.assert_frame_equal(reported(tmp_path), jp.summary(finished))
