"""Reads what a translation was asked for, and the local headers that it includes."""

import functools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from portkit.support.diagnostics import Diagnostic, Location
from portkit.support.errors import InputError
from portkit.support.paths import shown
from portkit.support.text import SIZE_LIMIT, printable, read_verbatim
from portkit.translators.frontend.graphs import reachable
from portkit.translators.frontend.model import Include, Source
from portkit.translators.project.compile_commands import Flags, absolute, read_compile_commands
from portkit.translators.project.suffixes import SOURCE_SUFFIXES, UNIT_SUFFIXES, is_cmake_file
from portkit.translators.project.walk import Scope, walk

DATABASE = "compile_commands.json"
# An include folder that holds one of these is a vendor's, which the target's own replaces.
_VENDOR_MARKS = (
    *("cuda_runtime_api.h", "cuda_runtime.h crt", "cub/cub.cuh", "thrust/version.h", "ATen/ATen.h"),
    *("torch/all.h", "Python.h", "stdio.h stdlib.h", "hip/hip_version.h", "cublas_api.h", "curand_kernel.h"),
    "portkit_torch.h",
)


@dataclass(frozen=True)
class Request:
    paths: tuple[Path, ...]
    flags: Flags = field(default_factory=Flags)
    compile_commands: Path | None = None
    # Paths, names or glob patterns.
    excluded: tuple[str, ...] = ()
    size_limit: int = SIZE_LIMIT
    # By absolute path: text to use instead of what the file holds.
    overlay: Mapping[Path, str] = field(default_factory=dict)
    scope: Scope = field(default_factory=Scope)


@dataclass
class Project:
    # Folders that are mirrored whole, and files that were named alone.
    folders: list[Path] = field(default_factory=list)
    named: list[Path] = field(default_factory=list)
    sources: dict[Path, Source] = field(default_factory=dict)
    flags: dict[Source, Flags] = field(default_factory=dict)
    # The local file that each #include names.
    includes: dict[Source, dict[Include, Source]] = field(default_factory=lambda: defaultdict(dict))
    # The include folders that a file seems to need, since they hold headers that were found by name alone.
    guessed_dirs: dict[Source, list[Path]] = field(default_factory=dict)
    missing: list[tuple[Source, Include]] = field(default_factory=list)
    # The folders' files that are not source, those among them that were excluded, and their symbolic links.
    others: list[Path] = field(default_factory=list)
    excluded: set[Path] = field(default_factory=set)
    links: dict[Path, Path] = field(default_factory=dict)
    refused: list[Diagnostic] = field(default_factory=list)
    # Those whose text is not their file's.
    overlaid: set[Source] = field(default_factory=set)

    def closure(self, root: Source) -> list[Source]:
        """`root` and all that it includes, under any #if."""
        return reachable([root], lambda source: self.includes[source].values())

    def units(self) -> dict[Source, list[Source]]:
        """Each file that a compiler would be given, and each header that none of them reaches, with its closure."""
        included = {header for headers in self.includes.values() for header in headers.values()}
        named = set(self.named)
        units: dict[Source, list[Source]] = {}
        reached: set[Source] = set()
        for path, source in sorted(self.sources.items(), key=lambda item: item[1] in included):
            if path in named or source not in reached or defines_main(source):
                units[source] = self.closure(source)
                reached.update(units[source])
        return units

    def named_units(self) -> dict[Source, list[Source]]:
        """The files that were named, but for those that an earlier one includes."""
        units: dict[Source, list[Source]] = {}
        reached: set[Source] = set()
        for source in filter(None, map(self.sources.get, self.named)):
            if source not in reached:
                units[source] = self.closure(source)
                reached.update(units[source])
        return units


def defines_main(source: Source) -> bool:
    """Under any #if. A test may include such a program, with a macro that switches its `main` off."""
    mains = source.find({"main"}, source.code) if source.path.suffix in UNIT_SUFFIXES else []
    return any(
        source.words[i + 1] == "(" and source.words[source.partner[i + 1] + 1] in ("{", "try", "->") for i in mains
    )


def holds_vendor_headers(folder: Path) -> bool:
    return any(all(os.path.exists(folder / name) for name in mark.split()) for mark in _VENDOR_MARKS)


def load(request: Request, is_vendor_header: Callable[[str], bool], outputs: Iterable[Path] = ()) -> Project:
    """`outputs` are not read, should they lie within a folder."""
    scope = replace(request.scope, outputs=(*request.scope.outputs, *outputs))
    return _Loader(replace(request, scope=scope), is_vendor_header).load()


class _Loader:
    def __init__(self, request: Request, is_vendor_header: Callable[[str], bool]) -> None:
        self.request, self.is_vendor_header = request, is_vendor_header
        self.project = Project()
        self._by_real_path: dict[str, Source | None] = {}
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._usable_dirs: dict[Path, bool] = {}
        self._files: dict[tuple[Path, str], Path | None] = {}
        self._in_folders: dict[str, Path] = {}
        self._real_path: Callable[[Path], str] = functools.cache(os.path.realpath)

    def load(self) -> Project:
        project, paths = self.project, [absolute(path) for path in self.request.paths]
        database = self._database(paths)
        wanted = []
        for path in dict.fromkeys(paths):
            if not os.path.exists(path):
                raise InputError(f"{shown(path)} does not exist")
            if path.name == DATABASE:
                listed = [file for file in database if file.suffix in UNIT_SUFFIXES and not self._excludes(file)]
                if not listed:
                    raise InputError(f"{shown(path)} lists no C++ or CUDA file")
                project.folders.append(Path(os.path.commonpath([file.parent for file in listed])))
                wanted += listed
            elif path.is_dir():
                wanted += self._list(path)
            elif not self._excludes(path):
                project.named.append(path)
                wanted.append(path)
        common = Flags(tuple(dict.fromkeys(folder for flags in database.values() for folder in flags.include_dirs)))
        for path in sorted(wanted, key=lambda path: (path not in database, path.suffix not in UNIT_SUFFIXES)):
            self._follow(path, self.request.flags + database.get(path, common))
        project.others = [path for path in project.others if path not in project.sources]
        project.excluded = set(filter(self._excludes, project.others))
        return project

    def _database(self, paths: list[Path]) -> dict[Path, Flags]:
        given = [path for path in paths if path.name == DATABASE]
        if chosen := self.request.compile_commands:
            given.append(chosen / DATABASE if chosen.is_dir() else chosen)
        nearby = [place for path in paths for place in (path / DATABASE, path / "build" / DATABASE)]
        found = given or [place for place in nearby if os.path.isfile(place)]
        return {file: flags for path in found for file, flags in read_compile_commands(absolute(path)).items()}

    def _excludes(self, path: Path) -> bool:
        return any(
            path.is_relative_to(absolute(pattern))
            or any(fnmatchcase(str(place), f"*/{pattern.rstrip('/')}") for place in self._places(path))
            for pattern in self.request.excluded
        )

    def _places(self, path: Path) -> list[Path]:
        return [path, *(up for up in path.parents if any(top in up.parents for top in self.project.folders))]

    def _list(self, folder: Path) -> list[Path]:
        project = self.project
        project.folders.append(folder)
        listing = walk(folder, self.request.scope, lambda path: self._is_source(path) or is_cmake_file(path))
        project.links |= {path: target for path, target in listing.links.items() if path.name != DATABASE}
        project.refused += listing.diagnostics
        sources: list[Path] = []
        for path in (path for path in listing.files if path.name != DATABASE):
            (sources if self._is_source(path) else project.others).append(path)
            self._by_name[path.name].append(path)
            self._in_folders.setdefault(self._real_path(path), path)
        return sources

    def _is_source(self, path: Path) -> bool:
        return path.suffix.lower() in SOURCE_SUFFIXES and not self._excludes(path)

    def _read(self, path: Path) -> Source | None:
        real = self._real_path(path)
        if real not in self._by_real_path:
            path = self._in_folders.get(real, path)
            self._by_real_path[real] = None
            try:
                text, encoding = read_verbatim(shown(path), self.request.size_limit)
            except InputError as error:
                refusal = error.diagnostic
                place = Location(printable(str(shown(path))), 1)
                self.project.refused.append(
                    Diagnostic("error", "input", printable(refusal.message), place, refusal.help)
                )
                return None
            text = self.request.overlay.get(path, text)
            source = self._by_real_path[real] = self.project.sources[path] = Source(text, shown(path), encoding)
            if path in self.request.overlay:
                self.project.overlaid.add(source)
        return self._by_real_path[real]

    def _follow(self, path: Path, flags: Flags) -> None:
        project = self.project
        folders = [folder for folder in map(absolute, flags.include_dirs) if self._is_usable(folder)]
        pending = [source] if (source := self._read(path)) else []
        while pending:
            source = pending.pop()
            if source in project.flags:
                continue
            project.flags[source] = flags
            home = absolute(source.path).parent
            for include in source.includes:
                places = [home, *folders] if include.quoted and include.directive.keyword == "include" else folders
                found = next(filter(None, (self._file(folder, include.name) for folder in places)), None)
                if found is None and (found := self._guess(home, include)):
                    project.guessed_dirs.setdefault(source, []).append(Path(str(found).removesuffix(include.name)))
                if found is None:
                    project.missing.append((source, include))
                elif not self._excludes(found) and (header := self._read(found)):
                    project.includes[source][include] = header
                    pending.append(header)

    def _is_usable(self, folder: Path) -> bool:
        if folder not in self._usable_dirs:
            self._usable_dirs[folder] = not holds_vendor_headers(folder)
        return self._usable_dirs[folder]

    def _file(self, folder: Path, name: str) -> Path | None:
        if (folder, name) not in self._files:
            self._files[folder, name] = absolute(folder / name) if os.path.isfile(folder / name) else None
        return self._files[folder, name]

    def _guess(self, home: Path, include: Include) -> Path | None:
        """The nearest file of that name: builds have include folders that nobody told us of."""
        if self.is_vendor_header(include.name):
            return None
        fits = [
            path for path in self._by_name.get(Path(include.name).name, ()) if str(path).endswith(f"/{include.name}")
        ]
        nearest = max(fits, key=lambda path: len(os.path.commonpath([path, home])), default=None)
        return nearest or (self._file(home, include.name) if not self.project.folders else None)
