"""Remembers what came of a step for as long as the files that it read stay as they were, and none comes to hide one."""

import contextlib
import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from portkit.support.atomic import replace_file
from portkit.support.errors import OutputError

FOLDER = "compiled/units"
_MOST_BYTES = 5 << 30


@dataclass(frozen=True)
class Result:
    content: bytes
    # Spelled as the compiler found them.
    files_read: Sequence[str]
    # Anything that JSON can hold.
    notes: Any = None


class Slot:
    """Holds the latest result for one key. `searched` are the include folders."""

    def __init__(self, cache: Path, key: Sequence[object], searched: Sequence[str]) -> None:
        self._path = cache / FOLDER / hashlib.sha256(ascii([os.getcwd(), *key]).encode()).hexdigest()[:40]
        self._searched = searched

    def recall(self) -> Result | None:
        try:
            head, _, content = self._path.read_bytes().partition(b"\n")
            stored = json.loads(head)
            if (
                stored["digest"] == _digest(content)
                and all(_is_unchanged(name, *state) for name, state in stored["files"].items())
                and stored["candidates"] == self._candidates(stored["files"])
            ):
                with contextlib.suppress(OSError):
                    os.utime(self._path)
                return Result(content, list(stored["files"]), stored["notes"])
        except (OSError, ValueError, KeyError):
            pass
        return None

    def keep(self, result: Result, started_ns: int) -> None:
        """Unless a file has changed since the step started. A full or read-only disk only costs time."""
        with contextlib.suppress(OSError, OutputError):
            digests = {name: _digest(Path(name).read_bytes()) for name in result.files_read}
            files = {name: (_changed_at(name), digest) for name, digest in digests.items()}
            if all(changed < started_ns for changed, _ in files.values()):
                head = {"digest": _digest(result.content), "files": files, "notes": result.notes}
                head["candidates"] = self._candidates(files)
                replace_file(self._path, json.dumps(head).encode() + b"\n" + result.content)

    def forget(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()

    def _candidates(self, files: Iterable[str]) -> list[str]:
        """Every file that an #include of one of these could find, whichever end of its path that spells."""
        endings = defaultdict(set)
        folders = dict.fromkeys(self._searched)
        for name in files:
            parts = name.split("/")
            for count, part in enumerate(parts):
                endings[part].add("/".join(parts[count:]))
            folders.setdefault(os.path.dirname(name) or ".")
        found = []
        for folder in folders:
            with contextlib.suppress(OSError):
                found += [f"{folder}/{end}" for top in endings.keys() & os.listdir(folder) for end in endings[top]]
        return sorted(filter(os.path.isfile, found))


def trim(cache: Path) -> None:
    """Removes the results that were used longest ago, until the rest fit."""
    with contextlib.suppress(OSError):
        states = [(entry.stat(), entry.path) for entry in os.scandir(cache / FOLDER)]
        room = _MOST_BYTES
        for status, path in sorted(states, key=lambda state: -state[0].st_mtime):
            room -= status.st_size
            if room < 0:
                os.unlink(path)


def _changed_at(name: str) -> int:
    """Unlike the time of modification, no tool can set it back."""
    return os.stat(name).st_ctime_ns


def _is_unchanged(name: str, changed_at: int, digest: str) -> bool:
    return _changed_at(name) == changed_at or _digest(Path(name).read_bytes()) == digest


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
