"""A sweep as plain data, from a TOML file or from flags."""

import functools
import json
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxpsrl.sweeps import catalogue
from jaxpsrl.sweeps.grids import grid
from jaxpsrl.sweeps.names import noting, require_known
from jaxpsrl.sweeps.study import Study

KEYS = ("agents", "problems", "episodes", "runs", "seed", "record", "keep", "threshold", "stop")
RUN_KEYS = ("out", "checkpoint_seconds")
SOURCES = ("kind", "file", "gymnasium")

Settings = dict[str, Any]


def read(file: Path) -> Settings:
    """The arguments of `sweep` in a TOML file. Its paths are relative to the file."""
    content = file.read_bytes()
    with noting(f"This is in {file}."):
        # Windows editors add a byte order mark, and PowerShell writes UTF-16.
        settings = tomllib.loads(content.decode(json.detect_encoding(content)))
        require_known("key", settings, KEYS + RUN_KEYS)
        if "out" in settings:
            settings["out"] = catalogue.path(settings["out"], file.parent)
        for group in {"agents", "problems"} & settings.keys():
            settings[group] = _group(group, settings[group], file.parent)
    return settings


def from_flags(group: str, flags: list[str]) -> dict[str, Any]:
    """Agents or problems written as KIND or KIND:key=value,key=value. Each is named as it was typed."""
    tables = {}
    for flag in flags:
        source, *parameters = re.split(r":(?=\s*[\w.]+\s*=)", flag, maxsplit=1)
        with noting(f'This is in {flag!r}. Write KIND:key=value,key=value, with any text in quotes: key="text".'):
            table = tomllib.loads(f"table = {{{''.join(parameters)}}}")["table"]
        key = "file" if source.lower().endswith(".npz") else "gymnasium" if re.search(r"-v\d+$", source) else "kind"
        tables[flag] = {key if group == "problems" else "kind": source} | table
    return _group(group, tables, Path())


def study(settings: Settings) -> tuple[Study, Settings]:
    """The checked request, and the arguments of its `run`."""
    if needed := [key for key in ("agents", "problems", "episodes", "out") if key not in settings]:
        raise ValueError(f"The sweep has no {needed[0]}. Set that in a TOML file or with a flag; see --help.")
    asked, options = ({key: settings[key] for key in keys if key in settings} for keys in (KEYS, RUN_KEYS))
    return Study(**asked), options


def _group(group: str, tables: Any, base: Path) -> dict[str, Any]:
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise ValueError(f"{group} must hold a table for each name, as in [{group}.NAME].")
    build = functools.partial(catalogue.build_agent if group == "agents" else catalogue.build_problem, base=base)
    built = {}
    for name, table in tables.items():
        named = not table.keys() & SOURCES
        with noting(f"This is {group[:-1]} {name!r}." + " It sets no kind, so its name is its kind." * named):
            built[name] = _member(build, {"kind": name} | table if named else table)
    return built


def _member(build: Callable[[dict[str, Any]], Any], table: dict[str, Any]) -> Any:
    if "grid" not in table:
        return build(table)
    table = dict(table)
    if not isinstance(axes := table.pop("grid"), dict):
        raise ValueError("grid must give each parameter a list, as in grid.scale = [0.1, 1].")
    return grid(lambda **setting: build(functools.reduce(_with, setting.items(), table)), **dict(_flattened(axes)))


def _flattened(axes: dict[str, Any], prefix: str = "") -> list[tuple[str, Any]]:
    """Nested parameters get dotted names, such as prior.std."""
    return [
        pair
        for key, x in axes.items()
        for pair in (_flattened(x, f"{prefix}{key}.") if isinstance(x, dict) else [(prefix + key, x)])
    ]


def _with(table: dict[str, Any], setting: tuple[str, Any]) -> dict[str, Any]:
    (key, _, rest), value = setting[0].partition("."), setting[1]
    if key in table and not (rest and isinstance(table[key], dict)):
        raise ValueError(f"{key} has both a value and a grid. Remove one.")
    return table | {key: _with(table.get(key, {}), (rest, value)) if rest else value}
