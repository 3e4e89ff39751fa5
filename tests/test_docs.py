"""The code in the README and the docs runs, and so do the demo and the benchmarks."""

import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import jaxpsrl as jp

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page.read_text("utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if "```python" in text])
def test_examples_run_and_print_what_they_say(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL))
    exec(code, {"__name__": __name__})
    plt.close("all")
    printed = capsys.readouterr().out
    assert printed
    for claim in re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE):
        assert claim in printed.splitlines()


def script(*args):
    return subprocess.run([sys.executable, *args], cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_demo_prints_a_table_and_saves_a_figure(tmp_path):
    table = script("experiments/demo.py", "--runs=256", "--episodes=200", f"--out={tmp_path / 'demo.png'}")
    psrl, greedy = map(float, re.findall(r"(\S+) +\S+ to \S+", table))
    assert psrl < greedy
    assert plt.imread(tmp_path / "demo.png").ndim == 3


def test_the_race_agrees_with_the_compiled_loops():
    lines = script("experiments/benchmarks/race.py", "psrl-bayes", "--widen=0.25")
    assert "psrl-bayes-20x5" in lines
    assert "DISAGREE" not in lines


def test_the_survey_prints_figures():
    assert re.search(r"^2x2x1 +\d+\.\d", script("experiments/benchmarks/survey.py", "sizes", "--only", "2x2x1$"), re.M)


def test_the_page_on_extending_starts_from_the_file_of_psrl():
    source = (ROOT / "jaxpsrl/agents/psrl.py").read_text("utf-8")
    assert re.sub(r' *""".*?"""\n\n', "", source, flags=re.DOTALL) in PAGES["extending.md"]


@pytest.mark.parametrize(
    "module", [jp, jp.adaptive, jp.agents, jp.envs, jp.priors, jp.random], ids=lambda module: module.__name__
)
def test_the_reference_lists_every_public_name(module):
    assert not set(module.__all__) - set(re.findall(r"`(\w+)", PAGES["api.md"]))
