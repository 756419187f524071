"""Writes a port's files, inside its output folders and nowhere else."""

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from portkit.support.atomic import Content, Link, replace_file, writing_to
from portkit.support.diagnostics import Diagnostic, Location
from portkit.support.errors import OutputError
from portkit.support.outputs import Writer
from portkit.support.paths import real, shown
from portkit.support.text import printable
from portkit.translators.project.compile_commands import absolute
from portkit.translators.project.in_place import is_inside, replace_originals
from portkit.translators.project.record import Record, digest_of
from portkit.translators.result import Port


@dataclass(frozen=True)
class _Output:
    content: Content
    # The file whose mode it takes, if it is new. So do its folders.
    original: Path | None = None


def inputs_of(port: Port) -> list[Path]:
    return [*(file.source for file in port.files), *port.copies.values()]


def write(port: Port, writer: Writer | None = None) -> list[Diagnostic]:
    """Writes all the new files that it can, and returns why the rest were not.

    Raises OutputError, with every input as it was, if one would be lost or if not all can be ported in place.
    """
    writer, roots = writer or Writer(inputs_of(port)), [real(root) for root in port.roots]
    outputs, in_place = _outputs_of(port), _ports_in_place(port, roots)
    problems = _Folders(port.roots, writer).write(outputs)
    if in_place and problems:
        raise OutputError(f"{problems[0].message}; no original was changed", problems[0].help)
    if in_place:
        replace_originals(in_place, roots, f".pre{port.target}")
    return problems


def _outputs_of(port: Port) -> dict[Path, _Output]:
    outputs = {path: _Output(content) for path, content in port.support.items()}
    for file in port.files:
        if file.destination != absolute(file.source):
            outputs[file.destination] = _Output(file.encoding.encode(file.after), absolute(file.source))
    # A socket or a pipe is not copied.
    outputs |= {path: _Output(original, original) for path, original in port.copies.items() if original.is_file()}
    folders = {folder for path in outputs for folder in path.parents}
    for path, target in port.links.items():
        if path not in folders and (path.is_symlink() or not path.is_dir()):
            outputs[path] = _Output(Link(os.path.relpath(real(target.parent) / target.name, real(path.parent))))
    return outputs


def _ports_in_place(port: Port, roots: Sequence[Path]) -> dict[Path, bytes]:
    files = [file for file in port.files if file.destination == absolute(file.source) and file.after != file.before]
    for file in files:
        if not is_inside(file.source, roots):
            message = f"{file.source} leads out of its folder, where --in-place changes nothing"
            raise OutputError(message, f"name {real(file.source)} itself, or leave it out with --exclude-files")
    return {real(file.source): file.encoding.encode(file.after) for file in files}


class _Folders:
    def __init__(self, roots: Sequence[Path], writer: Writer) -> None:
        self._writer, self._records = writer, {root: Record(root) for root in roots}
        self._problems: list[Diagnostic] = []
        self._real = functools.cache(real)

    def write(self, outputs: dict[Path, _Output]) -> list[Diagnostic]:
        due: dict[Path, dict[Path, str]] = {root: {} for root in self._records}
        done: dict[Path, dict[Path, str]] = {root: {} for root in self._records}
        for path, output in outputs.items():
            if output.original:
                self._writer.check_not_input(path)
        for path, output in outputs.items():
            with self._reporting(path):
                root, digest = self._root_of(path), digest_of(output.content)
                if not self._real(path.parent).is_relative_to(self._real(root)):
                    raise OutputError(
                        f"{shown(path)} leads out of the output folder", "move the link that is in the way"
                    )
                state = self._records[root].state(path, digest)
                self._writer.check(path, state)
                (done if state == "current" else due)[root][path] = digest
        for root, record in self._records.items():
            for path in due[root]:
                if (original := outputs[path].original) and not path.parent.is_dir():
                    with contextlib.suppress(OSError):  # Its file will fail too, and say why.
                        _make_folders(path, original, root)
            record.expect(due[root])
            for path, digest in due[root].items():
                with self._reporting(path):
                    replace_file(path, outputs[path].content, outputs[path].original)
                    done[root][path] = digest
            record.confirm(done[root])
        return self._problems

    def _root_of(self, path: Path) -> Path:
        return next(folder for folder in path.parents if folder in self._records)

    @contextlib.contextmanager
    def _reporting(self, path: Path) -> Iterator[None]:
        try:
            with writing_to(path):
                yield
        except OutputError as error:
            cause, place = error.diagnostic, Location(printable(str(shown(path))), 1)
            self._problems.append(Diagnostic("error", cause.code, printable(cause.message), place, cause.help))


def _make_folders(path: Path, original: Path, root: Path) -> None:
    """Each is no more open than the one that holds the original."""
    root.parent.mkdir(parents=True, exist_ok=True)
    pairs = [(new, old) for new, old in zip(path.parents, original.parents, strict=False) if new.is_relative_to(root)]
    for folder, like in reversed(pairs):
        folder.mkdir(like.stat().st_mode & 0o777 | 0o700, parents=True, exist_ok=True)
