"""Where each ported file goes, and how an #include must be spelled to find it there."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from portkit.support.errors import InputError
from portkit.support.paths import real, shown
from portkit.translators.frontend.graphs import reachable
from portkit.translators.frontend.model import Include, Source
from portkit.translators.project.compile_commands import absolute
from portkit.translators.project.loading import Project
from portkit.translators.project.suffixes import SOURCE_SUFFIXES

SUPPORT_FOLDER = "portkit_headers"
_OUTSIDE = "external"


@dataclass(frozen=True)
class Placement:
    """With neither `output` nor `in_place`, ports go beside their originals."""

    output: Path | None = None
    in_place: bool = False
    # With this, nothing is to be written: each port stands for its original, and the compiler searches this folder
    # for the compatibility headers.
    support: Path | None = None

    def mirror(self, folder: Path, target: str, alone: bool) -> Path:
        if self.in_place:
            return folder
        if self.output is None:
            return folder.with_name(f"{folder.name or 'root'}-{target}")
        return absolute(self.output) if alone else absolute(self.output) / folder.name


class Layout:
    """`rename` gives the name of a file's port where that must differ from the original's."""

    def __init__(self, project: Project, placement: Placement, target: str, rename: Callable[[Path], str]) -> None:
        self._project, self._placement, self._rename = project, placement, rename
        alone = len(project.folders) + len(project.named) == 1
        self._mirrors = {folder: placement.mirror(folder, target, alone) for folder in project.folders}
        self._folder = absolute(placement.output) if placement.output else None
        self._named_folders = {path.parent for path in project.named}
        self._file = None
        if self._folder and alone and project.named and _names_a_file(self._folder):
            self._file, self._folder = self._folder, self._folder.parent
        for folder, mirror in () if placement.in_place else self._mirrors.items():
            _require_apart(folder, mirror, project.folders)
        if self._folder and os.path.exists(self._folder) and not self._folder.is_dir():
            raise InputError(f"{shown(self._folder)} is a file, and the output needs a folder")
        self.destinations: dict[Source, Path] = {}
        # The folder that takes the files which each port needs beside it.
        self.homes: dict[Source, Path] = {}
        self._mirrored: dict[Path, Path | None] = {}
        self._paths_to_support: dict[tuple[str, Path, str], str] = {}
        self._taken = {os.path.realpath(path) for path in project.sources}
        self._place()

    def mirrored(self, path: Path) -> Path | None:
        if path not in self._mirrored:
            self._mirrored[path] = self._find_mirrored(path)
        return self._mirrored[path]

    def _find_mirrored(self, path: Path) -> Path | None:
        folder = next((folder for folder in (path, *path.parents) if folder in self._mirrors), None)
        if folder is None or (self._placement.in_place and not _is_within(path, folder)):
            return None
        return self._mirrors[folder] / path.relative_to(folder)

    @property
    def is_overlay(self) -> bool:
        """Whether the originals stay what a project keeps and builds."""
        return self._placement.support is not None

    @property
    def roots(self) -> list[Path]:
        return list(dict.fromkeys([*self._mirrors.values(), *self.homes.values()]))

    def _place(self) -> None:
        project, named = self._project, set(self._project.named)
        if support := self._placement.support:
            self.destinations = {source: path for path, source in project.sources.items()}
            self.homes = dict.fromkeys(self.destinations, support)
            return
        pending = []
        for path, source in project.sources.items():
            if path in named:
                home = self._folder or path.parent
                same = self._placement.in_place or (home != path.parent and path.suffix != ".cu")
                self._put(source, self._file or home / (path.name if same else self._rename(path)), home)
            elif destination := self.mirrored(path):
                self.destinations[source] = destination
                self.homes[source] = next(self._mirrors[up] for up in path.parents if up in self._mirrors)
                self._taken.add(str(destination))
            else:
                continue
            pending.append(source)
        for source in pending:
            for include, header in project.includes[source].items():
                if header not in self.destinations:
                    self._put(header, self._for_header(source, include, header), self.homes[source])
                    pending.append(header)
        for path in (path for path, source in project.sources.items() if source not in self.destinations):
            message = f"{shown(path)} leads out of its folder, where --in-place changes nothing"
            raise InputError(message, "leave it out with --exclude-files")

    def _for_header(self, source: Source, include: Include, header: Source) -> Path:
        path, home = absolute(header.path), self.homes[source]
        if self._is_among_inputs(home) and _is_within(path, home):
            return path if self._placement.in_place else path.with_name(self._rename(path))
        # Nothing is written outside the folders that were named, whatever -I or `..` reaches.
        apart = home in self._mirrors.values() or self._is_among_inputs(home)
        top = home / _OUTSIDE if apart else home
        beside = absolute(self.destinations[source].parent / include.name)
        if beside.is_relative_to(top) and _is_beside(source, include, header):
            return beside
        return top.joinpath(*(part for part in Path(include.name).parts if part not in ("..", "/")))

    def _is_among_inputs(self, home: Path) -> bool:
        return self._placement.in_place or home in self._named_folders

    def _put(self, source: Source, wanted: Path, home: Path) -> None:
        destination, count = wanted, 1
        if wanted == self._file and os.path.realpath(wanted) in self._taken:
            raise InputError(f"the output {shown(wanted)} is one of the inputs", "use --in-place, or another name")
        stays = self._placement.in_place and wanted == absolute(source.path)
        while not stays and os.path.realpath(destination) in self._taken:
            count += 1
            destination = wanted.with_stem(f"{wanted.stem}_{count}")
        self._taken.add(os.path.realpath(destination))
        self.destinations[source], self.homes[source] = destination, home

    def keep_originals(self, changed: Collection[Source]) -> None:
        """Among the inputs, a header is used where it is, unless it or what it includes changed."""
        project, includers = self._project, defaultdict(list)
        for source, headers in project.includes.items():
            for header in headers.values():
                includers[header].append(source)
        affected = set(reachable([*changed, *project.overlaid], includers.__getitem__))
        for source, home in self.homes.items():
            path = absolute(source.path)
            is_header = path not in project.named and not self.mirrored(path)
            if is_header and self._is_among_inputs(home) and source not in affected:
                self.destinations[source] = path

    def spelling(self, source: Source, include: Include) -> str | None:
        """The name under which `source`'s port finds that header's port, if the present one will not do."""
        header = self._project.includes[source][include]
        mine, theirs = absolute(source.path), absolute(header.path)
        stays = self.destinations[source] == mine
        if stays and (self.destinations[header] == theirs or not self._placement.in_place):
            return None
        mirrored = self.mirrored(mine) and self.mirrored(theirs)
        if mirrored and (self.homes[source] == self.homes[header] or not _is_beside(source, include, header)):
            return None
        name = self._relative(source, self.destinations[header])
        return None if include.quoted and name == os.path.normpath(include.name) else name

    def path_to_support(self, source: Source, name: str) -> str:
        if self.is_overlay:
            return name
        key = os.path.dirname(self.destinations[source]), self.homes[source], name
        if key not in self._paths_to_support:
            self._paths_to_support[key] = self._relative(source, self.support_folder(source) / name)
        return self._paths_to_support[key]

    def support_folder(self, source: Source) -> Path:
        return self._placement.support or self.homes[source] / SUPPORT_FOLDER

    def _relative(self, source: Source, path: Path) -> str:
        return Path(os.path.relpath(path, self.destinations[source].parent)).as_posix()


def _require_apart(folder: Path, mirror: Path, inputs: Collection[Path]) -> None:
    for other in map(real, inputs):
        if other == real(mirror):
            raise InputError(f"the output folder {shown(mirror)} is an input", "use --in-place, or another folder")
        if other.is_relative_to(real(mirror)) and (twin := folder / other.relative_to(real(mirror))).exists():
            raise InputError(
                f"the port of {shown(twin)} would go into the input {shown(other)}", "choose another output"
            )


def _is_within(path: Path, folder: Path) -> bool:
    """By its name, and also after any links."""
    return path.is_relative_to(folder) and real(path).is_relative_to(real(folder))


def _is_beside(source: Source, include: Include, header: Source) -> bool:
    return os.path.realpath(source.path.parent / include.name) == os.path.realpath(header.path)


def _names_a_file(output: Path) -> bool:
    return not output.is_dir() and output.suffix in SOURCE_SUFFIXES
