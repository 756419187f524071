"""What nvcc's device code defines and C++ does not: wide shifts, floats that overflow their integers, and puns."""

import re
from collections.abc import Iterator, Sequence

from portkit.translators.frontend import syntax
from portkit.translators.frontend.analysis import Analysis
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.edits import Edit
from portkit.translators.frontend.expression_types import variable_of
from portkit.translators.frontend.syntax import Binary, Name, Node, TypeName, Variable
from portkit.translators.frontend.values import constant
from portkit.translators.porting.conversions import Conversion, Conversions
from portkit.translators.porting.draft import PortDraft
from portkit.translators.porting.numbers import Known, Numbers
from portkit.translators.porting.punning import check_puns
from portkit.translators.porting.screening import NARROWEST_WORD, Screen
from portkit.translators.porting.wrapping import Wrapper

HEADER = "portkit_arithmetic.h"
_RULE = "arithmetic"
_SHIFTS = frozenset({"<<", ">>", "<<=", ">>="})
_OPERATORS = _SHIFTS | syntax.ASSIGNMENTS
_CONVERTING = frozenset({Variable, syntax.Call, syntax.Cast, syntax.Jump})
_LEAVES = frozenset({Name, syntax.Literal, TypeName, syntax.Case, syntax.Enumeration})
_PLAIN_TARGET = re.compile(r"(?:[\w.\[\]]|->)+")


def keep_nvccs_meaning(analysis: Analysis, drafts: Sequence[PortDraft]) -> None:
    """Comes first, since other rules copy text along with its edits."""
    rewriter, used, screen = _Rewriter(analysis, drafts), analysis.used_by_kernels, Screen(analysis.program)
    for draft in drafts:
        for function in [*draft.device_functions(used), *_fields(draft)] if draft.shared.is_cuda else ():
            nodes = [] if screen.passes(function) else list(_run_on_device(analysis, function))
            for node in rewriter.rewrite(function, nodes):
                message = "CUDA defines this for a count or a float that is out of range, and here the port cannot"
                help = "write it out without the macro or the bit-field"
                draft.report_node("warning", "out-of-range", node, message, help)
            check_puns(draft, function, nodes)


def _fields(draft: PortDraft) -> Iterator[Declaration]:
    """Those with a default value, of the classes that device code names."""
    for whole in draft.program.classes.get(draft.source, ()):
        if not draft.analysis.calls.words.isdisjoint(whole.possible_names):
            valued = (each for each in whole.members if each.shape == "other" and "=" in each.vocabulary)
            yield from (each for each in valued if not each.has("static", "enum", "using", "(") and each.variables)


def is_opening(edit: Edit) -> bool:
    """Whether it must follow what later rules put ahead of a whole statement."""
    return edit.rule == _RULE and edit.text.lstrip().startswith("pk_")


def _run_on_device(analysis: Analysis, function: Declaration) -> Iterator[Node]:
    """The nodes that may shift or convert, each before those within it. No compiler lets a constant overflow."""
    is_whole = function.is_on_device or function.has("constexpr") or function.shape != "function"
    initial = [each for call in function.signature.initializers for each in call.arguments]
    pending: list[Node] = [function.function.body, *initial] if function.shape == "function" else [*function.variables]
    while pending:
        node = pending.pop()
        if type(node) is Binary:
            is_wanted = node.operator in _OPERATORS
            pending += node.right, node.left
        elif type(node) in _LEAVES or (type(node) is Variable and "constexpr" in node.type.qualifiers):
            continue
        else:
            is_wanted = type(node) in _CONVERTING
            pending += syntax.children(node)[::-1]
        if is_wanted and (is_whole or analysis.is_on_device(node.token)):
            yield node


class _Rewriter:
    def __init__(self, analysis: Analysis, drafts: Sequence[PortDraft]) -> None:
        self._analysis, self._text, self._numbers = analysis, analysis.text, Numbers(analysis)
        self._wrapper = Wrapper(analysis.program, drafts, _RULE, HEADER)

    def rewrite(self, function: Declaration, nodes: Sequence[Node]) -> list[Node]:
        """Returns those that it could not."""
        conversions = Conversions(self._analysis, self._numbers, function)
        failed = [each.node for each in conversions.of_fields() if not self._convert(function, each)]
        for node in nodes:
            if isinstance(node, Binary) and node.operator in _SHIFTS:
                failed += [node] * (not self._shift(function, node))
            else:
                failed += [node for each in conversions.at(node) if not self._convert(function, each)]
        return failed

    def _shift(self, function: Declaration, shift: Binary) -> bool:
        if self._is_narrow(shift.right, function):
            return True
        if any(self._numbers.of(each, function) is Known.OTHER for each in (shift.left, shift.right)):
            return True
        if shift.operator.endswith("=") and self._is_bit_field(shift.left, function) and not self._spell_out(shift):
            return False
        return self._wrapper.call("pk_shift", shift.right.tokens, shift.token)

    def _is_narrow(self, count: Node, function: Declaration) -> bool:
        bounds = (count.left, count.right) if isinstance(count, Binary) and count.operator == "&" else (count,)
        values = (constant(self._analysis.scopes, each, function) for each in bounds)
        return any(value is not None and 0 <= value < NARROWEST_WORD for value in values)

    def _is_bit_field(self, target: Node, function: Declaration) -> bool:
        found = variable_of(self._analysis.scopes, target, function)
        return found is not None and found[1].is_member and self._text.words[found[0].token + 1] == ":"

    def _spell_out(self, shift: Binary) -> bool:
        """`a = a << n`, since no reference can be bound to a bit-field."""
        target = self._wrapper.spelling(shift.left.tokens, shift.token)
        if target is None or not _PLAIN_TARGET.fullmatch(target):
            return False
        return self._wrapper.replace({shift.token: f"= {target} {shift.operator[:2]}"})

    def _convert(self, function: Declaration, conversion: Conversion) -> bool:
        node, named, origins = conversion.node, conversion.named, self._text.origins
        saturate = "pk_sat_number" if conversion.is_only_argument else "pk_sat"
        if conversion.is_object:
            return self._wrapper.wrap(f"{saturate}(+(", conversion.value.tokens, "))", node.token)
        # A macro that is given its target or its type may be given a class elsewhere.
        if isinstance(node, Binary):
            is_to_integer = conversion.target is Known.INTEGER and not origins[node.token]
            if not (self._is_bit_field(node.left, function) or (is_to_integer and node.operator == "=")):
                return self._wrapper.call("pk_sat_into", node.left.tokens, node.token)
            if node.operator != "=":
                return False
        elif named:
            is_given = not origins[named.token] and origins[conversion.value.tokens.start - 1]
            if conversion.target is not Known.INTEGER or is_given:
                return self._replace_cast(node, conversion.value)
        anchor = node.callee.tokens.stop if isinstance(node, syntax.Call) else node.token
        return self._wrapper.call(saturate, conversion.value.tokens, anchor)

    def _replace_cast(self, cast: Node, operand: Node) -> bool:
        """`T(x)`, `(T)x` and `static_cast<T>(x)` all become `pk_sat_cast<T>(x)`."""
        wrapper, start = self._wrapper, cast.callee.tokens.start if isinstance(cast, syntax.Call) else cast.token
        if self._text.words[start] == "static_cast":
            return wrapper.replace({start: "pk_sat_cast"})
        parentheses = {start: "pk_sat_cast<", self._text.partner[start]: ">"}
        if not isinstance(cast, syntax.Call):
            is_found = wrapper.spelling(operand.tokens, start) is not None
            return is_found and wrapper.replace(parentheses) and wrapper.call("", operand.tokens, start)
        if self._text.words[start] == "(":
            return wrapper.replace(parentheses)
        named = range(start - (self._text.words[start - 1] == "typename"), cast.callee.tokens.stop)
        return wrapper.wrap("pk_sat_cast<", named, ">", named.stop)
