"""Loads the parts of a tile from where the tile came from, unless they are as easily had from its registers."""

from dataclasses import replace

from portkit.compiler.options import Options
from portkit.compiler.planning.routes import find_route
from portkit.ir import nodes as ir
from portkit.ir.ranges import formula_range, next_power_of_two
from portkit.ir.reindexing import Definitions, without_takes


def reindex_loads(program: ir.Program, options: Options) -> ir.Program:
    def keep(take: ir.Take, axes: tuple[ir.Axis, ...], definitions: Definitions) -> bool:
        """A load with a stride, or with two axes in one index, would not be a vector."""
        whole = (axis for axis in (*axes, *take.source.axes) if isinstance(axis, ir.WholeAxis))
        sizes: dict[ir.Axis, int] = dict.fromkeys(axes, 1)
        sizes |= {axis: next_power_of_two(formula_range(axis.size, options.variant).high) for axis in whole}
        hold = options.schedule.hold or options.profile.defaults.hold
        if not options.capabilities.lowers_to_threads or max(sizes.values()) > hold:
            return False
        route = find_route(take, axes, definitions, sizes, options.variant)
        source = definitions.get(take.source)
        while isinstance(source, ir.Rearrange):
            source = definitions.get(source.source)
        # A slice of what was kept in registers is no slice of memory.
        return route is not None and (not route.is_slice or isinstance(source, ir.Take))

    return replace(program, grids=tuple(without_takes(grid, keep) for grid in program.grids))
