"""Features of CUDA that no port has, and that no table of names can tell."""

import re

from portkit.translators.porting.draft import PortDraft
from portkit.translators.porting.names import refuse

_MISSING_GROUPS = frozenset({"this_cluster", "this_multi_grid"})
_SUSPECTS = _MISSING_GROUPS | {"texture", "surface", "__cluster_dims__", "__launch_bounds__"}
_INTERNAL = re.compile(r"_(?:LIBCUDACXX|CCCL)_[A-Z]\w*|_CUDA_VSTD")


def check_missing_features(draft: PortDraft) -> None:
    source, words = draft.source, draft.words
    for token in source.find(list(filter(_INTERNAL.fullmatch, source.vocabulary)), source.code):
        if draft.is_ported(token) and words[token] not in draft.surroundings.macros:
            refuse(draft, words[token], token)
    for token in source.find(_SUSPECTS & source.vocabulary):
        word = words[token]
        if not draft.is_ported(token) or draft.is_own(token):
            continue
        if word == "__cluster_dims__":
            refuse(draft, word, token)
        elif word in _MISSING_GROUPS:
            if "cooperative_groups" in draft.shared.used_namespaces and words[token - 1] != "::":
                refuse(draft, word, token)
        elif word == "__launch_bounds__":
            if len(source.arguments(token) or ()) > 2:
                message = f"the third launch bound is for thread block clusters, which {draft.language.hardware} lack"
                draft.report("error", "cluster", token, message, "remove it")
        elif _declares_reference(draft, token):
            message = f"this is a {word} reference, which CUDA 12 removed"
            draft.report("error", "texture-reference", token, message, f"use a {word} object")


def check_launch_site(draft: PortDraft, first: int, last: int) -> None:
    """One in a macro is reported where the macro is used."""
    if draft.is_in_macro(first) or not draft.is_ported(first) or draft.is_host_only(first):
        return
    words = draft.program.text.words
    if any(
        "".join(words[use : use + 3]).startswith("<<<") and draft.analysis.is_on_device(use)
        for use in draft.uses(first)
    ):
        message = f"this launches a kernel from device code, which {draft.language.title} cannot do"
        draft.report("error", "device-launch", first, message, "launch it from the host", last)


def _declares_reference(draft: PortDraft, token: int) -> bool:
    words, name = draft.words, draft.source.after_template(token + 1)
    starts_declaration = words[token - 1] in ("", ";", "}", "static", "extern", "__device__")
    return starts_declaration and name > token + 1 and words[name + 1] in (";", ",") and not draft.is_in_body(token)
