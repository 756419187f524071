"""Turns a tiled grid into block IR in which every step ends before the next begins."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from portkit.compiler.block import nodes as b
from portkit.compiler.block.copies import can_copy_asynchronously, operand_buffer
from portkit.compiler.block.kernel import Kernel
from portkit.compiler.block.privatized_atomics import privatized
from portkit.compiler.symbolic.facts import Facts
from portkit.compiler.symbolic.scope import GridPlan
from portkit.ir import nodes as ir
from portkit.ir.layouts import REPLICATED, Digit, Layout, lane_trades, shared_lane_bit
from portkit.ir.variant import VECTOR_BYTES

_UNROLLED_STEPS, _MOST_UNROLLED_BYTES = 4, 96


def build_blocks(plan: GridPlan) -> Kernel:
    facts = Facts(plan)
    return Kernel(plan, facts, (b.Programs(tuple(_Builder(facts).body(plan.def_use.grid.body))),))


class _Builder:
    def __init__(self, facts: Facts) -> None:
        self.facts, self.def_use, self.layouts = facts, facts.def_use, facts.layouts
        self.operands: dict[ir.Value, b.Slot] = {}
        self.quoted = ""

    def body(self, body: tuple[ir.Statement, ...], carries: Sequence[ir.Carry] = ()) -> Iterator[b.Node]:
        own = {let.result for let in body if isinstance(let, ir.Let)} | {carry.inside for carry in carries}
        for statement in body:
            line = statement.location.text.strip().rstrip("\\? ") if statement.location else ""
            if line and line != self.quoted:
                self.quoted = line
                yield b.Comment(line)
            match statement:
                case ir.Let(value, expression):
                    yield from self.define(value, expression, own)
                    yield from self.distribute(value)
                case ir.Store():
                    yield from privatized(self.facts, statement) or [b.Store(statement)]
                    yield from self.old_values(statement)
                case ir.Loop():
                    yield from self.loop(statement)
                case ir.Branch():
                    yield from self.branch(statement)

    def define(self, value: ir.Value, expression: ir.Expression, own: set[ir.Value]) -> Iterator[b.Node]:
        is_wanted = bool(self.layouts.computed.get(value))
        match expression:
            case _ if any(value in (matmul, *one.products) for matmul, one in self.layouts.scaled_sums.items()):
                # These are worked out with their sum.
                pass
            case ir.Elementwise() if is_wanted and (matmul := self.layouts.matmul_of(value)):
                yield from self.multiply(matmul, self.layouts.scaled_sums[matmul].addend, own, value)
            case ir.Dot(accumulator=accumulator) if is_wanted:
                yield from self.multiply(value, accumulator, own)
            case ir.Reduce() if is_wanted:
                yield from self.reduce(value, expression)
            case ir.Scan() if is_wanted:
                yield from self.scan(value, expression)
            case ir.Take() if is_wanted and value in self.layouts.routes:
                yield b.Reroute(value)
            case ir.Take(source) if is_wanted:
                slot, strides = self.shared_tile(source, self.layouts.reduced[value], self.layouts.reduced[value])
                yield from (b.WriteSource(value, slot, strides), b.ReadTaken(value, slot, strides))
            case _:
                yield b.Compute(value)

    def multiply(
        self, value: ir.Value, start: ir.Value, own: set[ir.Value], scaled_sum: ir.Value | None = None
    ) -> Iterator[b.Node]:
        dot = self.def_use.dots[value]
        yield b.PrepareMma(value, start in own and self.def_use.use_counts[start] == 1, scaled_sum=scaled_sum)
        shared = None if value in self.layouts.left_in_registers else self.operand(dot.left)
        yield b.Mma(value, shared, self.operand(dot.right), self.layouts.matrices[value].is_asynchronous)

    def operand(self, side: ir.Value) -> b.Slot:
        return self.operands[self.def_use.untransposed(side)[0]]

    def distribute(self, value: ir.Value) -> Iterator[b.Node]:
        """Converts a value that has just been computed, and puts it in shared memory for matmuls."""
        for layout in self.layouts.converted.get(value, ()):
            change = self.layouts.computed[value][0], layout, value.dtype.bytes
            if lane_trades(*change) is not None or shared_lane_bit(*change) is not None:
                yield b.Shuffle(value, layout)
            else:
                yield from self.transpose(value, layout)
        if (staging := self.layouts.staged.get(value)) and not staging.is_optional:
            slot = self.operands[value] = b.Slot(operand_buffer(self.facts, value))
            if can_copy_asynchronously(self.facts, value):
                yield b.AsyncCopy(value, slot)
            else:
                yield from (b.PrepareOperand(value), b.WriteOperand(value, slot))

    def old_values(self, store: ir.Store) -> Iterator[b.Node]:
        layout = self.layouts.stored[store]
        if store.old and REPLICATED in layout.threads:
            exchange = self.exchange(store.old, layout, ())
            yield from (b.WriteOld(store, exchange), b.ReadOld(store, exchange))
        yield from self.distribute(store.old) if store.old else ()

    def transpose(self, value: ir.Value, layout: Layout) -> Iterator[b.Node]:
        slot, strides = self.shared_tile(value, self.layouts.computed[value][0], layout)
        yield from (b.WriteTile(value, slot, strides), b.ReadTile(value, layout, slot, strides))

    def shared_tile(self, value: ir.Value, written: Layout, layout: Layout) -> tuple[b.Slot, tuple[b.Stride, ...]]:
        shape, piece = self.facts.tiling.shape(value.axes), VECTOR_BYTES // value.dtype.bytes
        inner = next((digit.dim for digit in layout.registers + layout.lanes if digit.stride == 1), None) or 0
        # Rows are padded by one vector, which spreads a column over the banks.
        strides, elements = [b.Stride(inner, 1)], shape[inner] + (piece if shape[inner] % (4 * piece) == 0 else 0)
        for dim in reversed(range(len(shape))):
            if dim != inner:
                strides.append(b.Stride(dim, elements))
                # Lanes that each write a run of rows would meet in one bank again, so each run is padded too.
                run = written.run(dim)
                is_skewed = run > 1 and elements % piece == 0 and elements * run // piece % 2 == 0
                strides += [b.Stride(dim, piece, every=run)] * is_skewed
                elements = elements * shape[dim] + -(-shape[dim] // run) * piece * is_skewed
        return b.Slot(b.Buffer(f"{self.def_use.name_of(value)}_shared", value.dtype, elements)), tuple(strides)

    def reduce(self, value: ir.Value, reduction: ir.Reduce) -> Iterator[b.Node]:
        layout = self.layouts.reduced[value]
        yield b.ReduceInWarps(value)
        if across := tuple(digit for digit in layout.warps if digit.dim == reduction.dim):
            exchange = self.exchange(value, replace(layout.without_dim(reduction.dim), warps=layout.warps), across)
            yield from (b.WritePartials(value, exchange), b.JoinPartials(value, exchange))

    def scan(self, value: ir.Value, scan: ir.Scan) -> Iterator[b.Node]:
        totals = layout = self.layouts.reduced[value]
        yield b.StartScan(value)
        along = (digit for digit in layout.registers + layout.threads if digit.dim == scan.dim)
        for digit in sorted(along, key=lambda digit: digit.stride):
            exchange = self.exchange(value, totals, (digit,)) if digit in layout.warps else None
            if exchange:
                yield b.WritePartials(value, exchange)
            yield b.WidenScan(value, digit, exchange)
            totals = totals.without_digit(digit)

    def exchange(self, value: ir.Value, owners: Layout, across: tuple[Digit, ...]) -> b.Exchange:
        places = (*across, *(one for one in owners.threads + owners.registers if one not in (REPLICATED, *across)))
        name, count = f"{self.def_use.name_of(value)}_shared", math.prod(digit.count for digit in places)
        return b.Exchange(b.Slot(b.Buffer(name, value.dtype, count)), across, owners, places)

    def branch(self, branch: ir.Branch) -> Iterator[b.Node]:
        yield from (b.Declare((merge.result,)) for merge in branch.merges)
        if_true = (*self.body(branch.if_true), *(b.Assign(((one.result, one.if_true),)) for one in branch.merges))
        if_false = (*self.body(branch.if_false), *(b.Assign(((one.result, one.if_false),)) for one in branch.merges))
        yield b.If(branch.condition, if_true, if_false)
        for merge in branch.merges:
            yield from self.distribute(merge.result)

    def loop(self, loop: ir.Loop) -> Iterator[b.Node]:
        for carry in loop.carries:
            yield from (b.Declare((carry.inside, carry.result)), b.Assign(((carry.inside, carry.initial),)))
        body = [node for carry in loop.carries for node in self.distribute(carry.inside)]
        body += self.body(loop.body, loop.carries)
        if loop.carries:
            body.append(b.Assign(tuple((carry.inside, carry.updated) for carry in loop.carries)))
        yield b.Loop(loop, tuple(body), unroll=_UNROLLED_STEPS if self.is_worth_unrolling(loop) else 1)
        for carry in loop.carries:
            yield from self.distribute(carry.result)

    def is_worth_unrolling(self, loop: ir.Loop) -> bool:
        """A `range` of light elementwise steps would otherwise wait for memory once in each."""
        if not self.facts.can.needs_unroll_hints or self.def_use.dots or not isinstance(loop.index, ir.Value):
            return False
        lets = [statement for statement in loop.body if isinstance(statement, ir.Let)]
        loaded = sum(
            layout.size * let.result.dtype.bytes
            for let in lets
            if isinstance(let.expression, ir.Load)
            for layout in self.layouts.computed.get(let.result, ())
        )
        return (
            0 < loaded <= _MOST_UNROLLED_BYTES
            and all(isinstance(statement, ir.Let | ir.Store) for statement in loop.body)
            and not any(isinstance(let.expression, ir.Collective) for let in lets)
        )
