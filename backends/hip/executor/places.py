"""The source line of an instruction, from the module's line tables."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from portkit.backends.hip.executor.llvm import unescape

_FIELD = re.compile(r'(\w+): ("[^"]*"|!?\d+)')
# Ported code reaches HIP through these.
_OWN_HEADER = re.compile(r"(^|/)portkit[_/][^/]*\.(h|hpp)$")


@dataclass(frozen=True)
class Position:
    path: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}"


@dataclass(frozen=True)
class Place:
    # The innermost line that the user wrote, if there is one, and the outermost call that it was inlined into.
    position: Position
    outermost: Position
    in_library: bool


_NOWHERE = Position("", 0, 0)


class Places:
    def __init__(self, metadata: dict[str, str], library_folders: Sequence[str]) -> None:
        self._metadata = metadata
        self._library_folders = tuple(library_folders)
        self._known: dict[str | None, Place] = {None: Place(_NOWHERE, _NOWHERE, in_library=True)}
        self._files: dict[str, tuple[str, bool]] = {}

    def __getitem__(self, location: str | None) -> Place:
        if location not in self._known:
            self._known[location] = self._read(str(location))
        return self._known[location]

    def _read(self, location: str) -> Place:
        fields = self._fields(location)
        path, in_library = self._file(fields["scope"])
        here = Position(path, int(fields.get("line", 0)), int(fields.get("column", 0)))
        if "inlinedAt" not in fields:
            return Place(here, here, in_library)
        caller = self[fields["inlinedAt"]]
        if not here.line or (in_library and not caller.in_library):
            return caller
        return Place(here, caller.outermost, in_library)

    def _file(self, scope: str) -> tuple[str, bool]:
        if scope not in self._files:
            file = self._fields(self._fields(scope).get("file", ""))
            name, folder = (os.fsdecode(unescape(file.get(key, ""))) for key in ("filename", "directory"))
            path = os.path.normpath(os.path.join(folder, name))
            self._files[scope] = path, path.startswith(self._library_folders) or bool(_OWN_HEADER.search(path))
        return self._files[scope]

    def _fields(self, number: str) -> dict[str, str]:
        return {key: value.lstrip("!") for key, value in _FIELD.findall(self._metadata.get(number, ""))}
