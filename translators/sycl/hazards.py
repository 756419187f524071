"""What CUDA's device code may do and SYCL's may not."""

import re

from portkit.translators.frontend.graphs import components
from portkit.translators.frontend.outline import Function
from portkit.translators.frontend.tokens import is_name
from portkit.translators.frontend.values import constant
from portkit.translators.porting.branches import waits_for_block
from portkit.translators.porting.names import refuse
from portkit.translators.sycl.draft import C_LIBRARY, SyclDraft
from portkit.translators.sycl.jumps import LOOPS, gotos

_PRINT = "portkit_sycl_print.h"
_COMPILERS_OWN = re.compile(
    r"__(?:builtin|atomic|sync_|attribute|asm|typeof|is_|has_|align|declspec|volatile|label).*|.*__"
)
_MISSING_MATH = re.compile(r"(?:cyl_bessel_i[01]|[jy][01n]|r?norm)f?|tex\w+Grad")
_C_MATH = re.compile(
    r"(?:a?(?:sin|cos|tan)h?|atan2|exp(?:2|m1)?|log(?:2|10|1p|b)?|sqrt|cbrt|pow|hypot|erfc?|[lt]gamma|f?abs|floor|ceil"
    r"|round|trunc|rint|fmod|fmin|fmax|fma|copysign|ldexp|frexp|isnan|isinf|isfinite|swap|memcpy|memset)f?"
)
_HEAP = frozenset({"malloc", "free", "new", "delete"})
_CLOCKS = frozenset({"clock", "clock64"})
_GRID = frozenset({"this_grid", "grid_group"})
_CUB_CLASS = re.compile(
    r"(?:Block|Warp|Device)(?:Load|Store|Exchange|Reduce|Scan|Select|Histogram|\w*Sort|Segmented\w+)"
)
_PTX_LACKS = re.compile(r"\b(?:pk_ptx_(?:isspacep|brkpt)|pk_b128|clock64|wall_clock64|__smid)\b")
_SLOW = {
    "portkit_wmma.h": "WMMA is emulated with shuffles, which is right but slow",
    "portkit_texture.h": "textures are sampled in software, which is right but slow",
}


def port_std_names(draft: SyclDraft) -> None:
    words = draft.words
    for token in draft.source.find(C_LIBRARY & draft.source.vocabulary):
        if words[token - 2 : token] == ["std", "::"] and words[token - 3] != "::" and not draft.is_own(token):
            row = draft.tables.provided[words[token]]
            draft.replace(token - 2, row.replacement, "compat", token)
            draft.need(row.header, token)


def check_ported_ptx(draft: SyclDraft) -> None:
    source = draft.source
    for edit in [edit for edit in draft.edits if edit.rule == "ptx"]:
        token = source.starts.index(edit.start)
        if _PTX_LACKS.search(edit.text):
            message = "this needs a clock, an address's space or a 128-bit register, which SYCL lacks"
            draft.report("error", "ptx-unknown", token, message, "rewrite this statement in C++")
        if "pk_ptx_trap" in edit.text:
            draft.need(_PRINT, token)


def check_device_code(draft: SyclDraft) -> None:
    source, words, facts = draft.source, draft.words, draft.facts
    called = {word for word in source.vocabulary if _is_unknown(draft, word)}
    suspects = called | _HEAP | _CLOCKS | {"static", "sync", "tiled_partition"} | facts.function_pointer_types
    for token in source.find(suspects & source.vocabulary):
        word = words[token]
        if not draft.is_ported(token) or not draft.runs_on_device(token):
            continue
        if word == "sync":
            _check_grid_sync(draft, token)
        elif word == "tiled_partition":
            _check_tile(draft, token)
        elif word == "static":
            _check_static(draft, token)
        elif words[token - 1] in (".", "->", "operator") or word in facts.functions or word in draft.settings.keep:
            continue
        elif word in facts.function_pointer_types:
            _refuse_pointer(draft, token)
        elif word in _HEAP:
            if (words[token + 1] == "(") == (word in ("malloc", "free")) and words[token - 1] != "=" * (
                word == "delete"
            ):
                message = "SYCL's kernels cannot allocate or free memory"
                draft.report("error", "device-heap", token, message, "allocate it on the host, and pass it in")
        elif words[source.after_template(token + 1)] == "(" and not draft.tree.is_declared_at(token):
            refuse(draft, word, token)
    recursive = _recursive_names(draft)
    for function in draft.outline.functions:
        if function.on_device and draft.is_ported(function.body.start):
            _check_calls(draft, function, function.name in recursive)
            _check_loop_entries(draft, function)
    for token in source.find({"virtual"}):
        if any(words[i] == "__device__" for i in (*draft.outline.head(token), *range(token, token + 4))):
            message = "SYCL's kernels cannot call virtual functions"
            draft.report("error", "function-pointer", token, message, "use a template, or a switch")
    for token in source.find(set(filter(_CUB_CLASS.fullmatch, source.vocabulary)) - draft.tables.words):
        if "cub" in draft.shared.used_namespaces and words[token - 1] != "::" and not draft.is_own(token):
            refuse(draft, f"cub::{words[token]}", token)
    for token in source.find({"cudaFuncGetAttributes"}):
        message = "SYCL does not tell a kernel's registers or memory, so those attributes are 0"
        draft.report("warning", "device-specific", token, message, "rely on maxThreadsPerBlock alone")
    for header, message in _SLOW.items():
        if uses := [token for token in draft.needs.get(header, ()) if draft.outline.is_on_device(token)]:
            draft.report("note", "slow-port", uses[0], message)


def _is_unknown(draft: SyclDraft, word: str) -> bool:
    if word in draft.tables.plain_names or word in draft.surroundings.macros or word == "__float_to_tf32":
        return False
    return bool(_MISSING_MATH.fullmatch(word) or (re.match("__[a-z]", word) and not _COMPILERS_OWN.fullmatch(word)))


def _check_grid_sync(draft: SyclDraft, token: int) -> None:
    if waits_for_block(draft, token, _GRID):
        message = "this waits for every block of the grid, and SYCL does not promise that they all run at once"
        draft.report("error", "grid-sync", token, message, "split the kernel here")


def _check_tile(draft: SyclDraft, token: int) -> None:
    arguments = range(token + 2, draft.source.after_template(token + 1) - 1)
    size = constant(draft.outline, draft.source.split(arguments)[0], draft.surroundings.macros) if arguments else None
    if size and size > 32:
        message = f"the warps of a tile of {size} threads cannot wait for each other in SYCL"
        draft.report(
            "error", "named-barrier", token, message, "use tiles of at most 32 threads, and the block's barrier"
        )


def _check_static(draft: SyclDraft, token: int) -> None:
    source, words = draft.source, draft.words
    specifiers = set(words[token - 2 : token + 4])
    is_variable = next((words[i] for i in source.level(token) if words[i] in ("(", "=", ";")), "(") != "("
    if is_variable and not specifiers & {"const", "constexpr", "__shared__", "__device__", "__constant__"}:
        message = "SYCL's kernels cannot have static variables"
        draft.report("error", "device-variable", token, message, "declare a __device__ variable outside the function")


def _refuse_pointer(draft: SyclDraft, token: int) -> None:
    message = "SYCL's kernels cannot call a function through a pointer"
    draft.report("error", "function-pointer", token, message, "pass a lambda or a functor, or use a switch")


def _check_calls(draft: SyclDraft, function: Function, calls_itself: bool) -> None:
    source, words, name = draft.source, draft.words, function.name
    for token in function.parameters:
        if words[token] in draft.facts.function_pointer_types:
            _refuse_pointer(draft, token)
    for star in source.find({"*"}, range(function.parameters.start, function.body.stop)):
        if (
            words[star - 1] == "("
            and words[star + 2 : star + 4] == [")", "("]
            and words[star - 2] not in ("if", "while")
        ):
            is_declared = is_name(words[star - 2]) and words[star - 2] not in ("return", "else")
            if is_declared:
                _refuse_pointer(draft, star + 1)
    if calls_itself:
        message = f"`{name}` calls itself, which SYCL's kernels cannot do"
        draft.report(
            "error", "recursion", function.parameters.start - 2, message, "use a loop, with a stack if need be"
        )


def _check_loop_entries(draft: SyclDraft, function: Function) -> None:
    for goto, label in gotos(draft, function):
        loops = [one.body for one in draft.outline.controls(function.body) if draft.words[one.keyword] in LOOPS]
        if any(label in body and goto not in body for body in loops):
            message = "this jumps into a loop, and Intel's CPU driver cannot form sub-groups for such a kernel"
            draft.report("error", "goto-into-loop", goto, message, "enter the loop at its top, with a flag")


def _recursive_names(draft: SyclDraft) -> set[str]:
    """Through other functions of its file too. An overload or another instance of a template is another function."""
    words = draft.words
    plain = {
        one.name: one
        for one in draft.outline.functions
        if one.on_device and one.name not in draft.facts.overloaded and one.name not in draft.facts.kernels
        if one.name not in draft.tables.plain_names and not _C_MATH.fullmatch(one.name)
        if not {"...", "constexpr"} & {*words[one.parameters.start : one.body.stop]}
        if not any(words[i] == "constexpr" for i in draft.outline.head(one.parameters.start - 1))
    }
    callees = {
        name: {words[i] for i in one.body if words[i] in plain and words[i + 1] == "(" and words[i - 1] not in ".::"}
        for name, one in plain.items()
    }
    return {name for group in components(plain, callees.__getitem__) for name in group if callees[name] & {*group}}
