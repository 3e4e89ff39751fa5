"""The agents, environments and priors that a TOML file or a flag can name, and building them from plain data."""

import inspect
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from jaxpsrl import agents, envs, priors
from jaxpsrl.mdp import MDP, make_mdp
from jaxpsrl.sweeps.names import call, require_known

Builders = dict[str, Callable[..., Any]]
NEED_PYTHON = (agents.OFU, agents.WarmStart, envs.from_gymnasium)


def agent_kinds() -> Builders:
    found = {name: x for name, x in _exported(agents).items() if isinstance(x, type) and issubclass(x, agents.Agent)}
    return {name: agent for name, agent in found.items() if not inspect.isabstract(agent)}


def environment_kinds() -> Builders:
    return _exported(envs)


def prior_kinds() -> Builders:
    return {name: x for name, x in _exported(priors).items() if inspect.isfunction(x)}


def listing() -> str:
    """Each kind with its parameters, their defaults, and the first line of its description."""
    imported: Builders = {"file": from_file, "gymnasium": from_gymnasium}
    groups = {
        "Agents": agent_kinds(),
        "Environments": environment_kinds(),
        "Priors": prior_kinds(),
        "Imports": imported,
    }
    lines = []
    for title, kinds in groups.items():
        lines.append(f"\n{title}")
        for name, build in kinds.items():
            parameters = [p.replace(annotation=p.empty) for p in inspect.signature(build).parameters.values()]
            about = (inspect.getdoc(build) or "").strip().partition("\n")[0]
            lines += [f"  {name}({', '.join(map(str, parameters))})", f"      {about}"]
    return "\n".join(lines).strip()


def build_agent(table: dict[str, Any], base: Path) -> Any:
    """`table` has a `kind` and its parameters. Files are relative to `base`."""
    return _build("agent", agent_kinds(), table, base)


def build_problem(table: dict[str, Any], base: Path) -> Any:
    """`table` has a `kind`, a `file` or a `gymnasium` id, and its parameters."""
    if "file" in table:
        return call(from_file, table | {"file": path(table["file"], base)})
    if "gymnasium" in table:
        return call(from_gymnasium, table)
    if "kind" not in table:
        require_known("key of a problem with no kind", table, ("kind", "file", "gymnasium"))
    return _build("environment or prior", environment_kinds() | prior_kinds(), table, base)


def from_file(file: Path, **settings: Any) -> MDP:
    """An .npz file with the arrays `transitions` and `rewards`. It or the settings give make_mdp's other arguments."""
    try:
        with open(file, "rb") as stream:
            arrays = dict(np.lib.npyio.NpzFile(stream))
    except (ValueError, zipfile.BadZipFile) as error:
        raise ValueError(f"{file} is not an .npz file of numbers, as numpy.savez writes: {error}") from None
    require_known(f"array in {file}", arrays, list(inspect.signature(make_mdp).parameters))
    return call(make_mdp, arrays | settings)


def from_gymnasium(gymnasium: str, horizon: int, options: dict[str, Any] | None = None, initial: Any = None) -> MDP:
    """The id of a tabular Gymnasium environment, such as FrozenLake-v1. `options` go to gymnasium.make."""
    import gymnasium as gym

    # Given "module:name", Gymnasium would import that module.
    require_known("Gymnasium id", [str(gymnasium)], list(gym.registry))
    try:
        env = gym.make(gymnasium, **(options or {}))
    except (gym.error.Error, KeyError) as error:
        raise ValueError(f"Gymnasium cannot make {gymnasium} with the options {options}: {error!r}") from None
    return envs.from_gymnasium(env, horizon, initial)


def path(text: Any, base: Path) -> Path:
    if not isinstance(text, str) or not text or any(character < " " for character in text):
        raise ValueError(f"{text!r} is not a path. In TOML, put one with backslashes in single quotes.")
    return base / Path(text).expanduser()


def _exported(module: Any) -> Builders:
    return {name: x for name in module.__all__ if (x := getattr(module, name)) not in NEED_PYTHON}


def _build(what: str, kinds: Builders, table: dict[str, Any], base: Path) -> Any:
    def argument(value: Any) -> Any:
        if isinstance(value, dict):
            return build_problem(value, base)
        return [argument(x) for x in value] if isinstance(value, list) else value

    parameters = dict(table)
    kind = str(parameters.pop("kind", ""))
    kind = {name.lower(): name for name in kinds}.get(kind.lower(), kind)
    require_known(what, [kind], kinds)
    return call(kinds[kind], {name: argument(value) for name, value in parameters.items()})
