"""The `jaxpsrl` command: argument parsing only."""

import contextlib
import gc
import os
import re
import signal
import sys
from pathlib import Path
from types import ModuleType
from typing import Annotated

import jax
import typer
from typer import Argument, Option
lazy from distributed import Client

from jaxpsrl.sweeps import config, imports, releases, tasks
from jaxpsrl.sweeps import report as reports
from jaxpsrl.sweeps.catalogue import Catalogue

CACHE_BYTES = 2**30

app = typer.Typer(
    help="Run and report sweeps of Bayesian reinforcement learning agents.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Imports = Annotated[
    list[str] | None,
    Option("--import", metavar="MODULE", help="Import a module, so that MODULE.NAME is a kind. Repeat for more."),
]


@app.command()
def run(
    file: Annotated[Path | None, Argument(help="A TOML file. Flags take the place of what it sets.")] = None,
    agent: Annotated[
        list[str] | None, Option(metavar="KIND", help="Such as PSRL or UCRL2:scale=0.1. Repeat for more.")
    ] = None,
    problem: Annotated[
        list[str] | None,
        Option(metavar="KIND", help="Such as chain:size=10, mine.npz:horizon=20 or FrozenLake-v1:horizon=100."),
    ] = None,
    import_: Imports = None,
    episodes: Annotated[float | None, Option(metavar="N", help="The length of each run.")] = None,
    runs: Annotated[float | None, Option(metavar="N", help="Independent runs; 1024 by default.")] = None,
    seed: Annotated[int | None, Option(help="0 by default.")] = None,
    out: Annotated[Path | None, Option(help="The folder: new, empty, or that of the same sweep.")] = None,
    threshold: Annotated[float | None, Option(help="Find when each run's mean regret first falls to this.")] = None,
    stop: Annotated[bool | None, Option(help="End each run there.")] = None,
    checkpoint_seconds: Annotated[float | None, Option(help="The most work to lose; 10 by default.")] = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Play share I of N, counting from 0 or from 1.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to compute on.")] = None,
    cache: Annotated[bool, Option(help="Keep compiled programs on disk.")] = True,
) -> None:
    """Run a sweep, or resume or extend it, and print its summary."""
    share = None if shard is None else _parsed_shard(shard)
    if cache:
        _use_compilation_cache()
    modules = imports.import_modules(import_ or [])
    catalogue = Catalogue(modules)
    flags = {
        "agents": config.from_flags("agents", agent, catalogue) if agent else None,
        "problems": config.from_flags("problems", problem, catalogue) if problem else None,
        "episodes": episodes,
        "runs": runs,
        "seed": seed,
        "threshold": threshold,
        "stop": stop,
        "out": out and out.expanduser(),
        "checkpoint_seconds": checkpoint_seconds,
    }
    settings = config.read(file, catalogue) if file else {}
    study, options = config.study(settings | {key: x for key, x in flags.items() if x is not None})
    with _client(scheduler, modules) as client:
        played = study.run(**options, client=client, shard=share)
    if not shard:
        print(reports.text(reports.table(played)))


@app.command(name="list")
def list_kinds(import_: Imports = None) -> None:
    """List the agents, environments and priors, with their parameters."""
    print(Catalogue(imports.import_modules(import_ or [])).listing())


@app.command()
def report(
    folder: Annotated[Path, Argument(help="A sweep, finished or not.")],
    out: Annotated[Path | None, Option(help="Where the files go; FOLDER/report by default.")] = None,
    level: Annotated[float, Option(help="The confidence of the intervals.")] = 0.95,
    release: Annotated[str | None, Option(help="Whose results, if several releases have played there.")] = None,
) -> None:
    """Print a sweep's summary, and write it as CSV, with figures."""
    out = out or folder / "report"
    print(reports.text(reports.write(releases.opened(folder, release), out, level)))
    print(f"Wrote summary.csv and the figures to {out}")


def main() -> None:
    gc.freeze()  # searching the imported modules for garbage, now and at exit, is a sixth of a small job
    gc.set_threshold(50_000)
    sys.modules.setdefault("dask.array", None)  # type: ignore[arg-type]  # xarray would load it, only to check a type
    # A batch system's SIGTERM then saves a checkpoint, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="jaxpsrl")
    except (ValueError, TypeError, OSError, ImportError, tasks.WorkersDied) as error:
        sys.exit("\n".join([f"Error: {error}", *getattr(error, "__notes__", [])]))


def _parsed_shard(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)/(\d+)", text)):
        raise typer.BadParameter(f"Write I/N, such as 3/8, not {text!r}.", param_hint="--shard")
    return int(match[1]), int(match[2])


def _use_compilation_cache() -> None:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(home / "jaxpsrl"))
        # Only a bounded cache is locked. Shards that start together would otherwise spoil each other's entries.
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _client(scheduler: str | None, modules: list[ModuleType]) -> contextlib.AbstractContextManager[Client | None]:
    if scheduler is None:
        return contextlib.nullcontext()
    imports.send_to_workers(modules)
    return Client(scheduler)
