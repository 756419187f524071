"""Writes a port. Each file appears whole or not at all, and nothing that portkit did not write is replaced unasked."""

import contextlib
import hashlib
import itertools
import json
import os
import shutil
from pathlib import Path

from portkit.support.diagnostics import Diagnostic, Location
from portkit.support.text import printable
from portkit.translators.project.compile_commands import absolute
from portkit.translators.project.loading import MANIFEST, shown
from portkit.translators.result import Port


def write(port: Port, force: bool = False) -> list[Diagnostic]:
    """Writes all that it can, and returns why the rest was not."""
    writer = _Writer(port.roots, force)
    try:
        for destination, content in port.support.items():
            writer.put(destination, content)
        for file in port.files:
            content = file.encoding.encode(file.after)
            if file.destination != absolute(file.source):
                writer.put(file.destination, content)
            elif file.after != file.before:
                writer.replace_original(file.destination, content, f".pre{port.target}")
        for destination, original in port.copies.items():
            writer.put(destination, original)
        for destination, target in port.links.items():
            writer.link(destination, target)
    finally:
        writer.save_records()
    return writer.problems


def write_atomically(path: Path, content: bytes | Path, mode_of: Path | None = None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".portkit-{os.urandom(8).hex()}")
    try:
        if isinstance(content, Path):
            shutil.copy(content, partial)
        else:
            partial.write_bytes(content)
        if mode_of:
            shutil.copymode(mode_of, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _digest(content: bytes | Path) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class _Writer:
    """Keeps a record in each output folder of what it wrote there, by which it tells its own files from edited ones."""

    def __init__(self, roots: tuple[Path, ...], force: bool) -> None:
        self._force = force
        self._records = {root: _read_record(root / MANIFEST) for root in roots}
        self._touched: set[Path] = set()
        self.problems: list[Diagnostic] = []

    def put(self, path: Path, content: bytes | Path) -> None:
        root = next((folder for folder in path.parents if folder in self._records), next(iter(self._records)))
        record, key = self._records[root], os.path.relpath(path, root)
        try:
            if isinstance(content, Path) and not content.is_file():  # A socket or a pipe.
                return
            wanted = _digest(content)
            present = _digest(path) if path.is_file() else None
            if present not in (None, wanted, record.get(key)) and not self._force:
                cause = "was edited since portkit wrote it" if key in record else "exists, and portkit did not write it"
                self._fail(path, f"{shown(path)} {cause}", "pass --force to replace it, or choose another output")
                return
            if present != wanted:
                write_atomically(path, content)
            if record.get(key) != wanted:
                record[key] = wanted
                self._touched.add(root)
        except OSError as error:
            self._fail(path, f"cannot write {shown(path)}: {error.strerror}")

    def replace_original(self, path: Path, content: bytes, backup_suffix: str) -> None:
        real = Path(os.path.realpath(path))
        names = (f"{real}{backup_suffix}{f'.{count}' if count else ''}" for count in itertools.count())
        try:
            write_atomically(Path(next(name for name in names if not os.path.lexists(name))), real)
            write_atomically(real, content, mode_of=real)
        except OSError as error:
            self._fail(path, f"cannot write {shown(path)}: {error.strerror}")

    def link(self, path: Path, target: Path) -> None:
        try:
            if not os.path.lexists(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.symlink_to(os.path.relpath(target, path.parent))
        except OSError as error:
            self._fail(path, f"cannot link {shown(path)}: {error.strerror}")

    def save_records(self) -> None:
        for root in self._touched:
            # Without the record, a later run only asks for --force more often.
            with contextlib.suppress(OSError):
                write_atomically(root / MANIFEST, json.dumps(self._records[root], indent=1, sort_keys=True).encode())

    def _fail(self, path: Path, message: str, help: str = "") -> None:
        place = Location(printable(str(shown(path))), 1)
        self.problems.append(Diagnostic("error", "output", printable(message), place, help))


def _read_record(path: Path) -> dict[str, str]:
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) else {}
