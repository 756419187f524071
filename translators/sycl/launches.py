"""Launches, and the kernels whose address is taken."""

from portkit.translators.frontend.edits import Edit, Edited
from portkit.translators.frontend.outline import Launch
from portkit.translators.frontend.tokens import is_name
from portkit.translators.porting.hazards import check_launch_site
from portkit.translators.sycl.draft import SyclDraft

_HEADER = "portkit_sycl_launch.h"
_KEYWORDS = frozenset({"if", "else", "for", "while", "do", "return", "switch", "case", "default"})
_JOINS = frozenset({"::", ".", "->", "##"})
# These only describe a kernel, so its address need not be one that can be launched.
_DESCRIBES = ("cudaFunc", "cudaOccupancy", "decltype", "sizeof", "typeid")


def port_launches(draft: SyclDraft) -> None:
    source, words, launched = draft.source, draft.words, set[int]()
    for launch in draft.outline.launches():
        if not draft.is_ported(launch.opener.start):
            continue
        check_launch_site(draft, launch.opener.start, launch.closer[-1])
        if kernel := _kernel_before(draft, launch.opener.start):
            _open(draft, kernel, launch.closer[-1])
            launched.update(kernel)
        _port_brackets(draft, launch, bool(kernel))
    macros = draft.surroundings.macros
    for token in source.find(draft.surroundings.launch_macros & source.vocabulary):
        if source.directive_at(token) is None:
            check_launch_site(draft, token, token)
        macro = macros.get(words[token])
        holds_only_brackets = macro is not None and "".join(macro.body).startswith("<<<")
        if macro and holds_only_brackets and draft.is_ported(token) and (kernel := _kernel_before(draft, token)):
            last = token if macro.parameters is None else source.partner[token + 1]
            _open(draft, kernel, last)
            draft.after(kernel[-1], "),", "launch")
            draft.after(last, ")", "launch")
            launched.update(kernel)
    for mention in draft.mentions(draft.facts.kernels):
        if mention[-1] not in launched:
            _port_address(draft, mention)


def _open(draft: SyclDraft, kernel: range, last: int) -> None:
    draft.before(kernel.start, "pk_launch(PK_KERNEL(", "launch")
    draft.need(_HEADER, kernel.start)
    # NULL is an integer once a template has seen it.
    for argument in draft.source.arguments(last) or ():
        if draft.source.spelling(argument) == "NULL":
            draft.replace(argument.start, "nullptr", "launch")


def _port_brackets(draft: SyclDraft, launch: Launch, has_kernel: bool) -> None:
    source = draft.source
    for tokens, text in ((launch.opener, "), "), (launch.closer, ")")):
        start, end = source.starts[tokens.start], source.ends[tokens[-1]]
        before, after = source.ends[tokens.start - 1], source.starts[tokens.stop]
        if has_kernel and not source.text[before:start].strip(" "):
            start = before
        if draft.words[tokens.stop] and not source.text[end:after].strip(" "):
            end = after
        elif source.text[end : end + 1].isspace():
            text = text.rstrip()
        draft.edits.append(Edit(start, end, text if has_kernel else "", "launch"))


def _kernel_before(draft: SyclDraft, opener: int) -> range:
    """Empty in a macro that holds the brackets alone."""
    source, words = draft.source, draft.words
    function = draft.outline.function_at(opener)
    if function is None or function.body.start == opener:
        return range(0)
    start = opener
    while True:
        i = start - 1
        if words[i] in (">", ">>"):
            start = _template_start(draft, i)
        elif words[i] in (")", "]") and source.partner[i]:
            start = source.partner[i]
            before = words[start - 1]
            if start == function.body.start or not (before in ("]", ">") or _is_operand(before)):
                break
        elif _is_operand(words[i]) or (words[i][:1].isdigit() and words[i - 1] == "##"):
            start = i - (words[i - 1] in _JOINS)
            if (
                start == i
                or start == function.body.start
                or not (_is_operand(words[i - 2]) or words[i - 2] in (">", "]", ")"))
            ):
                break
            if words[start] == "::" and words[i - 2] == ")":
                break
        else:
            break
    return range(start, opener)


def _is_operand(word: str) -> bool:
    return is_name(word) and word not in _KEYWORDS


def _template_start(draft: SyclDraft, closer: int) -> int:
    source, words, depth, i = draft.source, draft.words, 0, closer
    while words[i] not in ("", ";", "{"):
        depth += {">": 1, ">>": 2, "<": -1}.get(words[i], 0)
        if depth == 0:
            break
        i = (source.partner[i] if 0 < source.partner[i] < i else i) - 1
    return min(i, closer)


def _port_address(draft: SyclDraft, mention: range) -> None:
    source, words, name = draft.source, draft.words, mention[-1]
    end = source.after_template(name + 1)
    if words[end] == "(":
        return
    opener, is_quoted = source.parent[name], False
    while words[opener] == "(":
        caller = words[opener - 1]
        if caller.startswith(_DESCRIBES) or caller in draft.surroundings.launch_macros:
            return
        macro = draft.surroundings.macros.get(caller)
        if macro and "__global__" in macro.body:
            return
        is_quoted |= macro is not None and not {"#", "##"}.isdisjoint(macro.body)
        opener = source.parent[opener]
    if end == name + 1 and words[name] in draft.facts.generic_kernels:
        if source.directive_at(name) is None and not is_quoted:
            message = f"which `{words[name]}` this is depends on a type, so SYCL has no kernel to launch by its address"
            draft.report("error", "function-pointer", name, message, "give it template arguments, or a name of its own")
        return
    if is_quoted:
        _enrol_ahead(draft, range(mention.start, end))
    else:
        draft.wrap(range(mention.start - (words[mention.start - 1] == "&"), end), "pk_kernel<", ">", "launch")
    draft.need(_HEADER, name)


def _enrol_ahead(draft: SyclDraft, kernel: range) -> None:
    """For a macro's argument that must keep its spelling. It is enough that pk_kernel has seen the kernel somewhere."""
    source, inner = draft.source, kernel.start
    if source.directive_at(inner):
        return
    while (opener := source.parent[inner]) and not any(draft.words[i] == ";" for i in source.level(opener + 1)):
        inner = opener
    if draft.outline.function_at(inner) is None:
        start = [*draft.outline.head(inner), inner][0]
    else:
        start = (opener if draft.words[opener] == "{" else source.parent[opener]) + 1
        while start < (end := draft.outline.statement_end(start)) <= inner:
            start = end
    spelled = Edited(source.text, draft.edits).between(source.starts[kernel.start], source.ends[kernel[-1]])
    draft.before(start, f"static_assert(pk_kernel<{spelled}> != nullptr); ", "launch")
