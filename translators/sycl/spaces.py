"""Variables in shared, constant, device and managed memory, for which SYCL has objects where CUDA has keywords."""

from collections.abc import Iterator
from itertools import count

from portkit.translators.frontend import syntax
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.edits import Edited
from portkit.translators.frontend.syntax import Variable
from portkit.translators.frontend.words import MEMORY_SPACES
from portkit.translators.frontend.written import WrittenVariables, name_tokens, qualifiers_of, written_variables
from portkit.translators.porting.shared_memory import ACCESSOR, STORAGE, write_as_objects
from portkit.translators.sycl.draft import SyclDraft
from portkit.translators.sycl.tables import CORE

_HEADER = "portkit_sycl_variables.h"
_NULL = frozenset({"0", "NULL", "nullptr"})


def _is_const(words: list[str], variable: Variable, qualifiers: frozenset[str]) -> bool:
    before = words[variable.declarator.start : variable.token]
    return before[-1] == "const" if "*" in before else "const" in qualifiers


def _is_constant(words: list[str], variable: Variable, qualifiers: frozenset[str]) -> bool:
    """A constant that has its value needs no more in SYCL than in C++."""
    is_const = "constexpr" in qualifiers or _is_const(words, variable, qualifiers)
    return is_const and variable.initial is not None and "__shared__" not in qualifiers


def _may_be_placed(declaration: Declaration) -> bool:
    return (
        declaration.shape != "function"
        and not declaration.owner
        and not MEMORY_SPACES.isdisjoint(declaration.vocabulary)
    )


def is_placed(declaration: Declaration, name: str) -> bool:
    """Whether it declares a variable of that name which kernels reach through a function."""
    return _may_be_placed(declaration) and any(
        each.name == name
        and each.type.qualifiers & MEMORY_SPACES
        and not _is_constant(declaration.text.words, each, each.type.qualifiers)
        for each in declaration.variables
    )


def port_variables(draft: SyclDraft) -> None:
    """Comes after the renaming, whose edits to a type it copies."""
    for mention, found in draft.mentions(_may_be_placed):
        token, name = mention[-1], draft.words[mention[-1]]
        found = [each for each in found if is_placed(each, name)]
        if found and (any(each.has("__managed__") for each in found) or not draft.is_in_host_function(token)):
            draft.replace(token, f"{name}{ACCESSOR}()", "variable")
    edited = Edited(draft.source.text, draft.edits)
    for mark, written in _declarations(draft):
        if written is None or _goes_on_outside(draft, mark, written):
            message = "this declaration of a variable in the device's memory could not be read"
            draft.report("error", "device-variable", mark, message, "write its type and its name out, without macros")
        elif "__shared__" in written.qualifiers:
            write_as_objects(draft, written, edited, _is_local(draft, mark))
            draft.need(CORE, mark)
        else:
            _port_global(draft, mark, written)


def _declarations(draft: SyclDraft) -> Iterator[tuple[int, WrittenVariables | None]]:
    source, macros, resume = draft.source, draft.surroundings.macros, 0
    marks = {word for word in source.vocabulary if word in macros or word in MEMORY_SPACES}
    marks = {word for word in marks if qualifiers_of(word, macros) & MEMORY_SPACES}
    for mark in source.find(marks):
        if mark < resume or (source.directive_at(mark) and not draft.is_in_macro(mark)) or not draft.is_ported(mark):
            continue
        if (line := source.directive_at(mark)) and qualifiers_of(draft.words[line.tokens.start], macros):
            continue
        kinds = {_marks_a_variable(draft, use) for use in draft.uses_of_qualifier(mark)}
        if kinds != {False} and ((written := written_variables(source, mark, macros)) or True in kinds):
            yield mark, written
            resume = written.tokens.stop if written else 0


def _goes_on_outside(draft: SyclDraft, mark: int, written: WrittenVariables) -> bool:
    """Whether a macro ends within the declaration, as in `SHARED(float, tile)[32]`."""
    text, line = draft.program.text, draft.source.directive_at(mark)
    for use in draft.uses_of_qualifier(mark) if line and written.tokens.stop == line.tokens.stop else ():
        after = next(i for i in count(use) if text.calls[i] != text.calls[use])
        if text.words[after] in ("[", ","):
            return True
    return False


def _marks_a_variable(draft: SyclDraft, use: int) -> bool:
    holder, words = draft.program.holding(use), draft.program.text.words
    if holder.shape != "function":
        return bool(holder.variables) or (holder.kind == "other" and "(" not in holder.head_words)
    if use < holder.brace:
        return False
    # In a body, `__device__` may also mark a lambda or a method.
    return words[use] != "__device__" or any(
        use in each.type.tokens for each in holder.find(Variable) if each.declarator
    )


def _is_local(draft: SyclDraft, token: int) -> bool:
    """A macro that nothing uses is taken to be for a function's body."""
    if uses := draft.uses_of_qualifier(token):
        return any(map(draft.analysis.function_at, uses))
    return (
        "__shared__" in qualifiers_of(draft.words[token], draft.surroundings.macros) or draft.source.parent[token] > 0
    )


def _port_global(draft: SyclDraft, mark: int, written: WrittenVariables) -> None:
    words, qualifiers, last = draft.words, written.qualifiers, written.tokens[-1]
    variables = [each for each in written.variables if not _is_constant(words, each, qualifiers)]
    if not variables:
        return
    holders = [draft.program.holding(use) for use in draft.uses_of_qualifier(mark)]
    if _is_local(draft, mark) or any(each.is_template or each.owner for each in holders):
        message = "SYCL has device variables only at namespace scope, and not as templates"
        draft.report("error", "device-variable", mark, message, "declare a plain variable outside")
        return
    for holder in holders:
        _check_initializers(draft, holder)
    is_extern, is_managed, calls = "extern" in qualifiers, "__managed__" in qualifiers, []
    memory = "pk_memoryTypeManaged" if is_managed else "pk_memoryTypeDevice"
    is_linked = False
    for variable in variables:
        name = draft.source.spelling(name_tokens(draft.source, variable))
        announced = [
            each for each in draft.program.candidates_anywhere(name) if _may_be_placed(each) and each.has("extern")
        ]
        is_linked |= bool(announced)
        if is_extern or any(each.source in draft.program.visible_from(draft.source) for each in announced):
            calls.append(f"PK_{'DECLARE' if is_extern else 'DEFINE'}_VARIABLE({name}, {memory})")
        else:
            calls.append(f"PK_{'MANAGED' if is_managed else 'DEVICE'}_VARIABLE({name})")
    # Without relocatable device code, each unit has its own.
    if not is_linked and STORAGE.isdisjoint(qualifiers):
        draft.before(written.tokens.start, "static ", "variable")
    if _is_const(words, variables[0], qualifiers) and not is_extern:
        draft.after(last, "{}", "variable")
    draft.after(last, "".join(f"; {call}" for call in calls), "variable")
    draft.need(_HEADER, written.tokens.start)


def _check_initializers(draft: SyclDraft, holder: Declaration) -> None:
    scopes = draft.analysis.scopes
    for variable in (each for each in holder.variables if each.initial and is_placed(holder, each.name)):
        kind, pending = scopes.resolve(variable.type), [variable.initial]
        while pending:
            node = pending.pop()
            named = scopes.look_up(node, holder) if isinstance(node, syntax.Name) else []
            is_address = any(
                each.kind in ("function", "prototype") or is_placed(each, getattr(node, "word", "")) for each in named
            )
            is_null = (
                isinstance(node, syntax.Braces | syntax.Cast)
                or getattr(node, "text", getattr(node, "word", "")) in _NULL
            )
            if node and (is_address or ((kind.pointers or kind.is_function) and not is_null)):
                message = "this device variable starts as an address, which SYCL does not know before a kernel runs"
                draft.report(
                    "error",
                    "device-variable",
                    draft.program.site(node.token)[1],
                    message,
                    "set it with cudaMemcpyToSymbol, or in a kernel",
                )
                break
            match node:
                case syntax.Call():
                    pending += node.arguments
                case syntax.Cast():
                    pending.append(node.operand)
                case syntax.Node() if getattr(node, "operator", "") != "sizeof":
                    pending += syntax.children(node)
