"""Ports a project to SYCL."""

from collections.abc import Callable

from portkit.translators.draft import Surroundings
from portkit.translators.frontend.model import Source
from portkit.translators.overflow import wrap_host_products
from portkit.translators.porting.assembly import port_assembly
from portkit.translators.porting.divergence import check_collectives
from portkit.translators.porting.draft import Settings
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
from portkit.translators.porting.undefined import is_opening, keep_nvccs_meaning
from portkit.translators.project.layout import Placement
from portkit.translators.project.loading import Request
from portkit.translators.result import Port
from portkit.translators.sycl import hazards
from portkit.translators.sycl.barriers import port_barriers
from portkit.translators.sycl.draft import SYCL, SyclDraft
from portkit.translators.sycl.launches import port_launches
from portkit.translators.sycl.qualifiers import linked_functions, mark_external, port_qualifiers
from portkit.translators.sycl.restrictions import Restrictions
from portkit.translators.sycl.spaces import port_variables
from portkit.translators.sycl.tables import CORE, RUNTIME
from portkit.translators.sycl.thrust import port_thrust

_RULES: tuple[Callable[[SyclDraft], None], ...] = (
    port_predefined,
    rename,
    include_types,
    hazards.port_std_names,
    accept_as_nvcc_does,
    port_launches,
    port_variables,
    port_qualifiers,
    port_assembly,
    hazards.check_ported_ptx,
    hazards.check_device_code,
    check_missing_features,
    check_collectives,
    check_libraries,
    check_random_numbers,
    port_thrust,
)


def port_to_sycl(request: Request, placement: Placement, settings: Settings) -> Port:
    with without_collector():
        return _ToSycl(SYCL, request, placement, settings).run()


class _ToSycl(Translation[SyclDraft]):
    def new_draft(self, source: Source, surroundings: Surroundings) -> SyclDraft:
        return SyclDraft(source, surroundings, self.settings)

    def apply_rules(self, drafts: list[SyclDraft]) -> None:
        spinning = Spinning(self.analysis)
        linked = linked_functions(self.analysis.program, self.units, self.settings.is_relocatable)
        restrictions = Restrictions(self.analysis, linked)
        keep_nvccs_meaning(self.analysis, drafts)
        for draft in drafts:
            if draft.is_native:
                continue
            port_includes(draft, self.not_local[draft.source])
            if draft.shared.is_cuda:
                wrap_host_products(draft)
            for rule in _RULES:
                rule(draft)
            mark_external(draft, linked)
            restrictions.check(draft)
            spinning.check(draft)
            port_barriers(draft)
            draft.edits.sort(key=is_opening)
        for root, closure in self.units.items():
            self._lead(self.drafts[root], [self.drafts[source] for source in closure])

    def _lead(self, root: SyclDraft, unit: list[SyclDraft]) -> None:
        """SYCL's headers come before any macro of the author's, and set the precision for all that follows."""
        if root.is_native or not (root.source.code or root.source.includes):
            return
        uses = (
            (draft, token)
            for draft in unit
            for token in (*draft.compat_includes, *(token for tokens in draft.needs.values() for token in tokens))
        )
        if self.is_cuda_unit(root.source):
            root.need(RUNTIME, 0)
        elif any(draft.is_live(token) for draft, token in uses):
            root.need(CORE, 0)
        if self.is_cuda_unit(root.source) and any(
            SYCL.compiler_test in edit.text for one in unit for edit in one.edits
        ):
            root.lines[f"#ifndef {SYCL.compiler_test}\n#define {SYCL.compiler_test} 1\n#endif"].append(0)
