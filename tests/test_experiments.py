import importlib.metadata
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

FOLDER = Path(__file__).parents[1] / "experiments"
SCRIPTS = sorted(path.stem for path in FOLDER.glob("[!_]*.py") if path.stem != "demo")


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_quick_form_prints_intervals_and_draws_its_figure(name, tmp_path, monkeypatch, capsys):
    if name == "icu_sepsis" and not any(importlib.metadata.distributions(name="icu-sepsis")):
        pytest.skip("its model is in the package icu-sepsis")
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr(sys, "argv", ["", "--quick", f"--figures={tmp_path}"])
    runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")
    assert "with 95% intervals" in capsys.readouterr().out
    assert plt.imread(tmp_path / f"{name}.png").std() > 0


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_results_page_has_its_command_and_figure(name):
    page = (FOLDER.parent / "docs/results.md").read_text("utf-8")
    assert f"experiments/{name}.py" in page
    assert f"figures/{name}.png" in page
    assert (FOLDER.parent / f"docs/figures/{name}.png").exists()
