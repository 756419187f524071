"""Operands in shared memory, and which of them cp.async or a fetch through registers can bring there."""

import math
from collections.abc import Collection
from dataclasses import replace

from portkit.compiler.block import nodes as b
from portkit.compiler.planning.operand_plans import FIXED_SWIZZLE_FEATURES
from portkit.compiler.symbolic.cursors import Cursor
from portkit.compiler.symbolic.elements import read
from portkit.compiler.symbolic.facts import Facts
from portkit.compiler.symbolic.shared_layouts import TILE_ALIGNMENT, SharedLayout
from portkit.compiler.symbolic.swizzles import choose_swizzle
from portkit.compiler.symbolic.vectors import vectors
from portkit.ir import nodes as ir
from portkit.ir.dtypes import u32
from portkit.ir.layouts import Layout
from portkit.ir.variant import VECTOR_BYTES


def operand_name(facts: Facts, value: ir.Value) -> str:
    return value.name or facts.def_use.name_of(value).removesuffix("_tile")


def operand_buffer(facts: Facts, value: ir.Value, pipeline: b.Pipeline | None = None) -> b.Buffer:
    staging = facts.layouts.staged[value]
    layout = SharedLayout(value.dtype, facts.tiling.shape(value.axes), staging.inner, order=staging.order)
    if staging.reads and not (facts.profile.features & FIXED_SWIZZLE_FEATURES or staging.read_asynchronously):
        written = staging.layout.running_along(staging.inner)
        layout = replace(layout, swizzle=choose_swizzle(layout, written, staging.reads, facts.profile.wide_read_lanes))
    return b.Buffer(
        f"{operand_name(facts, value)}_{'stages' if pipeline and pipeline.stages > 1 else 'shared'}",
        value.dtype,
        math.prod(layout.shape),
        pipeline=pipeline,
        layout=layout,
        alignment=TILE_ALIGNMENT if "tensor_copy" in facts.profile.features else VECTOR_BYTES,
        is_permanent=pipeline is not None and pipeline.kind is b.CopyKind.TMA,
        is_read_asynchronously=staging.read_asynchronously,
    )


def can_copy_asynchronously(facts: Facts, value: ir.Value) -> bool:
    return "async_copy" in facts.profile.features and _goes_as_vectors(facts, value)


def can_load_directly(facts: Facts, value: ir.Value) -> bool:
    """Whole waves must fill the tile, and each lane must be able to find any of its elements."""
    if "direct_loads" not in facts.profile.features or not places_own_waits(facts) or len(value.axes) != 2:
        return False
    size = math.prod(facts.tiling.shape(value.axes)) * value.dtype.bytes
    held = (x for x in facts.def_use.sources(value) - {value} if x.axes and x in facts.layouts.computed)
    return size % (facts.profile.lanes * VECTOR_BYTES) == 0 and not any(held) and _goes_as_vectors(facts, value)


def _goes_as_vectors(facts: Facts, value: ir.Value) -> bool:
    load = facts.def_use.definitions.get(value)
    if not isinstance(load, ir.Load) or not is_repeatable(facts, load):
        return False
    staging = facts.layouts.staged[value]
    split = vectors(facts, load, value.axes, staging.layout)
    return split.whole and split.width * value.dtype.bytes == VECTOR_BYTES and staging.layout.run(staging.inner) > 1


def is_repeatable(facts: Facts, expression: ir.Expression) -> bool:
    """Whether it gives the same at another time, and needs no other thread."""
    if isinstance(expression, ir.Load):
        return expression.tensor not in facts.def_use.written
    return not isinstance(expression, ir.Collective)


def can_run_ahead(facts: Facts, loop: ir.Loop, value: ir.Value) -> bool:
    """Whether all that a value of the loop's needs can be worked out before its iteration."""
    sources, nested = facts.def_use.sources(value) - {value}, (loop, *ir.walk(loop.body))
    changing = {variable for one in nested for variable in ir.variables(one)}
    lets = (let for let in loop.body if isinstance(let, ir.Let) and let.result in sources)
    return not sources & changing and all(
        let.result not in facts.layouts.staged and is_repeatable(facts, let.expression) for let in lets
    )


def one_thread_can_compute(facts: Facts, values: Collection[ir.Value]) -> bool:
    def_use, layouts = facts.def_use, facts.layouts
    needed = {source for value in values for source in def_use.sources(value)}
    return all(
        (expression := def_use.definitions.get(value)) is not None
        and value not in layouts.computed
        and value not in layouts.staged
        and is_repeatable(facts, expression)
        for value in needed - {*def_use.grid.indices, *def_use.loops}
    )


def one_thread_can_index(facts: Facts, load: ir.Load) -> bool:
    """Whether it can find where any one element is. It needs no whole tile for that, only the scalars."""
    definitions, sources = facts.def_use.definitions, facts.def_use.sources(*load.indices)
    return one_thread_can_compute(facts, [value for value in sources if not value.axes]) and all(
        value in definitions and is_repeatable(facts, definitions[value]) for value in sources if value.axes
    )


def down_to_loads(loop: ir.Loop, operand: ir.Value) -> list[ir.Value]:
    """The loop's values that an operand is worked out from, itself included, as far back as the loads of tiles."""
    wanted, found = {operand}, []
    for let in reversed(loop.body):
        if isinstance(let, ir.Let) and let.result in wanted:
            found.append(let.result)
            if not (isinstance(let.expression, ir.Load) and let.result.axes):
                wanted.update(ir.operands(let.expression))
    return found[::-1]


def loads_to_fetch(facts: Facts, loop: ir.Loop, operand: ir.Value) -> list[tuple[ir.Value, Layout]]:
    """Those that bring an operand through registers, where it can be transposed or worked out on the way."""
    values = {value: facts.def_use.definitions[value] for value in down_to_loads(loop, operand)}
    loads = {value: load for value, load in values.items() if isinstance(load, ir.Load) and value.axes}
    if not all(is_repeatable(facts, expression) for expression in values.values()):
        return []
    return [
        (value, layout)
        for value in loads
        for layout in ([facts.layouts.staged[value].layout] if value is operand else facts.layouts.computed[value])
    ]


def new_fetch(facts: Facts, value: ir.Value, layout: Layout) -> b.Fetch:
    load = facts.def_use.load_of(value)
    width, item = vectors(facts, load, value.axes, layout).width, value.dtype.bytes
    # Narrow elements that come as vectors wait as whole words: taking them apart would wait for them to arrive.
    dtype = u32 if item < u32.bytes <= width * item else value.dtype
    name, count = f"{facts.def_use.name_of(value)}_next", layout.size * item // dtype.bytes
    from_corner = places_own_waits(facts) and width > 1 and _has_corner(facts, load, layout)
    slot = b.Slot(b.Buffer(name, dtype, count, b.Space.REGISTERS))
    return b.Fetch(value, layout, slot, width if from_corner else None)


def places_own_waits(facts: Facts) -> bool:
    """Whether portkit, and not the chip's compiler, says where loads are waited for."""
    return "wait_counters" in facts.profile.features and facts.layouts.uses_tensor_cores


def _has_corner(facts: Facts, load: ir.Load, layout: Layout) -> bool:
    """Whether every element in the tensor is less than 4 GiB past the tile's first, and none is before it."""
    known, tiles = facts.variant.tensor(load.tensor), [index for index in load.indices if index.axes]
    is_near = known.small and known.forward and load.tensor.dtype.bytes <= 2
    return is_near and all(
        facts.def_use.as_slice(index)
        and index not in facts.layouts.computed
        and read(facts, index, Cursor(layout.threads, {})).range.low >= 0
        for index in tiles
    )
