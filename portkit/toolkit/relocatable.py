"""Notes in object files, by which a later step finds the device code that is still to be linked.

Each note is a mark, a line of JSON and some bytes, in a section that the host's linker drops. A search for the mark
finds them in archives too.
"""

import json
import mmap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from portkit.support.errors import InputError
from portkit.toolkit.compilers import run
from portkit.toolkit.settings import Toolkit

_UNLINKED = b"\0portkit: relocatable device code\n"
_LINKED = b"\0portkit: linked device code\n"


@dataclass(frozen=True)
class Relocatable:
    identity: str
    # What the target's linker needs, by any names.
    parts: Mapping[str, bytes]


def note_relocatable(toolkit: Toolkit, host_object: Path, unit: Relocatable) -> None:
    sizes = {name: len(part) for name, part in unit.parts.items()}
    head = {"identity": unit.identity, "options": " ".join(toolkit.options()), "sizes": sizes}
    _note(host_object, _UNLINKED, head, b"".join(unit.parts.values()))


def note_linked(linked_object: Path, units: Sequence[Relocatable]) -> None:
    _note(linked_object, _LINKED, [unit.identity for unit in units], b"")


def still_to_link(toolkit: Toolkit, inputs: Sequence[Path]) -> list[Relocatable]:
    """All the relocatable units in these objects and archives, unless each has been linked."""
    found = {}
    for path in inputs:
        for head, rest in _notes(path, _UNLINKED):
            if head["options"] != " ".join(toolkit.options()):
                raise InputError(f"{path} was built under `{head['options']}`", "clean the build, and start again")
            parts = {name: rest.read(size) for name, size in head["sizes"].items()}
            found[head["identity"]] = Relocatable(head["identity"], parts)
    linked = {identity for path in inputs for head, _ in _notes(path, _LINKED) for identity in head}
    return [] if found.keys() <= linked else list(found.values())


def _note(path: Path, mark: bytes, head: object, rest: bytes) -> None:
    section = path.with_suffix(".note")
    section.write_bytes(mark + json.dumps(head).encode() + b"\n" + rest)
    run(["objcopy", f"--add-section=.portkit={section}", "--set-section-flags=.portkit=exclude,readonly", path])


def _notes(path: Path, mark: bytes) -> Iterator[tuple[Any, mmap.mmap]]:
    if path.stat().st_size:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            while (start := content.find(mark)) >= 0:
                content.seek(start + len(mark))
                yield json.loads(content.readline()), content
