"""Results as pandas tables and CSV files."""

import os
from typing import Any

import pandas as pd
import xarray as xr

from jaxpsrl.analysis.batches import pooled, unpadded
from jaxpsrl.analysis.cases import cases
from jaxpsrl.analysis.intervals import mean_interval, require_level
from jaxpsrl.analysis.learning import learning_time

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
QUARTILES = {"q25": 0.25, "median": 0.5, "q75": 0.75}


def summary(result: xr.Dataset, episode: int | None = None, level: float = 0.95) -> pd.DataFrame:
    """A row for each agent and problem of a result of `simulate` or `sweep`, at an episode: by default the last.

    Columns: the labels; `episode`; the `runs` that have got so far, which are all that count; the mean `regret` with
    its `stderr` and interval `low` to `high`; its quartiles; and the mean `reward`. With learning times there are
    also their median `learning_time`, its interval, and the number `censored`. Runs that were stopped have only these.

    A batch has one row, with its number of `mdps`. The interval is for the mean over those very members, from each
    run's mean over them. The quartiles are over every run on every member. `result.sel(mdp=i)` is one member.
    """
    if not isinstance(result, xr.Dataset) or "regret" not in result:
        raise TypeError(f"summary takes a result of simulate or sweep, not {type(result).__name__}.")
    require_level(level)
    recorded = result["episode"].values.ravel()
    if episode is not None and episode not in recorded:
        nearest = recorded[abs(recorded - episode).argmin()]
        raise ValueError(f"Episode {episode} was not recorded. The nearest that was is {nearest}.")
    episode = recorded[-1] if episode is None else episode
    result = result.sel(episode=episode) if "episode" in result.dims else result
    parts = cases(result, ["mdp", "run"])
    return pd.DataFrame([labels | {"episode": episode} | _row(unpadded(part), level) for labels, part in parts])


def to_csv(data: pd.DataFrame | xr.Dataset | xr.DataArray, path: str | os.PathLike[str]) -> None:
    """Write a table, or a labelled array with a row for each entry, as UTF-8 that spreadsheets open correctly.

    A text that a spreadsheet would run as a formula, such as "=best", gets an apostrophe in front.
    """
    if isinstance(data, xr.DataArray):
        data = data.to_dataset(name=data.name or "value")
    if isinstance(data, xr.Dataset):
        dims = list(dict.fromkeys(dim for variable in data.data_vars.values() for dim in variable.dims))
        data = data.to_dataframe(dims).reset_index() if dims else data.expand_dims("row").to_dataframe()
        data = data.rename_axis(index=None)
    table = data.reset_index(drop=not any(data.index.names))
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(_as_text)
    table.rename(columns=_as_text).to_csv(path, index=False, encoding="utf-8-sig")


def _row(result: xr.Dataset, level: float) -> dict[str, Any]:
    # The runs that have not stopped are the slow learners, so their regret would mislead.
    stopped = result.attrs.get("stop")
    reached = pooled(result["learning_time" if stopped else "regret"]).notnull().values
    result = result.isel(run=reached) if reached.any() else result
    row: dict[str, Any] = {"mdps": result.sizes["mdp"]} if "mdp" in result.dims else {}
    row["runs"] = int(reached.sum())
    if not stopped:
        regret = mean_interval(pooled(result["regret"]), level).rename(estimate="regret")
        row |= {name: regret[name].item() for name in ("regret", "stderr", "low", "high")}
        row |= {name: result["regret"].quantile(q, skipna=False).item() for name, q in QUARTILES.items()}
        row["reward"] = result["reward"].mean(skipna=False).item()
    if "learning_time" in result:
        times = learning_time(result, level=level)
        columns = {"learning_time": "estimate", "learning_low": "low", "learning_high": "high", "censored": "censored"}
        row |= {column: times[name].item() for column, name in columns.items()}
    return row


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS) else value
