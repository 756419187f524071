"""Locks and spin loops. Lanes that run in step cannot overtake each other, so one that waits may wait for ever."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from portkit.translators.frontend import syntax
from portkit.translators.frontend.analysis import Analysis
from portkit.translators.frontend.calls import callee_word
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.expression_types import type_of, variable_of
from portkit.translators.frontend.graphs import components
from portkit.translators.frontend.guards import guards, jump_target
from portkit.translators.frontend.leaders import leader_at
from portkit.translators.frontend.syntax import Binary, Call, Loop, Member, Name, Node, Unary, Variable
from portkit.translators.frontend.values import constant
from portkit.translators.frontend.variables import ancestors, is_address_of, root_of, target_of
from portkit.translators.porting.draft import PortDraft

_SWAPS = re.compile(r"atomic(?:CAS|Exch)(?:_block|_system)?|exchange|test_and_set|compare_exchange_\w+")
# With an operand of 0 these only read.
_UPDATES = re.compile(r"atomic(?:Add|Sub|Or|Xor|Max)(?:_block|_system)?|fetch_(?:add|or)")
_READS = re.compile(r"load|test|__ldcv|__ldcg|__nv_atomic_load\w*")
_STORES = re.compile(r"atomic[A-Z]\w+|store|exchange|clear|fetch_\w+|__st\w\w")
_PTX_POLL = re.compile(r"(?<![\w.])(?:ld\.(?:[\w.]*\.)?(?:acq|vol|rel|c[vg])|atom\.)")
_HELP = "use one atomic, or two kernels. If it waits for another block only, add `// portkit: allow spin-loop`"


@dataclass(frozen=True)
class _Poll:
    """A look at memory that another thread may change."""

    node: Node
    # What says which memory, and then for which value.
    operands: tuple[Node, ...]


class Spinning:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._scopes = analysis, analysis.scopes
        words = {word for word in analysis.calls.words if word[0] == '"' and _PTX_POLL.search(word)}
        words |= {
            word for word in analysis.calls.words if any(each.fullmatch(word) for each in (_SWAPS, _READS, _UPDATES))
        }
        declared = (each for source in analysis.program.declarations for each in analysis.program.within(source))
        words |= {
            name for each in declared if each.shape == "other" and each.has("volatile") for name in each.possible_names
        }
        self._candidates = analysis.calls.reaching(words | {"volatile"})
        self._is_poll: dict[Declaration, bool] = {}

    def check(self, draft: PortDraft) -> None:
        for function in draft.device_functions(self._candidates):
            if not self._may_wait(function):
                continue
            for loop in function.find(Loop):
                if draft.is_ported_node(loop) and draft.analysis.is_on_device(loop.token) and not _counts(loop):
                    self._check_loop(draft, function, loop)

    def _may_wait(self, function: Declaration) -> bool:
        """A loop that steps a counter, and that nothing else leaves, waits for nobody."""
        text, words = function.text, function.text.words
        heads = (text.inside(i + 1) for i in text.among(["for"], function.tokens))
        has_open_for = any(words[head.stop - 1] == ";" for head in heads)
        return has_open_for or any(words[i + 2] not in ("0", "false") for i in text.among(["while"], function.tokens))

    def _check_loop(self, draft: PortDraft, function: Declaration, loop: Loop) -> None:
        nodes = [node for part in (loop.test, loop.body, loop.step) if part for node in syntax.walk(part)]
        for poll in self._polls(function, nodes):
            if _spins(function, loop, nodes, poll) and not self._waits_for_other_blocks(function, loop, poll):
                message = f"this loop waits for another thread, which on {draft.language.hardware} may never get to run"
                draft.report_node("error", "spin-loop", loop, message, _HELP, [poll.node])
                return

    def _polls(self, function: Declaration, nodes: list[Node]) -> Iterator[_Poll]:
        for node in nodes:
            if isinstance(node, Call):
                if operands := self._polled_by(function, node):
                    yield _Poll(node, operands)
            elif isinstance(node, syntax.Assembly):
                if _PTX_POLL.search(node.text) and node.outputs:
                    yield _Poll(node, node.inputs)
            elif self._reads_volatile(function, node):
                yield _Poll(node, (node,))

    def _polled_by(self, function: Declaration, call: Call) -> tuple[Node, ...]:
        word, owner = callee_word(call), (call.callee.owner,) if isinstance(call.callee, Member) else ()
        if targets := self._analysis.calls.targets(call, function):
            return (*owner, *call.arguments) or (call,) if any(map(self._gives_a_poll, targets)) else ()
        if _UPDATES.fullmatch(word) and call.arguments:
            only_reads = constant(self._scopes, call.arguments[-1], function) == 0 or word.startswith("atomicOr")
            return (owner or call.arguments[:1]) * only_reads
        if _SWAPS.fullmatch(word) or _READS.fullmatch(word):
            return owner or call.arguments[: 2 if "CAS" in word else 1] * word.startswith(("atomic", "__"))
        return ()

    def _gives_a_poll(self, function: Declaration) -> bool:
        """Whether it looks once, and returns what it saw. One that loops is judged by itself."""

        def callees(caller: Declaration) -> list[Declaration]:
            return [
                each
                for each in self._analysis.calls.callees(caller)
                if each in self._candidates and each not in self._is_poll
            ]

        if function in self._candidates and function not in self._is_poll:
            for group in components([function], callees):
                self._is_poll |= dict.fromkeys(group, False)
                for each in (each for each in group if each.signature.result.base != "void" and not each.find(Loop)):
                    self._is_poll[each] = any(self._polls(each, list(syntax.walk(each.function.body))))
        return self._is_poll.get(function, False)

    def _reads_volatile(self, function: Declaration, node: Node) -> bool:
        is_element = isinstance(node, Binary) and node.operator == "[]"
        if not (is_element or isinstance(node, Name | Member) or (isinstance(node, Unary) and node.operator == "*")):
            return False
        user, kind = function.parents.get(node), type_of(self._scopes, node, function)
        is_read = (
            user is not None
            and not is_address_of(user)
            and not (isinstance(user, Binary) and user.operator == "=" and user.left is node)
        )
        return is_read and kind is not None and "volatile" in kind.qualifiers and not (kind.pointers or kind.lengths)

    def _waits_for_other_blocks(self, function: Declaration, loop: Loop, poll: _Poll) -> bool:
        """One thread of a block waits, for memory outside the block that no other thread of it writes meanwhile."""
        root = root_of(poll.operands[0]) if poll.operands else None
        found = root and variable_of(self._scopes, root, function)
        if root is None or (found and "__shared__" in found[0].type.qualifiers):
            return False
        if (leader := leader_at(self._analysis, function, loop)) is None:
            return False
        barriers = [each.node.token for each in self._analysis.synchronization.barriers(function)]
        since = max((token for token in barriers if token < loop.token), default=0)
        until = min((token for token in barriers if token > loop.token), default=function.tokens.stop)
        stores = (
            node
            for node in syntax.walk(function.function.body)
            if since < node.token < until and _stores_to(node, root)
        )
        return all(leader_at(self._analysis, function, store) == leader for store in stores)


def _stores_to(node: Node, root: Name) -> bool:
    target = target_of(node)
    if isinstance(node, Call) and _STORES.fullmatch(callee_word(node)):
        target = node.callee.owner if isinstance(node.callee, Member) else next(iter(node.arguments), None)
    written = root_of(target) if target else None
    return written is not None and written.word == root.word


def _variables(node: Node | None) -> set[Variable]:
    return {each.local for each in syntax.walk(node) if isinstance(each, Name) and each.local} if node else set()


def _counts(loop: Loop) -> bool:
    """Whether its step changes something that its test reads, and nothing else is in the test."""
    return bool(_variables(loop.step) & _variables(loop.test)) and not (
        isinstance(loop.test, Binary) and loop.test.operator == "||"
    )


def _assignments(nodes: list[Node]) -> Iterator[tuple[Variable, Node]]:
    """Each variable that these give a value, with the node that does."""
    for node in nodes:
        targets = node.outputs if isinstance(node, syntax.Assembly) else [target_of(node)]
        for target in targets:
            while isinstance(target, Member):
                target = target.owner
            if isinstance(target, Name) and target.local:
                yield target.local, node
        if isinstance(node, Variable) and node.initial:
            yield node, node


def _spins(function: Declaration, loop: Loop, nodes: list[Node], poll: _Poll) -> bool:
    """It does if it asks the same question each time round, and the answer decides when it ends."""
    assignments, words = list(_assignments(nodes)), function.text.words
    if isinstance(poll.node, Call) and callee_word(poll.node).startswith("compare_exchange"):
        # It updates its first argument, so a lock must reset that.
        expected = _variables(next(iter(poll.node.arguments), None))
        values = (
            getattr(node, "right", None) or getattr(node, "initial", None)
            for each, node in assignments
            if each in expected
        )
        return any(isinstance(value, syntax.Literal) for value in values)
    changed = {variable for variable, node in assignments if node is not variable}
    for variable, node in assignments:
        if node is variable and (
            _variables(variable.initial) & changed or any(isinstance(each, Call) for each in syntax.walk(node))
        ):
            changed.add(variable)
    if any(_variables(operand) & changed for operand in poll.operands):
        return False
    polled = words[poll.node.tokens.start : poll.node.tokens.stop]
    if any((target := target_of(node)) and words[target.tokens.start : target.tokens.stop] == polled for node in nodes):
        return False  # It reads back what it wrote, and tries again.
    answers: set[Variable] = set()

    def is_decided(node: Node) -> bool:
        return poll.node.token in node.tokens or bool(_variables(node) & answers)

    def tests_around(node: Node) -> Iterator[Node]:
        return (guard.test for guard in guards(function, node) if guard.control.token in loop.body.tokens)

    for variable, node in assignments * 2:
        answers.update([variable] if is_decided(node) or any(map(is_decided, tests_around(node))) else [])
    if loop.test and is_decided(loop.test):
        # `i < *count`, with a counter that moves, is an ordinary loop.
        counters = {variable for variable, node in assignments if _is_update(node)} & _variables(loop.test)
        return not counters or "&&" in words[loop.test.tokens.start : loop.test.tokens.stop]
    exits = (node for node in nodes if isinstance(node, syntax.Jump) and node.keyword != "continue")
    leaving = (node for node in exits if loop not in ancestors(function, jump_target(function, node)))
    return any(is_decided(test) for node in leaving for test in tests_around(node))


def _is_update(node: Node) -> bool:
    return isinstance(node, Unary) or (isinstance(node, Binary) and node.operator != "=")
