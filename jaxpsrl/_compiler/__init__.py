"""Turns a function for one run, in plain JAX, into a fast program for many. All tuning for XLA is here.

docs/design.md explains how.
"""

from jaxpsrl._compiler.keys import cheap, is_key, reshuffle
from jaxpsrl._compiler.named import by_rows, continuous, in_any_run, mean_of_other_runs, named, once
from jaxpsrl._compiler.programs import Program, compiled, compiled_once, is_tracing
from jaxpsrl._compiler.runs import for_each_run, in_groups, shared, widened, with_room
from jaxpsrl._compiler.traced import Traced

__all__ = [
    "Program",
    "Traced",
    "by_rows",
    "cheap",
    "compiled",
    "compiled_once",
    "continuous",
    "for_each_run",
    "in_any_run",
    "in_groups",
    "is_key",
    "is_tracing",
    "mean_of_other_runs",
    "named",
    "once",
    "reshuffle",
    "shared",
    "widened",
    "with_room",
]
