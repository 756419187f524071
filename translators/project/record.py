"""`.portkit-written.json`: the digest of each file that portkit wrote in a folder, which shows if it was edited."""

import contextlib
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from portkit.support.atomic import Content, Link, update_file
from portkit.support.errors import InputError
from portkit.support.outputs import State
from portkit.support.text import read_text

RECORD = ".portkit-written.json"


def digest_of(content: Content) -> str:
    if isinstance(content, Link):
        return f"link to {content.target}"
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_at(path: Path) -> str | None:
    """None unless it is a file or a link."""
    if path.is_symlink():
        return digest_of(Link(os.readlink(path)))
    return digest_of(path) if path.is_file() else None


class Record:
    def __init__(self, folder: Path) -> None:
        self._folder, self._file = folder, folder / RECORD
        self._entries = self._read()

    def state(self, path: Path, wanted: str) -> State:
        if not os.path.lexists(path):
            return "missing"
        present, written = digest_at(path), self._digests(path)
        if present == wanted:
            return "current"
        return "stale" if present in written else "edited" if written else "foreign"

    def is_unedited(self, path: Path) -> bool:
        return bool(written := self._digests(path)) and digest_at(path) in written

    def expect(self, digests: Mapping[Path, str]) -> None:
        """Before the files are written, so that each is known as portkit's, old or new, wherever the run stops."""
        self._update({path: sorted({*self._digests(path), digest}) for path, digest in digests.items()})

    def confirm(self, digests: Mapping[Path, str]) -> None:
        self._update(digests)

    def _digests(self, path: Path) -> list[str]:
        entry = self._entries.get(self._key(path))
        return [one for one in (entry if isinstance(entry, list) else [entry]) if isinstance(one, str)]

    def _key(self, path: Path) -> str:
        return os.path.relpath(path, self._folder)

    def _update(self, entries: Mapping[Path, object]) -> None:
        changes = {self._key(path): entry for path, entry in entries.items()}

        def merged() -> bytes:
            # Other runs may write to this folder too, as under `make -j`.
            self._entries = self._read() | changes
            return json.dumps(self._entries, indent=1, sort_keys=True).encode()

        if any(self._entries.get(key) != entry for key, entry in changes.items()):
            update_file(self._file, merged)

    def _read(self) -> dict[str, Any]:
        # With no record that can be read, every file counts as the user's.
        with contextlib.suppress(InputError, ValueError, RecursionError):
            if isinstance(entries := json.loads(read_text(self._file)), dict):
                return entries
        return {}
