"""Replaces originals by their ports, all or none. Half a project cannot be ported as the whole one is."""

import contextlib
import fcntl
import itertools
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from portkit.support.atomic import replace_file, update_file, writing_to
from portkit.support.errors import OutputError
from portkit.support.paths import real, shown
from portkit.translators.project.record import digest_at, digest_of

# How a journal's name begins. It exists while a run replaces originals, and that run holds a lock on it.
JOURNAL = ".portkit-unfinished-"
# By an original's path from the journal's folder: the suffix of its backup, and the digest of its port.
_Entries: TypeAlias = dict[str, tuple[str, str]]


def is_inside(path: Path, roots: Sequence[Path]) -> bool:
    """`roots` are real paths."""
    return any(map(real(path).is_relative_to, roots))


def replace_originals(ports: Mapping[Path, bytes], roots: Sequence[Path], backup_suffix: str) -> None:
    """`ports` are by real path."""
    journal = roots[0] / f"{JOURNAL}{os.urandom(4).hex()}"
    suffixes = {path: _free_suffix(path, backup_suffix) for path in ports}
    entries = {os.path.relpath(path, roots[0]): (suffixes[path], digest_of(port)) for path, port in ports.items()}
    with writing_to(journal), journal.open("x") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            print(json.dumps(entries), file=file, flush=True)
            os.fsync(file.fileno())
            for path, port in ports.items():
                _back_up(path, Path(f"{path}{suffixes[path]}"))
                replace_file(path, port)
        except BaseException:
            _undo(journal, entries)
            raise
        journal.unlink(missing_ok=True)


def undo_unfinished(roots: Sequence[Path]) -> bool:
    """Puts back the originals of any run that was killed, and tells if there was one."""
    roots = [real(root) for root in roots]
    return sum(_undo_if_dead(journal, roots) for root in roots for journal in root.glob(f"{JOURNAL}*")) > 0


def _undo_if_dead(journal: Path, roots: Sequence[Path]) -> bool:
    with writing_to(journal):
        try:
            with journal.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # Its run may have ended between the opening and the lock.
                entries = _parsed(file.read()) if journal.exists() else {}
                names = (name + tail for name, (suffix, _) in entries.items() for tail in ("", suffix))
                if not all(is_inside(journal.parent / name, roots) for name in names):
                    message = f"{shown(journal)} tells of an --in-place run that was killed, and had other inputs too"
                    raise OutputError(message, "run that command again")
                _undo(journal, entries)
        except (BlockingIOError, FileNotFoundError):
            return False
    return True


def _parsed(content: bytes) -> _Entries:
    try:
        return {name: (str(suffix), str(digest)) for name, (suffix, digest) in json.loads(content).items()}
    except (ValueError, TypeError, AttributeError, RecursionError):
        return {}  # It was cut short, and so no original was touched.


def _undo(journal: Path, entries: _Entries) -> None:
    """A file that was edited since stays, with its backup."""
    for name, (suffix, ported) in entries.items():
        path, backup = journal.parent / name, journal.parent / (name + suffix)
        if suffix and backup.is_file():
            if digest_at(path) == ported:
                backup.replace(path)
            elif digest_at(path) == digest_at(backup):
                backup.unlink()
    journal.unlink(missing_ok=True)


def _back_up(path: Path, backup: Path) -> None:
    # A run beside this one may have just ported a header that both include, and its backup is the original.
    with contextlib.suppress(OSError):
        if path.stat().st_nlink == 1:
            os.link(path, backup)  # The port is a new file, so the original itself can stay, under this name.
            return
    update_file(backup, lambda: None if os.path.lexists(backup) else path, like=path)


def _free_suffix(path: Path, suffix: str) -> str:
    suffixes = itertools.chain([suffix], (f"{suffix}.{count}" for count in itertools.count(1)))
    return next(one for one in suffixes if not os.path.lexists(f"{path}{one}"))
