"""A folder as a table and figures, for the command line. It reads one problem at a time."""

from pathlib import Path
from typing import Any

import pandas as pd

from jaxpsrl.analysis import _drawing, plot_regret, summary, to_csv
from jaxpsrl.sweeps import files, loading
from jaxpsrl.sweeps.manifest import Manifest

FIGURE_KINDS = ("png", "pdf")


def table(folder: Path, manifest: Manifest, level: float = 0.95) -> pd.DataFrame:
    """The summary at the last episode."""
    return summary(loading.dataset(folder, manifest | {"record": manifest["record"][-1:]}, flat=True), level=level)


def text(rows: pd.DataFrame) -> str:
    return rows.to_string(index=False, na_rep="-", float_format=lambda x: f"{x:.0f}" if abs(x) >= 1e4 else f"{x:.4g}")


def write(folder: Path, out: Path, level: float) -> pd.DataFrame:
    """Write the summary, and for each problem the regret curves of its agents."""
    from matplotlib.figure import Figure

    manifest = loading.stored(folder)
    rows = table(folder, manifest, level)
    out.mkdir(parents=True, exist_ok=True)
    to_csv(rows, out / "summary.csv")
    for number, (problem, entry) in enumerate(manifest["problems"].items(), 1):
        result = loading.dataset(folder, manifest | {"problems": {problem: entry}}, flat=True)
        height = max(4, 0.2 * len(manifest["agents"]) + 1)
        figure: Any = Figure((9 if len(manifest["agents"]) > _drawing.LEGEND_ROWS else 6, height), layout="constrained")
        plot_regret(result, figure.add_subplot(), level).set_title(problem, **_drawing.AS_TYPED)
        for kind in FIGURE_KINDS:
            figure.savefig(out / f"regret-{number}-{files.slug(problem)}.{kind}", dpi=200)
    return rows
