import errno
import json
import os
import shutil
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxpsrl as jp
from jaxpsrl._compiler import widths
from jaxpsrl.agents import PSRL, Greedy
from jaxpsrl.simulation import runner

CHAIN = jp.envs.chain(3)
WIDTH = widths.chunk_width(widths.Load.least(CHAIN.sizes), 10**4)
RUNS = WIDTH + 30


def sweep(out, agents=None, problems=None, **options):
    options = {"episodes": 40, "runs": RUNS} | options
    return jp.sweep(agents or {"psrl": PSRL()}, problems or {"chain": CHAIN}, out=out, **options)


def assert_simulated(result, agent=None, name="psrl", **options):
    options = {"episodes": 40, "runs": RUNS} | options
    expected = jp.simulate(agent or PSRL(), CHAIN, **options)
    xr.testing.assert_identical(result.sel(agent=name, problem="chain", drop=True), expected)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def played(monkeypatch):
    """For each segment: its runs, and the episodes at which it began and ended."""
    segments, play = [], runner.Player.play

    def counted(self, span, results, device, tick, done=0, saved=None):
        reached, chunk = play(self, span, results, device, tick, done, saved)
        segments.append((span.start, span.stop, done, reached))
        return reached, chunk

    monkeypatch.setattr(runner.Player, "play", counted)
    return segments


def test_a_sweep_gives_the_bits_of_simulate_and_load_gives_them_again(tmp_path):
    agents = {"psrl": PSRL(), "greedy": Greedy(epsilon=0.1)}
    result = sweep(tmp_path, agents, seed=2**63)
    assert result.regret.dims == result.reward.dims == ("agent", "problem", "run", "episode")
    for name, agent in agents.items():
        assert_simulated(result, agent, name, seed=2**63)
    xr.testing.assert_identical(jp.load(str(tmp_path)), result)
    xr.testing.assert_identical(jp.load(tmp_path, record=[7, 40]), result.sel(episode=[7, 40]))
    xr.testing.assert_identical(sweep(None, agents, seed=2**63), result)
    with pytest.raises(ValueError, match="record is 41"):
        jp.load(tmp_path, record=[41])


def test_only_what_is_new_is_computed(tmp_path, played):
    def segments(**options):
        played.clear()
        sweep(tmp_path, **options)
        return sorted(played)

    both = {"psrl": PSRL(), "greedy": Greedy()}
    assert segments() == [(0, WIDTH, 0, 40), (WIDTH, RUNS, 0, 40)]
    before = contents(tmp_path)
    assert segments() == segments(runs=20, episodes=9) == []
    assert contents(tmp_path) == before
    assert segments(episodes=1234) == [(0, WIDTH, 40, 1234), (WIDTH, RUNS, 40, 1234)]
    assert segments(episodes=1234, runs=2 * WIDTH) == [(WIDTH, 2 * WIDTH, 0, 1234)]
    assert segments(episodes=1300, runs=2 * WIDTH) == [(0, WIDTH, 1234, 1300), (WIDTH, 2 * WIDTH, 1234, 1300)]
    assert_simulated(jp.load(tmp_path), episodes=1300, runs=2 * WIDTH)
    assert segments(agents=both, runs=20) == [(0, 20, 0, 40)]
    greedy = jp.load(tmp_path).regret.sel(agent="greedy", problem="chain")
    np.testing.assert_array_equal(greedy.notnull(), (greedy.run < 20) & (greedy.episode <= 40))


REQUESTS = st.fixed_dictionaries(
    {
        "runs": st.sampled_from([17, WIDTH, RUNS]),
        "episodes": st.integers(12, 30),
        "record": st.none() | st.lists(st.integers(1, 12), min_size=1, max_size=3),
    }
)


@settings(max_examples=15)
@given(st.lists(st.tuples(REQUESTS, st.sampled_from([0, 10]), st.none() | st.integers(0, 50)), min_size=2, max_size=4))
def test_any_history_of_requests_and_damage_gives_the_same_numbers(tmp_path_factory, history):
    folder, whole = tmp_path_factory.mktemp("sweep"), jp.simulate(PSRL(), CHAIN, episodes=30, runs=RUNS)
    for request, seconds, victim in history:
        assert_simulated(sweep(folder, checkpoint_seconds=seconds, **request), **request)
        if victim is not None:
            paths = sorted(folder.rglob("runs*"))
            os.truncate(paths[victim % len(paths)], victim)
        stored = jp.load(folder).sel(agent="psrl", problem="chain", drop=True)
        xr.testing.assert_equal(stored, whole.sel(run=stored.run, episode=stored.episode).where(stored.notnull()))


def test_a_job_of_few_runs_is_played_again_when_it_outgrows_its_narrow_program(tmp_path):
    assert_simulated(sweep(tmp_path, runs=3), runs=3)
    assert_simulated(sweep(tmp_path))
    assert_simulated(jp.load(tmp_path))
    assert [series["width"] for series in json.loads((tmp_path / "manifest.json").read_text())["series"]] == [1, WIDTH]


def test_the_stored_width_stands_where_another_would_be_chosen(tmp_path, played, monkeypatch):
    sweep(tmp_path, runs=WIDTH)
    monkeypatch.setattr(widths, "chunk_width", lambda *_: 8)
    sweep(tmp_path)
    assert played == [(0, WIDTH, 0, 40), (WIDTH, RUNS, 0, 40)]


def test_another_record_loses_nothing_of_the_first(tmp_path):
    sweep(tmp_path, record=[10, 40])
    sweep(tmp_path, record=[20, 40])
    assert_simulated(jp.load(tmp_path), record=[10, 20, 40])


@pytest.mark.parametrize("damage", [lambda x: x[: len(x) // 2], lambda x: x[:999] + bytes([x[999] ^ 1]) + x[1000:]])
def test_a_damaged_chunk_is_marked_and_computed_again(tmp_path, played, caplog, damage):
    expected = sweep(tmp_path)
    (path,) = tmp_path.rglob("runs0-*.npz")
    path.write_bytes(damage(path.read_bytes()))
    xr.testing.assert_equal(jp.load(tmp_path), expected.where(expected.run >= WIDTH))
    assert f"{path} is damaged" in caplog.text
    played.clear()
    xr.testing.assert_identical(sweep(tmp_path), expected)
    assert played == [(0, WIDTH, 0, 40)]


def test_without_checkpoints_more_episodes_are_played_from_the_first(tmp_path, played):
    sweep(tmp_path, runs=20)
    shutil.rmtree(tmp_path / "checkpoints")
    result = sweep(tmp_path, runs=20, episodes=50)
    assert played == [(0, 20, 0, 40), (0, 20, 0, 50)]
    assert_simulated(result, runs=20, episodes=50)


def test_litter_is_ignored_and_left_where_it_is(tmp_path):
    litter = [".DS_Store", "._manifest.json", "Thumbs.db", "Desktop.ini", ".nfs0001"]
    (tmp_path / "lost+found").mkdir()
    for name in litter:
        (tmp_path / name).touch()
    with pytest.raises(FileNotFoundError, match="no sweep"):
        jp.load(tmp_path)
    result = sweep(tmp_path, runs=20)
    (snapshot,) = tmp_path.rglob("*.npz")
    (tmp_path / "releases").mkdir()
    for folder in tmp_path / "results", tmp_path / "releases", snapshot.parent:
        for name in *litter, f"._{snapshot.name}":
            (folder / name).touch()
    xr.testing.assert_identical(jp.load(tmp_path), result)
    assert_simulated(sweep(tmp_path, runs=30), runs=30)
    assert all((tmp_path / name).exists() for name in litter)


@pytest.mark.parametrize("flat", [False, True])
def test_a_result_can_be_saved_as_netcdf(tmp_path, flat):
    axes = {"epsilon": [0, 0.5], "twice": [False, True], "tag": ["ε", "b"]}
    agents = {"psrl": PSRL(), "ε/greedy": jp.grid(lambda epsilon, **_: Greedy(epsilon=epsilon), **axes)}
    result = sweep(None, agents, runs=20, threshold=0.2, keep="imagined", flat=flat)
    result.to_netcdf(tmp_path / "result.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "result.nc"), result)


@dataclass(frozen=True)
class Switch(jp.agents.Agent):
    """Goes left until episode `at`, by default the middle one. Its state holds a key, which a checkpoint must keep."""

    at: int | None = None

    def init(self, task):
        return jnp.int32(task.episodes // 2 if self.at is None else self.at), jax.random.key(1)

    def policy(self, state, key):
        return jnp.full((3, 3), (state[0] <= 0) & jax.random.bernoulli(state[1], 0.9), jnp.int32)

    def update(self, state, trajectory):
        return state[0] - 1, jax.random.fold_in(state[1], 0)


@pytest.mark.parametrize(("agent", "resumes_at"), [(Switch(), 0), (Switch(at=9), 40)])
def test_an_agent_that_reads_the_length_starts_again_when_it_changes(tmp_path, played, agent, resumes_at):
    first = sweep(tmp_path, {"own": agent}, runs=20)
    longer = sweep(tmp_path, {"own": agent}, runs=20, episodes=60)
    xr.testing.assert_identical(jp.load(tmp_path), longer)
    xr.testing.assert_identical(sweep(tmp_path, {"own": agent}, runs=20), first)
    assert played == [(0, 20, 0, 40), (0, 20, resumes_at, 60)]
    assert_simulated(longer, agent, "own", runs=20, episodes=60)


@dataclass(frozen=True)
class PreparedSwitch(Switch):
    def prepare(self, problem, episodes):
        return self.replace(at=episodes // 2)


def test_so_does_one_that_prepares_for_it(tmp_path, played):
    for episodes in 40, 60, 30, 40:
        result = sweep(tmp_path, {"own": PreparedSwitch()}, runs=20, episodes=episodes)
    assert played == [(0, 20, 0, 40), (0, 20, 0, 60), (0, 20, 0, 30)]
    assert_simulated(result, PreparedSwitch(), "own", runs=20)


def test_learning_times_and_stopped_runs_survive_checkpoints_and_extension(tmp_path):
    options = {"threshold": 0.2, "stop": True, "keep": ["realised_regret", "imagined"], "runs": 100}
    for episodes in 40, 5000, 6000, 25:
        result = sweep(tmp_path, episodes=episodes, checkpoint_seconds=0, **options)
        assert_simulated(result, episodes=episodes, **options)
        assert np.isinf(result.learning_time).any() == (episodes < 5000)


@pytest.mark.usefixtures("keeps_programs")
def test_grids_become_dimensions_and_share_one_compilation(tmp_path, caplog):
    sweep(None, {"psrl": PSRL(), "greedy": Greedy()}, runs=20)
    agents = {"psrl": PSRL(), "a": jp.grid(Greedy, epsilon=[0.5, 0.1]), "b": jp.grid(Greedy, epsilon=np.array([0.3]))}
    problems = {"chain": jp.grid(lambda pay: CHAIN.replace(rewards=pay * CHAIN.rewards), pay=[1, 0.5])}
    with jax.log_compiles():
        result = sweep(tmp_path, agents, problems, runs=20)
    assert "Compiling" not in caplog.text
    assert result.regret.dims == ("agent", "problem", "epsilon", "pay", "run", "episode")
    assert result.epsilon.values.tolist() == [0.1, 0.3, 0.5]
    for epsilon, name in (0.1, "a"), (0.3, "b"), (0.5, "a"):
        place = result.sel(epsilon=epsilon, pay=1).reset_coords(drop=True)
        assert_simulated(place, Greedy(epsilon=epsilon), name, runs=20)
        assert_simulated(place, runs=20)
    assert result.regret.sel(agent="a", epsilon=0.3).isnull().all()

    flat = jp.load(tmp_path, flat=True)
    assert flat.agent.values.tolist() == ["psrl", "a epsilon=0.5", "a epsilon=0.1", "b epsilon=0.3"]
    tables = [jp.summary(x).set_index(["agent", "problem"]).sort_index() for x in (flat, result)]
    assert tables[0].equals(tables[1])
    assert len(jp.summary(result.sel(pay=1))) == 4
    assert len(jp.summary(result.sel(agent="a", epsilon=0.3))) == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 1}, "another seed: it was 0 and is now 1"),
        ({"threshold": 0.1}, "another threshold"),
        ({"keep": "imagined"}, "another keep"),
        ({"agents": {"psrl": Greedy()}}, "another agent called 'psrl'.*PSRL.*Greedy"),
        ({"agents": {"new": PSRL(), "psrl": jp.grid(Greedy, epsilon=[0])}}, "another grid for 'psrl'"),
        ({"problems": {"chain": CHAIN.replace(transitions=CHAIN.transitions[:, ::-1])}}, "'chain': transitions"),
        ({"agents": {"new": PSRL(jp.priors.dirichlet_normal(4, 2, 3))}}, "prior has 4 states"),
    ],
)
def test_a_different_specification_is_refused_and_changes_nothing(tmp_path, changes, message):
    sweep(tmp_path, runs=20)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=message):
        sweep(tmp_path, **changes)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("thesis.tex", "", "other files, such as thesis.tex"),
        ("manifest.json", '{"name": "web app"}', "not the manifest of a sweep"),
        ("manifest.json", '{"format": 1, "ser', "damaged"),
        ("manifest.json", '{"format": 2, "series": []}', "Upgrade"),
    ],
)
def test_a_folder_with_other_files_is_left_alone(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    for action in sweep, jp.load:
        with pytest.raises(ValueError, match=message):
            action(tmp_path)
    with pytest.raises(ValueError, match="is a file"):
        sweep(tmp_path / name)
    assert contents(tmp_path) == {tmp_path / name: text.encode()}


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"agents": [PSRL()]}, TypeError, "must be a dict"),
        ({"agents": {"a": PSRL(), "b": PSRL}}, TypeError, "(?s)must be an instance.*agent 'b'"),
        ({"agents": {"a": PSRL(), "b": jp.agents.UCB1()}}, ValueError, "agent 'b' on problem 'chain'"),
        ({"agents": {"a": jp.grid(Greedy, epsilon=[1, 1.0])}}, ValueError, "both called 'a epsilon=1'"),
        ({"problems": {"many": [CHAIN] * 2}}, TypeError, "(?s)a batch from jp.stack.*problem 'many'"),
        ({"problems": {"many": jp.stack([CHAIN] * 2)}, "runs": 10**9}, ValueError, "on 2 MDPs.*GiB.*largest batch"),
        ({"keep": "policy"}, ValueError, "For 'policy', simulate"),
        ({"runs": 10**9}, ValueError, "GiB.*record="),
        ({"shard": (3, 2)}, ValueError, "from 0 to 2"),
        ({"client": "tcp://scheduler"}, TypeError, "distributed.Client"),
    ],
)
def test_bad_requests_are_refused_before_there_is_a_folder(tmp_path, changes, error, message):
    with pytest.raises(error, match=message):
        sweep(tmp_path / "out", **changes)
    with pytest.raises(FileNotFoundError, match="no sweep"):
        jp.load(tmp_path / "out")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("axes", "message"),
    [({"epsilom": [0]}, "Did you mean 'epsilon'"), ({"epsilon": 0.1}, "a list"), ({"epsilon": [2]}, "epsilon is 2")],
)
def test_a_bad_grid_is_refused(axes, message):
    with pytest.raises(ValueError, match=message):
        jp.grid(Greedy, **axes)


def test_a_full_disk_gives_a_clear_error_and_a_folder_that_resumes(tmp_path, monkeypatch):
    first = sweep(tmp_path)

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match=r"No space left.*run the sweep again") as caught:
            sweep(tmp_path, episodes=50)
    assert caught.value.errno == errno.ENOSPC
    assert not list(tmp_path.rglob("*.tmp"))
    xr.testing.assert_identical(jp.load(tmp_path), first)
    assert_simulated(sweep(tmp_path, episodes=50), episodes=50)


def test_labels_stay_text_and_never_leave_the_folder(tmp_path):
    names = ["../../up", "/abs", "$HOME", "=1+1", "A", "a", "", "ε" * 300]
    sweep(tmp_path / "a" / "out", dict.fromkeys(names, PSRL()), {"..": CHAIN}, runs=20)
    shutil.move(tmp_path / "a" / "out", tmp_path / "moved")
    assert not contents(tmp_path / "a")
    result = jp.load(tmp_path / "moved")
    assert result.sizes["agent"] == len(list((tmp_path / "moved" / "results").iterdir())) == len(names)
    assert result.agent.values.tolist() == names
    assert result.regret.notnull().all()
