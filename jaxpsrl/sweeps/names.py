"""Errors that say which name is wrong, where, and which valid one is nearest."""

import contextlib
import difflib
import inspect
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any


def require_known(what: str, given: Iterable[str], valid: Collection[str]) -> None:
    """`what` reads like "parameter of UCRL2"."""
    for name in given:
        if name not in valid:
            lowered = {choice.lower(): choice for choice in valid}
            nearest = [f"Did you mean {lowered[x]!r}? " for x in difflib.get_close_matches(name.lower(), lowered, 1)]
            raise ValueError(f"Unknown {what}: {name!r}. {''.join(nearest)}Valid: {', '.join(valid) or 'none'}.")


@contextlib.contextmanager
def noting(place: str) -> Iterator[None]:
    """Add the place to any error about the input."""
    try:
        yield
    except (ValueError, TypeError) as error:
        error.add_note(place)
        raise


def call[T](function: Callable[..., T], arguments: dict[str, Any]) -> T:
    """`function(**arguments)`, if it has these parameters and needs no others."""
    name = getattr(function, "__name__", "the function")
    parameters = inspect.signature(function).parameters
    named = {key: p for key, p in parameters.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    if not any(p.kind == p.VAR_KEYWORD for p in parameters.values()):
        require_known(f"parameter of {name}", arguments, named)
    if needed := [key for key, p in named.items() if p.default is p.empty and key not in arguments]:
        raise ValueError(f"{name} needs a value for {', '.join(needed)}.")
    return function(**arguments)
