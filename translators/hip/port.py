"""Ports a project to HIP."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from portkit.translators.draft import Surroundings
from portkit.translators.frontend.macros import given_macros
from portkit.translators.frontend.model import Branch, Source
from portkit.translators.hip import hazards
from portkit.translators.hip.builds.files import port_build_file
from portkit.translators.hip.calls import port_calls, port_string_lists, port_symbols
from portkit.translators.hip.device_pointers import port_device_pointers, words_for_device_pointers
from portkit.translators.hip.device_runtime import port_device_runtime
from portkit.translators.hip.draft import HIP, HipDraft, Settings
from portkit.translators.hip.fragments import choose_fragment_layouts
from portkit.translators.hip.includes import include_thrust_algorithms, prepare_libraries
from portkit.translators.hip.leading import lead_from_headers, leading_lines, settle_leading
from portkit.translators.hip.libraries import check_handles, include_hiprand, share_capability
from portkit.translators.hip.operators import prefer_own_atomics, prefer_own_extremes
from portkit.translators.hip.overloads import copy_coordinates, offer_overloads
from portkit.translators.hip.pytorch import port_pytorch
from portkit.translators.hip.qualifiers import (
    excuse_host_calls,
    qualify_prototypes,
    qualify_templates,
    repeat_qualifiers,
)
from portkit.translators.hip.shared_memory import port_shared_memory
from portkit.translators.hip.sides import Side, find_sides
from portkit.translators.hip.two_vendors import keep_for_nvcc
from portkit.translators.hip.waves import check_mixed_warps
from portkit.translators.overflow import wrap_host_products
from portkit.translators.porting.assembly import port_assembly
from portkit.translators.porting.divergence import check_barriers, check_collectives
from portkit.translators.porting.hazards import check_missing_features
from portkit.translators.porting.includes import port_includes
from portkit.translators.porting.leniency import accept_as_nvcc_does
from portkit.translators.porting.libraries import check_libraries
from portkit.translators.porting.names import rename
from portkit.translators.porting.predefined import port_predefined
from portkit.translators.porting.random_numbers import check_random_numbers
from portkit.translators.porting.spinning import Spinning
from portkit.translators.porting.translation import Translation, without_collector
from portkit.translators.porting.types import include_types
from portkit.translators.porting.undefined import keep_nvccs_meaning
from portkit.translators.project.layout import Placement
from portkit.translators.project.loading import Request
from portkit.translators.result import Port, PortedFile

_RUNTIME = "#include <hip/hip_runtime.h>"
_RULES: tuple[Callable[[HipDraft], None], ...] = (
    port_predefined,
    port_device_runtime,
    rename,
    hazards.avoid_hip_names,
    repeat_qualifiers,
    qualify_prototypes,
    qualify_templates,
    excuse_host_calls,
    include_thrust_algorithms,
    accept_as_nvcc_does,
    port_calls,
    port_symbols,
    port_string_lists,
    port_pytorch,
    include_types,
    prefer_own_atomics,
    prefer_own_extremes,
    offer_overloads,
    copy_coordinates,
    port_shared_memory,
    hazards.check_overloads,
    port_assembly,
    check_barriers,
    check_collectives,
    check_missing_features,
    hazards.check_names,
    check_libraries,
    check_random_numbers,
    include_hiprand,
    check_handles,
    share_capability,
)


def port_to_hip(request: Request, placement: Placement, settings: Settings) -> Port:
    with without_collector():
        return _ToHip(request, placement, settings).run()


class _ToHip(Translation[HipDraft]):
    def __init__(self, request: Request, placement: Placement, settings: Settings) -> None:
        super().__init__(HIP, request, placement, settings)
        given = [given_macros(self.project.flags[root].defines) for root in self.units]
        everywhere = {
            name: macro for macros in given[:1] for name, macro in macros.items() if all(name in each for each in given)
        }
        self._sides = find_sides(list(self.project.sources.values()), everywhere)

    def new_draft(self, source: Source, surroundings: Surroundings) -> HipDraft:
        return HipDraft(source, surroundings, self._sides[source], self.settings)

    def foreign_branches(self) -> set[Branch]:
        return {
            branch for sides in self._sides.values() for branch, side in sides.of_branch.items() if side is Side.NVIDIA
        }

    def adapted_branches(self) -> set[Branch]:
        return {each for sides in self._sides.values() for each, side in sides.of_branch.items() if side is Side.AMD}

    def settle_sides(self) -> None:
        """A header that only one vendor's branches include belongs to that vendor."""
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

    def apply_rules(self, drafts: list[HipDraft]) -> None:
        spinning, pointer_words = Spinning(self.analysis), words_for_device_pointers(self.analysis.program)
        keep_nvccs_meaning(self.analysis, drafts)
        for draft in drafts:
            port_includes(draft, self.not_local[draft.source])
            prepare_libraries(draft, self.not_local[draft.source])
            if draft.shared.is_cuda and not draft.is_native:
                wrap_host_products(draft)
            port_device_pointers(draft, pointer_words)
            for rule in _RULES:
                rule(draft)
            spinning.check(draft)
        units = {self.drafts[root]: [self.drafts[each] for each in closure] for root, closure in self.units.items()}
        check_mixed_warps(list(units.values()))
        choose_fragment_layouts(self.analysis, units)
        settle_leading(units)
        if not self.layout.is_overlay:
            lead_from_headers(units, self.not_local)

    def finish(self, drafts: list[HipDraft]) -> None:
        if not self.layout.is_overlay:
            keep_for_nvcc([[self.drafts[source] for source in closure] for closure in self.units.values()])

    def runtime_include(self, draft: HipDraft) -> str:
        source = draft.source
        if draft.leading:
            return leading_lines(draft, self.is_cuda_unit(source), partial(self.layout.path_to_support, source))
        if draft.is_native or source not in self.units or _starts_with_runtime(draft):
            return ""
        if self.is_cuda_unit(source):
            return _RUNTIME if source.code or source.includes else ""
        # hipcc compiles these as HIP too, so their headers' branches for nvcc come alive.
        has_device_branches = any("__CUDACC__" in file.vocabulary for file in self.units[source])
        is_cpp = source.path.suffix in (".cpp", ".cc", ".cxx")
        return f"#ifdef __HIPCC__\n{_RUNTIME}\n#endif" if is_cpp and has_device_branches else ""

    def port_other(self, path: Path, destination: Path) -> PortedFile | None:
        return port_build_file(path, destination, self.settings)


def _starts_with_runtime(draft: HipDraft) -> bool:
    """Whether the file includes the runtime before any code or header that could need it."""
    source = draft.source
    for include in source.includes:
        if include.directive.next_code > source.code.start or source.branch_at(include.token) is not source.whole:
            break
        if include.name in ("cuda_runtime.h", "hip/hip_runtime.h"):
            return not include.quoted and not draft.opt_outs.ignores(include.token)
        if include.quoted or not re.fullmatch(
            r"[a-z_]+|(?:std\w+|string|math|assert|time|float|limits)\.h", include.name
        ):
            break
    return False
