"""Fills a folder of the cache exactly once, whatever other processes do and wherever one is killed."""

import logging
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from portkit.support.errors import ToolchainError

log = logging.getLogger("portkit.setup")

_COMPLETE = ".portkit-complete"


def is_complete(folder: Path) -> bool:
    try:
        return (folder / _COMPLETE).exists()
    except OSError:
        return False


def install_once(folder: Path, fill: Callable[[Path], None], again: bool = False) -> Path:
    """Calls `fill(folder)` on an empty `folder`, unless an earlier call finished and `again` is false.

    The folder is filled where it stands, since conda packages cannot be moved. It counts only once the marker, which
    is written last, is there.
    """
    if is_complete(folder) and not again:
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.with_name(f"{folder.name}.lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            log.info("waiting for another process that is filling %s", folder)
            lock.acquire()
        try:
            if again or not is_complete(folder):
                _refill(folder, fill)
        finally:
            lock.release()
    except OSError as error:
        raise ToolchainError(
            f"cannot install into {folder}: {error}", "set PORTKIT_CACHE_DIR to a writable folder with enough room"
        ) from error
    return folder


def _refill(folder: Path, fill: Callable[[Path], None]) -> None:
    earlier = folder.with_name(f"{folder.name}.earlier")
    if is_complete(folder):
        shutil.rmtree(earlier, ignore_errors=True)
        folder.rename(earlier)
    elif folder.exists():
        shutil.rmtree(folder)
    folder.mkdir()
    try:
        fill(folder)
        (folder / _COMPLETE).touch()
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        if is_complete(earlier):
            earlier.rename(folder)
        raise
    shutil.rmtree(earlier, ignore_errors=True)


def run_step(
    command: Sequence[str | Path], what: str, help: str, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> str:
    """The standard output of one step of an installation. `what` completes "could not ..."."""
    try:
        done = subprocess.run(
            command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise ToolchainError(f"could not {what}: {error}", help) from error
    if done.returncode != 0:
        tail = "\n".join((done.stderr.strip() or done.stdout.strip()).splitlines()[-12:])
        raise ToolchainError(f"could not {what}:\n{tail}", help)
    return done.stdout
