"""Finds the barriers that only some of a block's threads would reach, and makes them safe or reports them.

CUDA lets a thread leave a kernel while others still wait at barriers. In SYCL that is undefined, and on a CPU it gives
wrong results.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.edits import Edit
from portkit.translators.frontend.guards import Guard, body_around, guards, jump_target, label_of
from portkit.translators.frontend.model import Branch
from portkit.translators.frontend.synchronization import Meeting
from portkit.translators.frontend.syntax import Block, Jump, Loop, Node
from portkit.translators.frontend.uniformity import Variation
from portkit.translators.frontend.variables import ancestors
from portkit.translators.porting.divergence import ALLOW, barriers_in, describe
from portkit.translators.sycl.draft import SyclDraft
from portkit.translators.sycl.predication import Predication, Unsafe

_HELP = f"let every thread reach each barrier. {ALLOW}"


@dataclass(frozen=True)
class _Hazard:
    """A barrier, or a jump past one, under a guard that not all threads are known to pass."""

    node: Node
    guard: Guard
    is_sure: bool


def port_barriers(draft: SyclDraft) -> None:
    """Comes last, since it wraps whole statements."""
    readings = defaultdict(list)
    for function in draft.device_functions(set(draft.analysis.calls.functions)):
        readings[draft.program.origin(function.brace), function.text.sites[function.brace]].append(function)
    for first, *others in readings.values():
        candidates = draft.analysis.synchronization.barriers.candidates
        if any(each in candidates for each in (first, *others)) and not first.body.too_deep:
            edits = _edits_for(draft, first)
            for other in others:
                edits = _merged(draft, first, edits, other)
            draft.edits += edits


def _merged(draft: SyclDraft, first: Declaration, edits: list[Edit], other: Declaration) -> list[Edit]:
    """One text must serve under other macros too, so the edits must agree on the lines that both readings have."""
    theirs = _edits_for(draft, other)
    if theirs == edits:
        return edits
    common = _branches(draft, first) & _branches(draft, other)
    mine, shared = (
        [edit for edit in made if draft.source.branch_at_offset(edit.start) in common] for made in (edits, theirs)
    )
    if mine != shared:
        differing = min(set(mine) ^ set(shared) or mine, key=lambda edit: edit.start)
        line = draft.source.line_at(differing.start)
        message = f"which threads reach a barrier depends on macros, so line {line} cannot be made safe for all of them"
        draft.report_node("error", "divergent-barrier", other.function.body, message, "give the build's macros with -D")
        return edits
    known = set(edits)
    return edits + [edit for edit in theirs if edit not in known]


def _branches(draft: SyclDraft, function: Declaration) -> set[Branch]:
    return set(map(draft.source.branch_at, set(function.text.sites[function.tokens.start : function.tokens.stop])))


def _edits_for(draft: SyclDraft, function: Declaration) -> list[Edit]:
    by_body: dict[Block, list[Meeting]] = defaultdict(list)
    for barrier in barriers_in(draft, function):
        by_body[body_around(function, barrier.node)].append(barrier)
    return [edit for body, barriers in by_body.items() for edit in _made_safe(draft, function, body, barriers)]


def _made_safe(draft: SyclDraft, function: Declaration, body: Block, barriers: list[Meeting]) -> list[Edit]:
    """Where it cannot be shown that all threads go one way, that is made safe too, if it can be done."""
    hazards = [
        each for each in _hazards(draft, function, body, barriers) if not draft.allows(each.node, "divergent-barrier")
    ]
    sure = [each for each in hazards if each.is_sure]
    edits, obstacle, left = [], None, []
    for attempt in (hazards, sure) if len(sure) < len(hazards) else (hazards,):
        try:
            edits = (
                Predication(draft, function, body, barriers, [each.node for each in attempt]).edits() if attempt else []
            )
            break
        except Unsafe as unsafe:
            obstacle, left = (
                unsafe,
                [each for each in hazards if attempt is sure or not each.is_sure or len(sure) == len(hazards)],
            )
    if obstacle and (function in draft.analysis.used_by_kernels or sure):
        left = [each for each in left if each.is_sure] or left
        for hazard in {each.guard.control: each for each in reversed(left)}.values():
            _report(draft, hazard, obstacle)
    return edits


def _hazards(draft: SyclDraft, function: Declaration, body: Block, barriers: list[Meeting]) -> Iterator[_Hazard]:
    jumps = (each for each in function.find(Jump) if body_around(function, each) is body and draft.is_ported_node(each))
    nodes = [*(each.node for each in barriers), *(each for each in jumps if _skips_barrier(function, each, barriers))]
    # Of each guard and those around it: the outermost, and a branch rather than a loop, since that makes it an error.
    worst: dict[Guard, list[tuple[Guard, bool]]] = {}
    for node in sorted(nodes, key=lambda node: node.token):
        fresh, found = [], []
        for guard in guards(function, node):
            if guard in worst:
                found = worst[guard]
                break
            fresh.append(guard)
        for guard in reversed(fresh):
            variation = draft.analysis.uniformity.of(function, guard.test)
            found = found + [(guard, variation >= Variation.BY_WARP)] * bool(variation)
            found = worst[guard] = sorted(found, key=lambda each: (not each[1], each[0].is_loop))[:1]
        yield from (_Hazard(node, *each) for each in found)


def _skips_barrier(function: Declaration, jump: Jump, barriers: list[Meeting]) -> bool:
    target = jump_target(function, jump)
    skipped = [range(jump.token, target.tokens.stop)]
    if label := jump.keyword == "goto" and label_of(function, jump):
        skipped = [range(min(jump.token, label.token), max(jump.token, label.token))]
    for around in ancestors(function, jump):
        is_left = around.token in target.tokens and (around is not target or jump.keyword == "break")
        if isinstance(around, Loop) and is_left and not (label and label.token in around.tokens):
            skipped.append(around.tokens)
    return any(each.node.token in tokens for each in barriers for tokens in skipped)


def _report(draft: SyclDraft, hazard: _Hazard, obstacle: Unsafe) -> None:
    is_jump = isinstance(hazard.node, Jump)
    if hazard.is_sure:
        problem = (
            "threads that leave here miss a barrier that others reach" if is_jump else describe(draft, hazard.guard)
        )
    else:
        problem = (
            "if only some threads leave here, they miss a barrier"
            if is_jump
            else "if only some threads get here, they wait in vain"
        )
    message = (
        f"{problem}. They cannot be kept waiting, because of {obstacle.reason} on line {draft.line_of(obstacle.node)}"
    )
    is_error = hazard.is_sure and (is_jump or not hazard.guard.is_loop)
    draft.report_node(
        "error" if is_error else "warning", "divergent-barrier", hazard.node, message, _HELP, [hazard.guard.test]
    )
