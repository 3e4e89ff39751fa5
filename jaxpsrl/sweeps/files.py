"""Naming files, and writing them so that none is ever seen half-written."""

import contextlib
import fnmatch
import os
import re
import uuid
from collections.abc import Iterator
from pathlib import Path

TEMPORARY = ".jaxpsrl-"
LITTER = (
    *(".DS_Store", "._*", ".AppleDouble", ".localized", "Icon\r", "__MACOSX", ".VolumeIcon.icns"),
    *(".DocumentRevisions-V100", ".fseventsd", ".Spotlight-V100", ".TemporaryItems", ".Trashes"),
    *("desktop.ini", "Thumbs.db", "ehthumbs*.db", "$RECYCLE.BIN", "System Volume Information"),
    *(".directory", ".fuse_hidden*", ".nfs*", ".Trash-*", "lost+found", "@eaDir", ".snapshot"),
    *(".gitignore", ".gitkeep", ".ipynb_checkpoints"),
)


def is_litter(name: str) -> bool:
    """Whether a system or a tool leaves such a file in folders that their owner takes to be empty."""
    return name.startswith(TEMPORARY) or any(fnmatch.fnmatchcase(name.lower(), x.lower()) for x in LITTER)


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
