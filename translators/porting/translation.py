"""Ports a project: learns how its files are compiled, has a language's rules applied, and lays out the result."""

import atexit
import functools
import gc
import re
from abc import ABC, abstractmethod
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from portkit.translators.draft import Surroundings
from portkit.translators.frontend.analysis import Analysis
from portkit.translators.frontend.macros import Macro, given_macros, reaching
from portkit.translators.frontend.model import Branch, Include, Source
from portkit.translators.frontend.preprocessor import Preprocessor
from portkit.translators.frontend.program import Program
from portkit.translators.frontend.words import KEYWORD_MACROS
from portkit.translators.porting import leniency, predefined
from portkit.translators.porting.bundles import bundle_text, parts_of
from portkit.translators.porting.draft import PortDraft, Settings, Shared
from portkit.translators.porting.language import Language
from portkit.translators.porting.not_cuda import other_language
from portkit.translators.porting.pasting import port_pasted_names
from portkit.translators.porting.prologue import add_prologue
from portkit.translators.porting.shared_facts import shared_facts
from portkit.translators.porting.stringification import keep_quoted_names
from portkit.translators.project.compile_commands import Flags, absolute
from portkit.translators.project.layout import Layout, Placement
from portkit.translators.project.loading import Request, holds_vendor_headers, load
from portkit.translators.project.suffixes import UNIT_SUFFIXES
from portkit.translators.project.vendored import vendored_libraries
from portkit.translators.result import Port, PortedFile, ported_file

D = TypeVar("D", bound=PortDraft)
_CUDA_SUFFIXES = (".cu", ".cuh", ".hip")
_DEVICE_WORDS = frozenset({"__global__", "__device__", "__host__", "__shared__", "__constant__", "threadIdx"})
_CUDA_NAME = re.compile(r"cu|CU|warpSize|__(?:shfl|ballot|half|nv_)")


@contextmanager
def without_collector() -> Iterator[None]:
    """The garbage collector would walk the token lists again and again, and find nothing to free."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # This makes them old, so that they wait for a full collection. A process that ends is spared that too.
        gc.freeze()
        gc.unfreeze()
        atexit.unregister(gc.freeze)
        atexit.register(gc.freeze)
        if was_collecting:
            gc.enable()


class Translation(ABC, Generic[D]):
    """One project on its way. A language's subclass makes the drafts, and applies its rules to them."""

    def __init__(self, language: Language, request: Request, placement: Placement, settings: Settings) -> None:
        self.language, self.tables, self.settings = language, language.tables(), settings
        project = load(request, lambda name: self.tables.header(name) is not None, filter(None, [placement.output]))
        self.project, self.layout = project, Layout(project, placement, language.name, self._port_name)
        self.units = project.units()
        self.not_local: dict[Source, list[Include]] = defaultdict(list)
        for source, include in project.missing:
            self.not_local[source].append(include)
        # A `.cu` file that another includes may be compiled alone too, and then without the other's macros.
        alone = (each for each in project.sources.values() if each.path.suffix == ".cu" and each not in self.units)
        self.passes = self.units | {source: project.closure(source) for source in alone if source.directives}
        if self.layout.is_overlay:  # The build has said what is compiled.
            self.units = self.passes = project.named_units()
        self._ported_folders: dict[Path, Path | None] = {}
        self.drafts: dict[Source, D] = {}

    @abstractmethod
    def new_draft(self, source: Source, surroundings: Surroundings) -> D: ...

    @abstractmethod
    def apply_rules(self, drafts: list[D]) -> None:
        """`drafts` are the author's files, which by now know what their units declare."""

    def finish(self, drafts: list[D]) -> None:
        """For what a language does with all the edits, once the #include lines are among them."""

    def runtime_include(self, draft: D) -> str:
        """The line that must lead a file, if any."""
        return ""

    def foreign_branches(self) -> set[Branch]:
        return set()

    def adapted_branches(self) -> set[Branch]:
        """Those that the author wrote for the port's language."""
        return set()

    def settle_sides(self) -> None:
        """For a language that the source may already have branches for."""

    def port_other(self, path: Path, destination: Path) -> PortedFile | None:
        """The port of a file that is not C++, if it needs one."""
        return None

    def run(self) -> Port:
        project, layout = self.project, self.layout
        self.drafts = self._preprocess()
        self.settle_sides()
        self._find_native()
        vendored = self._leave_vendored_alone()
        theirs = [draft for source, draft in self.drafts.items() if not (_is_ours(source) or source in vendored)]
        self._gather_facts(theirs)
        self.apply_rules(theirs)
        support = self._link()
        self.finish(theirs)
        files = [
            ported_file(draft, layout.destinations[source], self._flags(source))
            for source, draft in self.drafts.items()
            if not (_is_ours(source) and layout.destinations[source] in support)
        ]
        copies = {}
        for path in project.others:
            destination = layout.mirrored(path) or path
            if path not in project.excluded and (built := self.port_other(path, destination)):
                files.append(built)
            elif destination != path:
                copies[destination] = path
        links = {
            place: layout.mirrored(target) or target
            for path, target in project.links.items()
            if (place := layout.mirrored(path)) and place != path
        }
        return Port(
            self.language.name,
            tuple(files),
            tuple(layout.roots),
            support,
            copies,
            links,
            (*project.refused, *self.analysis.program.problems),
        )

    def _port_name(self, path: Path) -> str:
        if path.suffix == ".cu":
            return path.stem + self.language.suffix
        return f"{path.stem}.{self.language.name}{path.suffix}"

    def is_cuda_unit(self, source: Source) -> bool:
        return source in self.units and source.path.suffix in UNIT_SUFFIXES and self._is_cuda(source)

    def _is_cuda(self, root: Source) -> bool:
        if root.path.suffix in _CUDA_SUFFIXES or self.project.flags[root].is_cuda or "__global__" in root.vocabulary:
            return True
        if root.path.suffix in UNIT_SUFFIXES:
            return False
        # A header that no unit includes.
        return absolute(root.path) in self.project.named or any(
            self._names_cuda(file) or _DEVICE_WORDS & file.vocabulary for file in self.units.get(root, [root])
        )

    def _preprocess(self) -> dict[Source, D]:
        project, language, settings = self.project, self.language, self.settings
        defined_by: dict[str, list[Macro]] = {}

        def enter(source: Source, include: Include) -> Source | Iterable[Macro]:
            if local := project.includes[source].get(include):
                return local
            if include.name not in defined_by:
                header = self.tables.header(include.name)
                defines = predefined.defined_by(language, settings, header.library if header else "")
                defined_by[include.name] = list(given_macros(defines).values())
            return defined_by[include.name]

        given = {root: given_macros(project.flags[root].defines) for root in self.passes}
        names = predefined.all_names(language, settings).union(*given.values())
        adapted = self.adapted_branches()
        preprocessor = Preprocessor(
            project.sources.values(), names, enter, self.foreign_branches(), lambda branch: branch not in adapted
        )
        self._definitions, program = preprocessor.definitions, Program(preprocessor, self.passes)
        self.analysis, launch_macros = Analysis(program), frozenset(reaching(self.definitions(), {"<<<"}))
        compilers = functools.cache(partial(predefined.macros, language, settings))
        drafts: dict[Source, D] = {}
        for root, closure in self.passes.items():
            is_cuda = self._is_cuda(root)
            twice = is_cuda and any({"__CUDA_ARCH__", language.device_macros[0]} & file.vocabulary for file in closure)
            program.read(root, macros := compilers(is_cuda, is_cuda) | given[root], on_device=is_cuda)
            if twice:
                program.read(root, compilers(is_cuda, False) | given[root], on_device=False)
            for source in closure:
                if source not in drafts:
                    # Code in a branch that is switched off may use macros that were defined in one.
                    own = {each.name: each for each in self._definitions[source] if each.name not in KEYWORD_MACROS}
                    known = ChainMap(macros, own)
                    drafts[source] = self.new_draft(source, Surroundings(self.analysis, known, launch_macros, drafts))
        return {source: drafts[source] for source in project.sources.values()}

    def definitions(self) -> list[Macro]:
        return [macro for macros in self._definitions.values() for macro in macros]

    def _find_native(self) -> None:
        """A unit with the language's own headers and no CUDA left needs no port."""
        has_cuda = {source for source, draft in self.drafts.items() if not _is_ours(source) and self._has_cuda(draft)}
        is_adapted = {source for source, draft in self.drafts.items() if _has_own_headers(draft)}
        foreign = [
            unit for unit in self.units.values() if has_cuda.intersection(unit) or not is_adapted.intersection(unit)
        ]
        self._report_other_languages(has_cuda)
        to_port = {source for unit in foreign for source in unit}
        for source, draft in self.drafts.items():
            draft.is_native = source not in to_port or _is_ours(source)

    def _leave_vendored_alone(self) -> set[Source]:
        """Of a library with no device code, or with its own for the port's compiler, the files that use no CUDA."""
        project, alone = self.project, set[Source]()
        for paths in vendored_libraries(project):
            sources = [project.sources[path] for path in paths if path in project.sources]
            is_adapted = any(self.language.compiler_test in source.vocabulary for source in sources)
            is_for_hosts = all(_DEVICE_WORDS.isdisjoint(source.vocabulary) for source in sources)
            if (is_adapted or is_for_hosts) and all(path.suffix != ".cu" for path in paths):
                unchanged = [source for source in sources if not self._names_cuda(source)]
                alone.update(unchanged)
                project.excluded.update(paths if is_adapted or unchanged == sources else ())
        for source in alone:
            self.drafts[source].is_native = True
        return alone

    def _names_cuda(self, source: Source) -> bool:
        """One of its headers, or a word that nothing else has."""
        names = filter(_CUDA_NAME.match, self.tables.plain_names & source.vocabulary)
        return any(names) or any(self.tables.header(include.name) for include in self.not_local[source])

    def _report_other_languages(self, has_cuda: set[Source]) -> None:
        others = {root: other_language(self.drafts[file] for file in unit) for root, unit in self.units.items()}
        with_calls = {root for root, unit in self.units.items() if not has_cuda.isdisjoint(unit)}
        is_beside_cuda = any(root in with_calls or self.is_cuda_unit(root) for root in others if not others[root])
        for root, other in others.items():
            if other:
                is_mixed = root in with_calls and root.path.suffix in UNIT_SUFFIXES
                other.report(root, is_error=is_mixed or not is_beside_cuda or absolute(root.path) in self.project.named)

    def _has_cuda(self, draft: PortDraft) -> bool:
        source = draft.source
        for include in self.not_local[source]:
            header = self.tables.header(include.name)
            if header and header.ported and header.ported != (include.name,) and draft.is_ported(include.token):
                return True
        names = {name for name in self.tables.plain_names & source.vocabulary if name[:2] == "cu"}
        return any(
            draft.is_ported(token) and source.words[token + 1] == "(" for token in source.find(names, source.code)
        )

    def _gather_facts(self, theirs: list[D]) -> None:
        drafts = self.drafts
        included = {}
        for source in drafts:
            headers = {line.name for line in self.not_local[source]}
            libraries = {header.library for header in map(self.tables.header, headers) if header}
            is_cuda = source in self.units and self._is_cuda(source)
            included[source] = Shared(libraries | ({"runtime"} if is_cuda else set()), headers, is_cuda)
        self.share(included)
        self.share({draft.source: shared_facts(draft) for draft in theirs})
        port_pasted_names(drafts.values(), reaching(self.definitions(), {"##"}))
        stringifying_macros = reaching(self.definitions(), {"#"})
        for draft in drafts.values():
            keep_quoted_names(draft, stringifying_macros)

    def share(self, facts: dict[Source, Shared]) -> None:
        for closure in self.units.values():
            together = Shared()
            for source in filter(facts.__contains__, closure):
                together.absorb(facts[source])
            for source in closure:
                self.drafts[source].shared.absorb(together)

    def _link(self) -> dict[Path, bytes]:
        """Adds the #include lines, and returns the headers that they need beside the ports."""
        drafts, layout, arch = self.drafts, self.layout, predefined.header_name(self.settings)
        may_need = functools.cache(leniency.may_need_header)
        for root, closure in self.units.items():
            has_it = any(source.path.name == leniency.HEADER for source in closure)
            if self.is_cuda_unit(root) and not (drafts[root].is_native or has_it) and any(map(may_need, closure)):
                drafts[root].need(leniency.HEADER, 0)
        self._hoist_needs()
        self._get_ahead_of_macros()
        layout.keep_originals(
            {source for source, draft in drafts.items() if draft.edits or draft.headers or draft.forbidden}
        )
        states_arch = any(
            draft.words[token].startswith("__CUDA_ARCH")
            for draft in drafts.values()
            for token in draft.needs.get(arch, ())
        )
        needed: dict[Path, set[str]] = defaultdict(set)
        for source, draft in drafts.items():
            for include in self.project.includes[source]:
                if (name := layout.spelling(source, include)) and not draft.is_foreign(include.token):
                    draft.replace(include.token, f'"{name}"', "path")
            path_to, is_mirrored = partial(layout.path_to_support, source), bool(layout.mirrored(absolute(source.path)))
            bundles = add_prologue(draft, self.runtime_include(draft), states_arch, path_to, bundles=is_mirrored)
            needed[layout.support_folder(source)] |= draft.headers | bundles | self._lost_headers(source)
        support: dict[Path, bytes] = {}
        for folder, headers in needed.items():
            parts = {part for name in headers for part in parts_of(name)}
            texts = {name: self.tables.text(name) for name in self.tables.closure(sorted(parts - {arch}))}
            texts |= {name: bundle_text(name) for name in headers - parts}
            texts |= {arch: predefined.header_text(self.settings)} if arch in parts else {}
            support |= {folder / name: text.encode() for name, text in texts.items()}
        return support

    def _lost_headers(self, source: Source) -> set[str]:
        """Those of portkit's that an earlier port includes, and that were deleted or never written."""
        missing = {line.name for line in self.not_local[source]}
        known = {*self.tables.support, predefined.header_name(self.settings)}
        ours = {name for name in (Path(path).name for path in missing) if known.issuperset(parts_of(name))}
        return {name for name in ours if self.layout.path_to_support(source, name) in missing}

    def _hoist_needs(self) -> None:
        """A file that is included inside a function or a namespace cannot be the first to include anything."""
        for source, draft in self.drafts.items():
            for include, header in self.project.includes[source].items():
                if not source.is_at_file_scope(include.directive):
                    for inner in self.project.closure(header):
                        for name in self.drafts[inner].headers:
                            draft.need(name, include.token)

    def _get_ahead_of_macros(self) -> None:
        """After the author's `#define T float`, a compatibility header would not compile. It must come first."""
        needed = {source: draft.headers for source, draft in self.drafts.items()}
        if not any(needed.values()):
            return
        clashing = {
            source
            for source, macros in self._definitions.items()
            if not _is_ours(source)
            and any(macro.name in self.tables.words and macro.name[0] != "_" for macro in macros)
        }
        for root, closure in self.units.items():
            if self._is_cuda(root) and clashing.intersection(closure):
                for name in {
                    name for source in closure if source.whole in self.analysis.program.live for name in needed[source]
                }:
                    self.drafts[root].need(name, 0)

    def _flags(self, source: Source) -> Flags | None:
        if source not in self.units or source.path.suffix not in UNIT_SUFFIXES - {".c"}:
            return None
        given = self.project.flags[source]
        folders = [absolute(folder) for folder in given.include_dirs]
        folders += [folder for file in self.units[source] for folder in self.project.guessed_dirs.get(file, ())]
        for folder in set(folders).difference(self._ported_folders):
            self._ported_folders[folder] = (
                None if holds_vendor_headers(folder) else self.layout.mirrored(folder) or folder
            )
        ported = filter(None, map(self._ported_folders.get, folders))
        return Flags(tuple(dict.fromkeys(ported)), given.defines, self._is_cuda(source))


def _is_ours(source: Source) -> bool:
    """A header that an earlier translation wrote."""
    return source.path.name.startswith("portkit_") and source.text.startswith("// Written by portkit")


def _has_own_headers(draft: PortDraft) -> bool:
    names = (line.name for line in draft.source.includes if draft.is_ported(line.token) and draft.is_live(line.token))
    return draft.source.path.name.endswith(draft.language.suffix) or any(
        name.startswith(draft.language.own_headers) or "portkit_" in name for name in names
    )
