"""What CUDA's device code may do and SYCL's may not."""

import re

from portkit.translators.porting.device_names import device_names
from portkit.translators.porting.names import refuse
from portkit.translators.sycl.draft import C_LIBRARY, SyclDraft

_PRINT = "portkit_sycl_print.h"
_COMPILERS_OWN = re.compile(
    r"__(?:builtin|atomic|sync_|attribute|asm|typeof|is_|has_|align|declspec|volatile|label).*|.*__"
)
_MISSING_MATH = re.compile(r"tex\w+Grad")
_CLOCKS = frozenset({"clock", "clock64"})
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
    source, words = draft.source, draft.words
    for token in source.find({word for word in source.vocabulary if _is_unknown(draft, word)} | _CLOCKS):
        is_called = words[source.after_template(token + 1)] == "(" and words[token - 1] not in (".", "->", "operator")
        if is_called and draft.is_ported(token) and draft.runs_on_device(token) and not draft.is_own(token):
            refuse(draft, words[token], token)
    for token in source.find(set(filter(_CUB_CLASS.fullmatch, source.vocabulary)) - draft.tables.words):
        if "cub" in draft.shared.used_namespaces and words[token - 1] != "::" and not draft.is_own(token):
            refuse(draft, f"cub::{words[token]}", token)
    for token in source.find({"cudaFuncGetAttributes"}):
        message = "SYCL does not tell a kernel's registers or memory, so those attributes are 0"
        draft.report("warning", "device-specific", token, message, "rely on maxThreadsPerBlock alone")
    for header, message in _SLOW.items():
        if uses := [token for token in draft.needs.get(header, ()) if draft.is_on_device(token)]:
            draft.report("note", "slow-port", uses[0], message)


def _is_unknown(draft: SyclDraft, word: str) -> bool:
    known = (draft.tables.plain_names, device_names(), draft.surroundings.macros, {"__float_to_tf32"})
    if any(word in names for names in known):
        return False
    return bool(_MISSING_MATH.fullmatch(word) or (re.match("__[a-z]", word) and not _COMPILERS_OWN.fullmatch(word)))
