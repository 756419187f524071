"""Replaces CUDA's headers with the port's."""

import re
from collections.abc import Iterable

from portkit.translators.frontend.model import Include
from portkit.translators.frontend.tokens import is_name
from portkit.translators.porting.draft import PortDraft

# Those of C, C++ and POSIX, which quotes find as well as angle brackets do.
SYSTEM_HEADER = re.compile(
    r"[a-z_]+|(?:std\w+|assert|complex|ctype|errno|fenv|float|inttypes|limits|locale|malloc|math|memory|setjmp|signal"
    r"|strings?|time|wchar|wctype|dirent|dlfcn|fcntl|getopt|libgen|omp|pthread|semaphore|unistd|(?:sys|arpa|netinet)/\w+)\.h"
)


def port_includes(draft: PortDraft, not_local: Iterable[Include]) -> None:
    source = draft.source
    for include in not_local:
        token, header = include.token, draft.tables.header(include.name)
        if draft.is_foreign(token) or draft.opt_outs.ignores(token):
            continue
        if header is None:
            if (
                (include.quoted or include.name.endswith((".cu", ".cuh")))
                and draft.is_live(token)
                and not SYSTEM_HEADER.fullmatch(include.name)
                and not include.name.startswith(("portkit_", *draft.language.own_headers))
            ):
                message = f"`{include.name}` was not found, so it is not ported"
                draft.report(
                    "warning", "missing-include", token, message, "if it holds CUDA code, give its folder with -I"
                )
        elif header.is_compat and draft.is_ported(token):
            draft.compat_includes[token] = header.ported[0]
        elif ported := (draft.tables.header(include.name, compat=False) or header).ported:
            if ported != (include.name,):
                lines = f"{source.newline}#include ".join(f"<{name}>" for name in ported)
                draft.replace(token, lines, "include")
        elif draft.is_ported(token):
            help = f"replace what uses it, or {draft.language.keep_for_nvidia}"
            draft.report(
                "error",
                "unsupported-header",
                token,
                f"<{include.name}> has no counterpart in {draft.language.title}",
                help,
            )
    for line in source.directives:
        token = line.tokens.start
        if line.keyword == "include" and is_name(draft.words[token]) and draft.is_ported(token):
            message = "a header that a macro names is not followed"
            draft.report("warning", "missing-include", token, message, "translate it too, or its whole folder")
    if "__has_include" in source.vocabulary:
        for token in source.find({"__has_include"}):
            header = draft.tables.header(draft.words[token + 2][1:-1], compat=False)
            if header and header.ported and draft.words[token + 2][0] == "<" and draft.is_ported(token):
                draft.replace(token + 2, f"<{header.ported[0]}>", "include")
