"""Takes out the variables that only the writer needed: `h2 = h ^ 1` is `h = h ^ 1` if nothing wants the old `h`."""

import re
from collections.abc import Mapping, Sequence

_WIDTH = 116
_ASSIGNMENT = re.compile(r" *(\w+(?:, \w+)*) = (.*)")


def tidied(lines: Sequence[str], wanted: Mapping[str, str]) -> list[str]:
    """`wanted` has the name that each numbered variable would have had, had that been free."""
    body = _Body(lines)
    body.update_in_place()
    body.fold_copies()
    for name, base in wanted.items():
        body.reuse(name, base)
    return [line for line in body.lines if line]


class _Body:
    def __init__(self, lines: Sequence[str]) -> None:
        # One that is dropped is left empty.
        self.lines = list(lines)

    def update_in_place(self) -> None:
        """At the end of an iteration, `a, b = a2, b2`."""
        for at in range(len(self.lines)):
            match = _ASSIGNMENT.fullmatch(self.lines[at])
            if not match or not re.fullmatch(r"\w+(, \w+)*", match[2]):
                continue
            pairs = dict(zip(match[1].split(", "), match[2].split(", "), strict=True))
            for target, source in list(pairs.items()):
                uses = self._mentions(source) if source.isidentifier() else []
                is_own = uses and uses[-1] == at and self._defines(uses[0], source) and self._is_beside(uses[0], at)
                is_free = is_own and not any(uses[0] < each < at for each in self._mentions(target))
                if is_free and target not in pairs.values() and list(pairs.values()).count(source) == 1:
                    self._rename(source, target)
                    del pairs[target]
            indent = " " * _indent(match[0])
            self.lines[at] = f"{indent}{', '.join(pairs)} = {', '.join(pairs.values())}" if pairs else ""

    def fold_copies(self) -> None:
        for at, line in enumerate(self.lines[:-1]):
            if (match := _ASSIGNMENT.fullmatch(line)) and self._mentions(match[1]) == [at, at + 1]:
                head, _, source = self.lines[at + 1].rpartition("= ")
                is_copy = source == match[1] and self._is_beside(at, at + 1) and not _pattern(source).search(head)
                if is_copy and len(folded := f"{head}= {match[2]}") <= _WIDTH:
                    self.lines[at : at + 2] = ["", folded]

    def reuse(self, name: str, base: str) -> None:
        ours, theirs = self._mentions(name), self._mentions(base)
        if ours and (not theirs or (theirs[-1] <= ours[0] and self._may_follow(theirs[0], ours[0], base, name))):
            self._rename(name, base)

    def _may_follow(self, first: int, last: int, old: str, new: str) -> bool:
        """Two variables of one block, or the counters of two loops of which the first has ended."""
        if self._defines(first, old) and self._defines(last, new):
            return self._is_beside(first, last)
        are_counters = f"for {old} in" in self.lines[first] and f"for {new} in" in self.lines[last]
        between = (_indent(line) for line in self.lines[first + 1 : last + 1] if line)
        return are_counters and min(between) <= _indent(self.lines[first])

    def _mentions(self, name: str) -> list[int]:
        return [at for at, line in enumerate(self.lines) if name in line and _pattern(name).search(line)]

    def _rename(self, old: str, new: str) -> None:
        self.lines[:] = (_pattern(old).sub(new, line) if old in line else line for line in self.lines)

    def _defines(self, at: int, name: str) -> bool:
        return self.lines[at].lstrip().startswith(f"{name} = ")

    def _is_beside(self, first: int, last: int) -> bool:
        """Whether two lines are in the same block."""
        indents = [_indent(line) for line in self.lines[first : last + 1] if line]
        return indents[0] == indents[-1] == min(indents)


def _pattern(name: str) -> re.Pattern[str]:
    """Neither an attribute nor a keyword argument."""
    return re.compile(rf"(?<![\w.]){name}(?![\w=])")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
