"""Device code that may read memory as another type than it was written with. nvcc allows that."""

import re
from collections import defaultdict
from collections.abc import Sequence

from portkit.translators.frontend import syntax
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.expression_types import type_of, type_word, variable_of
from portkit.translators.frontend.syntax import Node, TypeName, Variable
from portkit.translators.frontend.variables import root_of
from portkit.translators.porting.device_names import device_names
from portkit.translators.porting.draft import PortDraft

HEADER = "portkit_aliasing.h"
_BYTES = re.compile(r"void|(?:(?:un)?signed )?char|u?int8_t|uchar|byte")


def check_puns(draft: PortDraft, function: Declaration, nodes: Sequence[Node]) -> None:
    """Has a build without the flag fail. Raw memory that a kernel gives one type needs none."""
    scopes, words = draft.analysis.scopes, function.text.words
    given: dict[Variable, set[str]] = defaultdict(set)
    for cast in nodes:
        if type(cast) is not syntax.Cast or words[cast.token] == "const_cast":
            continue
        target = scopes.resolve(cast.type)
        if not (target.pointers or target.is_reference) or isinstance(cast.operand, syntax.Literal):
            continue
        source = type_of(scopes, cast.operand, function)
        is_raw = bool(source and _BYTES.fullmatch(type_word(source)))
        if words[cast.token] == "static_cast" and source and not is_raw:
            continue
        if _may_alias(draft, target) or (source and _plain(source) == _plain(target)):
            continue
        root = root_of(cast.operand)
        if is_raw and function.is_kernel and root and (found := variable_of(scopes, root, function)):
            memory, _ = found
            given[memory].add(_plain(target))
            is_fresh = memory in function.signature.parameters or "__shared__" in memory.type.qualifiers
            if is_fresh and len(given[memory]) == 1:
                continue
        if draft.is_ported_node(cast) and not draft.allows(cast, "aliasing"):
            draft.need(HEADER, token := draft.program.site(cast.token)[1])
            message = "nvcc lets this pointer alias other types, so the port builds only with -fno-strict-aliasing"
            draft.report("note", "aliasing", token, message, "add that flag, if portkit does not build it")


def _plain(kind: TypeName) -> str:
    """An integer may alias its unsigned twin."""
    return re.sub(r"\b(?:un)?signed\b ?|^u(?=int)", "", type_word(kind)) or "int"


def _may_alias(draft: PortDraft, target: TypeName) -> bool:
    """The compatibility headers declare that CUDA's vectors and halves do."""
    word = type_word(target)
    is_ours = word in device_names() and device_names()[word].gives == "other"
    is_own = is_ours and bool(draft.global_declarations(word))
    return target.pointers + target.is_reference == 1 and (bool(_BYTES.fullmatch(word)) or (is_ours and not is_own))
