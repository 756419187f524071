"""Ports a project: learns how its files are compiled, applies the rules, and lays out the result."""

import gc
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from portkit.translators.draft import Surroundings
from portkit.translators.hip import hazards, predefined
from portkit.translators.hip.assembly import port_assembly
from portkit.translators.hip.branches import check_branches, meeting_points
from portkit.translators.hip.build_files import port_build_file
from portkit.translators.hip.calls import port_calls, port_string_lists
from portkit.translators.hip.draft import HipDraft, Settings, Shared
from portkit.translators.hip.includes import include_thrust_algorithms, port_includes
from portkit.translators.hip.names import avoid_hip_names, rename
from portkit.translators.hip.operators import forward_scalars, prefer_own_operators
from portkit.translators.hip.pasting import port_pasted_names
from portkit.translators.hip.prologue import add_prologue
from portkit.translators.hip.pytorch import port_pytorch
from portkit.translators.hip.sides import Side, Sides, vendor_switches
from portkit.translators.hip.spinning import check_spinning
from portkit.translators.hip.survey import survey
from portkit.translators.hip.tables import compat_closure, compat_text, compat_words, tables
from portkit.translators.overflow import wrap_host_products
from portkit.translators.project.compile_commands import Flags, absolute
from portkit.translators.project.layout import Layout, Placement
from portkit.translators.project.loading import UNIT_SUFFIXES, Project, Request, holds_vendor_headers, load
from portkit.translators.result import Port, ported_file
from portkit.translators.source.macros import Macro, definition, reaching
from portkit.translators.source.model import Arm, Include, Source
from portkit.translators.source.outline import DEVICE_MARKS
from portkit.translators.source.preprocessor import Preprocessor

_RULES: tuple[Callable[[HipDraft], None], ...] = (
    predefined.port_predefined,
    rename,
    avoid_hip_names,
    include_thrust_algorithms,
    port_calls,
    port_string_lists,
    port_pytorch,
    prefer_own_operators,
    forward_scalars,
    hazards.check_overloads,
    port_assembly,
    check_spinning,
    hazards.check_names,
)
_HOST_SUFFIXES = UNIT_SUFFIXES - {".cu", ".hip"}


def port_to_hip(request: Request, placement: Placement, settings: Settings) -> Port:
    # The collector would walk the token lists again and again, and find nothing to free.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return _port(request, placement, settings)
    finally:
        if was_collecting:
            gc.enable()


def _port(request: Request, placement: Placement, settings: Settings) -> Port:
    project = load(request, lambda name: tables().header(name) is not None, filter(None, [placement.output]))
    layout = Layout(project, placement, "hip", _port_name)
    translation = _Translation(project, settings)
    translation.apply_rules()
    support = translation.link(layout)
    files = [
        ported_file(draft, layout.destinations[source], translation.flags(source, layout))
        for source, draft in translation.drafts.items()
        if not (_is_ours(source) and layout.destinations[source] in support)
    ]
    copies = {}
    for path in project.others:
        destination = layout.mirrored(path) or path
        if built := port_build_file(path, destination):
            files.append(built)
        elif destination != path:
            copies[destination] = path
    links = {
        place: layout.mirrored(target) or target
        for path, target in project.links.items()
        if (place := layout.mirrored(path)) and place != path
    }
    return Port("hip", tuple(files), tuple(layout.roots), support, copies, links, tuple(project.refused))


def _port_name(path: Path) -> str:
    return f"{path.stem}.hip" + ("" if path.suffix == ".cu" else path.suffix)


class _Translation:
    def __init__(self, project: Project, settings: Settings) -> None:
        self.project, self.settings = project, settings
        self.units = project.units()
        switches = {name for source in project.sources.values() for name in vendor_switches(source)}
        self._sides = {source: Sides(source, switches) for source in project.sources.values()}
        self._definitions = {
            source: [definition(source, line) for line in source.directives if line.keyword == "define"]
            for source in project.sources.values()
        }
        self._not_local: dict[Source, list[Include]] = defaultdict(list)
        for source, include in project.missing:
            self._not_local[source].append(include)
        self._live: set[Arm] = set()
        self._ported_folders: dict[Path, Path | None] = {}
        self.drafts = self._preprocess()
        self._settle_sides()

    def _is_cuda(self, root: Source) -> bool:
        return (
            root.path.suffix not in _HOST_SUFFIXES
            or self.project.flags[root].is_cuda
            or "__global__" in root.vocabulary
        )

    def _preprocess(self) -> dict[Source, HipDraft]:
        project, table = self.project, tables()
        defined_by: dict[str, list[Macro]] = {}

        def enter(source: Source, include: Include) -> Source | Iterable[Macro]:
            if local := project.includes[source].get(include):
                return local
            if include.name not in defined_by:
                header = table.header(include.name)
                defines = predefined.defined_by(header.library if header else "")
                defined_by[include.name] = list(predefined.parse_defines(defines).values())
            return defined_by[include.name]

        nvidia = {arm for sides in self._sides.values() for arm, side in sides.of_arm.items() if side is Side.NVIDIA}
        preprocessor = Preprocessor(enter, nvidia)
        device_macros = reaching(self._all_definitions(), DEVICE_MARKS)
        launch_macros = frozenset(reaching(self._all_definitions(), {"<<<"}))
        live_on_device: set[Arm] = set()
        drafts: dict[Source, HipDraft] = {}
        for root, closure in self.units.items():
            is_cuda, given = self._is_cuda(root), predefined.parse_defines(project.flags[root].defines)
            twice = is_cuda and any({"__CUDA_ARCH__", "__HIP_DEVICE_COMPILE__"} & file.vocabulary for file in closure)
            for on_device in (False, True) if twice else (is_cuda,):
                live, macros = preprocessor.run(root, predefined.macros(self.settings, is_cuda, on_device) | given)
                self._live |= live
                live_on_device.update(live if on_device else ())
            for source in closure:
                if source not in drafts:
                    # Code in an arm that is switched off may use macros that were defined in one.
                    known = ChainMap(macros, {macro.name: macro for macro in self._definitions[source]})
                    surroundings = Surroundings(self._live, live_on_device, known, device_macros, launch_macros)
                    drafts[source] = HipDraft(source, surroundings, self._sides[source], self.settings)
        return {source: drafts[source] for source in project.sources.values()}

    def _all_definitions(self) -> list[Macro]:
        return [macro for macros in self._definitions.values() for macro in macros]

    def _settle_sides(self) -> None:
        """A header that only one vendor's arms include belongs to that vendor; a unit with no CUDA left is HIP."""
        reached: dict[Source, set[Side]] = defaultdict(set)
        pending = [(root, Side.SHARED) for root in self.units]
        while pending:
            source, side = pending.pop()
            if side not in reached[source]:
                reached[source].add(side)
                draft = self.drafts[source]
                draft.side = side
                pending += [(file, draft.side_at(line.token)) for line, file in self.project.includes[source].items()]
        for source, draft in self.drafts.items():
            draft.side = next(iter(reached[source])) if len(reached[source]) == 1 else Side.SHARED
        has_cuda = {source for source, draft in self.drafts.items() if not _is_ours(source) and self._has_cuda(draft)}
        has_hip = {source for source, draft in self.drafts.items() if _has_hip(draft)}
        foreign = [
            unit for unit in self.units.values() if has_cuda.intersection(unit) or not has_hip.intersection(unit)
        ]
        to_port = {source for unit in foreign for source in unit}
        for source, draft in self.drafts.items():
            draft.is_native = source not in to_port or _is_ours(source)

    def _has_cuda(self, draft: HipDraft) -> bool:
        table, source = tables(), draft.source
        for include in self._not_local[source]:
            header = table.header(include.name)
            if header and header.hip and header.hip != (include.name,) and draft.is_ported(include.token):
                return True
        names = {name for name in table.plain_names & source.vocabulary if name[:2] == "cu"}
        return any(
            draft.is_ported(token) and source.words[token + 1] == "(" for token in source.find(names, source.code)
        )

    def apply_rules(self) -> None:
        drafts, table = self.drafts, tables()
        included = {}
        for source in drafts:
            headers = {line.name for line in self._not_local[source]}
            libraries = {header.library for header in map(table.header, headers) if header}
            is_cuda = source in self.units and self._is_cuda(source)
            included[source] = Shared(libraries | ({"runtime"} if is_cuda else set()), headers, is_cuda)
        self._share(included)
        theirs = {source: draft for source, draft in drafts.items() if not _is_ours(source)}
        self._share({source: survey(draft, draft.shared.libraries) for source, draft in theirs.items()})
        port_pasted_names(drafts.values(), reaching(self._all_definitions(), {"##"}))
        helpers = {source: meeting_points(draft) for source, draft in drafts.items()}
        for source, draft in theirs.items():
            port_includes(draft, self._not_local[source])
            if draft.shared.is_cuda and not draft.is_native:
                wrap_host_products(draft)
            for rule in _RULES:
                rule(draft)
            check_branches(
                draft, {name: call for file in self.project.closure(source) for name, call in helpers[file].items()}
            )
            draft.wave_tokens = hazards.wave_tokens(draft)
        for closure in self.units.values():
            hazards.check_mixed_warps([drafts[source] for source in closure])

    def _share(self, facts: dict[Source, Shared]) -> None:
        for closure in self.units.values():
            together = Shared()
            for source in filter(facts.__contains__, closure):
                together.absorb(facts[source])
            for source in closure:
                self.drafts[source].shared.absorb(together)

    def link(self, layout: Layout) -> dict[Path, bytes]:
        """Adds the #include lines, and returns the headers that they need beside the ports."""
        drafts, arch = self.drafts, predefined.header_name(self.settings)
        self._hoist_needs()
        self._get_ahead_of_macros()
        layout.keep_originals({source for source, draft in drafts.items() if draft.edits or _headers(draft)})
        states_arch = any(
            draft.words[token].startswith("__CUDA_ARCH")
            for draft in drafts.values()
            for token in draft.needs.get(arch, ())
        )
        needed: dict[Path, set[str]] = defaultdict(set)
        for source, draft in drafts.items():
            home = layout.homes[source]
            for include in self.project.includes[source]:
                if (name := layout.spelling(source, include)) and draft.side_at(include.token) is not Side.NVIDIA:
                    draft.replace(include.token, f'"{name}"', "include")
            is_unit = source in self.units and source.path.suffix in UNIT_SUFFIXES and self._is_cuda(source)
            needs_runtime = is_unit and not draft.is_native and bool(source.code or source.includes)
            add_prologue(draft, needs_runtime, states_arch, partial(layout.path_to_support, source))
            needed[home] |= _headers(draft)
        support: dict[Path, bytes] = {}
        for home, headers in needed.items():
            support |= {home / name: compat_text(name).encode() for name in compat_closure(sorted(headers - {arch}))}
            if arch in headers:
                support[home / arch] = predefined.header_text(self.settings).encode()
        return support

    def _hoist_needs(self) -> None:
        """A file that is included inside a function or a namespace cannot be the first to include anything."""
        for source, draft in self.drafts.items():
            for include, header in self.project.includes[source].items():
                if not source.is_at_file_scope(include.directive):
                    for inner in self.project.closure(header):
                        for name in _headers(self.drafts[inner]):
                            draft.need(name, include.token)

    def _get_ahead_of_macros(self) -> None:
        """After the author's `#define T float`, a compatibility header would not compile. It must come first."""
        needed = {source: _headers(draft) for source, draft in self.drafts.items()}
        if not any(needed.values()):
            return
        clashing = {
            source
            for source, macros in self._definitions.items()
            if not _is_ours(source) and any(macro.name in compat_words() and macro.name[0] != "_" for macro in macros)
        }
        for root, closure in self.units.items():
            if self._is_cuda(root) and clashing.intersection(closure):
                for name in {name for source in closure if source.whole in self._live for name in needed[source]}:
                    self.drafts[root].need(name, 0)

    def flags(self, source: Source, layout: Layout) -> Flags | None:
        if source not in self.units or source.path.suffix not in UNIT_SUFFIXES - {".c"}:
            return None
        given = self.project.flags[source]
        folders = [absolute(folder) for folder in given.include_dirs]
        folders += [folder for file in self.units[source] for folder in self.project.guessed_dirs.get(file, ())]
        for folder in set(folders).difference(self._ported_folders):
            self._ported_folders[folder] = None if holds_vendor_headers(folder) else layout.mirrored(folder) or folder
        ported = filter(None, map(self._ported_folders.get, folders))
        return Flags(tuple(dict.fromkeys(ported)), given.defines, self._is_cuda(source))


def _headers(draft: HipDraft) -> set[str]:
    return {*(name for name, tokens in draft.needs.items() if tokens), *draft.compat_includes.values()}


def _is_ours(source: Source) -> bool:
    """A header that an earlier translation wrote."""
    return source.path.name.startswith("portkit_") and source.text.startswith("// Written by portkit")


def _has_hip(draft: HipDraft) -> bool:
    names = (line.name for line in draft.source.includes if draft.is_ported(line.token) and draft.is_live(line.token))
    return draft.source.path.suffix == ".hip" or any(
        name.startswith(("hip/", "hipblas/", "hipcub/")) or "portkit_" in name for name in names
    )
