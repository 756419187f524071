"""Which branches of a function depend on the thread, going by its assignments in the order of the text."""

import re
from collections.abc import Container, Mapping
from enum import IntEnum

from portkit.translators.frontend.macros import Expansion, Macro
from portkit.translators.frontend.outline import ASSIGNMENTS, Control, Function, Outline
from portkit.translators.frontend.tokens import is_name
from portkit.translators.frontend.values import constant


class Varies(IntEnum):
    NOT = 0
    BY_WARP = 1
    BY_LANE = 2


_SOURCES = dict.fromkeys(("threadIdx", "thread_rank", "thread_index", "LaneId", "laneid"), Varies.BY_LANE)
_SOURCES |= dict.fromkeys(("meta_group_rank", "WarpId"), Varies.BY_WARP)
# The most that the result of a call can vary, whatever its arguments.
_EVENS_OUT = dict.fromkeys(("__syncthreads_or", "__syncthreads_and", "__syncthreads_count", "sizeof"), Varies.NOT)
_EVENS_OUT |= dict.fromkeys(("__any_sync", "__all_sync", "__ballot_sync", "__shfl_sync", "any", "all"), Varies.BY_WARP)
_TELLING_NAME = re.compile(r"(?i)(?:get_?)?(?:tid|lane|(?:lane|thread|(?P<warp>warp))_?(?:id|idx|index))")
_WARP = 32
_LONGEST_EXPRESSION = 600


class Divergence:
    """`per_thread` names the functions and macros that are known to give each thread its own result."""

    def __init__(
        self, outline: Outline, function: Function, macros: Mapping[str, Macro], per_thread: Container[str] = ()
    ) -> None:
        self._outline, self._macros, self._per_thread = outline, macros, per_thread
        self._variables: dict[str, Varies] = {}
        source, words = outline.source, outline.source.words
        controls = outline.controls(function.body) + outline.choices(function.body)
        # A `for` is judged by its test, after its first part has been seen.
        tests = {(test := self._test_of(control)).stop: (control, test) for control in controls}
        self.controls: list[tuple[Control, Varies]] = []
        shared: set[str] = set()
        for token in function.body:
            if token in tests:
                self.controls.append((tests[token][0], self._varies(tests[token][1])))
            if words[token] == "__shared__":
                shared.update(words[i] for i in source.level(token, outline.statement_end(token)))
            elif words[token] in ASSIGNMENTS and is_name(name := words[token - 1]) and name not in shared:
                self._assign(name, token)

    def _test_of(self, control: Control) -> range:
        parts = self._outline.source.split(control.condition, ";")
        return parts[1] if len(parts) == 3 else control.condition

    def _assign(self, name: str, token: int) -> None:
        source, words = self._outline.source, self._outline.source.words
        if words[token - 2] in (".", "->"):
            return
        last = token
        for i in source.level(token + 1, token + _LONGEST_EXPRESSION):
            if words[i] == ";":
                break
            last = max(i, source.partner[i])
        varies = self._varies([*source.split(range(token + 1, last + 1)), range(0)][0])
        declares = words[token] == "=" and is_name(words[token - 2]) and words[token - 2] != "else"
        self._variables[name] = varies if declares else max(varies, self._variables.get(name, Varies.NOT))

    def _varies(self, tokens: range) -> Varies:
        words = self._outline.source.words
        most = Varies.NOT
        for token in tokens[:_LONGEST_EXPRESSION]:
            word = words[token]
            own = _SOURCES.get(word) or (Varies.NOT if words[token - 1] in (".", "->") else self._of_name(word))
            if own > most:
                most = max(most, self._after_operators(token, own, tokens))
        return most

    def _of_name(self, word: str) -> Varies:
        if word in self._macros and self._macros[word].parameters is None:
            return Varies.BY_LANE if "threadIdx" in Expansion(self._macros).expand([word]) else Varies.NOT
        if word in self._variables:
            return self._variables[word]
        if word in self._per_thread:
            return Varies.BY_LANE
        # A parameter, a helper function or what an asm statement wrote: only its name tells.
        match = _TELLING_NAME.fullmatch(word)
        return Varies.NOT if match is None else Varies.BY_WARP if match["warp"] else Varies.BY_LANE

    def _after_operators(self, token: int, varies: Varies, tokens: range) -> Varies:
        """What is left after the calls around a value, and after a division by whole warps."""
        source, words = self._outline.source, self._outline.source.words
        end = token + 2 if words[token] == "threadIdx" or words[token + 1] == "(" else token
        if words[token] == "threadIdx" and words[end] != "x":
            varies = Varies.BY_WARP
        while True:
            if self._cuts_at_warps(end + 1):
                varies = min(varies, Varies.BY_WARP)
            opener = source.parent[end]
            if opener < tokens.start or source.partner[opener] < end:
                return varies
            varies, end = min(varies, _EVENS_OUT.get(words[opener - 1], varies)), source.partner[opener]

    def _cuts_at_warps(self, operator: int) -> bool:
        symbol, operand = self._outline.source.words[operator : operator + 2]
        if symbol not in ("/", ">>", "<", ">="):
            return False
        value = constant(self._outline, range(operator + 1, operator + 2), self._macros)
        if value is None:
            return "warp" in operand.lower()
        return value >= _WARP.bit_length() - 1 if symbol == ">>" else value % _WARP == 0
