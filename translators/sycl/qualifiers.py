"""CUDA's keywords. In SYCL a function runs wherever it is called, so most of them just go."""

from collections.abc import Iterator

from portkit.translators.frontend.tokens import is_name
from portkit.translators.sycl.declarators import ATTRIBUTES, SPACES, statement_start
from portkit.translators.sycl.draft import SyclDraft
from portkit.translators.sycl.tables import CORE

_DROPPED = SPACES | {"__global__", "__host__", "__noinline__", "__launch_bounds__", "__maxnreg__"}
_ALIGN = frozenset({"__align__", "__builtin_align__"})
_INLINE = frozenset({"__forceinline__", "__forceinline", "__inline_hint__"})
_STAYS_IN_UNIT = frozenset({"static", "inline", "__inline__", "template", "constexpr", "friend", "virtual"}) | _INLINE


def port_qualifiers(draft: SyclDraft) -> None:
    source, words = draft.source, draft.words
    for token in source.find((_DROPPED | _ALIGN | _INLINE) & source.vocabulary):
        word, function = words[token], draft.outline.function_at(token)
        names_a_macro = source.directive_at(token) is not None and function is None
        if names_a_macro or not draft.is_ported(token) or words[token - 3] == "__attribute__":
            continue
        closer = source.partner[token + 1] if words[token + 1] == "(" else 0
        if word in _INLINE:
            if "inline" in words[token - 3 : token + 4]:
                draft.erase(token, "qualifier")
            else:
                draft.replace(token, "inline", "qualifier")
        elif word in _ALIGN and closer:
            draft.replace(token, "__attribute__((aligned", "qualifier")
            draft.replace(closer, ")))", "qualifier")
        else:
            draft.erase(token, "qualifier", closer if word in ("__launch_bounds__", "__maxnreg__") else None)
    for start, name, _ in device_functions(draft):
        if words[name] in draft.facts.linked and draft.is_ported(start):
            has_linkage = words[start] == "extern" and words[start + 1][0] == '"'
            draft.before(start + 2 * has_linkage, "SYCL_EXTERNAL ", "qualifier")


def device_functions(draft: SyclDraft) -> Iterator[tuple[int, int, bool]]:
    """Those that another unit could call: the start of each declaration, its name, and whether it has a body."""
    source, words, seen = draft.source, draft.words, set()
    marks = {
        word
        for word in source.vocabulary
        if word in ("__device__", "__global__") or word in draft.surroundings.device_macros
    }
    for mark in source.find(marks, source.code):
        start = statement_start(draft.outline, mark)
        if start in seen or draft.outline.function_at(mark) or words[source.parent[mark]] == "(":
            continue
        seen.add(start)
        head = []
        for end in source.level(start):
            if words[end] in (";", "{", "="):
                break
            head.append(end)
        opener = next((i for i in head if words[i] == "(" and words[i - 1] not in ATTRIBUTES), 0)
        if not opener or words[end] == "=" or words[opener + 1] == "*" or opener == mark + 1:
            continue
        is_member = any(words[i] in ("struct", "class") for i in draft.outline.head(source.parent[mark] or start))
        is_local = _STAYS_IN_UNIT.intersection(words[i] for i in head) or (is_member and words[end] == "{")
        if not is_local and (is_name(words[opener - 1]) or words[opener - 2] == "operator"):
            yield start, opener - 1, words[end] == "{"


def keep_subnormals(draft: SyclDraft) -> None:
    for function in draft.outline.functions if draft.shared.libraries and "main" in draft.source.vocabulary else ():
        if (
            function.name == "main"
            and not function.is_macro
            and not function.owner
            and draft.is_ported(function.body.start)
        ):
            draft.after(function.body.start - 1, " pk_keepSubnormals();", "precision")
            draft.need(CORE, function.body.start)
