"""Writes terms as expressions. One that the author named, or that is used twice, gets a variable."""

import functools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from portkit.ir.dtypes import boolean
from portkit.translators.lift.algebra import indices
from portkit.translators.lift.algebra.effects import stores_of, terms_of
from portkit.translators.lift.algebra.terms import INDEX, ZERO, Buffer, Term, const, subterms
from portkit.translators.lift.analysis.pipeline import Plan
from portkit.translators.lift.refusal import Refusal
from portkit.translators.lift.writing import emit
from portkit.translators.lift.writing.emit import infix
from portkit.translators.lift.writing.text import PRECEDENCE, Block, Code, Names, Untile

_LONGEST = 64


class ValueWriter(ABC):
    def __init__(
        self,
        plan: Plan,
        names: Names,
        parameters: Mapping[Term | Buffer, Code],
        untiled: set[Term],
        earlier: "ValueWriter | None",
    ) -> None:
        self.plan, self.names, self.parameters, self.untiled = plan, names, parameters, untiled
        self.blocks = [Block()]
        self.shapes = {tensor.buffer: tensor.shape for tensor in plan.tensors}
        # The counters that are tiles, in the order of their axes, and the extents of those that are whole axes.
        self.order: list[Term] = []
        self.whole: dict[Term, Term] = {}
        self.variables: dict[Term, Code] = {}
        # The plan's own counter for each that was made while writing.
        self.renamed: dict[Term, Term] = {}
        # A matrix stays one, however it is addressed.
        self.is_in_dot = False
        # How often each load was emitted, now and in an earlier draft. Each pass over a row has terms of its own.
        self.loads: Counter[tuple[str, int]] = Counter()
        self._earlier_loads = earlier.loads if earlier else Counter()
        self._uses: Counter[Term] = Counter()
        self._stores = list(stores_of([plan.nest]))
        self.count_uses(list(terms_of([plan.nest])))

    def count_uses(self, roots: Sequence[Term]) -> None:
        self._uses |= Counter(roots) + Counter(arg for term in subterms(roots) for arg in term.args)

    @abstractmethod
    def loop_result(self, term: Term) -> Code:
        """A `reduce` or an `item`, written in the innermost block."""

    def line(self, text: str) -> None:
        self.blocks[-1].lines.append(text)

    @contextmanager
    def block(self, header: str, symbols: Sequence[Term] = (), is_grid: bool = False) -> Iterator[None]:
        self.blocks.append(Block(set(symbols), is_grid=is_grid))
        yield
        inner = self.blocks.pop()
        self.blocks[-1].lines += [f"{header}:", *(f"    {line}" for line in inner.lines)]

    def axes_of(self, term: Term) -> tuple[Term, ...]:
        used = term.free.union(*(self.variables[each].axes for each in term.free if each in self.variables))
        return tuple(axis for axis in self.order if axis in used)

    def _depth(self, term: Term, may_leave_grid: bool) -> int:
        """The outermost block that can hold it."""
        versions = {load.data.version for load in subterms([term], "load")}
        may_leave_grid |= term.is_uniform or not term.ops.isdisjoint(("reduce", "fold"))
        return max(
            depth
            for depth, block in enumerate(self.blocks)
            if not depth
            or block.symbols & term.free
            or block.stores & versions
            or (block.is_grid and not may_leave_grid)
        )

    def value(self, term: Term, must_keep: bool = False) -> Code:
        if term.is_const:
            return emit.literal(term)
        if term.op in ("param", "var"):
            return self.parameters[term] if term.op == "param" else self._variable(term)
        known = next((block.known[term] for block in self.blocks if term in block.known), None)
        if known and (known.text.isidentifier() or not must_keep):
            return known
        depth = self._depth(term, must_keep)
        if term.op in ("reduce", "item"):
            # Its own loops go where it is first possible, so that they are not run again and again.
            inner, self.blocks = self.blocks[depth + 1 :], self.blocks[: depth + 1]
            code = self.loop_result(term)
            self.blocks += inner
        else:
            code = self._emit(term)
        is_widened = term.op == "cast" and term.dtype == INDEX and code.text.partition(".")[0].isidentifier()
        is_shared = self._uses[term] > 1 and (len(code.text) > 14 or "load" in term.ops) and not is_widened
        self.loads.update([_key(code, term)] * (term.op == "load"))
        is_shared |= term.op == "load" and self._earlier_loads[_key(code, term)] > 1
        is_known = any(_key(code, term) in block.assigned for block in self.blocks[: depth + 1])
        is_long = len(code.text) > (_LONGEST // 3 if term.hint and term.op != "load" else _LONGEST)
        if must_keep or term.name or is_shared or is_known or is_long or term.op == "reduce":
            code = self._assign(code, term, depth)
        self.blocks[depth].known[term] = code
        return code

    def _assign(self, code: Code, term: Term, depth: int) -> Code:
        if code.text.isidentifier():
            return code
        key = _key(code, term)
        name = next((block.assigned[key] for block in self.blocks[: depth + 1] if key in block.assigned), None)
        if name is None:
            name = self.blocks[depth].assigned[key] = self.names.fresh(term.name or term.hint or self._name_for(term))
            self.blocks[depth].lines.append(f"{name} = {code.text}")
        return Code(name, code.axes, is_host=code.is_host)

    def _name_for(self, term: Term) -> str:
        if term.op == "load":
            buffer, last = term.data.buffer, term.args[-1]
            field = buffer.fields[last.data] if last.is_const and 0 <= last.data < len(buffer.fields) else ""
            return self.parameters[buffer].text.lower().rstrip("_") + (
                field or ("_tile" if self.axes_of(term) else "_value")
            )
        if term.op == "reduce":
            return {"add": "total", "min": "least", "fmin": "least"}.get(term.data.kind, "largest")
        return "mask" if term.dtype == boolean else "index" if term.dtype == INDEX else "value"

    def _variable(self, variable: Term) -> Code:
        if variable in self.whole:
            positions = Code(f"pk.arange({self.value(self.whole[variable]).text})", (variable,))
            variable.name = variable.name or "col"
            return self._assign(positions, variable, self._depth(variable, False))
        code = self.variables[variable]
        return code.then(".index") if variable in self.order else code

    def aligned(self, codes: Sequence[Code]) -> list[Code]:
        axes = [axis for axis in self.order if any(axis in code.axes for code in codes)]
        return [replace(code.along(axes), axes=tuple(axes)) if code.axes else code for code in codes]

    def _emit(self, term: Term) -> Code:
        match term.op:
            case "load":
                return self._load(term)
            case "poly":
                return self._polynomial(term)
            case "ge0" | "eq0":
                return self._relation(term.args[0], ">=" if term.op == "ge0" else "==")
            case "not" if term.args[0].op == "eq0":
                return self._relation(term.args[0].args[0], "!=")
            case "steps":
                return self.value(indices.ceildiv(*term.args))
            case "wrap":
                return emit.wrap(self.value(term.args[0]), term.data)
            case "cast" | "view" | "nearest":
                return emit.conversion(term, self.value(term.args[0]))
        return emit.operation(term, self.aligned([*map(self.value, term.args)]))

    def _polynomial(self, term: Term) -> Code:
        summands = sorted(
            term.data,
            key=lambda item: (item[1] < 0, all(atom.is_uniform for atom in item[0]), -len(item[0]), -abs(item[1])),
        )
        total = None
        for atoms, count in summands:
            factors = self.aligned([self.value(atom) for atom in sorted(atoms, key=lambda atom: atom.is_uniform)])
            number = count if total is None else abs(count)
            factors += [emit.literal(const(number))] if abs(number) != 1 or not atoms else []
            product = functools.reduce(functools.partial(infix, "*"), factors)
            if number == -1 and atoms:
                product = replace(product, text=f"-{product.within(PRECEDENCE['**'])}", precedence=PRECEDENCE["unary"])
            total = infix("+" if count > 0 else "-", *self.aligned([total, product])) if total else product
        assert total
        return total

    def _relation(self, margin: Term, operator: str) -> Code:
        """With what varies on the left, and no negative summand."""
        polynomial = indices.expand(margin)
        if operator == ">=" and polynomial.get((), 0) == -1:
            operator, polynomial[()] = ">", 0
        left, right = (
            indices.collect({atoms: sign * n for atoms, n in polynomial.items() if sign * n > 0}) for sign in (1, -1)
        )
        if (left.is_uniform and not right.is_uniform) or left.is_const:
            left, right, operator = right, left, operator.replace(">", "<")
        return infix(operator, *self.aligned([self.value(_unwidened(left)), self.value(_unwidened(right))]))

    def index(self, term: Term, size: Term) -> Code:
        """As it stands between brackets."""
        axes = self.axes_of(term)
        if len(axes) > 1 and not self.is_in_dot and (run := next((a for a in axes if self._is_run(term, a)), None)):
            raise Untile(next(axis for axis in axes if axis is not run))
        if term in self.whole and self.whole[term] is size:
            return Code(":", axes)
        slope, shift = (len(axes) == 1 and axes[0] not in self.whole and indices.linear(term, axes[0])) or (ZERO, ZERO)
        if slope is const(1) and not self.axes_of(shift):
            is_back = shift is not ZERO and all(count < 0 for count in indices.expand(shift).values())
            moved = self.value(indices.mul(shift, -1) if is_back else shift)
            return (
                self.variables[axes[0]]
                if shift is ZERO
                else infix("-" if is_back else "+", self.variables[axes[0]], moved)
            )
        return self.value(_unwidened(term))

    def _is_run(self, term: Term, variable: Term) -> bool:
        """Whether the index would be a long contiguous run, if the other counters in it were scalars."""
        slope = indices.linear(term, variable)
        return slope is not None and slope[0] is const(1) and indices.span(variable)[1] >= 63

    def subscript(self, buffer: Buffer, terms: Sequence[Term]) -> list[Code]:
        return [self.index(*pair) for pair in zip(terms, self.shapes[buffer], strict=True)]

    def awaits_store(self, load: Term) -> bool:
        """Whether it sees a store that has not been written yet."""
        versions = (each.version for each in self._stores if each.buffer is load.data.buffer)
        return any(each <= load.data.version and each not in self.blocks[0].stores for each in versions)

    def _load(self, term: Term) -> Code:
        if self.awaits_store(term):
            raise overwritten(term)
        name, axes = self.parameters[term.data.buffer].text, self.axes_of(term)
        given = outer_axes([self.axes_of(index) for index in term.args])
        if given == axes or (given and len(axes) == 2):
            text = f"{name}[{', '.join(code.text for code in self.subscript(term.data.buffer, term.args))}]"
            return Code(text if given == axes else f"{text}.T", axes)
        positions = self.aligned([*map(self.value, term.args)])
        return Code(f"pk.gather({name}, ({', '.join(code.text for code in positions)}))", axes)


def overwritten(load: Term) -> Refusal:
    message = f"values of `{load.data.buffer.name}` are used after another loop has overwritten them"
    return Refusal("dependence", message, "write to a second array")


def _unwidened(term: Term) -> Term:
    return term.args[0] if term.op == "cast" and term.args[0].dtype.is_integer else term


def _key(code: Code, term: Term) -> tuple[str, int]:
    return code.text, max((load.data.version for load in subterms([term], "load")), default=0)


def outer_axes(each: Sequence[tuple[Term, ...]]) -> tuple[Term, ...] | None:
    """The axes that `[]` gives for indices with these, or None if it cannot take them."""
    tiles = [axes for axes in each if axes]
    found = tuple(axis for axes in tiles for axis in axes)
    return found if len(tiles) < 2 or len(set(found)) == len(found) == len(tiles) else None
