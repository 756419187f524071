"""A program whose every axis has a size on the chip."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from portkit.compiler.planning.estimates import Estimate
from portkit.compiler.planning.shift_origins import Anchor
from portkit.ir import nodes as ir
from portkit.ir.formulas import names_in


@dataclass(frozen=True)
class Tiling:
    # Elements on chip along each axis: the tile of a loop, the padded size of a held axis, the chunk of a streamed one.
    sizes: Mapping[ir.Axis, int]
    streamed: frozenset[ir.Axis]
    warps: int
    stages: int
    prefetch: int = 0
    # The axis, if any, whose tiles start at the 16-byte boundary before a row.
    shifted: Mapping[ir.Axis, Anchor] = field(default_factory=dict)
    # How many blocks may form a cluster: to spread the warps over, or to share the operands of matmuls.
    cluster: int = 1
    # How many blocks must fit on a multiprocessor, if that is to bound their registers.
    resident: int | None = None
    store_stages: int = 0
    # Among how many blocks each of the grid's loops is yet to be split.
    split: int = 1
    can_split: bool = False
    read_once: frozenset[ir.Tensor] = frozenset()
    # The workspaces of tiles that are too long to stay on chip.
    spilled: frozenset[ir.Tensor] = frozenset()
    # What the cost model expects of the whole plan. It is infinite if the plan does not fit the chip.
    microseconds: float = field(default=0, compare=False)
    # One for each launch that the grid is to become.
    estimates: tuple[Estimate, ...] = field(default=(), compare=False)

    def shape(self, axes: Sequence[ir.Axis]) -> tuple[int, ...]:
        return tuple(self.sizes[axis] for axis in axes)

    def step(self, index: ir.LoopAxis | ir.Value) -> int:
        """How many positions a grid's or a loop's index covers at once."""
        return self.sizes[index] if isinstance(index, ir.LoopAxis) else 1

    def with_chunk(self, chunk: ir.LoopAxis, axis: ir.Axis) -> "Tiling":
        """With a new loop over a streamed axis."""
        shifted = {**self.shifted, chunk: self.shifted[axis]} if axis in self.shifted else self.shifted
        return replace(self, sizes={**self.sizes, chunk: self.sizes[axis]}, shifted=shifted)

    @property
    def named_sizes(self) -> dict[str, int]:
        axes = (axis for axis in self.sizes if isinstance(axis, ir.LoopAxis) or any(names_in(axis.size)))
        return {axis.name if isinstance(axis, ir.LoopAxis) else str(axis.size): self.sizes[axis] for axis in axes}

    def __str__(self) -> str:
        sizes = [f"{name} = {size}" for name, size in self.named_sizes.items()]
        return f"Tiles: {', '.join(sizes) or 'none'}. Warps: {self.warps}"


# What takes the place of one grid: grids with their tilings, and the scratch tensors that they need.
Replacement = tuple[Iterable[tuple[ir.Grid, Tiling]], Iterable[ir.Tensor]]


@dataclass(frozen=True)
class TiledProgram:
    program: ir.Program
    # One for each grid. A held axis is padded to its size there; the padding does not exist, as past a loop's end.
    tilings: tuple[Tiling, ...]

    def rewritten(self, rule: Callable[[ir.Grid, Tiling], Replacement | None]) -> "TiledProgram":
        """With each grid replaced as `rule` says, or kept for None."""
        pairs: list[tuple[ir.Grid, Tiling]] = []
        tensors = list(self.program.tensors)
        for pair in zip(self.program.grids, self.tilings, strict=True):
            grids, scratch = rule(*pair) or ([pair], [])
            pairs += grids
            tensors += scratch
        program = replace(self.program, grids=tuple(grid for grid, _ in pairs), tensors=tuple(tensors))
        return TiledProgram(program, tuple(tiling for _, tiling in pairs))
