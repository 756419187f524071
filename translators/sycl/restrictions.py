"""What SYCL forbids in the functions that kernels reach. Any other function is the host's, whatever its qualifiers."""

import re
from collections.abc import Container, Iterator
from functools import cached_property

from portkit.translators.frontend import syntax
from portkit.translators.frontend.analysis import Analysis
from portkit.translators.frontend.calls import callee_word
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.expression_types import type_of, type_word
from portkit.translators.frontend.graphs import components, reachable
from portkit.translators.frontend.guards import label_of
from portkit.translators.frontend.synchronization import GRID_GROUPS
from portkit.translators.frontend.syntax import Call, Name, Node, TypeName, Variable
from portkit.translators.frontend.values import WARP, constant
from portkit.translators.frontend.variables import ancestors
from portkit.translators.frontend.words import MEMORY_SPACES
from portkit.translators.porting.device_names import device_names
from portkit.translators.sycl.draft import SyclDraft
from portkit.translators.sycl.tables import tables

_C_LIBRARY = re.compile(
    r"(?:a?(?:sin|cos|tan)h?|atan2|exp(?:2|m1)?|log(?:2|10|1p|b)?|sqrt|cbrt|pow|hypot|erfc?|[lt]gamma|f?abs|floor|ceil"
    r"|round|trunc|rint|fmod|fmin|fmax|fma|copysign|ldexp|frexp|isnan|isinf|isfinite|swap|memcpy|memset)f?"
)
_OWNERS = frozenset({"shared_ptr", "unique_ptr", "vector", "string", "function", "map", "device_vector"})
_HEAP = frozenset({"malloc", "free", "cudaMalloc", "cudaFree"})
# Each reason's code, message and help.
_REASONS = {
    "heap": ("device-heap", "SYCL's kernels cannot allocate or free memory", "allocate it on the host, and pass it in"),
    "pointer": (
        "function-pointer",
        "SYCL's kernels cannot call a function through a pointer",
        "pass a lambda or a functor, or use a switch",
    ),
    "virtual": ("function-pointer", "SYCL's kernels cannot call virtual functions", "use a template, or a switch"),
    "static": (
        "device-variable",
        "SYCL's kernels cannot have static variables",
        "declare a __device__ variable outside the function",
    ),
    "argument": (
        "kernel-argument",
        "SYCL would copy and destroy this argument in every thread, and its class does that on the host alone",
        "pass the members that the kernel uses, or a struct of them",
    ),
    "recursion": (
        "recursion",
        "this function calls itself, which SYCL's kernels cannot do",
        "use a loop, with a stack if need be",
    ),
    "grid": (
        "grid-sync",
        "this waits for every block of the grid, and SYCL does not promise that they all run at once",
        "split the kernel here",
    ),
    "tile": (
        "named-barrier",
        "the warps of a tile of more than 32 threads cannot wait for each other in SYCL",
        "use tiles of at most 32 threads, and the block's barrier",
    ),
    "goto": (
        "goto-into-loop",
        "this jumps into a loop, and Intel's CPU driver cannot form sub-groups for such a kernel",
        "enter the loop at its top, with a flag",
    ),
}


class Restrictions:
    def __init__(self, analysis: Analysis, linked: Container[str]) -> None:
        self._analysis, self._scopes = analysis, analysis.scopes
        external = [each for each in analysis.calls.functions if any(name in linked for name in each.possible_names)]
        self._linked = analysis.calls.used_by(external)
        self._reached = analysis.used_by_kernels | self._linked

    def check(self, draft: SyclDraft) -> None:
        for function in draft.device_functions(self._reached):
            found = [
                *self._in_head(function),
                *(each for each in self._in_body(function) if self._analysis.is_on_device(each[0].token)),
            ]
            if (
                found
                and function.is_member
                and not (function in self._linked or self._analysis.is_used_by_kernels(function))
            ):
                continue
            for node, reason in found:
                if draft.is_ported_node(node):
                    code, message, help = _REASONS[reason]
                    draft.report_node("error", code, node, message, help)

    def _in_head(self, function: Declaration) -> Iterator[tuple[Node, str]]:
        if function.has("virtual", "override") and function.is_on_device:
            yield function.signature, "virtual"
        if function in self._recursive:
            yield function.signature, "recursion"
        for parameter in function.signature.parameters if function.is_kernel else ():
            if any(map(self._owns_on_host, reachable(self._classes(parameter.type), self._parts))):
                yield parameter, "argument"

    def _classes(self, written: TypeName) -> list[Declaration]:
        kind = self._scopes.resolve(written)
        return [] if kind.pointers or kind.is_reference else self._scopes.classes(kind)

    def _parts(self, whole: Declaration) -> list[Declaration]:
        bases = (TypeName(base.token, base) for base in (whole.class_head.bases if whole.class_head else ()))
        return [each for kind in (*bases, *_field_types(whole)) for each in self._classes(kind)]

    def _owns_on_host(self, whole: Declaration) -> bool:
        """Through one of the standard library's classes, or a destructor for the host that does something."""
        for kind in map(self._scopes.resolve, _field_types(whole)):
            if type_word(kind) in _OWNERS and not (kind.pointers or kind.is_reference or self._scopes.classes(kind)):
                return True
        named = self._analysis.program.candidates(whole.name, whole.source) if "~" in whole.vocabulary else []
        destructors = (each for each in named if each.shape == "function" and each.has("~"))
        return any(each.brace and each.text.inside(each.brace) and not each.is_on_device for each in destructors)

    def _in_body(self, function: Declaration) -> Iterator[tuple[Node, str]]:
        words = function.text.words
        for token in function.text.among(("new", "delete"), range(function.brace, function.tokens.stop)):
            is_placement = words[token : token + 2] == ["new", "("]
            if not (is_placement or words[token - 1] == "operator" or words[token + 1] == ";"):
                yield Node(token), "heap"
        for variable in function.find(Variable):
            qualifiers = variable.type.qualifiers
            if "static" in qualifiers and qualifiers.isdisjoint(("const", "constexpr", *MEMORY_SPACES)):
                yield variable, "static"
        for call in function.find(Call):
            if reason := self._against(function, call):
                yield call, reason
        for goto in function.find(syntax.Jump):
            if goto.label and (label := label_of(function, goto)):
                loops = (each for each in ancestors(function, label) if isinstance(each, syntax.Loop))
                yield from [(goto, "goto")] * any(goto.token not in loop.tokens for loop in loops)

    def _against(self, function: Declaration, call: Call) -> str:
        word, callee = callee_word(call), call.callee
        if word in _HEAP and isinstance(callee, Name) and not self._scopes.look_up(callee, function):
            return "heap" * (callee.local is None)
        if word == "sync":
            return "grid" * bool(self._analysis.synchronization.groups(function, call) & GRID_GROUPS)
        if word == "tiled_partition" and isinstance(callee, Name) and callee.arguments:
            value = constant(self._scopes, callee.arguments[0], function)
            return "tile" * (value is not None and value > WARP)
        while isinstance(callee, syntax.Unary) and callee.operator == "*":
            callee = callee.operand
        kind = type_of(self._scopes, callee, function) if not isinstance(callee, Call) else None
        is_constant = isinstance(callee, Name) and (
            callee.local in function.template_scope.values() or (kind and "constexpr" in kind.qualifiers)
        )
        return "pointer" * bool(kind and kind.is_function and not is_constant)

    @cached_property
    def _recursive(self) -> set[Declaration]:
        """Another overload, or another instance of a template, is another function."""
        calls = self._analysis.calls

        def callees(function: Declaration) -> list[Declaration]:
            if function.has("constexpr") or (
                not function.vocabulary.isdisjoint(("...", "constexpr")) and function.is_template
            ):
                return []
            sure = (
                site for site in calls.sites(function) if isinstance(site.node, Call) and _is_plain(site.node.callee)
            )
            found = ({each.text.sites[each.start]: each for each in site.targets} for site in sure)
            return [
                each
                for targets in found
                if len(targets) == 1
                for each in targets.values()
                if not _is_overload(each.name)
            ]

        roots = [each for each in calls.functions if each in self._reached and each.is_on_device]
        return {
            each for group in components(roots, callees) for each in group if len(group) > 1 or each in callees(each)
        }


def _field_types(whole: Declaration) -> list[TypeName]:
    fields = (each for each in whole.members if each.shape == "other" and not each.has("static", "typedef", "using"))
    return [variable.type for each in fields for variable in each.variables]


def _is_overload(name: str) -> bool:
    """Of a function that the program does not declare, which may be the one that is called."""
    return name in tables().plain_names or name in device_names() or bool(_C_LIBRARY.fullmatch(name))


def _is_plain(callee: Node) -> bool:
    return isinstance(callee, Name) and callee.arguments is None and not callee.owner
