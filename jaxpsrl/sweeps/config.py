"""A sweep as plain data, from a TOML file or from flags."""

import functools
import json
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxpsrl.sweeps.catalogue import Built, Catalogue, Table, path
from jaxpsrl.sweeps.grids import Grid, grid
from jaxpsrl.sweeps.names import noting, require_known
from jaxpsrl.sweeps.study import Study

KEYS = ("agents", "problems", "episodes", "runs", "seed", "record", "keep", "threshold", "stop")
RUN_KEYS = ("out", "checkpoint_seconds")
SOURCES = ("kind", "file", "gymnasium")

Settings = dict[str, Any]


def read(file: Path, catalogue: Catalogue) -> Settings:
    """The arguments of `sweep` in a TOML file. Its paths are relative to the file."""
    content = file.read_bytes()
    with noting(f"This is in {file}."):
        # Windows editors add a byte order mark, and PowerShell writes UTF-16.
        settings = tomllib.loads(content.decode(json.detect_encoding(content)))
        require_known("key", settings, KEYS + RUN_KEYS)
        if "out" in settings:
            settings["out"] = path(settings["out"], file.parent)
        for group in {"agents", "problems"} & settings.keys():
            settings[group] = _group(group, settings[group], file.parent, catalogue)
    return settings


def from_flags(group: str, flags: list[str], catalogue: Catalogue) -> dict[str, Built | Grid]:
    """Agents or problems written as KIND or KIND:key=value,key=value. Each is named as it was typed."""
    tables = {}
    for flag in flags:
        source, *parameters = re.split(r":(?=\s*[\w.]+\s*=)", flag, maxsplit=1)
        with noting(f'This is in {flag!r}. Write KIND:key=value,key=value, with any text in quotes: key="text".'):
            table = tomllib.loads(f"table = {{{''.join(parameters)}}}")["table"]
        tables[flag] = {_source_key(source) if group == "problems" else "kind": source} | table
    return _group(group, tables, Path(), catalogue)


def study(settings: Settings) -> tuple[Study, Settings]:
    """The checked request, and the arguments of its `run`."""
    if needed := [key for key in ("agents", "problems", "episodes", "out") if key not in settings]:
        raise ValueError(f"The sweep has no {needed[0]}. Set that in a TOML file or with a flag; see --help.")
    asked = {key: settings[key] for key in KEYS if key in settings}
    options = {key: settings[key] for key in RUN_KEYS if key in settings}
    return Study(**asked), options


def _source_key(source: str) -> str:
    if source.lower().endswith(".npz"):
        return "file"
    return "gymnasium" if re.search(r"-v\d+$", source) else "kind"


def _group(group: str, tables: object, base: Path, catalogue: Catalogue) -> dict[str, Built | Grid]:
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise ValueError(f"{group} must hold a table for each name, as in [{group}.NAME].")
    build = functools.partial(catalogue.agent if group == "agents" else catalogue.problem, base=base)
    built = {}
    for name, table in tables.items():
        place = f"This is {group.removesuffix('s')} {name!r}."
        if not table.keys() & SOURCES:
            place += " It sets no kind, so its name is its kind."
            table = {"kind": name} | table
        with noting(place):
            built[name] = _member(build, table)
    return built


def _member(build: Callable[[Table], Built], table: Table) -> Built | Grid:
    if "grid" not in table:
        return build(table)
    table = dict(table)
    if not isinstance(axes := table.pop("grid"), dict):
        raise ValueError("grid must give each parameter a list, as in grid.scale = [0.1, 1].")
    return grid(lambda **setting: build(functools.reduce(_with, setting.items(), table)), **_flattened(axes))


def _flattened(axes: Table, prefix: str = "") -> Table:
    """Nested parameters get dotted names, such as prior.std."""
    flat: Table = {}
    for key, value in axes.items():
        flat |= _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _with(table: Table, setting: tuple[str, object]) -> Table:
    name, value = setting
    key, _, rest = name.partition(".")
    if key in table and not (rest and isinstance(table[key], dict)):
        raise ValueError(f"{key} has both a value and a grid. Remove one.")
    return table | {key: _with(table.get(key, {}), (rest, value)) if rest else value}
