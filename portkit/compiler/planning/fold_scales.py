"""Gives a matmul's e8m0 scales to a matrix instruction that takes them, as CDNA4's scaled MFMA does.

`acc + dot(a, b) * row_scales * column_scales` then needs no registers for the product, and no arithmetic on it.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from portkit.compiler.options import Options
from portkit.compiler.planning.tiling import TiledProgram, Tiling
from portkit.ir import nodes as ir
from portkit.ir.analysis.bounds import value_bounds
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.building import Writer, rewrite_grid
from portkit.ir.dead_values import without_dead_values
from portkit.ir.dtypes import u8
from portkit.profiles.model import Profile

# The bits of f32 numbers, as the language decodes an e8m0.
_NAN, _LEAST, _MANTISSA = 0x7FC00000, 0x400000, 23
_ONE = 127


def fold_scales(tiled: TiledProgram, options: Options) -> TiledProgram:
    pairs = zip(tiled.program.grids, tiled.tilings, strict=True)
    grids = tuple(with_scales_folded(grid, options, tiling) for grid, tiling in pairs)
    return replace(tiled, program=replace(tiled.program, grids=grids))


def with_scales_folded(grid: ir.Grid, options: Options, tiling: Tiling | None = None) -> ir.Grid:
    """With no tiling it takes every matmul to fit the instruction, which is how the tiles are then chosen."""
    if not options.capabilities.lowers_to_threads or not any(one.takes_scales for one in options.profile.instructions):
        return grid
    folder = _Folder(grid, lambda dot: _fits(dot, options.profile, tiling))
    folded = rewrite_grid(grid, folder.apply)
    return replace(folded, body=without_dead_values(folded.body)) if folder.has_folded else grid


def _fits(dot: ir.Dot, profile: Profile, tiling: Tiling | None) -> bool:
    m, k, n = tiling.shape((*dot.left.axes, dot.right.axes[1])) if tiling else (0, 0, 0)
    return any(x.takes_scales and m % x.m == n % x.n == k % x.k == 0 for x in profile.instructions_for(dot.left.dtype))


def _spanned(tile: ir.Value) -> list[int]:
    return [dim for dim, axis in enumerate(tile.axes) if axis != ir.UNIT]


class _Folder:
    def __init__(self, grid: ir.Grid, fits: Callable[[ir.Dot], bool]) -> None:
        self.def_use, self.fits, self.bounds, self.has_folded = DefUse(grid), fits, value_bounds([grid]), False

    def apply(self, let: ir.Let | ir.Store, writer: Writer) -> bool:
        if not isinstance(let, ir.Let):
            return False
        terms = self.operands(let.result, "add")
        for accumulator, term in (terms, terms[::-1]) if terms else ():
            factors = list(self.factors(term))
            product = next((one for one in factors if one in self.def_use.dots), None)
            if product and self.is_foldable(product, writer) and accumulator.axes == product.axes:
                factors.remove(product)
                if scales := self.by_side(factors, writer):
                    dot = self.def_use.dots[product]
                    writer.statements.append(
                        replace(let, expression=ir.ScaledDot(dot.left, dot.right, accumulator, scales=scales))
                    )
                    self.has_folded = True
                    return True
        return False

    def is_foldable(self, product: ir.Value, writer: Writer) -> bool:
        dot = self.def_use.dots[product]
        is_alone = self.def_use.use_counts[product] == 1 and ir.Let(product, dot) in writer.statements
        return is_alone and self.def_use.is_zero(dot.accumulator) and self.fits(dot)

    def operands(self, value: ir.Value, operation: str) -> tuple[ir.Value, ...]:
        one = self.def_use.definitions.get(value)
        return one.operands if isinstance(one, ir.Elementwise) and one.operation == operation else ()

    def factors(self, value: ir.Value) -> Iterator[ir.Value]:
        parts = self.operands(value, "mul") if self.def_use.use_counts[value] == 1 else ()
        yield from (factor for part in parts for factor in self.factors(part)) if parts else (value,)

    def by_side(self, scales: list[ir.Value], writer: Writer) -> tuple[ir.Value, ...]:
        """The codes of the rows' and the columns' scales, or nothing. A scalar goes where there is room."""
        sides: dict[int, ir.Value] = {}
        for scale in sorted(scales, key=lambda one: set(one.axes) <= {ir.UNIT}):
            spanned, code = _spanned(scale), self.code_of(scale)
            free = [dim for dim in spanned or (0, 1) if dim not in sides]
            if len(spanned) > 1 or not free or not code:
                return ()
            sides[free[0]] = code

        def along(dim: int, code: ir.Value) -> ir.Value:
            order = [next(iter(_spanned(code)), None), None][:: -1 if dim else 1]
            axes = [ir.UNIT if source is None else code.axes[source] for source in order]
            return writer.let(ir.Rearrange(code, tuple(order)), u8, axes) if code.axes else code

        return tuple(along(dim, sides[dim]) if dim in sides else writer.host(_ONE, u8) for dim in (0, 1) if sides)

    def code_of(self, scale: ir.Value) -> ir.Value | None:
        """If it is a decoded e8m0. A scale from beyond its tensor is 0, which no code stands for."""
        scale = self.def_use.behind_views(scale)
        if choice := self.operands(scale, "where"):
            return self.code_of(choice[1]) if self.always_holds(choice[0]) else None
        bits = self.def_use.definitions.get(scale)
        if not isinstance(bits, ir.Bitcast) or not (choice := self.operands(bits.source, "where")):
            return None
        code = self.beside(self.beside(choice[2], "maximum", _LEAST), "shl", _MANTISSA)
        cast = self.def_use.definitions.get(code) if code else None
        has_nan = self.def_use.definitions.get(choice[1]) == ir.Host(_NAN) and self.beside(choice[0], "eq", 255) is code
        return cast.source if has_nan and isinstance(cast, ir.Cast) and cast.source.dtype == u8 else None

    def beside(self, value: ir.Value | None, operation: str, number: int) -> ir.Value | None:
        """The `x`, if the value is `operation(x, number)`."""
        pair = self.operands(value, operation) if value else ()
        return pair[0] if pair and self.def_use.definitions.get(pair[1]) == ir.Host(number) else None

    def always_holds(self, mask: ir.Value) -> bool:
        def_use, mask = self.def_use, self.def_use.behind_views(mask)
        if parts := self.operands(mask, "and"):
            return all(map(self.always_holds, parts))
        if index := self.beside(mask, "ge", 0):
            loop = def_use.loops.get(index := def_use.behind_views(index))
            return self.bounds[loop.start if loop and loop.step > 0 else index].low >= 0
        if not (pair := self.operands(mask, "lt")) or not isinstance(size := def_use.definitions.get(pair[1]), ir.Host):
            return False
        index = def_use.behind_views(pair[0])
        return size.formula in def_use.ceilings(
            index.axes[0] if isinstance(def_use.definitions.get(index), ir.Positions) else index
        )
