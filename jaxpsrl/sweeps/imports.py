"""The user's modules, which only `--import` ever imports."""

import importlib
import os
import sys
from collections.abc import Iterable
from types import ModuleType

lazy import cloudpickle


def import_modules(names: Iterable[str]) -> list[ModuleType]:
    """Each from the current folder if it is there, as under `python -m`, or else from the installed packages."""
    modules = []
    for typed in names:
        name = typed.removesuffix(".py")
        if not is_dotted_name(name):
            raise ValueError(
                f"--import takes the name of a module, such as my_agents or my_package.agents, not {typed!r}. "
                "For a file in another folder, put that folder on PYTHONPATH."
            )
        if os.getcwd() not in sys.path:
            sys.path.insert(0, os.getcwd())
        try:
            modules.append(importlib.import_module(name))
        except Exception as error:
            if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
                raise ValueError(f"There is no module {name} in {os.getcwd()} or the installed packages.") from None
            error.add_note(f"This happened while importing {name}.")
            raise
    return modules


def send_to_workers(modules: Iterable[ModuleType]) -> None:
    """Have their code travel with Dask's tasks, so that workers need no copy of the files."""
    for module in modules:
        cloudpickle.register_pickle_by_value(module)


def is_dotted_name(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))
