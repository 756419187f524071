"""Renames CUDA's identifiers, and reports those that the language lacks."""

import re

from portkit.translators.frontend.macros import body_of
from portkit.translators.frontend.tokens import is_name
from portkit.translators.porting.draft import NVCC_OVERLOADS, PortDraft
from portkit.translators.porting.shared_facts import WARP_HEADER, chain
from portkit.translators.porting.tables import STATUS, Name, Provided

_SCOPES = frozenset({"cub", "thrust"})
_REPORTS_WARP_SIZE = re.compile(r"cu(?:da)?(?:GetDeviceProperties|DeviceGetAttribute)")
_BEFORE_GLOBAL_NAME = frozenset(
    ["return", "else", "case", "const", "using", "namespace", "typename", "struct", "new", "do", "inline", "static"]
)
_HIP_FOR_C = ("rand_host", "blas", "solver", "rtc", "versions")
_FOR_C = frozenset({"portkit_rand_host.h", *(f"portkit_hip_{name}.h" for name in _HIP_FOR_C)})
_SHIM_BODY = re.compile(r"_*(?:hip|HIP|pk_|rocblas)")


def rename(draft: PortDraft) -> None:
    source, words, table = draft.source, draft.words, draft.tables
    scoped = {*_SCOPES, *table.emulated, *table.scoped_names, *draft.shared.namespace_aliases}
    for space in draft.shared.used_namespaces:
        scoped |= table.scoped_names.get(space, set())
    wanted = (table.plain_names & source.vocabulary) | source.vocabulary.intersection([*scoped, *table.members])
    for token in source.find(wanted):
        word = words[token]
        if draft.is_foreign(token) or token in draft.unrenamed or _is_label_or_pasted(draft, token):
            continue
        if word in NVCC_OVERLOADS and not _calls_nvccs_overload(draft, token):
            continue
        if draft.is_native and _is_defined_by_port(draft, word):
            continue
        if words[token - 1] in (".", "->"):
            if (row := table.members.get(word)) and draft.is_ported(token):
                _provide(draft, token, row)
        elif (is_qualified(draft, token) and not draft.is_overload(token)) or (
            "::" not in (words[token - 1], words[token + 1]) and draft.is_own(token)
        ):
            continue
        elif not (word in scoped and _rename_scoped(draft, token)) and word in table.plain_names:
            _rename_plain(draft, token)


def _is_defined_by_port(draft: PortDraft, name: str) -> bool:
    """A port keeps some of CUDA's spellings, through a #define or a compatibility header."""
    row = draft.tables.provided.get(name)
    return name in draft.surroundings.macros or (row is not None and row.replacement == name)


def _calls_nvccs_overload(draft: PortDraft, token: int) -> bool:
    is_macro = draft.words[token] in draft.surroundings.macros
    return draft.shared.is_cuda and draft.words[token + 1] == "(" and not is_macro


def replacement(draft: PortDraft, name: str, token: int) -> Provided | None:
    """What `name` becomes at `token`; None if nothing answers to it."""
    row, provided = draft.tables.names.get(name), draft.tables.provided.get(name)
    if provided and draft.is_ported(token) and (draft.source.path.suffix != ".c" or provided.header in _FOR_C):
        lanes_matter = provided.header == WARP_HEADER or _REPORTS_WARP_SIZE.fullmatch(name)
        if not (lanes_matter and draft.shared.has_own_warp_layer):
            return provided
    if row is None:
        return Provided(name, "")
    return Provided(row.ported, "") if row.ported else None


def refuse(draft: PortDraft, name: str, token: int, last: int | None = None) -> None:
    if refusal := draft.tables.refusal(name.rpartition("::")[2]):
        draft.report("error", refusal.code, token, f"`{name}` {refusal.message}", refusal.help, last)
    else:
        help = f"rewrite this, or {draft.language.keep_for_nvidia}"
        draft.report(
            "error", "unsupported-name", token, f"`{name}` has no counterpart in {draft.language.title}", help, last
        )


def _is_label_or_pasted(draft: PortDraft, token: int) -> bool:
    directive = draft.source.directive_at(token)
    if directive is None:
        return False
    return directive.keyword in ("error", "warning") or "##" in (draft.words[token - 1], draft.words[token + 1])


def is_qualified(draft: PortDraft, token: int) -> bool:
    """Whether the name is looked up in some scope other than the global one or one of CUDA's enumerations."""
    scope = draft.words[token - 2]
    if draft.words[token - 1] != "::" or scope in _BEFORE_GLOBAL_NAME or scope in draft.tables.plain_names:
        return False
    # In `f<T>::name` it is qualified, and in `a > ::name` it is not.
    touching = draft.source.ends[token - 2] == draft.source.starts[token - 1]
    return (is_name(scope) or scope in (">", ">>")) and (
        touching or draft.source.starts[token] > draft.source.ends[token - 1]
    )


def _provide(draft: PortDraft, token: int, row: Provided, last: int | None = None, rule: str = "compat") -> None:
    draft.replace(token, row.replacement, rule, last)
    draft.need(row.header, token)


def _rename_plain(draft: PortDraft, token: int) -> None:
    name, directive = draft.words[token], draft.source.directive_at(token)
    is_macro_name = directive is not None and (directive.keyword != "define" or token == directive.tokens.start)
    if directive and directive.keyword == "define" and is_macro_name:
        body = body_of(draft.source, directive)
        if not draft.is_ported(token) or any(_SHIM_BODY.match(draft.words[i]) for i in body):
            return  # The author's own `#define cudaMalloc hipMalloc`.
    row, new = draft.tables.names.get(name), replacement(draft, name, token)
    if new is None:
        if is_macro_name or name in draft.surroundings.macros or not draft.is_ported(token):
            return
        if draft.words[token - 1 : token + 2 : 2] == ["case", ":"] and STATUS.match(name):
            draft.replace(token - 1, f"/* {draft.language.title} never returns {name} */", "status", token + 1)
        else:
            refuse(draft, name, token)
    elif is_macro_name and directive and directive.keyword != "define" and not is_name(new.replacement):
        draft.need(new.header, token)
    elif name in draft.tables.overloads and len(draft.source.arguments(token) or ()) == draft.tables.overloads[name][0]:
        draft.replace(token, draft.tables.overloads[name][1], "runtime")
    else:
        _provide(draft, token, new, rule="compat" if new.header or row is None else row.library)
        if row and not new.header and directive is None and draft.is_ported(token):
            _check_arity(draft, token, row)
        if row and row.is_new and not new.header and draft.is_ported(token):
            message = f"`{row.ported}` is in ROCm 7.2, and older releases may lack it"
            draft.report("warning", "newer-rocm", token, message, "build the port with ROCm 7.2 or later")


def _check_arity(draft: PortDraft, token: int, row: Name) -> None:
    if row.arity is None or not draft.is_in_body(token):
        return
    arguments = draft.source.arguments(token)
    if arguments is None or len(arguments) in row.arity:
        return
    source, inside = draft.source, range(arguments[0].start, arguments[-1].stop) if arguments else range(token, token)
    # A macro, a pack, a comparison or an #if among the arguments makes the count unsure.
    if any(draft.words[i] in draft.surroundings.macros or draft.words[i] in ("...", "<") for i in inside):
        return
    if "#" not in source.spelling(inside):
        takes = " to ".join(map(str, sorted({row.arity.start, row.arity.stop - 1})))
        message = f"`{draft.words[token]}` has {len(arguments)} arguments here, and `{row.ported}` takes {takes}"
        draft.report("error", "signature", token, message, f"call it as {draft.language.title} declares `{row.ported}`")


def _rename_scoped(draft: PortDraft, token: int) -> bool:
    """Ports `a::b::c`, where `a` may be an alias, or be found through `using namespace`."""
    words, table = draft.words, draft.tables
    tokens = chain(words, token)
    spelled = [words[i] for i in tokens]
    names_a_namespace = "namespace" in (words[token - 1], words[token - 2], words[token - 3], words[token - 4])
    head = draft.shared.namespace_aliases.get(spelled[0], spelled[0]) if len(tokens) > 1 else spelled[0]
    heads = [head] if len(tokens) > 1 or names_a_namespace else []
    heads += [f"{space}::{spelled[0]}" for space in sorted(draft.shared.used_namespaces)]
    for count in range(len(tokens), 0, -1):
        for full in ("::".join([start, *spelled[1:count]]) for start in heads):
            if full in table.provided or full in table.names:
                if count == 1 and spelled[0] in draft.shared.namespace_aliases:  # Ported where it is defined.
                    _check_emulated(draft, full, tokens[:1], tokens[1:])
                    return True
                return _rename_chain(draft, full, tokens[:count], tokens[count:])
    if len(tokens) > 1:
        _check_emulated(draft, head, tokens[:1], tokens[1:])
    return len(tokens) > 1 and spelled[0] not in table.plain_names


def _rename_chain(draft: PortDraft, full: str, tokens: list[int], rest: list[int]) -> bool:
    first, last = tokens[0], tokens[-1]
    new = replacement(draft, full, first)
    outer, colons, inner = full.partition("::")
    if new is not None and new.replacement == full and not new.header and inner and outer in draft.tables.namespaces:
        new = Provided(draft.tables.namespaces[outer] + colons + inner, "")
    if new is None:
        if draft.is_ported(first):
            refuse(draft, full, first, last)
    elif new.replacement == full:
        draft.need(new.header, first)
    else:
        _provide(draft, first, new, last, "compat" if new.header else outer)
    _check_emulated(draft, full, tokens, rest)
    return True


def _check_emulated(draft: PortDraft, scope: str, tokens: list[int], rest: list[int]) -> None:
    if scope.partition("::")[0] not in draft.tables.emulated or not draft.is_ported(tokens[0]):
        return
    if scope.startswith("cuda") and "libcu++" not in draft.shared.libraries:  # The author's own namespace.
        return
    if rest and scope == "cuda" and _is_in_own_cuda(draft, draft.words[rest[0]]):
        return
    for token in rest[:2]:
        scope += f"::{draft.words[token]}"
        known = draft.words[token] in draft.tables.words or "::std::" in scope
        if not known or draft.tables.refusal(draft.words[token]):
            refuse(draft, scope, tokens[0], token)
            return


def _is_in_own_cuda(draft: PortDraft, word: str) -> bool:
    """A project may have a namespace of that name beside libcu++'s, as in `cv::cuda`."""
    return any("cuda" in each.namespaces for each in draft.program.candidates_anywhere(word))
