"""Rewrites a function so that every thread reaches every barrier. The code between barriers is predicated:

if (i >= n) return;           bool pk_active = true; if (i >= n) pk_active = false;
tile[t] = in[i];              if (pk_active) tile[t] = in[i];
__syncthreads();              pk_syncthreads(); if (!pk_active) return;
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from portkit.translators.frontend import syntax
from portkit.translators.frontend.analysis import Analysis
from portkit.translators.frontend.calls import callee_word
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.edits import Edit
from portkit.translators.frontend.guards import jump_target
from portkit.translators.frontend.synchronization import Meeting
from portkit.translators.frontend.syntax import Block, Declarations, If, Jump, Loop, Name, Node, Variable
from portkit.translators.frontend.uniformity import Variation
from portkit.translators.frontend.variables import changes_of, target_of
from portkit.translators.frontend.words import KNOWN_TYPE
from portkit.translators.sycl.draft import SyclDraft

N = TypeVar("N", bound=Node)

_NOT_PER_THREAD = frozenset({"static", "constexpr", "extern", "__shared__", "typedef"})
# These cost nothing to work out and touch no memory. The last are cooperative groups' handles and sizes.
_HARMLESS = frozenset(
    {"min", "max", "abs", "this_thread_block", "this_grid", "tiled_partition", "thread_rank", "size", "num_threads"}
    | {"meta_group_rank", "meta_group_size", "group_index", "thread_index", "group_dim"}
)
_ROOT = "pk_active"
_RULE = "barrier"
_DEEPEST = 8


class Unsafe(Exception):
    def __init__(self, node: Node, reason: str) -> None:
        super().__init__(reason)
        self.node, self.reason = node, reason


@dataclass(frozen=True)
class _Flag:
    """A variable that says whether the thread is running the code in hand."""

    name: str
    # The jump that ends here, having cleared this flag and those within it.
    ends: str = ""


_Flags = tuple[_Flag, ...]


def is_harmless(node: Node) -> bool:
    """Whether a thread that should have left may work it out: it reads no memory and changes nothing."""
    match node:
        case syntax.Unary(operator="sizeof" | "alignof" | "decltype") | syntax.Lambda() | syntax.TypeName():
            return True
        case (
            syntax.Unary(operator="*" | "new") | syntax.Binary(operator="[]") | syntax.Unreadable() | syntax.Assembly()
        ):
            return False
        case syntax.Call() if not isinstance(node.callee, syntax.TypeName):
            if callee_word(node) not in _HARMLESS and not KNOWN_TYPE.fullmatch(callee_word(node)):
                return False
    return target_of(node) is None and all(map(is_harmless, syntax.children(node)))


def _only_waits(analysis: Analysis, function: Declaration, barrier: Meeting, depth: int = 0) -> bool:
    """Whether it is a plain barrier, or calls a function that is one and nothing else."""
    call = barrier.node
    if not barrier.is_indirect:
        return barrier.name in ("__syncthreads", "sync", "bar.sync")
    if not isinstance(call, syntax.Call) or depth > _DEEPEST or not all(map(is_harmless, syntax.children(call))):
        return False

    def is_wrapper(target: Declaration) -> bool:
        match target.function.body.statements, analysis.synchronization.barriers(target):
            case [Block(statements=[only])], [inner] if only is inner.node:
                return _only_waits(analysis, target, inner, depth + 1)
        return False

    targets = analysis.calls.targets(call, function)
    return bool(targets) and all(map(is_wrapper, targets))


class Predication:
    """Of a function's body or a lambda's. `hazards` are the barriers and jumps that only some threads may reach."""

    def __init__(
        self,
        draft: SyclDraft,
        function: Declaration,
        body: Block,
        barriers: Sequence[Meeting],
        hazards: Collection[Node],
    ) -> None:
        self._draft, self._source, self._function, self._body = draft, draft.source, function, body
        self._barriers = _Sorted([each.node for each in barriers])
        self._only_wait = {each.node for each in barriers if _only_waits(draft.analysis, function, each)}
        self._hazards = _Sorted(hazards)
        self._targets = {jump: jump_target(function, jump) for jump in function.find(Jump) if jump.token in body.tokens}
        self._jumps = _Sorted(self._targets)
        self._edits: list[Edit] = []
        self._flags = 0

    def edits(self) -> list[Edit]:
        """Raises `Unsafe` where it cannot be done."""
        for goto in (jump for jump in self._targets if jump.keyword == "goto"):
            raise Unsafe(goto, "the goto")
        last = self._barriers.nodes[-1].token
        statements = [each for each in self._statements(self._body) if each.tokens.start <= last]
        is_declared = has_left = False
        for statement in statements:
            if not has_left and not self._hazards.within(statement):
                continue
            if not is_declared:
                self._lead(statement, f"bool {_ROOT} = true; ")
            self._statement(statement, (_Flag(_ROOT, "return"),), is_everyone=not has_left)
            is_declared, has_left = True, has_left or bool(self._escapes(statement))
        if has_left and statements[-1].tokens.stop < self._body.tokens.stop - 1:
            self._after(statements[-1], f" if (!{_ROOT}) return;")
        return self._edits

    def _statements(self, block: Block) -> Iterator[Node]:
        """Those that one macro gives count as one, in a block that has no braces."""
        group: list[Node] = []
        for each in block.statements:
            group.append(each)
            tokens = range(group[0].tokens.start, each.tokens.stop)
            if self._draft.program.written(tokens) or each is block.statements[-1]:
                yield each if len(group) == 1 else Block(tokens.start, tuple(group), False, tokens=tokens)
                group = []

    def _escapes(self, statement: Node) -> list[Jump]:
        return [jump for jump in self._jumps.within(statement) if self._targets[jump].token not in statement.tokens]

    def _is_braced(self, node: Node) -> bool:
        return type(node) is Block and node.has_scope and self._function.text.words[node.token] == "{"

    def _statement(self, statement: Node, flags: _Flags, is_everyone: bool = False) -> None:
        written = self._written(statement)
        if self._source.branch_at(written.start) is not self._source.branch_at(written[-1]):
            raise Unsafe(statement, "the #if within the statement")
        barriers, jumps = self._barriers.within(statement), self._escapes(statement)
        if not barriers and set(jumps) <= set(self._last_acts(statement)):
            if not is_everyone or isinstance(statement, Declarations):
                self._guard(statement, flags[-1].name)
            for jump in jumps:
                self._jump(jump, flags)
        elif self._only_waits(statement):
            pass
        elif isinstance(statement, Block) and self._is_braced(statement):
            for inner in self._statements(statement):
                self._statement(inner, flags)
        elif isinstance(statement, If | Loop) and statement.test and self._barriers.within(statement.test):
            raise Unsafe(statement, "the barrier in the condition")
        elif isinstance(statement, If):
            self._branch(statement, flags)
        elif isinstance(statement, Loop):
            self._loop(statement, flags)
        else:
            reasons = {"switch": "the switch", "if": "the declaration in the condition", "for": "the form of the loop"}
            reason = reasons.get(self._function.text.words[statement.token], "the barrier within the call")
            raise Unsafe([*barriers, statement][0], reason)

    def _guard(self, statement: Node, flag: str) -> None:
        """A declaration stays in its scope, and inactive threads skip only its values."""
        is_group = type(statement) is Block and not statement.has_scope and len(statement.statements) > 1
        parts = statement.statements if is_group and isinstance(statement, Block) else [statement]
        declarations = [each for each in parts if isinstance(each, Declarations)]
        running = [
            each
            for each in parts
            if not isinstance(each, Declarations | syntax.Using) and getattr(each, "statements", True)
        ]
        if declarations and running:
            raise Unsafe(statement, "the macro")
        for variable in (each for one in declarations for each in one.statements if isinstance(each, Variable)):
            if variable.initial and _NOT_PER_THREAD.isdisjoint(variable.type.qualifiers):
                self._skip_value(variable, variable.initial, flag)
        if running:
            self._lead(statement, f"if ({flag}) " + "{ " * is_group)
            self._after(statement, " }" * is_group)

    def _skip_value(self, variable: Variable, value: Node, flag: str) -> None:
        if isinstance(value, syntax.Braces):
            for item in value.items:
                self._skip_value(variable, item, flag)
        elif variable.type.is_reference:
            indices = (
                each.right for each in syntax.walk(value) if isinstance(each, syntax.Binary) and each.operator == "[]"
            )
            if not all(map(is_harmless, indices)) or any(
                isinstance(each, syntax.Call) and not is_harmless(each) for each in syntax.walk(value)
            ):
                raise Unsafe(value, "the reference")
        elif not is_harmless(value):
            self._before(value, f"PK_IF_ACTIVE({flag}, ")
            self._after(value, ")")

    def _last_acts(self, statement: Node | None) -> Iterator[Node]:
        """The jumps after which the statement has nothing more to do."""
        match statement:
            case Jump():
                yield statement
            case Block(statements=(*_, last)):
                yield from self._last_acts(last)
            case If():
                yield from (*self._last_acts(statement.if_true), *self._last_acts(statement.if_false))

    def _only_waits(self, statement: Node) -> bool:
        match statement:
            case Block():
                return all(map(self._only_waits, statement.statements))
            case Loop(tests_first=False, test=syntax.Literal(text="0" | "false")):
                return self._only_waits(statement.body)
        return statement in self._only_wait

    def _jump(self, jump: Jump, flags: _Flags) -> None:
        if jump.value:
            raise Unsafe(jump, "the returned value")
        outermost = max(index for index, flag in enumerate(flags) if flag.ends == jump.keyword)
        self._replace(jump, jump.token, "".join(f"{flag.name} = " for flag in flags[outermost:]) + "false")

    def _new_flag(self, ends: str = "") -> _Flag:
        self._flags += 1
        return _Flag(f"{_ROOT}_{self._flags}", ends)

    def _branch(self, statement: If, flags: _Flags) -> None:
        """Every thread goes through both branches."""
        branches = [branch for branch in (statement.if_true, statement.if_false) if branch]
        if statement.is_constexpr:
            for branch in branches:
                self._lead(branch, "{ ")
                self._statement(branch, flags)
                self._after(branch, " }")
            return
        if len(branches) == 2 and all(
            set(self._hazards.within(branch)) & set(self._barriers.within(branch)) for branch in branches
        ):
            raise Unsafe(statement, "the barriers in both branches of the `if`")
        outer, own = flags[-1].name, [self._new_flag() for _ in branches]
        closer = self._function.text.partner[statement.token + 1]
        self._replace(statement, statement.token, f"{{ bool {own[0].name} = {outer} &&")
        self._replace(statement, closer, ")" + (f", {own[1].name} = {outer} && !{own[0].name};" if own[1:] else ";"))
        if statement.if_false:
            self._replace(statement, statement.if_true.tokens.stop, "/* else */")
        for branch, flag in zip(branches, own, strict=True):
            self._statement(branch, (*flags, flag))
        self._after(statement, " }")

    def _loop(self, loop: Loop, flags: _Flags) -> None:
        """It goes on for as long as it would have in any thread."""
        text, body = self._function.text, loop.body
        jumps = {jump.keyword for jump in self._escapes(body)}
        if not jumps and self._counts_alike(loop):
            self._statement(body, flags)
            return
        if not body.tokens:
            raise Unsafe(loop, "the form of the loop")
        outer, flag = flags[-1].name, self._new_flag("break")
        self._lead(loop, f"{{ bool {flag.name} = {outer}; ")
        for part, name in ((loop.start, outer), (loop.step, flag.name)):
            if isinstance(part, Declarations):
                self._guard(part, name)
            elif part:
                self._before(part, f"{name} ? void((")
                self._after(part, ")) : void()")
        vote = "pk_syncthreads_or" if self._barriers.within(body) else ""
        if loop.test:
            is_bracketed = not loop.tests_first
            self._before(loop.test, "(" * is_bracketed + f"{vote}({flag.name} = {flag.name} && (")
            self._after(loop.test, "))" + ")" * is_bracketed)
        else:
            self._replace(loop, text.among([";"], text.inside(loop.token + 1))[-1], f"{vote}({flag.name});")
        inner = (*flags, flag, self._new_flag("continue")) if "continue" in jumps else (*flags, flag)
        if "continue" in jumps:
            self._lead(body, f"{{ bool {inner[-1].name} = {flag.name}; ")
        self._statement(body, inner)
        self._after(body, " }" * ("continue" in jumps))
        self._after(loop, " }")

    def _counts_alike(self, loop: Loop) -> bool:
        """Whether inactive threads can run the loop's own counter, and get the same count."""
        function = self._function
        if not (isinstance(loop.start, Declarations) and loop.test):
            return False
        if self._draft.analysis.uniformity.of(function, loop.test) is not Variation.UNIFORM:
            return False
        pending, seen = [loop.start, loop.test, loop.step], set[Variable]()
        for node in filter(None, pending):
            steps = [each for each in syntax.walk(node) if node is loop.step and target_of(each)]
            if not all(map(is_harmless, [part for each in steps for part in syntax.children(each)] or [node])):
                return False
            for variable in {each.local for each in syntax.walk(node) if isinstance(each, Name) and each.local} - seen:
                seen.add(variable)
                is_step = [loop.step and each.token in loop.step.tokens for each in changes_of(function, variable)]
                if not all(is_step) or "__shared__" in variable.type.qualifiers or variable.type.is_reference:
                    return False
                pending.append(variable.initial if variable.declarator else None)
        return all(each.token in loop.start.tokens for each in seen if changes_of(function, each))

    def _written(self, node: Node, tokens: range | None = None) -> range:
        written = self._draft.program.written(node.tokens if tokens is None else tokens)
        if written is None:
            raise Unsafe(node, "the macro")
        return written

    def _lead(self, statement: Node, text: str) -> None:
        """Ahead of a statement, and of the #pragma that belongs to it."""
        source, token = self._source, self._written(statement).start
        line = source.directive_before(token)
        if line and line.keyword == "pragma":
            self._edits.append(Edit(line.start, line.start, text.rstrip() + source.newline, _RULE))
        else:
            self._before(statement, text)

    def _before(self, node: Node, text: str) -> None:
        at = self._source.starts[self._written(node).start]
        self._edits.append(Edit(at, at, text, _RULE))

    def _after(self, node: Node, text: str) -> None:
        if text:
            at = self._source.ends[self._written(node)[-1]]
            self._edits.append(Edit(at, at, text, _RULE))

    def _replace(self, node: Node, use: int, text: str) -> None:
        if self._function.text.origins[use]:
            raise Unsafe(node, "the macro")
        token = self._function.text.sites[use]
        self._edits.append(Edit(self._source.starts[token], self._source.ends[token], text, _RULE))


class _Sorted(Generic[N]):
    def __init__(self, nodes: Collection[N]) -> None:
        self.nodes = sorted(nodes, key=lambda node: node.token)
        self._tokens = [node.token for node in self.nodes]

    def within(self, node: Node) -> list[N]:
        return self.nodes[bisect_left(self._tokens, node.tokens.start) : bisect_left(self._tokens, node.tokens.stop)]
