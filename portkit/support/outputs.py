"""The one writer of the files that commands leave for users. It decides what may be replaced."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

from portkit.support.atomic import Content, replace_file, writing_to
from portkit.support.errors import OutputError
from portkit.support.paths import real, shown

# What an output's path holds: nothing, what is to be written, an earlier output as it was written, one that has been
# changed since, or a file that portkit did not write. A seal or a record tells them apart.
State = Literal["missing", "current", "stale", "edited", "foreign"]


class Writer:
    """Never replaces one of `inputs`, by any of its names. Only `force` replaces an edited or a foreign file.

    `force` is None for a command with no such option. It does not reach a foreign file at or under a `sheltered` path.
    """

    def __init__(self, inputs: Iterable[Path] = (), force: bool | None = None, sheltered: Iterable[Path] = ()) -> None:
        self._inputs = {identity: path for path in inputs if (identity := _identity(path))}
        self._force, self._sheltered = force, [real(path) for path in sheltered]

    def check_not_input(self, path: Path) -> None:
        if (identity := _identity(path)) and (given := self._inputs.get(identity)):
            alias = (
                "one of the inputs" if os.path.abspath(given) == os.path.abspath(path) else f"the input {shown(given)}"
            )
            raise OutputError(f"the output {shown(path)} is {alias}", "choose another output")

    def check(self, path: Path, state: State) -> None:
        """Raises OutputError unless a file in that state may be written."""
        if state == "current":
            return
        self.check_not_input(path)
        if state in ("edited", "foreign"):
            is_sheltered = state == "foreign" and any(map(real(path).is_relative_to, self._sheltered))
            if is_sheltered or not self._force:
                cause = (
                    "was edited since portkit wrote it" if state == "edited" else "exists, and portkit did not write it"
                )
                remedy = "move or delete it" if is_sheltered or self._force is None else "pass --force to replace it"
                raise OutputError(f"{shown(path)} {cause}", f"{remedy}, or choose another output")
        folder = next(folder for folder in _followed(path).absolute().parents if os.path.exists(folder))
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise OutputError(f"cannot write {shown(path)}: {shown(folder)} is not a writable folder")

    def write(self, files: Mapping[Path, tuple[Content, State]]) -> None:
        """Writes none of them if one is refused. A symbolic link stays, and the file that it names is replaced."""
        for path, (_, state) in files.items():
            self.check(path, state)
        for path, (content, state) in files.items():
            if state != "current":
                replace_file(_followed(path), content)


def is_stream(path: Path) -> bool:
    """A pipe, a device or this process's own output. It is written to, and never replaced."""
    own = (_identity(descriptor) for descriptor in (1, 2))
    return os.path.exists(path) and not path.is_dir() and (not path.is_file() or _identity(path) in own)


def write_to_stream(path: Path, content: bytes) -> None:
    # A file that standard output goes to has one position, which a second descriptor would not move.
    own = next((descriptor for descriptor in (1, 2) if _identity(descriptor) == _identity(path)), None)
    with writing_to(path), open(own or path, "wb", closefd=own is None) as stream:
        stream.write(content)


def _followed(path: Path) -> Path:
    return real(path) if path.is_symlink() else path


def _identity(file: Path | int) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        status = os.stat(file)
        return status.st_dev, status.st_ino
    return None
