"""Folders that several releases meet in. release020/ was written by release 0.2.0, so never write it again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import jaxpsrl as jp
from jaxpsrl.simulation import runner
from jaxpsrl.simulation.simulate import Request
from jaxpsrl.sweeps import checkpoints, cluster, segments

AGENTS = {"psrl": jp.agents.PSRL(), "greedy": jp.agents.Greedy(epsilon=0.5)}
CHAIN = jp.envs.chain(3)
FIRST = {"episodes": 6, "runs": 20, "record": [2, 6]}


def sweep(out, agents=AGENTS, **options):
    return jp.sweep(agents, {"chain": CHAIN}, out=out, **FIRST | options)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit_manifest(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


@pytest.fixture
def install(monkeypatch):
    """Stand in for release `number`, which draws other numbers from the same seed."""
    job = Request.job

    def install(number):
        def reseeded(self, episodes=None):
            self.seed = number
            return job(self, episodes)

        monkeypatch.setattr(checkpoints, "release", lambda: f"{number}.0")
        monkeypatch.setattr(Request, "job", reseeded)

    return install


@pytest.fixture
def old(tmp_path, install):
    install(9)
    return shutil.copytree(Path(__file__).with_name("release020"), tmp_path / "old")


def test_a_finished_sweep_of_0_2_0_is_given_back_as_it_is(old, caplog):
    before, stored = contents(old), jp.load(old)
    np.testing.assert_allclose(
        stored.regret.sum("run").values.ravel(), [16.44445, 48.88889, 16.13889, 47.52778], rtol=1e-6
    )
    xr.testing.assert_identical(sweep(old), stored)
    xr.testing.assert_identical(sweep(old, runs=3, record=[2]), stored.sel(run=range(3), episode=[2]))
    assert contents(old) == before
    assert "Release 0.2.0 finished this sweep" in caplog.text


@pytest.mark.parametrize(
    "more",
    [
        {"runs": 1100},
        {"episodes": 9, "record": [9]},
        {"record": [3, 6]},
        {"agents": AGENTS | {"new": jp.agents.Greedy()}},
    ],
    ids=["runs", "episodes", "unrecorded", "agent"],
)
def test_asking_for_more_plays_everything_again_and_keeps_the_old(old, more):
    before, stored = contents(old), jp.load(old)
    xr.testing.assert_identical(sweep(old, **more), sweep(None, **more))
    expected = sweep(None, **more | {"record": [2, 6, *more.get("record", [])]})
    xr.testing.assert_identical(jp.load(old), expected)
    xr.testing.assert_identical(jp.load(old, record=[2]), expected.sel(episode=[2]))
    xr.testing.assert_identical(jp.load(old, release="0.2.0"), stored)
    assert not stored.equals(expected.sel(stored.coords))
    assert before.items() <= contents(old).items()


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_missing_or_damaged_chunk_is_not_patched_by_another_release(old, harm):
    harm(next(old.glob("results/greedy*/*.npz")))
    xr.testing.assert_identical(sweep(old), sweep(None))
    xr.testing.assert_identical(jp.load(old), sweep(None))


@pytest.mark.parametrize(
    "part", [{"agents": {"new": jp.agents.Greedy()}}, {"runs": 18, "episodes": 9, "record": [2, 6, 9]}], ids=str
)
def test_results_that_would_replace_only_some_of_the_old_do_not_stand_for_the_folder(old, part, caplog):
    stored, new = jp.load(old), sweep(old, **part)
    xr.testing.assert_identical(new, sweep(None, **part))
    xr.testing.assert_identical(jp.load(old), stored)
    assert "also has those of 9.0" in caplog.text
    xr.testing.assert_identical(jp.load(old, release="9.0"), new)
    with pytest.raises(ValueError, match=r"It has those of 0\.2\.0, 9\.0"):
        jp.load(old, release="0.1.0")


def test_the_old_results_stand_until_the_last_shard_is_done(old):
    stored = jp.load(old)
    for index in range(3):
        xr.testing.assert_identical(jp.load(old), stored)
        sweep(old, runs=1100, shard=(index, 3))
    xr.testing.assert_identical(jp.load(old), sweep(None, runs=1100))


def test_they_outlast_a_mistyped_request(old, monkeypatch):
    stored, play = jp.load(old), segments.Chunk.play

    def first_chunks_only(chunk, *arguments):
        if chunk.span.start == 0:
            play(chunk, *arguments)

    def then_interrupt(work, bar, run_all=runner.run_all):
        run_all(work, bar)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(segments.Chunk, "play", first_chunks_only)
        patch.setattr(runner, "run_all", then_interrupt)
        with pytest.raises(KeyboardInterrupt):
            sweep(old, runs=2000)
    xr.testing.assert_identical(jp.load(old), stored)
    xr.testing.assert_identical(sweep(old), stored)


def test_each_release_finds_its_own_results_again(tmp_path, install):
    results = {}
    for number, runs in (2, 20), (10, 22), (9, 21):
        install(number)
        results[number] = sweep(tmp_path, runs=runs)
    xr.testing.assert_identical(jp.load(tmp_path), results[10])
    for number, result in results.items():
        install(number)
        xr.testing.assert_identical(sweep(tmp_path), result.sel(run=range(20)))


@pytest.mark.parametrize(
    ("changes", "message"), [({"seed": 1}, "another seed"), ({"agents": {"greedy": jp.agents.Greedy()}}, "epsilon")]
)
def test_another_release_too_refuses_another_sweep(old, changes, message):
    before = contents(old)
    with pytest.raises(ValueError, match=message):
        sweep(old, **changes)
    assert contents(old) == before


@pytest.mark.parametrize("change", [lambda fields: fields.pop("epsilon"), lambda fields: fields.update(epsilon=None)])
def test_a_field_that_only_one_release_has_is_no_error_and_no_proof_of_sameness(old, change):
    edit_manifest(old, lambda manifest: change(manifest["agents"]["greedy"]["specification"]))
    xr.testing.assert_identical(sweep(old), sweep(None))


@pytest.mark.parametrize("change", [lambda fields: fields.pop("runs_last"), lambda fields: fields.update(gone=None)])
def test_a_field_that_says_nothing_may_be_missing_from_either_release(old, change):
    stored = jp.load(old)
    edit_manifest(old, lambda manifest: change(manifest["problems"]["chain"]["specification"]))
    xr.testing.assert_identical(sweep(old), stored)


def test_a_users_class_that_0_2_0_knew_by_its_bytecode_is_played_afresh(old):
    own = {"__class__": {"name": "Greedy", "code": "0" * 64}}
    edit_manifest(old, lambda manifest: manifest["agents"]["greedy"]["specification"].update(own))
    xr.testing.assert_identical(sweep(old), sweep(None))


def test_another_releases_results_are_not_given_back_for_another_trace(tmp_path, install):
    install(1)
    first = sweep(tmp_path)
    edit_manifest(tmp_path, lambda manifest: manifest["series"][0].update(trace="0" * 64))
    install(2)
    xr.testing.assert_identical(sweep(tmp_path), sweep(None))
    xr.testing.assert_identical(jp.load(tmp_path, release="1.0"), first)


def test_a_folder_that_0_2_0_mixed_gives_one_answer_and_can_be_played_afresh(tmp_path, install, caplog):
    folder, other = tmp_path / "mixed", tmp_path / "other"
    install(1)
    sweep(folder)
    edit_manifest(folder, lambda manifest: manifest["software"].append(manifest["software"][0] | {"jaxpsrl": "2.0"}))
    assert jp.load(folder, release="1.0").regret.notnull().all()  # the second has only read it

    install(2)
    longer = sweep(other, episodes=9, record=[2, 6, 9])
    for series in (folder / "results").iterdir():
        shutil.copy(next(other.glob(f"results/{series.name[:4]}*/*.npz")), series)
    edit_manifest(folder, lambda manifest: manifest.update(record=[2, 6, 9]))
    for record in [2], [6], [2, 6, 9]:
        xr.testing.assert_identical(jp.load(folder, record=record), longer.sel(episode=record))
    assert "Releases 1.0 and 2.0 both added" in caplog.text

    install(3)
    fresh = sweep(folder, episodes=9, record=[2, 6, 9])
    assert not fresh.equals(longer)
    xr.testing.assert_identical(jp.load(folder), fresh)
    xr.testing.assert_identical(jp.load(folder, release="1.0+2.0"), longer)


def test_another_version_of_jax_extends_the_results_and_says_so(tmp_path, monkeypatch, caplog):
    sweep(tmp_path)
    software = cluster.Machine().software()
    monkeypatch.setattr(cluster, "_software", lambda: software | {"jax": "99"})
    more = {"runs": 30, "record": [3]}
    xr.testing.assert_identical(sweep(tmp_path, **more), sweep(None, **more))
    assert "rounding may differ: jax was" in caplog.text
    assert not (tmp_path / "releases").exists()
