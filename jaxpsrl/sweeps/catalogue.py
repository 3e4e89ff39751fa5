"""The agents, environments and priors that a TOML file or a flag can name, and building them from plain data."""

import inspect
import typing
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType, UnionType
from typing import Any

import numpy as np
lazy import gymnasium as gym

from jaxpsrl import agents, envs, priors
from jaxpsrl.agents import Agent
from jaxpsrl.models import MDP, from_successors, make_mdp
from jaxpsrl.priors import Prior
from jaxpsrl.sweeps.imports import is_dotted_name
from jaxpsrl.sweeps.names import call, require_known

Built = Agent | MDP | Prior
Kinds = dict[str, Callable[..., object] | Built]
"""By name: a class or function to call, or something ready-made."""
Table = dict[str, Any]
NEED_PYTHON = (agents.OFU, agents.WarmStart, envs.from_gymnasium)


class Catalogue:
    """The package's kinds, and those of the user's `modules` under dotted names. It never imports anything."""

    def __init__(self, modules: Iterable[ModuleType] = ()) -> None:
        self.agents = _exported(agents, Agent)
        self.environments = _exported(envs, MDP, Prior)
        self.priors: Kinds = {name: x for name, x in _exported(priors, Prior).items() if inspect.isfunction(x)}
        self.imported = {module.__name__: dict(_defined_in(module)) for module in modules}

    def listing(self) -> str:
        """Each kind with its parameters, their defaults, and the first line of its description."""
        groups: dict[str, Kinds] = {
            "Agents": self.agents,
            "Environments": self.environments,
            "Priors": self.priors,
            "Imports": {"file": from_file, "gymnasium": from_gymnasium},
        }
        groups |= {f"From {module}": kinds for module, kinds in self.imported.items()}
        lines = []
        for title, kinds in groups.items():
            lines.append(f"\n{title}")
            for name, kind in kinds.items():
                if isinstance(kind, Built):
                    lines += [f"  {name}", f"      A ready-made {type(kind).__name__}."]
                    continue
                parameters = [p.replace(annotation=p.empty) for p in inspect.signature(kind).parameters.values()]
                about = (inspect.getdoc(kind) or "").strip().partition("\n")[0]
                lines += [f"  {name}({', '.join(map(str, parameters))})", f"      {about}"]
        return "\n".join(lines).strip()

    def agent(self, table: Table, base: Path) -> Built:
        """`table` has a `kind` and its parameters. Files are relative to `base`."""
        return self._build("agent", self.agents, table, base)

    def problem(self, table: Table, base: Path) -> Built:
        """`table` has a `kind`, a `file` or a `gymnasium` id, and its parameters."""
        return self._from_source("environment or prior", self.environments | self.priors, table, base)

    def _from_source(self, what: str, kinds: Kinds, table: Table, base: Path) -> Built:
        if "file" in table:
            return call(from_file, table | {"file": path(table["file"], base)})
        if "gymnasium" in table:
            return call(from_gymnasium, table)
        if "kind" not in table:
            require_known("key of a problem with no kind", table, ("kind", "file", "gymnasium"))
        return self._build(what, kinds, table, base)

    def _build(self, what: str, kinds: Kinds, table: Table, base: Path) -> Built:
        parameters = dict(table)
        name = str(parameters.pop("kind", ""))
        kind = self._find(what, kinds, name)
        if isinstance(kind, Built):
            if parameters:
                raise ValueError(f"{name} is ready-made, so it takes no {min(parameters)}. Name a function that does.")
            return kind
        built = call(kind, {key: self._argument(value, base) for key, value in parameters.items()})
        if not isinstance(built, Built):
            raise TypeError(f"{name} must return an agent, an MDP or a prior, not {built!r:.60}.")
        return built

    def _argument(self, value: object, base: Path) -> object:
        if isinstance(value, dict):
            return self._from_source("kind", self.environments | self.priors | self.agents, value, base)
        return [self._argument(x, base) for x in value] if isinstance(value, list) else value

    def _find(self, what: str, kinds: Kinds, name: str) -> Callable[..., object] | Built:
        module = name.rpartition(".")[0]
        if module in self.imported:
            what, kinds = f"name among those that {module} defines", self.imported[module]
        elif module and is_dotted_name(name):
            raise ValueError(f"{name} is in a module that was not imported. Pass --import {module}.")
        else:
            name = {known.lower(): known for known in kinds}.get(name.lower(), name)
            # These never match, but one may be what was meant.
            kinds = kinds | {known: kind for own in self.imported.values() for known, kind in own.items()}
        require_known(what, [name], kinds)
        return kinds[name]


def from_file(file: Path, **settings: Any) -> MDP:
    """An .npz file with make_mdp's arrays, or those of from_successors. It or the settings give the other arguments."""
    try:
        with open(file, "rb") as stream:
            arrays = dict(np.lib.npyio.NpzFile(stream))
    except (ValueError, zipfile.BadZipFile) as error:
        raise ValueError(f"{file} is not an .npz file of numbers, as numpy.savez writes: {error}") from None
    known = list(inspect.signature(make_mdp).parameters)
    if is_sparse := "successors" in arrays:
        known = ["successors", "probabilities", *(name for name in known if name not in ("transitions", "layout"))]
        require_known("parameter of from_successors", settings, known)
    require_known(f"array in {file}", arrays, known)
    return call(from_successors if is_sparse else make_mdp, arrays | settings)


def from_gymnasium(
    gymnasium: str,
    horizon: int,
    options: Table | None = None,
    initial: list[float] | None = None,
    discount: float = 1.0,
) -> MDP:
    """The id of a tabular Gymnasium environment, such as FrozenLake-v1. `options` go to gymnasium.make."""
    # Given "module:name", Gymnasium would import that module.
    require_known("Gymnasium id", [str(gymnasium)], list(gym.registry))
    try:
        env = gym.make(gymnasium, **(options or {}))
    except (gym.error.Error, KeyError) as error:
        raise ValueError(f"Gymnasium cannot make {gymnasium} with the options {options}: {error!r}") from None
    return envs.from_gymnasium(env, horizon, initial, discount=discount)


def path(text: object, base: Path) -> Path:
    if not isinstance(text, str) or not text or any(character < " " for character in text):
        raise ValueError(f"{text!r} is not a path. In TOML, put one with backslashes in single quotes.")
    return base / Path(text).expanduser()


def _exported(module: ModuleType, *products: type) -> Kinds:
    """The package's classes and functions that make one of these products."""
    members = {name: getattr(module, name) for name in module.__all__}
    return {name: x for name, x in members.items() if _makes(x, products) and x not in NEED_PYTHON}


def _makes(member: object, products: tuple[type, ...]) -> bool:
    if isinstance(member, type):
        return issubclass(member, products) and not inspect.isabstract(member)
    if not inspect.isfunction(member):
        return False
    returned = member.__annotations__.get("return")
    if isinstance(returned, str):  # written in quotes
        returned = inspect.unwrap(member).__globals__.get(returned)
    return isinstance(returned, type | UnionType) and all(
        isinstance(option, type) and issubclass(option, products) for option in typing.get_args(returned) or [returned]
    )


def _defined_in(module: ModuleType) -> Iterator[tuple[str, Callable[..., object] | Built]]:
    """What a table may name in a user's module. It must not be able to call what the module only imported."""
    for name in getattr(module, "__all__", [name for name in vars(module) if not name.startswith("_")]):
        member: Any = getattr(module, name, None)
        if isinstance(member, Built) or _is_own_builder(member, module):
            yield f"{module.__name__}.{name}", member


def _is_own_builder(member: Any, module: ModuleType) -> bool:
    if isinstance(member, type):
        builds = _makes(member, (Agent, Prior))
    else:
        builds = callable(member) and inspect.isfunction(inspect.unwrap(member))
    # A package may offer what its own modules define.
    return builds and f"{member.__module__}.".startswith(f"{module.__name__}.")
