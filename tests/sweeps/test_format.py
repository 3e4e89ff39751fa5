"""format1/ was written by release 0.1.0, less one chunk. Every release must load it, so never write it again."""

import json
from pathlib import Path

import numpy as np

import jaxpsrl as jp

FOLDER = Path(__file__).with_name("format1")


def test_format_1_loads():
    result = jp.load(FOLDER)
    assert dict(result.regret.sizes) == {"agent": 2, "problem": 1, "epsilon": 2, "run": 10, "episode": 3}
    assert result.attrs == {"seed": 5, "threshold": 0.2, "stop": 0}
    assert (result.episode.values.tolist(), result.epsilon.values.tolist()) == ([1, 3, 6], [0, 0.5])

    # The arms pay 0.75 and 0.25.
    assert (result.regret.sel(agent="=uniform/$1") == 0.25 * result.episode).all()
    greedy = result.sel(agent="greedy", problem="arms")
    assert (greedy.realised_regret + greedy.reward == 0.75 * result.episode).sel(epsilon=0).all()
    assert greedy.reward.values[0, :, -1].tolist() == [2, 4, 2, 4, 3, 5, 3, 3, 5, 3]
    np.testing.assert_array_equal(greedy.learning_time[1], [4, 4, 4, 4, 4, 1, np.inf, np.inf, np.nan, np.nan])
    assert jp.summary(result).runs.tolist() == [10, 10, 8]


def test_it_can_be_read_as_documented_without_the_package():
    result = jp.load(FOLDER, flat=True)
    for series in json.loads((FOLDER / "manifest.json").read_text())["series"]:
        with np.load(next((FOLDER / "results" / series["folder"]).glob("runs0-8_episode6_*.npz"))) as chunk:
            expected = result.regret.sel(agent=series["agent"], problem=series["problem"], episode=chunk["episode"])
            np.testing.assert_array_equal(chunk["regret"], expected[:8].T)
