"""Random expressions. None depends on tile size, and no rounded value reaches a comparison or another step."""

from collections.abc import Callable
from dataclasses import replace

from portkit.testing.drafts import (
    EPSILON,
    INTEGER_NAMES,
    MOST_WORK,
    SPACING,
    Dimension,
    Dimensions,
    Draft,
    Kind,
    Term,
    between,
    subscript,
)

# Each changes no faster than 1.5 times its argument, and is within 1.5 * max(1, |argument|).
_SMOOTH = (
    "pk.tanh({})", "pk.sigmoid({})", "pk.erf({})", "pk.sin({})", "pk.cos({})", "pk.exp(-abs({}))", "pk.exp2(-abs({}))",
    "pk.log(1 + abs({}))", "pk.log2(1 + abs({}))", "pk.sqrt(1 + abs({}))", "pk.rsqrt(1 + abs({}))",
    "(1 + abs({})) ** 0.3", "1 / (1 + abs({}))", "{} * alpha", "{} / 3",
)  # fmt: skip
_FUNCTION_ERROR = 32 * EPSILON
_LARGEST = {"exact": 1 << 10, "real": 16}
_MOST_AXES = 3
Rule = Callable[[Dimensions, Kind, int], Term]


class Terms:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft

    def tile(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        """A variable over exactly `axes`."""
        draft = self.draft
        earlier = [term for term, over in draft.variables if over == axes and term.kind == kind]
        if earlier and draft.chance(0.3 if depth else 0.6):
            return draft.random.choice(earlier)
        rules: list[Rule] = [self.load]
        if depth:
            rules = [self.unary, self.unary, self.binary, self.binary, self.binary, self.select, self.branch]
            rules += self.further_rules(axes, kind)
            rules += [self.transpose] * (len(axes) > 1)
        if depth and kind != "bool":
            rules += [self.recurrence] + [self.reduction] * 3 * (len(axes) < _MOST_AXES)
            rules += [self.dot] * 2 * (len(axes) in (1, 2)) + [self.feedback] * (kind != "real")
            rules += [self.scan, self.centred] * any(axis.index == ":" for axis in axes)
            rules += [self.causal] * (kind == "exact" and len(axes) == 1 and axes[0].index != ":")
        term = self.tame(draft.random.choice(rules)(axes, kind, max(0, depth - draft.pick(1, 1, 2))))
        if not term.code.isidentifier():
            term = self.assign(term)
        draft.variables.append((term, axes))
        return term

    def further_rules(self, axes: Dimensions, kind: Kind) -> list[Rule]:
        return []

    def assign(self, term: Term) -> Term:
        name = self.draft.name("v")
        self.draft.write(f"{name} = {term.code}")
        return replace(term, code=name)

    def tame(self, term: Term) -> Term:
        """Keeps floats small: exact ones so that they stay exact, and real ones so that tolerances stay tight."""
        if term.bound <= _LARGEST.get(term.kind, term.bound):
            return term
        if term.kind == "exact":
            return Term(f"({term.code}) % 13 - 6", "exact", 6)
        scale = 2 ** int(term.bound).bit_length() // 4
        return Term(f"({term.code}) / {scale}", "real", term.bound / scale, term.error / scale + 8 * EPSILON)

    def rounded(self, code: str, kind: Kind, bound: float, error: float, steps: int = 1) -> Term:
        return Term(code, kind, bound, error + steps * EPSILON * bound if kind == "real" else 0.0)

    def part(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        """A term that broadcasts to `axes`."""
        kept = [self.draft.chance(0.6) for _ in axes]
        term = self.tile(tuple(axis for axis, keep in zip(axes, kept, strict=True) if keep), kind, depth)
        if kept == sorted(kept):
            return term
        return replace(term, code=term.code + subscript([":" if keep else "None" for keep in kept]))

    def index(self, axis: Dimension) -> str:
        draft = self.draft
        if draft.chance(0.7):
            return axis.index
        if draft.chance(0.3):
            ids = draft.parameter(
                (axis.size,), draft.pick("i32", "i64", "i16"), fill=between(-2, draft.sizes[axis.size] + 1)
            )
            return f"{ids.name}[{axis.index}]"
        if draft.chance(0.4):
            return draft.pick(
                "{size} - 1 - {at}", "2 * {at}", "{at} // 2", "{at} % 5", "({at} + shift) % {size}"
            ).format(size=axis.size, at=axis.positions)
        offset = draft.pick("1", "2", "4", "8", "shift", *(index.index for index in draft.scalar_indices))
        return f"{axis.positions if axis.index == ':' else axis.index} {draft.pick('+', '-')} {offset}"

    def load(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        draft = self.draft
        if kind == "int" and len(axes) == 1 and draft.chance(0.3):
            return Term(axes[0].positions, kind)
        if kind == "int" and not axes and draft.chance(0.5):
            return Term(draft.pick("shift", "m", "n + 1", *(index.index for index in draft.scalar_indices)), kind)
        sizes, indices = [axis.size for axis in axes], [self.index(axis) for axis in axes]
        if draft.chance(0.5 if draft.scalar_indices else 0.1):
            at, extra = draft.random.randint(0, len(axes)), draft.pick(Dimension("few", "1"), *draft.scalar_indices * 3)
            sizes.insert(at, extra.size)
            indices.insert(at, extra.index + draft.pick("", "", "", " - 1", " + 1"))
        alike = [
            tensor
            for tensor in draft.parameters
            if tensor.role in ("input", "scratch") and tensor.contents.kind == kind and len(tensor.sizes) == len(sizes)
            if all(index != ":" or own == size for index, own, size in zip(indices, tensor.sizes, sizes, strict=True))
        ]
        tensor = draft.random.choice(alike) if alike and draft.chance(0.6) else None
        if tensor is None and kind == "int" and draft.chance(0.1):
            floats, bits = draft.pick(("f32", "i32"), ("f32", "u32"), ("f16", "i16"), ("bf16", "i16"), ("f64", "i64"))
            return Term(
                f"{draft.data(tuple(sizes), 'real', dtype=floats).name}{subscript(indices)}.view(pk.{bits})", kind
            )
        tensor = tensor or draft.data(tuple(sizes), kind)
        return replace(tensor.contents, code=tensor.name + subscript(indices))

    def gather(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        draft = self.draft
        tensor = draft.data((draft.pick(*draft.sizes), draft.pick(*draft.sizes)), kind)
        terms = (self.tile(axes, "int", depth), self.part(axes, "int", 0))
        indices = [f"{term.code} % ({size} + 2) - 1" for term, size in zip(terms, tensor.sizes, strict=True)]
        return replace(tensor.contents, code=f"pk.gather({tensor.name}, ({', '.join(indices)}))")

    def transpose(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        term = self.tile(axes[::-1], kind, depth)
        return replace(term, code=f"{term.code}.T")

    def unary(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        draft = self.draft
        if draft.chance(0.12):
            return self.gather(axes, kind, depth)
        sources: dict[Kind, tuple[Kind, ...]] = {
            "real": ("real", "real", "real", "exact", "int"),
            "exact": ("exact", "exact", "int", "bool"),
            "int": ("int", "int", "exact", "bool"),
            "bool": ("bool", "int", "exact"),
        }
        source = self.tile(axes, draft.random.choice(sources[kind]), depth)
        x, narrow, whole = source.code, draft.pick(*draft.floats), draft.pick(*INTEGER_NAMES)
        match source.kind, kind:
            case "int", "real":
                return Term(f"pk.uniform(shift, {x})", kind, 1.0)
            case "real", "real" if draft.chance(0.1):
                narrow = draft.pick(*SPACING)
                return Term(
                    f"{x}.to(pk.{narrow})", kind, 1.01 * source.bound, source.error + source.bound * SPACING[narrow]
                )
            case _, "real":
                bound = 1.5 * max(1.0, source.bound)
                return Term(draft.pick(*_SMOOTH).format(x), kind, bound, 1.5 * source.error + _FUNCTION_ERROR * bound)
            case "exact", "exact":
                code = draft.pick(
                    f"-{x}", f"abs({x})", f"pk.floor({x} * 0.25)", f"pk.ceil({x} * 0.5)", f"{x}.to(pk.{narrow})"
                )
                return (
                    Term(code, kind, 1.25 * source.bound)
                    if draft.chance(0.9)
                    else Term(f"{x} ** 2", kind, source.bound**2)
                )
            case _, "exact":
                return Term(f"({x} % 7).to(pk.{narrow}) - 3", kind, 3)
            case "int", "int":
                forms = (
                    "-{}",
                    "~{}",
                    "abs({})",
                    "{} >> 2",
                    "{} << 3",
                    "{} // 3",
                    "{} % -5",
                    "{} & 15",
                    "{} * 1103515245",
                )
                return Term(draft.pick(*forms, f"{{}}.to(pk.{whole})", f"{{}}.to(pk.{whole})").format(x), kind)
            case _, "int":
                return Term(f"({x} * {draft.pick(0.5, 1, 50)}).to(pk.{whole})", kind)
        return Term(f"~{x}" if source.kind == "bool" else draft.pick(f"{x}.to(pk.bool)", f"{x} > 0"), kind)

    def binary(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        draft = self.draft
        operands: Kind = draft.pick("exact", "int", "bool") if kind == "bool" else kind
        terms = [self.tile(axes, operands, depth), self.part(axes, operands, depth)]
        draft.random.shuffle(terms)
        x, y = terms
        if kind == "bool":
            symbols = ("&", "|", "^", "==") if operands == "bool" else ("<", "<=", ">", ">=", "==", "!=")
            return Term(f"{x.code} {draft.pick(*symbols)} {y.code}", kind)
        if draft.chance(0.2):
            code = f"pk.{draft.pick('minimum', 'maximum')}({x.code}, {y.code})"
            return Term(code, kind, max(x.bound, y.bound), max(x.error, y.error))
        if kind == "int":
            symbol = draft.pick("+", "-", "*", "//", "%", "&", "|", "^", "<<", ">>")
            return Term(f"{x.code} {symbol} {y.code}", kind)
        if draft.chance(0.6):
            return self.rounded(f"{x.code} {draft.pick('+', '-')} {y.code}", kind, x.bound + y.bound, x.error + y.error)
        if kind == "exact" and draft.chance(0.3):
            return Term(f"{x.code} {draft.pick('//', '%')} (abs({y.code}) + 1)", kind, max(x.bound, y.bound) + 1)
        return self.rounded(f"{x.code} * {y.code}", kind, x.bound * y.bound, _product_error(x, y))

    def select(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        condition, x, y = self.part(axes, "bool", depth), self.tile(axes, kind, depth), self.part(axes, kind, 0)
        return Term(
            f"pk.where({condition.code}, {x.code}, {y.code})", kind, max(x.bound, y.bound), max(x.error, y.error)
        )

    def branch(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        draft = self.draft
        name, condition, branches = draft.name("v"), self.tile((), "bool", min(depth, 1)), []
        for header, make in (
            (f"if {condition.code}", self.tile),
            ("else", self.tile if draft.chance(0.7) else self.scalar),
        ):
            with draft.block(header):
                branches.append(make(axes, kind, depth))
                draft.write(f"{name} = {branches[-1].code}")
        return Term(name, kind, max(branch.bound for branch in branches), max(branch.error for branch in branches))

    def scalar(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        return self.tile((), kind, 0)

    def bounds(self, size: str) -> str:
        """For a loop within `size`, which it may pass by up to 3."""
        draft = self.draft
        if draft.chance(0.6):
            return size
        if draft.chance(0.5):
            return draft.pick(f"1, {size}", f"{size} // 2", f"{size} + 3", f"-2, {size} - 1", f"{size} // 3, {size}")
        limits = draft.parameter(("few",), draft.pick("i32", "i64"), fill=between(0, draft.sizes[size] + 2))
        at = draft.pick("1", *(f"{index.index} % few" for index in draft.scalar_indices))
        return draft.pick(f"{limits.name}[{at}]", f"{limits.name}[0] // 2, {limits.name}[{at}]")

    def recurrence(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        draft = self.draft
        initial = self.tile(axes, kind, 0)
        first, second, iteration = draft.name("v"), draft.name("v"), draft.scalar_loop(draft.size(8), "t")
        iterations = draft.sizes[iteration.size] + 3
        draft.write(f"{first}, {second} = {initial.code}, {draft.pick('1', initial.code)}")
        steps = draft.pick(self.bounds(iteration.size), f"0, {iteration.size}, 3", f"{iteration.size} - 1, -1, -2")
        with draft.block(f"for {iteration.index} in range({steps})", iteration):
            step = self.part(axes, kind, depth)
            update = {"int": f"{second} * 3", "real": f"{second} * 0.5"}.get(kind, second)
            # The swap needs both carries updated at once.
            draft.write(f"{first}, {second} = {update} + {step.code}, {first}")
        iterations = 2 if kind == "real" else iterations
        return self.rounded(
            first, kind, initial.bound + 1 + iterations * step.bound, initial.error + iterations * step.error, 4
        )

    def feedback(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        """A loop whose carried variable goes through whatever moves data between threads."""
        draft, iteration = self.draft, self.draft.scalar_loop("few", "t")
        wrap = "({}) % 13 - 6" if kind == "exact" else "{}"
        carried = self.assign(Term(wrap.format(self.tile(axes, kind, 0).code), kind, 6))
        name = carried.code
        with draft.block(f"for {iteration.index} in range(few)", iteration):
            draft.variables.append((carried, axes))
            moved = [name, f"{name}.T" if axes == axes[::-1] else name]
            for at, axis in enumerate(axes):
                if axis.index == ":":
                    moved += [f"pk.cumsum({name}, axis={at})", f"pk.max({name}, axis={at}, keepdims=True)"]
            if kind == "exact" and len(axes) in (1, 2) and axes[-1].index == ":" and draft.count(axes[-1:]) <= 100:
                weights = draft.data((axes[-1].size,) * 2, kind)
                moved += [f"pk.dot({name}.to({weights.name}.dtype), {weights.name}[:, :])"] * 3
            step = self.tile(axes, kind, depth)
            draft.write(f"{name} = {wrap.format(f'{draft.pick(*moved)} + {step.code}')}")
        return carried

    def centred(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        at = self.draft.pick(*(at for at, axis in enumerate(axes) if axis.index == ":"))
        source, function = self.tile(axes, kind, depth), self.draft.pick("sum", "max", "min")
        count = 1 + (self.draft.count((axes[at],)) if function == "sum" else 1)
        code = f"{source.code} - pk.{function}({source.code}, axis={at}, keepdims=True)"
        return self.rounded(code, kind, count * source.bound, count * source.error, count)

    def causal(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        """An inner loop that the outer tile's edges bound, masked so that its size does not show."""
        draft, outer = self.draft, axes[0]
        if draft.work * draft.count(axes) > MOST_WORK:
            return self.load(axes, kind, depth)
        name, inner, is_before = draft.name("v"), draft.tile_loop(outer.size), draft.chance(0.5)
        bounds = f"{outer.index}.stop" if is_before else f"{outer.index}.start, {outer.size}"
        draft.write(f"{name} = 0.0")
        with draft.block(f"for {inner.index} in pk.tiles({bounds})"), draft.repeated(inner):
            source = self.tile((outer, inner), kind, depth)
            mask = f"{inner.positions} {'<=' if is_before else '>='} {outer.positions}[:, None]"
            draft.write(f"{name} += pk.sum(pk.where({mask}, {source.code}, 0), axis=1)")
        return Term(name, kind, (draft.count(axes) + 5) * source.bound)

    def reduction(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        draft = self.draft
        size, at, function = draft.size(), draft.random.randint(0, len(axes)), draft.pick("sum", "sum", "max", "min")
        count = draft.sizes[size] + 3 if function == "sum" else 1
        if draft.chance(0.5):
            is_argmax = kind == "int" and draft.chance(0.4)
            with draft.repeated(Dimension(size)):
                source = self.tile(
                    (*axes[:at], Dimension(size), *axes[at:]), draft.pick("exact", "int") if is_argmax else kind, depth
                )
            if is_argmax:
                return Term(f"pk.argmax({source.code}, axis={at})", kind)
            code = f"pk.{function}({source.code}, axis={draft.pick(at, at - len(axes) - 1)})"
            if function != "sum" and not draft.sizes[size]:
                code = f"pk.{function}imum({code}, 1)"
        else:
            # An integer sum may wrap, so the tile's and the total's must be of one width.
            dtype = f"pk.{draft.pick('i32', 'i64', 'u32') if kind == 'int' else 'f32'}"
            code, loop = draft.name("v"), draft.tile_loop(size)
            draft.write(f"{code} = {self.filled(axes, '1', dtype)}")
            with draft.block(f"for {loop.index} in pk.tiles({self.bounds(size)})"), draft.repeated(loop):
                source = self.tile((*axes[:at], loop, *axes[at:]), kind, depth)
                partial = f"pk.{function}({source.code}{f'.to({dtype})' * (kind == 'int')}, axis={at})"
                draft.write(
                    f"{code} += {partial}" if function == "sum" else f"{code} = pk.{function}imum({code}, {partial})"
                )
        return self.rounded(code, kind, count * source.bound + 1, count * source.error, count)

    def filled(self, axes: Dimensions, value: str, dtype: str) -> str:
        return f"pk.full({''.join(f'{axis.extent}, ' for axis in axes)}value={value}, dtype={dtype})"

    def scan(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        at = self.draft.pick(*(at for at, axis in enumerate(axes) if axis.index == ":"))
        source, count = self.tile(axes, kind, depth), self.draft.count((axes[at],))
        return self.rounded(
            f"pk.cumsum({source.code}, axis={at})", kind, count * source.bound, count * source.error, count
        )

    def dot(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        draft = self.draft
        size, split = draft.size(), 1 if len(axes) == 2 else draft.pick(0, 1)
        dtype = "i8" if kind == "int" else "f32" if kind == "real" else draft.pick(*draft.floats, "f16", "bf16")
        count = draft.sizes[size] + 3

        def operands(inner: Dimension) -> tuple[str, Term, Term]:
            with draft.repeated(inner):
                x, y = (
                    self.factor(over, kind, depth, dtype) for over in ((*axes[:split], inner), (inner, *axes[split:]))
                )
            return f"{x.code}, {y.code}", x, y

        if draft.chance(0.4):
            pair, x, y = operands(Dimension(size))
            code = f"pk.dot({pair})"
        else:
            code, loop = draft.name("v"), draft.tile_loop(size)
            draft.write(f"{code} = {self.filled(axes, draft.pick('0', '1'), 'pk.i32' if kind == 'int' else 'pk.f32')}")
            with draft.block(f"for {loop.index} in pk.tiles({self.bounds(size)})"):
                pair, x, y = operands(loop)
                draft.write(draft.pick(f"{code} = pk.dot({pair}, {code})", f"{code} += pk.dot({pair})"))
        return self.rounded(code, kind, count * x.bound * y.bound + 1, count * _product_error(x, y), count)

    def factor(self, axes: Dimensions, kind: Kind, depth: int, dtype: str) -> Term:
        draft = self.draft
        if draft.chance(0.5):
            # Straight from memory, which is the path that targets stage and pipeline.
            order = draft.pick(axes, axes[::-1])
            tensor = draft.data(tuple(axis.size for axis in order), kind, dtype=dtype)
            code = tensor.name + subscript([self.index(axis) for axis in order]) + ".T" * (order != axes)
            return replace(tensor.contents, code=code)
        term = self.tile(axes, kind, depth)
        if kind == "exact" and term.bound > 8:
            term = Term(f"({term.code} % 9 - 4)", kind, 4)
        return replace(term, code=f"{term.code}.to(pk.{dtype})")


def _product_error(x: Term, y: Term) -> float:
    return x.bound * y.error + y.bound * x.error + x.error * y.error
