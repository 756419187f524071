"""Random expressions that move elements within a tile, end loops early, or use the rarer functions."""

from collections.abc import Callable
from dataclasses import replace

from portkit.testing.drafts import EPSILON, Dimension, Dimensions, Kind, Term, subscript
from portkit.testing.terms import Rule, Terms

PRELUDE = """\
LEVELS = (3, -1, 4, 1, -4)
RAMP = tuple(range(-4, 5)) * 3


@pk.inline
def affine(first, then):
    return first[0] * then[0], first[1] * then[0] + then[1]


@pk.inline
def latest(first, then):
    return first if then == 0 else then


"""
_SMOOTH = ("pk.log1p(abs({}))", "pk.expm1(-abs({}))", "pk.atan2({}, 1.5) / 2")


def _along(axes: Dimensions, at: int, index: str) -> str:
    return subscript([index if dim == at else ":" for dim in range(len(axes))])


def _either(code: str, x: Term, y: Term) -> Term:
    return Term(code, x.kind, max(x.bound, y.bound), max(x.error, y.error))


class Movements(Terms):
    def further_rules(self, axes: Dimensions, kind: Kind) -> list[Rule]:
        rules: list[Rule] = [self.filled_load, self.function, *[self.dropped] * (len(axes) < 3)]
        if any(axis.index == ":" for axis in axes):
            rules += [self.picked, self.picked, self.assigned, self.reshaped, self.reshaped]
            rules += [self.ordered, self.ordered, self.combined, self.combined] * (kind != "bool")
        if kind in ("exact", "int"):
            rules += [self.ended_early] + [self.backwards] * (len(axes) < 3) + [self.batched_dot] * 4 * (len(axes) == 3)
        return rules

    def whole(self, axes: Dimensions) -> int:
        return self.draft.pick(*(at for at, axis in enumerate(axes) if axis.index == ":"))

    def over_another(self, axes: Dimensions, at: int, kind: Kind, depth: int) -> tuple[Term, str]:
        """With a whole axis of any size in place of `axes[at]`, or if that is past the end, as one more."""
        other = Dimension(self.draft.size())
        with self.draft.repeated(other):
            return self.tile((*axes[:at], other, *axes[at + 1 :]), kind, depth), other.size

    def picked(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        draft, at = self.draft, self.whole(axes)
        (source, other), size = self.over_another(axes, at, kind, depth), axes[at].size
        if draft.chance(0.3):
            index = f"{self.tile(axes, 'int', depth).code} % ({other} + 2) - 1"
            return replace(source, code=f"pk.take_along_axis({source.code}, {index}, axis={at})")
        index = draft.pick(
            f":{size}", f"1 : {size} + 1", f"{size} : 2 * {size}", f"1 : 2 * {size} : 2", f"pk.arange({size}) ^ 5",
            f"pk.arange({size}) // 2", f"pk.arange({size}) + shift",
        )  # fmt: skip
        return replace(
            source, code=source.code + _along(axes, at, "::-1") * draft.chance(0.2) + _along(axes, at, index)
        )

    def dropped(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        draft, at = self.draft, len(axes)
        source_kind: Kind = draft.pick("exact", "int") if kind == "int" else kind
        source, size = self.over_another(axes, at, source_kind, depth)
        x, count = source.code, max(draft.sizes[size], 1)
        if source_kind != kind or (kind == "int" and draft.chance(0.3)):
            return Term(f"pk.argmin({x}, axis=-1)", kind)
        if draft.chance(0.4):
            index = draft.pick("shift", f"{size} // 2", *(index.index for index in draft.scalar_indices))
            return replace(source, code=f"{x}[..., {index}]")
        if kind == "real" and draft.sizes[size]:
            code = f"pk.{draft.pick('mean', 'logsumexp')}({x}, axis=-1)"
            return self.rounded(code, kind, source.bound + 8, source.error, count + 64)
        codes = {
            "bool": (f"pk.any({x}, axis=-1)", f"{x}.all(axis=-1)"),
            "int": (f"pk.prod({x} | 1, axis=-1)", f"pk.reduce(affine, ({x} | 1, {x}), axis=-1)[1]"),
            "exact": (f"pk.reduce(latest, {x}, axis=-1)",),
        }
        return replace(source, code=draft.pick(*codes.get(kind, (f"pk.reduce(pk.minimum, {x}, axis=-1)",))))

    def assigned(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        draft, at = self.draft, self.whole(axes)
        source, size = self.tile(axes, kind, depth), axes[at].size
        name = self.assign(
            replace(source, code=f"{source.code} * 1" if kind in ("real", "exact") else source.code)
        ).code
        if draft.chance(0.5):
            part = self.tile((*axes[:at], *axes[at + 1 :]), kind, depth)
            draft.write(f"{name}{_along(axes, at, draft.pick('shift', f'{size} // 2'))} = {part.code}")
        else:
            part = self.tile(axes, kind, 0)
            target, origin = draft.pick(("1:", f": {size} - 1"), ("1::2", f": {size} // 2"), (f": {size} // 2", "1::2"))
            if not draft.sizes[size]:
                target = origin = ":"
            draft.write(f"{name}{_along(axes, at, target)} = {part.code}{_along(axes, at, origin)}")
        either = _either(name, source, part)
        return replace(either, error=either.error + EPSILON * either.bound * (kind == "real"))

    def reshaped(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        draft, at = self.draft, self.whole(axes)
        x, y, size = self.tile(axes, kind, depth), self.tile(axes, kind, 0), axes[at].size

        def shape(*sizes: str) -> str:
            return ", ".join([*(axis.extent for axis in axes[:at]), *sizes, *(axis.extent for axis in axes[at + 1 :])])

        joined = f"pk.concatenate(({x.code}, {y.code}), axis={at})"
        woven = f"pk.stack(({x.code}, {y.code}), axis={at + 1})"
        swap = ", ".join(map(str, [*range(at), at + 1, at, *range(at + 2, len(axes) + 1)]))
        code = draft.pick(
            joined + _along(axes, at, f"{size} // 2 : {size} // 2 + {size}"),
            f"{joined}.reshape({shape(size, '2')}){subscript([':'] * (at + 1) + ['1'])}",
            f"{woven}.reshape({shape('-1')}){_along(axes, at, f'{size}:')}",
            f"{woven}.reshape({shape('2', size)}).transpose({swap}){subscript([':'] * (at + 1) + ['0'])}",
        )
        return _either(code, x, y)

    def ordered(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        draft, at = self.draft, self.whole(axes)
        gives_positions = kind == "int" and draft.chance(0.6)
        keys: Kind = draft.pick("exact", "int") if gives_positions else kind
        if draft.chance(0.5):
            source, size = self.over_another(axes, at, keys, depth)
            code = f"pk.topk({source.code}, min({size}, {draft.pick('1', '4', '20', axes[at].size)}), axis={at})"
            code += f"[{int(gives_positions)}]{_along(axes, at, f':{axes[at].size}')}"
        else:
            source = self.tile(axes, keys, depth)
            code = f"pk.{'arg' * gives_positions}sort({source.code}, axis={at}, descending={draft.chance(0.5)})"
        return Term(code, kind) if gives_positions else replace(source, code=code)

    def combined(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        draft, source = self.draft, self.tile(axes, kind, depth)
        options = f"axis={self.whole(axes)}, reverse={draft.chance(0.5)}"
        if kind == "int":
            # Parts of two widths would wrap at different places, and so not be associative.
            pair = f"({self.part(axes, kind, 0).code}.to(pk.i32) | 1, {source.code}.to(pk.i32))"
            return Term(f"pk.scan(affine, {pair}, {options})[1]", kind)
        function = draft.pick("pk.maximum", "latest" if kind == "exact" else "pk.minimum")
        return replace(source, code=f"pk.scan({function}, {source.code}, {options})")

    def filled_load(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        draft, fill = self.draft, self.part(axes, kind, 0)
        tensor = draft.data(tuple(axis.size for axis in axes), kind)
        indices = "".join(
            f"{axis.positions} + shift, " if axis.index == ":" else f"{self.index(axis)}, " for axis in axes
        )
        return _either(f"pk.load({tensor.name}, ({indices}), other={fill.code})", tensor.contents, fill)

    def function(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        draft = self.draft
        source = self.tile(axes, "exact" if kind == "bool" else kind, depth)
        x = source.code
        if kind == "real":
            bound = 1.5 * max(1.0, source.bound)
            return Term(draft.pick(*_SMOOTH).format(x), kind, bound, source.error + 32 * EPSILON * bound)
        codes = {
            "bool": (f"pk.isnan(pk.sqrt({x}))", f"pk.isinf(1 / pk.maximum({x}, 0))"),
            "int": (f"pk.sign({x})", f"{x}.to(pk.i4)", f"{x}.to(pk.u4)", f"LEVELS[{x} % 7 - 1]", f"RAMP[{x} % 29]"),
            "exact": (
                f"pk.sign({x})",
                f"pk.round({x} * 0.5)",
                f"({x} * 0.25).to(pk.e2m1) * 2",
                f"({x} % 5 + 1).to(pk.e8m0)",
            ),
        }
        return Term(draft.pick(*codes[kind]), kind, max(source.bound, 12))

    def accumulated(self, axes: Dimensions, kind: Kind, write_loop: Callable[[Callable[[str], None]], None]) -> Term:
        """The order of the steps shows in the result."""
        name = self.assign(Term(self.filled(axes, "1", "pk.i32" if kind == "int" else "pk.f32"), kind)).code
        write_loop(lambda step: self.draft.write(f"{name} = ({name} * 2 + {step}) % 13"))
        return Term(name, kind, 13)

    def ended_early(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        draft, turn = self.draft, self.draft.scalar_loop("few", "t")

        def write_loop(add: Callable[[str], None]) -> None:
            is_while = draft.chance(0.5)
            draft.write(f"{turn.index} = min(few, 0) - 1")
            with draft.block(f"while {turn.index} < few - 1" if is_while else f"for {turn.index} in range(few)", turn):
                draft.write(f"{turn.index} += 1" if is_while else "pass")
                add(self.tile(axes, kind, depth).code)
                with draft.block(f"if {self.tile((), 'bool', 1).code}"):
                    draft.write(draft.pick("break", "break", "continue"))
                add(turn.index)

        return self.accumulated(axes, kind, write_loop)

    def backwards(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        """The last tile that is taken holds the loop's first position."""
        draft = self.draft
        loop, name = draft.tile_loop(draft.size()), draft.name("v")
        draft.write(f"{name} = {self.filled(axes, '1', 'pk.i64' if kind == 'int' else 'pk.f32')}")
        with draft.block(f"for {loop.index} in reversed(pk.tiles({self.bounds(loop.size)}))"), draft.repeated(loop):
            source = self.tile((*axes, loop), kind, depth)
            draft.write(f"{name} = pk.sum(pk.where({loop.positions} == {loop.index}.start, {source.code}, 0), axis=-1)")
        return Term(name, kind, source.bound + 1)

    def batched_dot(self, axes: Dimensions, kind: Kind, depth: int) -> Term:
        draft, inner = self.draft, Dimension(self.draft.size())
        dtype = "i8" if kind == "int" else draft.pick("f32", "f16", "bf16")
        with draft.repeated(inner):
            x = self.factor((axes[0], axes[1], inner), kind, depth, dtype)
            y = self.factor((axes[0], inner, axes[2])[draft.pick(0, 0, 1) :], kind, depth, dtype)
        return Term(f"{x.code} @ {y.code}", kind, draft.count((inner,)) * x.bound * y.bound)
