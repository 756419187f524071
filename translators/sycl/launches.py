"""Launches, and the kernels whose address is taken."""

from portkit.translators.frontend.brackets import LaunchBrackets
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.edits import Edit, Edited
from portkit.translators.frontend.macros import body_of
from portkit.translators.frontend.syntax import Block
from portkit.translators.frontend.tokens import is_name
from portkit.translators.frontend.variables import ancestors
from portkit.translators.porting.hazards import check_launch_site
from portkit.translators.sycl.draft import SyclDraft

_HEADER = "portkit_sycl_launch.h"
_KEYWORDS = frozenset({"if", "else", "for", "while", "do", "return", "switch", "case", "default"})
_JOINS = frozenset({"::", ".", "->", "##"})
# These only describe a kernel, so its address need not be one that can be launched.
_DESCRIBES = ("cudaFunc", "cudaOccupancy", "decltype", "sizeof", "typeid")


def port_launches(draft: SyclDraft) -> None:
    source, words, launched, captured = draft.source, draft.words, set[int](), set[int]()
    # A captured node knows its kernel's address and arguments only if the launch goes through that address.
    is_by_address = any("cudaGraphKernelNodeGetParams" in each.vocabulary for each in draft.surroundings.drafts)
    for launch in source.launches(range(len(words))):
        if not draft.is_ported(launch.opener.start):
            continue
        check_launch_site(draft, launch.opener.start, launch.closer[-1])
        if kernel := _kernel_before(draft, launch.opener.start):
            if kernel[-1] not in launched:  # Each branch of an #if may have brackets of its own.
                _open(draft, kernel, launch.closer[-1])
            is_chosen = source.among(["?"], kernel) and words[kernel.start] == "("
            is_on_stream = len(source.among([","], range(launch.opener.stop, launch.closer.start))) > 2
            if not is_chosen:
                (captured if is_by_address and is_on_stream else launched).update(kernel)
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
    for mention, kernels in draft.mentions(lambda each: each.is_kernel, launched):
        if not (mention[-1] in captured and _needs_deduction(draft, mention[-1], kernels)):
            _port_address(draft, mention, kernels)


def _open(draft: SyclDraft, kernel: range, last: int) -> None:
    draft.before(kernel.start, "pk_launch(PK_KERNEL(", "launch")
    draft.need(_HEADER, kernel.start)
    # `(*f)` would pass for a kernel's own name, and `(+*f)` is a pointer again.
    if draft.words[kernel.start : kernel.start + 2] == ["(", "*"]:
        draft.before(kernel.start + 1, "+", "launch")
    # NULL is an integer once a template has seen it.
    for argument in draft.source.arguments(last) or ():
        if draft.source.spelling(argument) == "NULL":
            draft.replace(argument.start, "nullptr", "launch")


def _port_brackets(draft: SyclDraft, launch: LaunchBrackets, has_kernel: bool) -> None:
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
    directive = source.directive_at(opener)
    first = body_of(source, directive).start if directive else 0
    if first == opener:
        return range(0)
    while not directive and (line := source.branch_at(opener).directive) and line.next_code == opener:
        if not (head := source.branch_at(opener).first.directive) or head.next_code == opener:
            break
        opener = head.next_code
    start = opener
    while True:
        i = start - 1
        if words[i] in (">", ">>"):
            start = _template_start(draft, i)
        elif words[i] in (")", "]") and source.partner[i]:
            start = source.partner[i]
            before = words[start - 1]
            if start == first or not (before in ("]", ">") or _is_operand(before)):
                break
        elif _is_operand(words[i]) or (words[i][:1].isdigit() and words[i - 1] == "##"):
            start = i - (words[i - 1] in _JOINS)
            if start in (i, first) or not (_is_operand(words[i - 2]) or words[i - 2] in (">", "]", ")")):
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


def _needs_deduction(draft: SyclDraft, name: int, kernels: list[Declaration]) -> bool:
    return draft.source.after_template(name + 1) == name + 1 and (
        any(each.is_template for each in kernels)
        or len({each.text.sites[each.start] for each in kernels if each.brace}) > 1
    )


def _port_address(draft: SyclDraft, mention: range, kernels: list[Declaration]) -> None:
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
    address = range(mention.start - (words[mention.start - 1] == "&"), end)
    if _needs_deduction(draft, name, kernels):
        if not is_quoted and (variable := _assigned(draft, address)):
            draft.wrap(address, f"pk_kernel<static_cast<std::decay_t<decltype({variable})>>(", ")>", "launch")
            draft.need(_HEADER, name)
        elif source.directive_at(name) is None and not is_quoted:
            message = f"which `{words[name]}` this is depends on a type, so SYCL has no kernel to launch by its address"
            draft.report("error", "function-pointer", name, message, "give it template arguments, or a name of its own")
        return
    if is_quoted:
        _enrol_ahead(draft, range(mention.start, end))
    else:
        draft.wrap(address, "pk_kernel<", ">", "launch")
    draft.need(_HEADER, name)


def _assigned(draft: SyclDraft, value: range) -> str:
    """The variable in `f = value;`, `Kernel f = value;` or `void (*f)(int) = value;`, whose type picks an overload."""
    words, last = draft.words, value.start - 2
    if words[last + 1] != "=" or words[value.stop] != ";":
        return ""
    if words[last] == ")" and words[(parameters := draft.source.partner[last]) - 1] == ")":
        last = parameters - 2
    return words[last] if is_name(words[last]) and words[last - 1] not in (".", "->", "::", "auto") else ""


def _enrol_ahead(draft: SyclDraft, kernel: range) -> None:
    """For a macro's argument that must keep its spelling. It is enough that pk_kernel has seen the kernel somewhere."""
    source, uses = draft.source, draft.uses(kernel[-1])
    if source.directive_at(kernel.start) or not uses:
        return
    holder = draft.program.holding(uses[0])
    name = holder.node_at(uses[0])
    statements = (
        [each for each in ancestors(holder, name) if isinstance(holder.parents.get(each), Block)] if name else []
    )
    found = (
        draft.program.written(each.tokens) for each in statements if getattr(holder.parents[each], "has_scope", False)
    )
    text = holder.text
    start = next(filter(None, found), [text.calls[holder.tokens.start] or text.sites[holder.tokens.start]])[0]
    spelled = Edited(source.text, draft.edits).between(source.starts[kernel.start], source.ends[kernel[-1]])
    draft.before(start, f"static_assert(pk_kernel<{spelled}> != nullptr); ", "launch")
