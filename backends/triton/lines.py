"""A kernel's body as lines of Python, and the names in them."""

import keyword
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from portkit.backends.triton.operands import Binding, Operand, typed

# What generated files use, and what Triton's argument binder has as variables of its own.
_RESERVED = frozenset(
    (
        *keyword.kwlist,
        *("INTERPRETED", "libdevice", "math", "os", "tl", "torch", "triton"),
        *("bool", "float", "getattr", "int", "isinstance", "max", "min", "range", "tuple", "zip"),
        *("OverflowError", "ValueError"),
        *("backend", "num_stages", "num_warps", "options", "params", "self", "specialization", "specialize_impl"),
    )
)
# A variable, and not an attribute, a keyword argument or a string.
_VARIABLE = re.compile(r'(?<![\w."])[^\W\d]\w*\b(?!=)')


class Names:
    """Hands out each name once, as close to the spec's own as it can."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)

    def __call__(self, wanted: str) -> str:
        # A leading underscore is kept for helpers.
        stem = re.sub(r"\W", "_", wanted).lstrip("_")
        stem = stem if stem.isidentifier() else f"t{stem}"
        name, count = f"{stem}_" if stem in _RESERVED else stem, 1
        while name in self.taken:
            count += 1
            name = f"{stem}_{count}"
        self.taken.add(name)
        return name


@dataclass(frozen=True)
class Line:
    depth: int
    text: str
    # The variable that is assigned `text`, if any.
    target: str = ""

    @property
    def reads(self) -> set[str]:
        return set(_VARIABLE.findall(self.text))


class Body:
    def __init__(self, names: Names) -> None:
        self.names = names
        self.prologue: list[Line] = []
        self.lines: list[Line] = []
        self._depth = 0

    def add(self, text: str, target: str = "") -> None:
        self.lines.append(Line(self._depth, text, target))

    def start_with(self, text: str, target: str) -> None:
        self.prologue.append(Line(0, text, target))

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.add(header)
        self._depth += 1
        yield
        self._depth -= 1

    def bind(self, operand: Operand, name: str, first: bool = False) -> Operand:
        """`operand` in a new variable, which is set at the top of the kernel if `first`."""
        variable, text = self.names(name), typed(operand, operand.dtype).text
        (self.start_with if first else self.add)(text, variable)
        return replace(operand, text=variable, binding=Binding.ATOM, bare=False, simple=True)

    def share(self, operand: Operand, name: str) -> Operand:
        """`operand` in a form that can be repeated."""
        return operand if operand.simple else self.bind(operand, name)

    def update(self, values: dict[str, Operand]) -> None:
        """Ends a loop's body by setting the carried variables, as if all at once."""
        values = {variable: value for variable, value in values.items() if value.text != variable}
        for place, (variable, value) in enumerate(values.items()):
            if Line(0, value.text).reads & set(list(values)[:place]):
                values[variable] = self.bind(value, f"next_{variable}")
        start = len(self.lines)
        for variable, value in values.items():
            self.add(value.text, variable)
        for copy in range(start, len(self.lines)):
            self._assign_in_place(copy)

    def _assign_in_place(self, copy: int) -> None:
        """Turns `new = f(old) ... old = new` into `old = f(old)`, if nothing between them needs `old`."""
        old, new = self.lines[copy].target, self.lines[copy].text
        first = next((place for place, line in enumerate(self.lines) if line.target == new), copy)
        between = self.lines[first:copy]
        if not between or between[0].depth != self._depth or any(line.depth < self._depth for line in between):
            return
        if any(old in line.reads or old == line.target for line in between[1:]):
            return
        self.lines[first:] = [
            Line(
                line.depth,
                _VARIABLE.sub(lambda word: old if word[0] == new else word[0], line.text),
                old if line.target == new else line.target,
            )
            for line in self.lines[first:]
        ]

    def finish(self) -> list[Line]:
        """The lines, without those that set a variable that nothing reads."""
        lines = [line for line in (*self.prologue, *self.lines) if line.text != line.target]
        while True:
            read = {name for line in lines for name in line.reads - {line.target}}
            kept = [line for line in lines if not line.target or line.target in read]
            if len(kept) == len(lines):
                break
            lines = kept
        filled: list[Line] = []
        for line, after in zip(lines, [*lines[1:], Line(0, "")], strict=False):
            is_empty = line.text.endswith(":") and after.depth <= line.depth
            if not (is_empty and line.text == "else:"):
                filled += [line, Line(line.depth + 1, "pass")] if is_empty else [line]
        return filled or [Line(0, "pass")]
