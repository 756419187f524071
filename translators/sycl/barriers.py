"""Finds the barriers that only some of a block's threads would reach, and makes them safe or reports them.

CUDA lets a thread leave a kernel while others still wait at barriers. In SYCL that is undefined, and on a CPU it gives
wrong results.
"""

import re

from portkit.translators.frontend.divergence import Divergence
from portkit.translators.frontend.macros import Expansion
from portkit.translators.frontend.outline import Control, Function
from portkit.translators.porting.branches import BARRIERS, waits_for_block, within
from portkit.translators.sycl.cub_calls import block_methods
from portkit.translators.sycl.draft import SyclDraft
from portkit.translators.sycl.jumps import LOOPS, gotos, jump_target
from portkit.translators.sycl.predication import Idling, Unsafe
from portkit.translators.sycl.uniformity import Uniformity

_PTX_BARRIER = re.compile(r'"\s*bar(?:rier)?\.(?:cta\.)?(?:sync|red)')
_ALLOW = "If a block's threads all go the same way, add `// portkit: allow divergent-barrier`"
_HELP = f"let every thread reach each barrier. {_ALLOW}"


def barriers_in(draft: SyclDraft) -> list[int]:
    """With the calls of the functions that are known by now to hold one."""
    source, words = draft.source, draft.words
    found = [token for token in source.find(({"sync"} | BARRIERS) & source.vocabulary) if waits_for_block(draft, token)]
    found += source.find({word for word in source.vocabulary if word[:1] == '"' and _PTX_BARRIER.match(word)})
    for token in {*source.find((draft.facts.waiting - {"sync"}) & source.vocabulary), *block_methods(draft)}:
        is_macro = words[token] in draft.surroundings.macros
        if (is_macro or words[source.after_template(token + 1)] == "(") and draft.outline.function_at(token):
            found.append(token)
    return sorted(found)


def port_barriers(draft: SyclDraft) -> set[Function]:
    """Comes last, since it wraps whole statements. Returns the functions that it has judged."""
    barriers = [token for token in barriers_in(draft) if draft.is_live(token)]
    functions = {draft.outline.function_at(token) for token in barriers}
    judged = [one for one in draft.outline.functions if one in functions and draft.is_ported(one.body.start)]
    for function in judged:
        _port_function(draft, function, within(barriers, function.body))
    return set(judged)


def _port_function(draft: SyclDraft, function: Function, barriers: list[int]) -> None:
    verdicts = Divergence(draft.outline, function, draft.surroundings.macros, draft.facts.per_thread).controls
    controls = draft.outline.controls(function.body)
    varying = [one for one, varies in verdicts if varies and draft.words[one.keyword + 1] != "constexpr"]
    jumps = [jump for jump in draft.source.find({"return", "break", "continue"}, function.body) if draft.is_live(jump)]
    jumps = [jump for jump in jumps if _skips_barrier(draft, function, controls, jump, barriers)]
    hazards = {
        token: control for control in reversed(varying) for token in (*barriers, *jumps) if _holds(control, token)
    }
    hazards = {token: one for token, one in hazards.items() if not draft.opt_outs.allows(token, "divergent-barrier")}
    # Where it cannot be shown that all threads take a jump together, it is made safe too, if that can be done.
    uniformity = Uniformity(draft, function)
    unsure = [one for one in controls if any(_holds(one, i) for i in jumps) and not uniformity.holds(one.condition)]
    doubtful = [jump for jump in jumps if any(_holds(one, jump) for one in unsure)]
    _check_gotos(draft, function, controls, barriers)
    _check_macros(draft, function, barriers)
    if not hazards and not doubtful:
        return
    try:
        Idling(draft, function, barriers, {*hazards, *doubtful}).apply()
    except Unsafe as obstacle:
        for control in dict.fromkeys(hazards.values()):
            token = min(token for token, one in hazards.items() if one == control)
            _report(draft, token, control, token in jumps, obstacle)
        for jump in doubtful if not hazards else ():
            message = f"if only some threads leave here, they miss a barrier. {_cannot_wait(draft, obstacle)}"
            draft.report("warning", "divergent-barrier", jump, message, _HELP)


def _check_gotos(draft: SyclDraft, function: Function, controls: list[Control], barriers: list[int]) -> None:
    for goto, label in gotos(draft, function):
        conditions = [one.condition for one in controls if _holds(one, goto)]
        skipped = range(min(goto, label), max(goto, label))
        if within(barriers, skipped) and not all(map(Uniformity(draft, function).holds, conditions)):
            draft.report(
                "error", "divergent-barrier", goto, "threads that jump here part from others at a barrier", _HELP
            )


def _check_macros(draft: SyclDraft, function: Function, barriers: list[int]) -> None:
    """Those that hold a `return` or the head of a loop or a branch, which cannot be rewritten for one use."""
    source, words, macros = draft.source, draft.words, draft.surroundings.macros
    used = {word for word in words[function.body.start : function.body.stop] if word in macros}
    for token in source.find(used, function.body):
        has_arguments = macros[words[token]].parameters is not None and words[token + 1] == "("
        call = range(token, (source.partner[token + 1] if has_arguments else token) + 1)
        expanded = Expansion(macros).expand(words[call.start : call.stop]) or [""]
        is_head = expanded[0] in ("if", "for", "while") and expanded[-1] == ")" and words[call.stop] != ";"
        governed = range(call.stop, draft.outline.statement_end(call.stop))
        has_return = "return" in expanded and "if" in expanded and expanded[0] != "["
        if has_return or (is_head and source.find({"return"}, governed)):
            governed = range(call.stop, function.body.stop)
        elif not is_head:
            continue
        if within(barriers, governed) and not Uniformity(draft, function).holds(call):
            message = f"`{words[token]}` may keep some threads from a barrier that others reach"
            is_loop = is_head and expanded[0] in LOOPS
            help = f"write the macro out here, so that it can be made safe. {_ALLOW}"
            draft.report("warning" if is_loop else "error", "divergent-barrier", token, message, help)


def _holds(control: Control, token: int) -> bool:
    return token in control.body or token in control.otherwise


def _skips_barrier(
    draft: SyclDraft, function: Function, controls: list[Control], jump: int, barriers: list[int]
) -> bool:
    target = jump_target(draft, function, controls, jump)
    if target is None:
        return False
    loops = [one.body for one in controls if draft.words[one.keyword] in LOOPS and jump in one.body]
    repeated = [body for body in loops if body.start >= target.start]
    return any(within(barriers, span) for span in (range(jump, target.stop), *repeated))


def _report(draft: SyclDraft, token: int, control: Control, is_jump: bool, obstacle: Unsafe) -> None:
    line = draft.source.line_at(draft.source.starts[control.keyword])
    is_loop = not is_jump and draft.words[control.keyword] in LOOPS
    if is_jump:
        problem = "threads that leave here miss a barrier that others reach"
    elif is_loop:
        problem = f"this barrier is in the loop on line {line}, whose count depends on the thread"
    else:
        problem = f"this barrier is under the branch on line {line}, which depends on the thread"
    message = f"{problem}. {_cannot_wait(draft, obstacle)}"
    draft.report("warning" if is_loop else "error", "divergent-barrier", token, message, _HELP)


def _cannot_wait(draft: SyclDraft, obstacle: Unsafe) -> str:
    line = draft.source.line_at(draft.source.starts[obstacle.token])
    return f"They cannot be kept waiting, because of {obstacle.reason} on line {line}"
