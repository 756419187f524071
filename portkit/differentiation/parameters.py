"""The names in a derived spec, and where its sizes come from."""

import keyword
import re
from collections.abc import Iterable, Sequence

from portkit.differentiation.tensors import NotDerivable
from portkit.differentiation.terms import Tensor, Term
from portkit.ir.formulas import INFIX, Apply, Formula, Name, apply, names_in
from portkit.language.builder import unique_name
from portkit.language.sizes import canonical, is_never_negative, substitute

HELPERS = {
    "add": "def add(first, then):\n    return first + then",
    "compose": "def compose(first, then):\n    return first[0] * then[0], first[1] * then[0] + then[1]",
}
_RESERVED = {*HELPERS, "pk", "math", "min", "max", "range", "slice", "Tensor", "float", "int", "_", *keyword.kwlist}


class Names:
    def __init__(self) -> None:
        self.taken = set(_RESERVED)
        # The inline functions that the spec calls.
        self.helpers: set[str] = set()
        self._tensors: dict[Tensor, str] = {}
        # A size or scalar by its name in the forward spec, or a whole formula that is some tensor's axis.
        self._scalars: dict[Formula, str] = {}
        self._axes: set[Formula] = set()
        self._unknown: set[Formula] = set()

    def tensor(self, tensor: Tensor) -> str:
        if tensor not in self._tensors:
            self._tensors[tensor] = unique_name(tensor.name, self.taken)
        return self._tensors[tensor]

    def scalar(self, name: str) -> str:
        if Name(name) not in self._scalars:
            self._scalars[Name(name)] = unique_name(name, self.taken)
        return self._scalars[Name(name)]

    def helper(self, name: str) -> str:
        self.helpers.add(name)
        return name

    def is_plain(self, size: Term) -> bool:
        """Whether the frontend knows that it is not negative, so that a tensor of that size has that very axis."""
        return is_never_negative(size.detail, self._axes)

    def axis(self, size: Formula) -> str:
        """As the signature has it. Call this before `read_sizes`."""
        for name in names_in(size):
            self.scalar(name)
        return self.formula(size).replace(" ", "")

    def read_sizes(self, tensors: Sequence[Tensor], given: Iterable[str], used: Iterable[str]) -> list[str]:
        """Lines that give each of the `used` sizes a value, beside the scalars that are `given`."""
        axes = [(x.detail, f"{self.tensor(t)}.shape[{dim}]") for t in tensors for dim, x in enumerate(t.shape)]
        self._axes = {size for size, _ in axes}
        known, lines = set(given), []
        for size, text in sorted(axes, key=lambda axis: len(names_in(axis[0])) + isinstance(axis[0], Apply)):
            unknown = [name for name in names_in(size) if name not in known]
            if len(unknown) == 1 and (solved := self._solved(size, unknown[0], text)):
                known.add(unknown[0])
                lines += [f"{self.scalar(unknown[0])} = {solved}"] * (unknown[0] in used or isinstance(size, Apply))
            if isinstance(size, Apply) and unknown and (len(names_in(size)) > 1 or not solved):
                self._scalars.setdefault(size, text)
        self._unknown = {Name(name) for size, _ in axes for name in names_in(size) if name not in known}
        return lines

    def _solved(self, size: Formula, name: str, length: str) -> str | None:
        base = canonical(substitute(size, {name: 0}))
        slope = canonical(apply("-", substitute(size, {name: 1}), base))
        if canonical(apply("+", apply("*", slope, Name(name)), base)) != size:
            return None
        text = length if base == 0 else f"({length} - ({self.formula(base)}))"
        return text if slope == 1 else f"{text} // ({self.formula(slope)})"

    def define(self, formula: Formula, hint: str) -> list[str]:
        """A line that gives a long formula a name, unless it has one."""
        if not isinstance(formula, Apply) or formula in self._scalars:
            return []
        text = self.formula(formula)
        self._scalars[formula] = unique_name(hint, self.taken)
        return [f"{self._scalars[formula]} = {text}"]

    def formula(self, formula: Formula) -> str:
        if formula in self._unknown:
            raise NotDerivable(f"the size `{formula}` cannot be read from any tensor's shape")
        if isinstance(formula, Name):
            return self.scalar(formula.name)
        if not isinstance(formula, Apply):
            return re.sub("inf|nan", r"math.\g<0>", repr(formula))
        if formula in self._scalars:
            return self._scalars[formula]
        operands = [self.formula(one) for one in formula.operands]
        if formula.operator in INFIX:
            pairs = zip(operands, formula.operands, strict=True)
            return f" {formula.operator} ".join(f"({text})" if isinstance(x, Apply) else text for text, x in pairs)
        module = "" if formula.operator in ("min", "max", "not") else "math."
        return f"{module}{formula.operator}({', '.join(operands)})"
