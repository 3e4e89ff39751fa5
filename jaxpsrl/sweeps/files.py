"""Naming files, and writing them so that none is ever seen half-written."""

import contextlib
import os
import re
import uuid
from collections.abc import Iterator
from pathlib import Path

TEMPORARY = ".jaxpsrl-"


@contextlib.contextmanager
def explaining(path: Path) -> Iterator[None]:
    """Say what a failed write means for the sweep."""
    try:
        yield
    except OSError as error:
        advice = "What the folder already holds is intact: make room or put this right, and run the sweep again"
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror}. {advice}.") from error


def write(path: Path, content: bytes, durable: bool) -> None:
    """Write under another name and rename. If `durable`, the content is on the disk before the name is."""
    temporary = path.with_name(f"{TEMPORARY}{uuid.uuid4().hex}.tmp")
    with explaining(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with temporary.open("wb") as file:
                file.write(content)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            temporary.replace(path)
        except BaseException:
            temporary.unlink(missing_ok=True)
            raise


def slug(label: str) -> str:
    """Labels may hold anything, so only their plainest characters reach a path."""
    return re.sub(r"[^a-z0-9]+", "-", label.lower()).strip("-")[:24]
