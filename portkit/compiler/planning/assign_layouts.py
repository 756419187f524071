"""Decides, for every tile, the layouts that it is computed in and those that it is converted to.

Going forwards, matmuls, reductions and carried variables fix a layout, and loads suggest one. Going backwards, each
consumer asks its operands for the layout that it needs. A value that nothing fixes is computed in each layout asked of
it, so conversions happen only where two fixed layouts meet.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

from portkit.compiler.options import Options
from portkit.compiler.planning.matrix_plans import MatrixPlan, block_order, plan_matrix
from portkit.compiler.planning.operand_plans import Operands, Staging
from portkit.compiler.planning.routes import Route, find_route
from portkit.compiler.planning.tiling import Tiling
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.analysis.scaled_sums import ScaledSum
from portkit.ir.dtypes import f32
from portkit.ir.layouts import Digit, Layout, blocked, digits, shared_lane_bit
from portkit.ir.variant import VECTOR_BYTES
from portkit.profiles.capabilities import Capabilities

_LARGEST_INLINE_COST = 8
_WIDEST_MIXED_RUN = 8
_MOST_STACKED = 8
_SMALLEST_STAGED_TRANSPOSE = 16


@dataclass
class Layouts:
    # Where each value is computed, and the further layouts that the first of those is converted to.
    computed: dict[ir.Value, list[Layout]] = field(default_factory=dict)
    converted: dict[ir.Value, list[Layout]] = field(default_factory=dict)
    staged: dict[ir.Value, Staging] = field(default_factory=dict)
    matrices: dict[ir.Value, MatrixPlan] = field(default_factory=dict)
    # Of the matmuls that are scaled in parts.
    scaled_sums: dict[ir.Value, ScaledSum] = field(default_factory=dict)
    # Matmuls whose left operand stays in registers.
    left_in_registers: set[ir.Value] = field(default_factory=set)
    # The layout that a reduction or a store goes through its source in.
    reduced: dict[ir.Value, Layout] = field(default_factory=dict)
    # The takes that stay within warps. The others go through shared memory.
    routes: dict[ir.Value, Route] = field(default_factory=dict)
    # Those of the others that have a route all the same.
    far_routes: dict[ir.Value, Route] = field(default_factory=dict)
    stored: dict[ir.Store, Layout] = field(default_factory=dict)

    @property
    def uses_tensor_cores(self) -> bool:
        return any(plan.instruction for plan in self.matrices.values())

    def matmul_of(self, total: ir.Value) -> ir.Value | None:
        """The one that is scaled in parts and added up in `total`."""
        return next((matmul for matmul, scaled in self.scaled_sums.items() if scaled.total is total), None)


@dataclass(frozen=True)
class _Preference:
    layout: Layout
    fixed: bool = False


def assign_layouts(def_use: DefUse, tiling: Tiling, options: Options) -> Layouts:
    assigner = _Assigner(def_use, tiling, options)
    assigner.prefer(def_use.grid.body)
    assigner.demand_block(def_use.grid.body)
    return assigner.layouts


def stores_vectors(store: ir.Store, can: Capabilities) -> bool:
    return not store.atomic or (
        can.vector_atomics and store.atomic == "sum" and not store.old and store.tensor.dtype == f32
    )


def spanned_dims(value: ir.Value) -> list[int | None]:
    """Renames a consumer's layout to this operand's, which it may broadcast."""
    return [None if axis == ir.UNIT else dim for dim, axis in enumerate(value.axes)]


class _Assigner:
    def __init__(self, def_use: DefUse, tiling: Tiling, options: Options) -> None:
        self.def_use, self.tiling, self.variant, self.profile = def_use, tiling, options.variant, options.profile
        self.capabilities = options.capabilities
        self.layouts, self.operands = Layouts(), Operands(def_use, options)
        self.preferences: dict[ir.Value, _Preference | None] = {}
        self.demands: defaultdict[ir.Value, dict[tuple[Digit, ...], Layout]] = defaultdict(dict)
        # One run length for the grid gives tiles of one shape one layout, whatever their dtypes.
        widths = {access.tensor.dtype.bytes for access, axes in def_use.accesses() if self.is_vector(access, axes)}
        self.run = VECTOR_BYTES if widths == {1} else min(VECTOR_BYTES // min(widths, default=4), _WIDEST_MIXED_RUN)
        self.inline = self.find_inline()

    def find_inline(self) -> set[ir.Value]:
        """The tiles that get no registers of their own, and are written out where they are used."""
        inline: set[ir.Value] = set()
        costs: dict[ir.Value, int] = {}
        consumers = {operand: let for let in self.def_use.lets for operand in ir.operands(let.expression)}
        for value, expression in self.def_use.definitions.items():
            tiles = [operand for operand in ir.operands(expression) if operand.axes]
            if not value.axes or isinstance(expression, ir.Load | ir.Collective):
                continue
            if self.capabilities.small_tanh and value in self.def_use.soft_caps:
                continue
            is_view = isinstance(expression, ir.Rearrange | ir.Broadcast | ir.Repeat | ir.Positions)
            cost = sum(costs.get(tile, _LARGEST_INLINE_COST) for tile in tiles) + (not is_view)
            # In a loop it would be worked out again and again.
            cost += _LARGEST_INLINE_COST * bool(self.def_use.loops and self.def_use.is_division(value))
            if (tiles and cost <= _LARGEST_INLINE_COST and value.dtype == value.dtype.compute) or not tiles:
                costs[value] = cost
            is_widening = isinstance(expression, ir.Cast) and expression.source.dtype.compute == value.dtype
            consumer = consumers.get(value)
            is_temporary = (
                not value.name
                and self.def_use.use_counts[value] == 1
                and value.dtype == value.dtype.compute
                and consumer is not None
                and isinstance(consumer.expression, ir.Elementwise | ir.Cast)
                and consumer.result.axes == value.axes
                and not (self.tiling.shifted and self.waits_for_a_load(value, consumer))
            )
            if is_view or is_widening or is_temporary or value in costs:
                inline.add(value)
        return inline

    def waits_for_a_load(self, value: ir.Value, consumer: ir.Let) -> bool:
        """Whether it joins several loads, and another tile is loaded before its consumer.

        Edge branches stop the assembler from computing it sooner, so all the loads would be held at once.
        """
        order = list(self.def_use.definitions)
        loads = {one for one in order if isinstance(self.def_use.definitions[one], ir.Load)}
        between = order[order.index(value) + 1 : order.index(consumer.result)]
        return any(one.axes and one in loads for one in between) and len(self.def_use.sources(value) & loads) > 1

    def fastest(self, access: ir.Load | ir.Store) -> int | None:
        return self.def_use.contiguous_dim(access, self.variant.tensor(access.tensor).contiguous)

    def is_vector(self, access: ir.Load | ir.Store, axes: tuple[ir.Axis, ...]) -> bool:
        dim = self.fastest(access)
        if dim is None or self.tiling.sizes[axes[dim]] == 1:
            return False
        return self.variant.tensor(access.tensor).aligned or axes[dim] in self.tiling.shifted

    def blocked(self, axes: tuple[ir.Axis, ...], fastest: int | None = None, run: int = 1) -> Layout:
        shape = self.tiling.shape(axes)
        if fastest is None or shape[fastest] == 1:
            fastest = max((dim for dim, size in enumerate(shape) if size > 1), default=0)
        return blocked(shape, fastest, run, self.profile.lanes, self.tiling.warps)

    def coalesced(self, access: ir.Load | ir.Store, axes: tuple[ir.Axis, ...], run: int | None = None) -> Layout:
        return self.blocked(axes, self.fastest(access), (run or self.run) if self.is_vector(access, axes) else 1)

    def coalesces(self, layout: Layout, access: ir.Load | ir.Store, axes: tuple[ir.Axis, ...]) -> bool:
        """Whether accessing memory straight from `layout` beats a transpose through shared memory."""
        dim, shape = self.fastest(access), self.tiling.shape(axes)
        if dim is None or min(shape[dim], math.prod(shape) // shape[dim]) < _SMALLEST_STAGED_TRANSPOSE:
            return True
        return layout.run(dim) > 1 or layout.lanes[0] == Digit(dim, 1)

    def layout_of(self, *values: ir.Value) -> Layout:
        """The strongest preference among tiles of one shape."""
        best = self.strongest(values)
        return best.layout if best else self.like_vectors(values[0].axes)

    def like_vectors(self, axes: tuple[ir.Axis, ...]) -> Layout:
        """A take fixes its source's layout for all that follows, so an outer product should match the loads."""
        for access, own in self.def_use.accesses() if self.def_use.moves_elements else ():
            if own == axes and self.is_vector(access, own):
                return self.coalesced(access, own)
        return self.blocked(axes)

    def strongest(self, values: tuple[ir.Value, ...]) -> _Preference | None:
        found = [preference for value in values if (preference := self.preferences.get(value))]
        return max(found, key=lambda one: (one.fixed, _longest_run(one.layout)), default=None)

    def prefer(self, body: tuple[ir.Statement, ...]) -> None:
        for statement in body:
            match statement:
                case ir.Let(value, expression):
                    self.preferences[value] = self.preference(value, expression)
                case ir.Store(old=ir.Value() as old):
                    self.preferences[old] = _Preference(self.store_layout(statement), fixed=True)
                case ir.Loop(carries=carries):
                    for carry in carries:
                        self.preferences[carry.inside] = None
                    self.prefer(statement.body)
                    for carry in carries:
                        fixed = _Preference(self.layout_of(carry.updated, carry.initial), fixed=True)
                        self.preferences[carry.inside] = self.preferences[carry.result] = fixed
                    if carries:
                        self.prefer(statement.body)
                case ir.Branch():
                    self.prefer(statement.if_true + statement.if_false)
                    for merge in statement.merges:
                        layout = self.layout_of(merge.if_true, merge.if_false)
                        self.preferences[merge.result] = _Preference(layout, fixed=True)

    def preference(self, value: ir.Value, expression: ir.Expression) -> _Preference | None:
        if matmul := self.layouts.matmul_of(value):
            return self.preferences[matmul]
        match expression:
            case ir.Load():
                return _Preference(self.coalesced(expression, value.axes))
            case ir.Repeat(_, dim):
                return _Preference(self.blocked(value.axes, dim, self.run))
            case ir.Dot():
                plan = plan_matrix(expression, self.tiling, self.profile, self.operands.wishes(value))
                self.layouts.matrices[value] = plan
                if plan.is_scaled_in_parts:
                    self.scale_in_parts(value, self.operands.scaled_sums[value])
                return _Preference(plan.accumulator, fixed=True)
            case ir.Reduce() | ir.Scan():
                layout = self.layouts.reduced[value] = self.layout_of(expression.source)
                return _Preference(layout.renamed(spanned_dims(value)), fixed=True)
            case ir.Take():
                return self.preference_of_take(value, expression)
            case ir.Rearrange(source, order):
                dims = [order.index(dim) if dim in order else None for dim in range(len(source.axes))]
                inherited = self.preferences.get(source)
                return inherited and replace(inherited, layout=inherited.layout.renamed(dims))
        shape = self.tiling.shape(value.axes)
        alike = tuple(one for one in ir.operands(expression) if self.tiling.shape(one.axes) == shape)
        return self.strongest(alike) or self.preference_of_stack(shape, expression)

    def scale_in_parts(self, matmul: ir.Value, scaled: ScaledSum) -> None:
        self.layouts.scaled_sums[matmul] = scaled
        self.inline = self.inline.union(scaled.products) - {scaled.total}

    def preference_of_stack(self, shape: tuple[int, ...], expression: ir.Expression) -> _Preference | None:
        """Tiles that are stacked along a short new axis stay where they are, with that axis in registers."""
        is_choice = isinstance(expression, ir.Elementwise) and expression.operation == "where"
        for part in ir.operands(expression)[1:] if is_choice and self.def_use.moves_elements else ():
            if known := self.preferences.get(part):
                new = [dim for dim, size in enumerate(self.tiling.shape(part.axes)) if size != shape[dim]]
                if math.prod(shape[dim] for dim in new) <= _MOST_STACKED:
                    added = (digit for dim in new for digit in digits(dim, 1, shape[dim]))
                    return replace(known, layout=replace(known.layout, registers=(*added, *known.layout.registers)))
        return None

    def preference_of_take(self, value: ir.Value, take: ir.Take) -> _Preference | None:
        source = self.layouts.reduced[value] = self.layout_of(take.source)
        route = find_route(take, value.axes, self.def_use.definitions, self.tiling.sizes, self.variant)
        self.layouts.routes.pop(value, None)
        if route and (layout := route.layout_after(source)):
            self.layouts.routes[value] = route
            return _Preference(layout, fixed=True)
        if route:
            self.layouts.far_routes[value] = route
        shape = self.tiling.shape(value.axes)
        return self.strongest(tuple(one for one in ir.operands(take) if self.tiling.shape(one.axes) == shape))

    def demand(self, value: ir.Value, layout: Layout) -> None:
        if value.axes:
            projected = layout.renamed(spanned_dims(value))
            self.demands[value].setdefault(projected.threads, projected)

    def place(self, value: ir.Value, homes: list[Layout]) -> None:
        self.layouts.computed[value] = homes
        made = {home.threads for home in homes}
        self.layouts.converted[value] = [one for threads, one in self.demands[value].items() if threads not in made]

    def place_variable(self, variable: ir.Value, *sources: ir.Value) -> None:
        layout = self.layout_of(variable)
        if variable.axes:
            self.demand_staged(variable)
            self.place(variable, [layout])
        for source in sources:
            self.demand(source, layout)

    def demand_block(self, body: tuple[ir.Statement, ...]) -> None:
        for statement in reversed(body):
            match statement:
                case ir.Let(value, expression):
                    self.demand_operands(value, expression)
                case ir.Store():
                    layout = self.layouts.stored[statement] = self.store_layout(statement)
                    if statement.old and statement.old.axes:
                        self.demand_staged(statement.old)
                        self.place(statement.old, [layout])
                    for operand in ir.uses(statement):
                        self.demand(operand, layout)
                case ir.Loop():
                    for carry in statement.carries:
                        self.place_variable(carry.result, carry.updated)
                    self.demand_block(statement.body)
                    for carry in statement.carries:
                        self.place_variable(carry.inside, carry.initial)
                case ir.Branch():
                    for merge in statement.merges:
                        self.place_variable(merge.result, merge.if_true, merge.if_false)
                    self.demand_block(statement.if_true + statement.if_false)

    def store_layout(self, store: ir.Store) -> Layout:
        shape = self.tiling.shape(store.axes)
        # A scatter of one number, as in counting, has only its indices to go by.
        deciding = (store.value,) if store.value.axes or self.fastest(store) is not None else store.indices
        preference = self.strongest(tuple(one for one in deciding if self.tiling.shape(one.axes) == shape))
        if not preference or not self.coalesces(preference.layout, store, store.axes):
            return self.coalesced(store, store.axes)
        dim = self.fastest(store)
        if store.atomic and dim is not None and not self.def_use.dots:
            # The lanes of one atomic instruction should fill whole sectors.
            return self.coalesced(store, store.axes, 4 if stores_vectors(store, self.capabilities) else 1)
        if preference.fixed and dim is not None and self.is_vector(store, store.axes) and not store.atomic:
            return _lengthen_run(preference.layout, dim, store.tensor.dtype.bytes)
        if preference.fixed and dim is not None and preference.layout.run(dim) > 1 and not store.atomic:
            # Runs stored one element at a time would write every other one of each sector.
            return self.coalesced(store, store.axes)
        return preference.layout

    def demand_staged(self, value: ir.Value) -> None:
        """A load goes to shared memory without registers; anything else must be in them first."""
        if staging := self.layouts.staged.get(value):
            expression = self.def_use.definitions.get(value)
            for needed in expression.indices if isinstance(expression, ir.Load) else (value,):
                self.demand(needed, staging.layout)

    def demand_operands(self, value: ir.Value, expression: ir.Expression) -> None:
        if isinstance(expression, ir.Load):
            self.offer_buffers(value, expression)
        self.demand_staged(value)
        homes = list(self.demands[value].values()) if value.axes else [self.blocked(())]
        preference = self.preferences[value]
        if value.axes and value not in self.inline:
            transposes = isinstance(expression, ir.Load) and not all(
                self.coalesces(home, expression, value.axes) for home in homes
            )
            if homes and preference and (preference.fixed or transposes):
                homes = [preference.layout]
            self.place(value, homes)
        for home in homes:
            match expression:
                case ir.Dot():
                    self.demand_factors(value, expression)
                case ir.Reduce() | ir.Scan():
                    self.demand(expression.source, self.layouts.reduced[value])
                case ir.Take(source, _, indices):
                    self.demand(source, self.layouts.reduced[value])
                    for index in () if value in self.layouts.routes else indices:
                        self.demand(index, home)
                case ir.Rearrange(source, order):
                    self.demand(source, home.renamed(order))
                case ir.Repeat(source, dim, times):
                    self.demand(source, home.before_repeats(dim, times))
                case _:
                    for operand in ir.operands(expression):
                        self.demand(operand, home)

    def demand_factors(self, value: ir.Value, dot: ir.Dot) -> None:
        plan = self.layouts.matrices[value]
        self.demand(dot.accumulator, plan.accumulator)
        if isinstance(dot, ir.ScaledDot) and plan.left and plan.right:
            self.demand(dot.scales[0], plan.left)
            self.demand(dot.scales[1], plan.right)
        preference = self.preferences.get(dot.left)
        if plan.whole_left and (
            preference.layout.threads == plan.whole_left.threads
            or shared_lane_bit(preference.layout, plan.whole_left, dot.left.dtype.bytes) is not None
            if preference and preference.fixed
            else self.operands.is_best_in_registers(value, plan.whole_left)
        ):
            self.layouts.left_in_registers.add(value)
            self.demand(dot.left, plan.whole_left)
        else:
            self.stage(dot.left, 1, plan, plan.left)
        self.stage(dot.right, 0, plan, plan.right)

    def for_shared(self, value: ir.Value) -> Staging:
        """How a tile would go to shared memory if its readers did not mind."""
        expression = self.def_use.definitions.get(value)
        if isinstance(expression, ir.Load):
            layout = self.coalesced(expression, value.axes, VECTOR_BYTES // value.dtype.bytes)
        else:
            layout = self.layout_of(value)
        return Staging(layout, next((one.dim or 0 for one in layout.registers + layout.lanes if one.stride == 1), 1))

    def stage(self, operand: ir.Value, summed_dim: int, plan: MatrixPlan, read_in: Layout | None) -> None:
        root, flipped = self.def_use.untransposed(operand)
        preference = self.preferences.get(root)
        earlier = self.layouts.staged.get(root) or self.operands.arrange(
            root, self.for_shared(root), self.tiling, is_fixed=bool(preference and preference.fixed)
        )
        reads = [read_in.renamed((1, 0)) if flipped else read_in] if read_in else []
        if plan.instruction and plan.instruction.loads_blocks:
            shape = self.tiling.shape(root.axes)
            order = block_order(plan.instruction, shape, summed_dim ^ flipped, is_left=summed_dim == 1)
            assert earlier.order in ((), order), "separate_operands leaves a tile one role"
            earlier = replace(earlier, order=order)
        self.layouts.staged[root] = replace(
            earlier,
            summed=earlier.summed | {summed_dim ^ flipped},
            read_asynchronously=earlier.read_asynchronously or plan.reads_shared,
            reads=(*earlier.reads, *reads),
        )

    def offer_buffers(self, load: ir.Value, expression: ir.Load) -> None:
        """A load that the threads work on may come through a pipeline too, and be read from there."""
        is_whole = math.prod(self.tiling.shape(load.axes)) * load.dtype.bytes % VECTOR_BYTES == 0
        if (
            load in self.operands.worth_buffering
            and is_whole
            and self.demands[load]
            and self.is_vector(expression, load.axes)
        ):
            self.layouts.staged.setdefault(load, replace(self.for_shared(load), is_optional=True))


def _longest_run(layout: Layout) -> int:
    dim = layout.registers[0].dim if layout.registers else None
    return 1 if dim is None else layout.run(dim)


def _lengthen_run(layout: Layout, dim: int, item_bytes: int) -> Layout:
    """Trades lane digits for register digits until a thread holds 16 bytes in a row, if that takes only shuffles."""
    run = layout.run(dim)
    if run * item_bytes != 4 or run == 1:
        return layout
    low = [Digit(dim, run), Digit(dim, 2 * run)]
    high = [Digit(dim, 4 * run), Digit(dim, 8 * run)]
    if not (all(digit in layout.lanes for digit in low) and all(digit in layout.registers for digit in high)):
        return layout
    kept = run.bit_length() - 1
    others = tuple(digit for digit in layout.registers[kept:] if digit not in high)
    lanes = tuple(high[low.index(digit)] if digit in low else digit for digit in layout.lanes)
    return Layout((*layout.registers[:kept], *low, *others), lanes, layout.warps)
