"""Finds the units that cannot tell which element of a WMMA fragment a lane holds.

CUDA leaves that open, but many programs count on NVIDIA's layout. They keep it. The others get the layout of AMD's
instructions. Whatever is not understood here counts as a look at the layout.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

from portkit.translators.frontend import syntax
from portkit.translators.frontend.analysis import Analysis
from portkit.translators.frontend.calls import callee_word
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.dependence import THREAD_WORDS
from portkit.translators.frontend.syntax import Binary, Call, Literal, Loop, Member, Name, Node, Unary, Variable
from portkit.translators.frontend.uniformity import Variation
from portkit.translators.frontend.values import constant
from portkit.translators.frontend.variables import ancestors, is_address_of, root_of, target_of
from portkit.translators.hip.draft import HipDraft

_HEADER = "portkit_wmma.h"
_SWITCH = "#ifndef PORTKIT_OPAQUE_FRAGMENTS\n#define PORTKIT_OPAQUE_FRAGMENTS\n#endif"
_API = frozenset({"fill_fragment", "load_matrix_sync", "store_matrix_sync", "mma_sync"})
_COUNTS = ("num_elements", "num_storage_elements")
_HAS_EFFECTS = re.compile(rf"{THREAD_WORDS.pattern}|atomic\w+|printf|mem(?:cpy|set)")
# Fragments of one kind have the same element in the same place.
_Kind = tuple[str, ...]


def choose_fragment_layouts(analysis: Analysis, units: Mapping[HipDraft, Sequence[HipDraft]]) -> None:
    """One layout for all the units, since they may pass fragments to each other."""
    roots = [root for root, unit in units.items() if any(_HEADER in draft.headers for draft in unit)]
    roots = [root for root in roots if root.shared.is_cuda and not root.is_native]
    sources = dict.fromkeys(draft.source for root in roots for draft in units[root])
    declarations = [each for source in sources for each in analysis.program.declarations.get(source, ())]
    if not roots:
        return
    if _Fragments(analysis, declarations, roots[0].settings.is_whole_program).are_opaque():
        for root in roots:
            root.lines[_SWITCH].append(root.source.code.start)
        return
    for draft in dict.fromkeys(draft for root in roots for draft in units[root]):
        for token in [token for token in draft.source.find({"mma_sync"}) if draft.is_ported(token)][:1]:
            message = "WMMA keeps NVIDIA's layout here, in case the program counts on it: right, but it takes shuffles"
            draft.report("note", "slow-port", token, message, "if it does not, build with -DPORTKIT_OPAQUE_FRAGMENTS")


class _Fragments:
    def __init__(self, analysis: Analysis, declarations: Sequence[Declaration], is_whole_program: bool) -> None:
        self._analysis, self._declarations, self._is_whole_program = analysis, declarations, is_whole_program
        self._type_words = {"fragment"}
        self._kinds: dict[Variable, _Kind] = {}
        self._pending: list[tuple[Declaration, Variable]] = []
        self._copied: list[Node] = []
        self._loops: dict[Loop, Declaration] = {}

    def are_opaque(self) -> bool:
        for declared in self._declarations:
            if not self._type_words.isdisjoint(declared.vocabulary) and not self._declares(declared):
                return False
        for function, variable in self._pending:
            if not all(self._is_blind(function, use, variable) for use in function.uses.get(variable, ())):
                return False
        if not all(map(self._is_fragment, self._copied)):
            return False
        return bool(self._kinds) and all(self._is_elementwise(each, loop) for loop, each in self._loops.items())

    def _declares(self, declared: Declaration) -> bool:
        """Whether it names the type of a fragment only for aliases, variables and parameters, and for their counts."""
        if declared.kind == "alias":
            self._type_words.update(declared.names)
            return True
        if declared.kind == "prototype" or declared.shape != "function":
            return declared.kind == "prototype"
        is_private = declared.is_template or declared.has("static", "inline", "__forceinline__")
        if not (self._is_whole_program or is_private or self._type_words.isdisjoint(declared.head_words)):
            return False
        if any(isinstance(each, syntax.Unreadable) for each in declared.parents):
            return False
        explained: set[int] = set()
        for variable in (*declared.signature.parameters, *declared.find(Variable)):
            base = variable.type.base
            if isinstance(base, Name) and base.word in self._type_words:
                explained.add(base.token)
                if "typedef" in variable.type.qualifiers:
                    self._type_words.add(variable.name)
                    explained.add(variable.token)
                elif self._is_plain(variable.initial):
                    self._add(declared, variable, self._kind(variable.type))
                else:
                    return False
        for name in (each for each in declared.parents if isinstance(each, Name)):
            if name.word in _COUNTS and name.owner and name.owner.word in self._type_words:
                explained.add(name.owner.token)
                if not self._bounds_loop(declared, name):
                    return False
        return explained.issuperset(declared.text.among(self._type_words, declared.tokens))

    def _is_plain(self, initial: Node | None) -> bool:
        """Whether a fragment starts as no list of elements, and as no cast."""
        return initial is None or not any(isinstance(each, Literal | syntax.Cast) for each in _outside_indices(initial))

    def _kind(self, kind: syntax.TypeName) -> _Kind:
        base, words = self._analysis.scopes.resolve(kind).base, self._analysis.text.words
        if not isinstance(base, Name) or base.word != "fragment" or not base.arguments:
            return (f"unknown {kind.token}",)
        use, *rest = ("".join(words[token] for token in each.tokens).rpartition("::")[2] for each in base.arguments)
        return (use, *rest[:3])

    def _add(self, function: Declaration, variable: Variable, kind: _Kind) -> None:
        if variable not in self._kinds:
            self._kinds[variable] = kind
            self._pending.append((function, variable))
        elif self._kinds[variable] != kind and not self._is_declared_fragment(variable):
            self._kinds[variable] = (f"unknown {variable.token}",)

    def _is_fragment(self, node: Node) -> bool:
        """Or a part of one."""
        return bool((name := root_of(node)) and name.local in self._kinds)

    def _is_declared_fragment(self, variable: Variable) -> bool:
        return isinstance(base := variable.type.base, Name) and base.word in self._type_words

    def _is_blind(self, function: Declaration, node: Node, variable: Variable) -> bool:
        """Whether this use takes the fragment whole, or its elements in a loop that is checked later."""
        around = function.parents.get(node)
        while (isinstance(around, Unary) and around.operator in ("*", "&")) or _is_subscript(around, node):
            assert around
            node, around = around, function.parents.get(around)
        match around:
            case Call() if callee_word(around) in _API:
                return True
            case Call(arguments=arguments) if node in arguments:
                targets, at = self._analysis.calls.targets(around, function), arguments.index(node)
                pairs = [(each, parameter) for each in targets for parameter in each.signature.parameters[at : at + 1]]
                is_known = 0 < len(targets) == len(pairs) and not any(each.is_pack for _, each in pairs)
                for pair in pairs:
                    self._add(*pair, self._kinds[variable])
                return is_known
            case Variable(initial=initial) if initial is node:
                self._add(function, around, self._kinds[variable])
                return True
            case Binary(operator="=", left=left, right=right):
                self._copied += [left, right]
                return True
            case Member(name=Name(word="x")):
                element = function.parents.get(around)
                loop = next((each for each in ancestors(function, around) if isinstance(each, Loop)), None)
                self._loops |= {loop: function} if loop else {}
                index = element.right if isinstance(element, Binary) and _is_subscript(element, around) else None
                return (
                    bool(loop) and isinstance(index, Name) and index.local is not None and index.local is _counter(loop)
                )
            case Member(name=Name(word=word)) if word in _COUNTS:
                return self._bounds_loop(function, around)
        return False

    def _bounds_loop(self, function: Declaration, count: Node) -> bool:
        loop = next((each for each in ancestors(function, count) if isinstance(each, Loop)), None)
        self._loops |= {loop: function} if loop else {}
        return bool(loop and isinstance(loop.test, Binary) and loop.test.right is count)

    def _is_elementwise(self, function: Declaration, loop: Loop) -> bool:
        """Whether it does the same to every element in every lane."""
        counter, body = _counter(loop), list(syntax.walk(loop.body))
        if counter is None or not isinstance(loop.test, Binary):
            return False
        fragments = {each.local for each in body if isinstance(each, Name) and each.local in self._kinds}
        kinds, bound = {self._kinds[each] for each in fragments if each}, loop.test.right
        if isinstance(bound, Member) and bound.name.word in _COUNTS and (name := root_of(bound)) and name.local:
            kinds.add(self._kinds.get(name.local, ()))
        elif isinstance(bound, Name) and bound.word in _COUNTS and bound.owner:
            kinds.add(self._kind(syntax.TypeName(bound.token, bound.owner)))
        elif constant(self._analysis.scopes, bound, function) != 8 or any(each[0] != "accumulator" for each in kinds):
            return False
        own = {each for each in body if isinstance(each, Variable)}
        # What is around a call of the API holds for the whole warp.
        outer = takewhile(lambda each: not _calls_api(each), ancestors(function, loop))
        tests = [each.test for each in outer if isinstance(each, syntax.If | Loop) and each.test]
        return (
            len(kinds) == 1
            and all(self._is_alike(function, test) for test in tests)
            and all(self._is_harmless(function, each, counter, own) for each in body)
        )

    def _is_harmless(self, function: Declaration, node: Node, counter: Variable, own: set[Variable]) -> bool:
        if target := target_of(node):
            is_own = isinstance(target, Name) and target.local in own
            return is_own or self._is_fragment(target)
        match node:
            case Name(local=local) if local is counter:
                element = function.parents[node]
                owner = element.left if isinstance(element, Binary) and element.operator == "[]" else None
                return isinstance(owner, Member) and self._is_fragment(owner)
            case Name(word=word, local=None):
                return not _HAS_EFFECTS.fullmatch(word) and word not in _API
            case Name(local=local):
                return local in own or local in self._kinds or self._is_alike(function, node)
            case Variable(type=kind):
                return not (kind.pointers or kind.is_reference or "static" in kind.qualifiers)
            case Call():
                return all(map(self._is_pure, self._analysis.calls.targets(node, function)))
        return not (is_address_of(node) or isinstance(node, syntax.Jump | syntax.Assembly | syntax.Lambda))

    def _is_pure(self, function: Declaration) -> bool:
        graph, kinds = self._analysis.calls, [each.type for each in function.signature.parameters]
        takes_values = all("const" in each.qualifiers or not (each.pointers or each.is_reference) for each in kinds)
        has_effects = function in graph.reaching(set(filter(_HAS_EFFECTS.fullmatch, graph.words)))
        return takes_values and not has_effects and not graph.scopes.class_of(function)

    def _is_alike(self, function: Declaration, node: Node) -> bool:
        return self._analysis.uniformity.of(function, node) in (Variation.UNIFORM, Variation.BY_WARP)


def _is_subscript(node: Node | None, array: Node) -> bool:
    return isinstance(node, Binary) and node.operator == "[]" and node.left is array


def _outside_indices(node: Node) -> Iterator[Node]:
    yield node
    for child in [node.left] if isinstance(node, Binary) and node.operator == "[]" else syntax.children(node):
        yield from _outside_indices(child)


def _calls_api(node: Node) -> bool:
    return any(isinstance(each, Call) and callee_word(each) in _API for each in syntax.walk(node))


def _counter(loop: Loop | None) -> Variable | None:
    """Of `for (int i = 0; i < n; ++i)`."""
    match loop:
        case Loop(
            start=syntax.Block(statements=[Variable(initial=Literal(text="0" | "0u" | "0U")) as counter]),
            test=Binary(operator="<" | "!=", left=Name(local=tested)),
            step=Unary(operator="++", operand=Name(local=stepped))
            | Binary(operator="+=", left=Name(local=stepped), right=Literal(text="1")),
        ) if tested is counter is stepped:
            return counter
    return None
