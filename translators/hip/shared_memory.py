"""Shared memory: how much a block asks for, and variables whose types have constructors."""

from collections.abc import Iterator

from portkit.translators.draft import Draft
from portkit.translators.frontend import syntax
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.edits import Edited
from portkit.translators.frontend.expression_types import is_dependent
from portkit.translators.frontend.graphs import reachable
from portkit.translators.frontend.syntax import Node, Variable
from portkit.translators.frontend.values import constant, size_of
from portkit.translators.frontend.written import qualifiers_of, written_variables
from portkit.translators.hip.draft import HipDraft
from portkit.translators.porting.shared_memory import ACCESSOR, write_as_objects

SHARED_LIMIT = 64 * 1024
_SHRINK = "use smaller tiles or fewer stages"
_HEADER = "portkit_shared.h"
# These libraries' classes have constructors that set their members.
_CONSTRUCTED = frozenset({"complex", "pair", "tuple", "KeyValuePair", "dim3"})


def port_shared_memory(draft: HipDraft) -> None:
    """Comes after the renaming, whose edits to a type it copies."""
    source, macros = draft.source, draft.surroundings.macros
    marks = {word for word in source.vocabulary if word in macros and "__shared__" in macros[word].body}
    marks = {word for word in marks if qualifiers_of(word, macros)} | {"__shared__"}
    totals: dict[Declaration, int] = {}
    edited = None
    _reach_through_functions(draft)
    for mark in filter(draft.is_ported, source.find(marks)):
        found = [each for use in draft.uses_of_qualifier(mark) for each in _declared_at(draft, use)]
        _drop_device(draft, mark)
        for function, variable in (each for each in found if "extern" not in each[1].type.qualifiers):
            totals[function] = totals.get(function, 0) + (size_of(draft.analysis.scopes, variable.type, function) or 0)
            if totals[function] > SHARED_LIMIT and function.outermost.is_live_on_device:
                _too_much(draft.surroundings.drafts[function.source], totals[function], variable)
        is_refused = any(_needs_object(draft, variable) for _, variable in found)
        if is_refused and (written := written_variables(source, mark, macros)):
            edited = edited or Edited(source.text, draft.edits)
            write_as_objects(draft, written, edited, found[0][0].shape == "function", "static __device__")
            draft.need(_HEADER, mark)


def _reach_through_functions(draft: HipDraft) -> None:
    """The uses of those that stand outside all functions."""
    visible = draft.program.visible_from(draft.source)
    placed = {
        each
        for each in draft.program.shared_outside
        if each.source in visible and any(_is_constructed(draft, one) for one in each.variables)
    }
    for mention, _ in draft.mentions(placed.__contains__) if placed else ():
        draft.replace(mention[-1], f"{draft.words[mention[-1]]}{ACCESSOR}()", "shared")


def _declared_at(draft: HipDraft, use: int) -> list[tuple[Declaration, Variable]]:
    if (holder := draft.program.holding(use)) in draft.program.shared_outside:
        return [(holder, each) for each in holder.variables]
    if (function := draft.analysis.function_at(use)) is None:
        return []
    return [(function, each) for each in function.find(Variable) if use in each.type.tokens and each.declarator]


def _drop_device(draft: HipDraft, mark: int) -> None:
    """clang refuses `__device__ __shared__` within a function."""
    for token in (mark - 1, mark + 1):
        if draft.words[token] == "__device__" and draft.function_at(mark):
            draft.replace(token, "", "shared")


def _needs_object(draft: HipDraft, variable: Variable) -> bool:
    """For clang, dynamic shared memory is an array of no stated length."""
    if "extern" in variable.type.qualifiers:
        return variable.type.lengths[:1] != (None,)
    return _is_constructed(draft, variable)


def _is_constructed(draft: HipDraft, variable: Variable) -> bool:
    """nvcc leaves such a variable as it finds it. clang refuses it if the constructor works in either pass."""
    scopes = draft.analysis.scopes
    kind = scopes.resolve(variable.type)
    if kind.pointers or isinstance(kind.base, str):
        return False
    if is_dependent(kind) and not scopes.classes(kind):
        return any(map(_is_constructed_argument, _classes(draft)))

    def parts(whole: Declaration) -> list[Declaration]:
        kinds = [each.type for member in whole.members if member.shape != "function" for each in member.variables]
        kinds += [syntax.TypeName(base.token, base) for base in (whole.class_head.bases if whole.class_head else ())]
        return [one for each in map(scopes.resolve, kinds) if not each.pointers for one in scopes.classes(each)]

    classes = reachable(scopes.classes(kind), parts)
    return any(map(_starts_itself, classes)) or (not classes and getattr(kind.base, "word", "") in _CONSTRUCTED)


def _classes(draft: HipDraft) -> Iterator[Declaration]:
    return (each for source in draft.program.visible_from(draft.source) for each in draft.program.classes[source])


def _is_constructed_argument(whole: Declaration) -> bool:
    """Whether a template's parameter could stand for it on the device, and it would then start itself."""
    is_for_device = "__device__" in whole.vocabulary or not any(each.shape == "function" for each in whole.members)
    return is_for_device and _starts_itself(whole)


def _starts_itself(whole: Declaration) -> bool:
    """By a field's default, or by a default constructor that does something."""
    for member in whole.members:
        if member.shape == "function" and member.possible_names[:1] == whole.possible_names[:1]:
            is_default = all(each.initial for each in member.signature.parameters)
            if is_default and (member.signature.initializers or whole.text.inside(member.brace)):
                return True
        elif member.shape != "function" and not member.has("static") and any(each.initial for each in member.variables):
            return True
    return False


def _too_much(draft: Draft, size: int, node: Node) -> None:
    message = f"this asks for {size} bytes of shared memory, and a gfx942 block has {SHARED_LIMIT}"
    draft.report("error", "shared-memory", draft.program.site(node.token)[1], message, _SHRINK)


def check_dynamic_size(draft: Draft, function: Declaration, size: Node, warn_if_unknown: bool) -> None:
    value = constant(draft.analysis.scopes, size, function)
    if value is not None and value > SHARED_LIMIT:
        _too_much(draft, value, size)
    elif value is None and warn_if_unknown:
        message = (
            f"this raises the limit on shared memory, and will fail above the {SHARED_LIMIT} bytes that gfx942 has"
        )
        owner, token = draft.spellings(size.token)[-1]
        owner.report("warning", "shared-memory", token, message, f"check the size, and {_SHRINK}")
