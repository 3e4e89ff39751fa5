"""What the experiments share: their two sizes, where results go, and how they are shown."""

import argparse
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import xarray as xr

import jaxpsrl as jp

ROOT = Path(__file__).parents[1]


class Lab:
    def __init__(self, description):
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--quick", action="store_true", help="a smoke test, too small to conclude anything from")
        parser.add_argument("--figures", type=Path, help="by default docs/figures, or results/quick with --quick")
        args = parser.parse_args()
        self.quick, self.name = args.quick, Path(sys.argv[0]).stem
        self.figures = args.figures or ROOT / ("results/quick" if args.quick else "docs/figures")

    def pick(self, full, quick):
        return quick if self.quick else full

    def sweep(self, part, agents, problems, **options):
        """The full form is stored under results/, so it resumes."""
        return jp.sweep(agents, problems, out=self.pick(ROOT / "results" / self.name / part, None), **options)

    def save(self, figure):
        self.figures.mkdir(parents=True, exist_ok=True)
        figure.savefig(path := self.figures / f"{self.name}.png", dpi=100)
        plt.close(figure)
        print(f"\nSaved {path}")


def papers_prior(mdp, scale=1.0):
    """The prior of Osband and Van Roy (2017): Dirichlet(1/S) rows, and N(0, 1) mean rewards seen through unit noise."""
    return jp.priors.dirichlet_normal(
        *mdp.sizes[:3], mean=0, std=scale, noise_std=scale, stage_dependent=mdp.sizes.stage_dependent
    )


def panels(rows, columns, width=4.8, height=3.8):
    figure, axes = plt.subplots(
        rows, columns, figsize=(width * columns, height * rows), layout="constrained", squeeze=False
    )
    return figure, axes.ravel()


def join(dim, parts):
    """Stack a dict of results along a new dimension. What one of them lacks is NaN."""
    return xr.concat(parts.values(), pd.Index(list(parts), name=dim), join="outer", coords="minimal", compat="override")


def show(title, interval):
    table = interval[["estimate", "low", "high"]].reset_coords(drop=True).to_dataframe().dropna(how="all")
    print(f"\n{title}, with 95% intervals\n{table.to_string(float_format='{:.5g}'.format)}")
