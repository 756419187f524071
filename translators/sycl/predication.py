"""Rewrites a function so that every thread reaches every barrier. One that would have gone another way idles:

if (i >= n) return;           bool pk_active = true; if (i >= n) pk_active = false;
tile[t] = in[i];              if (pk_active) tile[t] = in[i];
__syncthreads();              pk_syncthreads(); if (!pk_active) return;
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from portkit.translators.frontend.edits import Edit
from portkit.translators.frontend.macros import Expansion
from portkit.translators.frontend.outline import Control, Function
from portkit.translators.porting.branches import within
from portkit.translators.sycl.declarators import Variables, read_variables
from portkit.translators.sycl.draft import SyclDraft
from portkit.translators.sycl.jumps import LOOPS, jump_target
from portkit.translators.sycl.uniformity import Uniformity, is_harmless

_JUMPS = frozenset({"return", "break", "continue"})
_RUN_NOTHING = frozenset({"typedef", "using", "static_assert", "struct", "class", "union", "enum", "namespace", ";"})
_NOT_PER_THREAD = frozenset({"static", "constexpr", "extern", "__shared__"})
_ONLY_WAITS = frozenset({"__syncthreads", "(", ")", ";", "{", "}", "do", "while", "0", "false"})
_ROOT = "pk_active"
_RULE = "barrier"


class Unsafe(Exception):
    def __init__(self, token: int, reason: str) -> None:
        super().__init__(reason)
        self.token, self.reason = token, reason


@dataclass(frozen=True)
class _Flag:
    """A variable that says whether the thread is running the code in hand."""

    name: str
    # The jump that ends here, having cleared this flag and those within it.
    ends: str = ""


class Idling:
    """`hazards` are the barriers and jumps that only some threads may reach."""

    def __init__(self, draft: SyclDraft, function: Function, barriers: list[int], hazards: Collection[int]) -> None:
        self._draft, self._function, self._barriers, self._hazards = draft, function, barriers, sorted(hazards)
        self._source, self._words = draft.source, draft.words
        controls = draft.outline.controls(function.body)
        self._controls = {one.keyword: one for one in controls}
        targets = ((i, jump_target(draft, function, controls, i)) for i in self._source.find(_JUMPS, function.body))
        self._targets = {jump: target for jump, target in targets if target is not None}
        self._edits: list[Edit] = []
        self._flags = 0

    def apply(self) -> None:
        """Changes nothing if it raises `Unsafe`."""
        if self._function.is_macro:
            raise Unsafe(self._function.body.start, "the macro")
        for goto in self._source.find({"goto"}, self._function.body):
            raise Unsafe(goto, "the goto")
        statements = [one for one in self._statements(self._function.body) if one.start <= self._barriers[-1]]
        is_declared = has_left = False
        for statement in statements:
            if not has_left and not within(self._hazards, statement):
                continue
            if not is_declared:
                self._lead(statement.start, f"bool {_ROOT} = true; ")
            self._statement(statement, (_Flag(_ROOT, "return"),), is_everyone=not has_left)
            is_declared, has_left = True, has_left or bool(self._escapes(statement))
        if has_left and statements[-1].stop < self._function.body.stop:
            self._after(statements[-1][-1], f" if (!{_ROOT}) return;")
        self._draft.edits += self._edits

    def _statements(self, tokens: range) -> Iterator[range]:
        start = tokens.start
        while start < tokens.stop:
            stop = max(self._draft.outline.statement_end(start), start + 1)
            yield range(start, stop)
            start = stop

    def _escapes(self, statement: range) -> list[int]:
        return [jump for jump, target in self._targets.items() if jump in statement and target.start <= statement.start]

    def _statement(self, statement: range, flags: tuple[_Flag, ...], is_everyone: bool = False) -> None:
        source, start, word = self._source, statement.start, self._words[statement.start]
        if source.branch_at(start) is not source.branch_at(statement[-1]):
            raise Unsafe(start, "the #if within the statement")
        barriers, jumps = within(self._barriers, statement), self._escapes(statement)
        if not barriers and set(jumps) <= set(self._last_acts(statement)):
            if word not in _RUN_NOTHING and not self._declaration(start, flags[-1].name) and not is_everyone:
                self._lead(start, f"if ({flags[-1].name}) ")
            for jump in jumps:
                self._jump(jump, flags)
        elif word == "{":
            for inner in self._statements(source.inside(start)):
                self._statement(inner, flags)
        elif (control := self._controls.get(start)) and word != "switch":
            if within(barriers, control.condition):
                raise Unsafe(start, "the barrier in the condition")
            (self._branch if word == "if" else self._loop)(statement, control, flags)
        elif word == "switch" or not self._only_waits(statement, barriers):
            raise Unsafe([*barriers, start][0], "the switch" if word == "switch" else "the barrier within the call")

    def _last_acts(self, statement: range) -> Iterator[int]:
        """The jumps after which the statement has nothing more to do."""
        word = self._words[statement.start] if statement else ""
        if word in _JUMPS:
            yield statement.start
        elif word == "{":
            yield from self._last_acts([range(0), *self._statements(self._source.inside(statement.start))][-1])
        elif word == "if" and (control := self._controls.get(statement.start)):
            yield from (*self._last_acts(control.body), *self._last_acts(control.otherwise))

    def _only_waits(self, statement: range, barriers: list[int]) -> bool:
        words = Expansion(self._draft.surroundings.macros).expand(self._words[statement.start : statement.stop])
        is_ptx = len(barriers) == 1 and self._words[barriers[0]][0] == '"' and ".red" not in self._words[barriers[0]]
        return set(words) <= _ONLY_WAITS or is_ptx or {self._words[i] for i in barriers} == {"sync"}

    def _jump(self, jump: int, flags: tuple[_Flag, ...]) -> None:
        if self._words[jump + 1] != ";":
            raise Unsafe(jump, "the returned value")
        outermost = max(index for index, flag in enumerate(flags) if flag.ends == self._words[jump])
        self._replace(jump, "".join(f"{flag.name} = " for flag in flags[outermost:]) + "false")

    def _declaration(self, start: int, flag: str) -> bool:
        """It stays in its scope, and idle threads skip only the values."""
        variables = read_variables(self._draft.outline, start)
        if variables is None or self._words[start] in (*_JUMPS, *LOOPS, "if", "switch", "{"):
            return False
        if _NOT_PER_THREAD.isdisjoint(self._words[start : variables.specifiers.stop]):
            self._skip_values(variables, flag)
        return True

    def _skip_values(self, variables: Variables, flag: str) -> None:
        source, words = self._source, self._words
        for declarator in variables.declarators:
            is_reference = "&" in words[declarator.tokens.start : declarator.name.start]
            start = declarator.initializer.start
            pending = [range(start + (words[start] == "="), declarator.initializer.stop)]
            for value in filter(None, pending):
                if words[value.start] == "{" or value.start == start:
                    pending += source.split(source.inside(value.start))
                elif words[value.start] == "[" or is_harmless(self._draft, value):
                    continue
                elif not is_reference:
                    self._before(value.start, f"PK_IF_ACTIVE({flag}, ")
                    self._after(value[-1], ")")
                elif not all(is_harmless(self._draft, source.inside(i)) for i in value if words[i] in ("[", "(")):
                    raise Unsafe(value.start, "the reference")

    def _new_flag(self, ends: str = "") -> _Flag:
        self._flags += 1
        return _Flag(f"{_ROOT}_{self._flags}", ends)

    def _branch(self, statement: range, control: Control, flags: tuple[_Flag, ...]) -> None:
        """Every thread goes through both arms."""
        arms = [arm for arm in (control.body, control.otherwise) if arm]
        if self._words[control.keyword + 1] == "constexpr":
            for arm in arms:
                self._lead(arm.start, "{ ")
                self._statement(arm, flags)
                self._after(arm[-1], " }")
            return
        if len(self._source.split(control.condition, ";")) > 1 or self._is_declaration(control.condition):
            raise Unsafe(control.keyword, "the declaration in the condition")
        if len(arms) == 2 and all(set(within(self._hazards, arm)) & set(self._barriers) for arm in arms):
            raise Unsafe(control.keyword, "the barriers in both arms of the branch")
        outer, own = flags[-1].name, [self._new_flag() for _ in arms]
        self._replace(control.keyword, f"{{ bool {own[0].name} = {outer} &&")
        self._after(control.condition.stop, f", {own[1].name} = {outer} && !{own[0].name};" if own[1:] else ";")
        if control.otherwise:
            self._replace(control.body.stop, "/* else */")
        for arm, flag in zip(arms, own, strict=True):
            self._statement(arm, (*flags, flag))
        self._after(statement[-1], " }")

    def _is_declaration(self, condition: range) -> bool:
        first, second = self._words[condition.start : condition.start + 2]
        return first.isidentifier() and second.isidentifier() and first != "not" and second not in ("and", "or")

    def _loop(self, statement: range, control: Control, flags: tuple[_Flag, ...]) -> None:
        """It goes on for as long as it would have in any thread."""
        source, words, body = self._source, self._words, control.body
        is_for = words[control.keyword] == "for"
        parts = source.split(control.condition, ";") if is_for else [range(0), control.condition, range(0)]
        if len(parts) != 3 or self._is_declaration(parts[1]):
            raise Unsafe(control.keyword, "the form of the loop")
        first, test, step = parts
        jumps = {words[jump] for jump, target in self._targets.items() if jump in body and target.start <= body.start}
        if is_for and test and not jumps and self._counts_alike(control, first):
            self._statement(body, flags)
            return
        outer, flag = flags[-1].name, self._new_flag("break")
        self._lead(statement.start, f"{{ bool {flag.name} = {outer}; ")
        for part, name in ((first, outer), (step, flag.name)):
            if part and not (part is first and self._declaration(first.start, outer)):
                self._before(part.start, f"{name} ? void((")
                self._after(part[-1], ")) : void()")
        vote = "pk_syncthreads_or" if within(self._barriers, body) else ""
        if test:
            self._before(test.start, f"{vote}({flag.name} = {flag.name} && (")
            self._after(test[-1], "))")
        else:
            self._before(test.start, f"{vote}({flag.name})")
        inner = (*flags, flag, self._new_flag("continue")) if "continue" in jumps else (*flags, flag)
        if "continue" in jumps:
            self._lead(body.start, f"{{ bool {inner[-1].name} = {flag.name}; ")
        self._statement(body, inner)
        self._after(body[-1], " }" * ("continue" in jumps))
        self._after(statement[-1], " }")

    def _counts_alike(self, control: Control, first: range) -> bool:
        """Whether idle threads can run the loop's own counter, and get the same count."""
        is_kernel = self._function.name in self._draft.facts.kernels
        has_counter = bool(first) and read_variables(self._draft.outline, first.start) is not None
        return is_kernel and has_counter and Uniformity(self._draft, self._function).holds(control.condition, True)

    def _lead(self, token: int, text: str) -> None:
        """Ahead of a statement, and of the #pragma that belongs to it."""
        source = self._source
        lines = [line for line in source.directives if line.next_code == token]
        if lines and lines[-1].keyword == "pragma":
            self._edits.append(Edit(lines[-1].start, lines[-1].start, text.rstrip() + source.newline, _RULE))
        else:
            self._before(token, text)

    def _before(self, token: int, text: str) -> None:
        self._edits.append(Edit(self._source.starts[token], self._source.starts[token], text, _RULE))

    def _after(self, token: int, text: str) -> None:
        if text:
            self._edits.append(Edit(self._source.ends[token], self._source.ends[token], text, _RULE))

    def _replace(self, token: int, text: str) -> None:
        self._edits.append(Edit(self._source.starts[token], self._source.ends[token], text, _RULE))
