"""The include folders and macros of each file in a compile_commands.json."""

import json
import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from portkit.support.errors import InputError
from portkit.support.text import MEGABYTE, read_verbatim

_INCLUDE = ("-I", "-isystem", "-iquote", "--include-path", "--system-include")
_DEFINE = ("-D", "--define-macro")
_OPTIONS_FILE = ("--options-file", "-optf")


@dataclass(frozen=True)
class Flags:
    include_dirs: tuple[Path, ...] = ()
    # As after -D: `NAME` or `NAME=VALUE`.
    defines: tuple[str, ...] = ()
    # Compiled as CUDA whatever its suffix.
    is_cuda: bool = False

    def __add__(self, other: "Flags") -> "Flags":
        return Flags(
            self.include_dirs + other.include_dirs, other.defines + self.defines, self.is_cuda or other.is_cuda
        )


def absolute(path: Path | str) -> Path:
    """Without `..`, and with symbolic links as they are."""
    return Path(os.path.abspath(path))


def read_compile_commands(path: Path) -> dict[Path, Flags]:
    try:
        found = {}
        for entry in json.loads(read_verbatim(path, 1024 * MEGABYTE)[0]):
            folder = path.parent / entry["directory"]
            arguments = entry["arguments"] if "arguments" in entry else shlex.split(entry["command"])
            found[absolute(folder / entry["file"])] = _flags(list(arguments), folder)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"an entry lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"{path} is not a compilation database: {cause}",
            "it must be a JSON list of objects with `directory`, `file`, and `command` or `arguments`",
        ) from None
    return found


def _flags(arguments: list[str], folder: Path) -> Flags:
    for name in [*_values(arguments, _OPTIONS_FILE), *(word[1:] for word in arguments if word.startswith("@"))]:
        if (folder / name).is_file():
            arguments = arguments + shlex.split(read_verbatim(folder / name)[0])
    return Flags(
        tuple(absolute(folder / name) for name in _values(arguments, _INCLUDE)),
        tuple(_values(arguments, _DEFINE)),
        bool({"cu", "cuda"} & set(_values(arguments, ("-x",)))),
    )


def _values(arguments: list[str], options: tuple[str, ...]) -> list[str]:
    return [
        word.removeprefix(option).removeprefix("=") or following
        for word, following in zip(arguments, [*arguments[1:], ""], strict=False)
        for option in options
        if word.startswith(option)
    ]
