"""Replaces a file whole or not at all. For a file that users see, `outputs.Writer` first decides whether it may."""

import contextlib
import fcntl
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from portkit.support.errors import OutputError
from portkit.support.paths import shown

# One name will do, as writers to a folder take turns. The next of them removes what a killed one left.
PARTIAL = ".portkit-partial"


@dataclass(frozen=True)
class Link:
    target: str


# A path stands for a copy of that file.
Content: TypeAlias = bytes | Path | Link


def replace_file(path: Path, content: Content, like: Path | None = None) -> None:
    """A file keeps its mode and owner, and a new one takes those of `like`. A link at `path` is not followed."""
    # Waiting for the disk takes most of a large mirror's time, and a new file that a power cut empties loses nothing.
    update_file(path, lambda: content, like, syncs=os.path.lexists(path))


def update_file(
    path: Path, change: Callable[[], Content | None], like: Path | None = None, *, syncs: bool = True
) -> None:
    """`change` may read the file, which nobody else replaces meanwhile. If it returns None, the file stays."""
    partial = path.with_name(PARTIAL)
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with _locked(path.parent):
            content = change()
            partial.unlink(missing_ok=True)
            if content is None:
                return
            try:
                if isinstance(content, Link):
                    partial.symlink_to(content.target)
                else:
                    _fill(partial, content, path if path.is_file() and not path.is_symlink() else like, syncs)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)


@contextlib.contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write {shown(path)}: {error.strerror}") from None


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """A lock on the folder outlives the file's replacement, leaves nothing behind, and ends with its process."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _fill(partial: Path, content: bytes | Path, like: Path | None, syncs: bool) -> None:
    # It is private from the start if it may have to be in the end.
    with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if like else 0o666), "wb") as file:
        if isinstance(content, Path):
            with content.open("rb") as original:
                shutil.copyfileobj(original, file)
        else:
            file.write(content)
        file.flush()
        if like:
            status = like.stat()
            # Only root can give a file away, and some file systems have no modes.
            for owner in ((-1, status.st_gid), (status.st_uid, -1)):
                with contextlib.suppress(OSError):
                    os.fchown(file.fileno(), *owner)
            with contextlib.suppress(PermissionError):
                os.fchmod(file.fileno(), stat.S_IMODE(status.st_mode))
        if syncs:
            os.fsync(file.fileno())
