"""Writes each step of a backward as one grid."""

import itertools
from collections.abc import Collection, Sequence

from portkit.differentiation import roles, terms
from portkit.differentiation.grouping import Grid, Step, whole_indices
from portkit.differentiation.listing import Block
from portkit.differentiation.tensors import Recurrence, Scattered, Stepped
from portkit.differentiation.terms import Tensor, Term
from portkit.differentiation.tiles import Loop, Loops, TileWriter, axes_of


class GridWriter(TileWriter):
    def lines(self, step: Step, needed: Collection[Tensor]) -> list[str]:
        if isinstance(step, Grid):
            self.dense(step, needed)
        elif isinstance(step, Scattered):
            self.scatter(step)
        else:
            self.recurrence(step, needed)
        return self.listing.printed(self.root)

    def open_grid(
        self, parallel: Sequence[Term], bodies: Sequence[Term], is_flat: bool, scalars: Collection[Term] = ()
    ) -> dict[Term, Loop]:
        """A tile has two axes: two of the grid's if `is_flat`, and otherwise one beside the whole ones."""
        free = [one for one in parallel if one not in scalars and not self.is_scalar(one, *bodies)]
        tiled = free[-2 if is_flat or any(map(terms.has_dot, bodies)) else -1 :]
        loops = {one: Loop(self.index_name(one), one in tiled, self.root) for one in parallel}
        sizes = [self.size(one) if one in tiled else f"pk.each({self.size(one)})" for one in parallel]
        targets = ", ".join(loop.name for loop in loops.values())
        self.root.header = f"for {targets or '_'} in pk.grid({', '.join(sizes) or 'pk.each(1)'})"
        return loops

    def store(self, block: Block, tensor: Tensor, indices: Sequence[Term], loops: Loops, value: str) -> None:
        items = self.subscript(tensor, indices, indices, loops)
        block.lines.append(f"{self.names.tensor(tensor)}[{', '.join(items or ['()'])}] = {value}")

    def dense(self, grid: Grid, needed: Collection[Tensor]) -> None:
        runs, bodies = grid.runs, grid.bodies
        sweeps = [sweep for body in bodies for sweep in terms.outer_sweeps(body)]
        is_flat = len(grid.parallel) == len(grid.widest) and all(map(self.is_stepwise, sweeps))
        if runs:
            parallel = [runs.run if one is runs.along else one for one in grid.parallel]
            loops = self.open_grid(parallel, bodies, False, parallel[: parallel.index(runs.run) + 1])
            length, run = self.tile(runs.length, (), loops), loops[runs.run].name
            bounds = f"{run} * {length}, min(({run} + 1) * {length}, {self.size(runs.along)})"
            loops[runs.along] = self.open_loop(runs.along, True, self.root, loops, bounds)
        else:
            loops = self.open_grid(grid.parallel, bodies, is_flat)
        block = loops[runs.along].block if runs else self.root
        stored = [tensor for tensor in grid.tensors if tensor in needed]
        inner = set(terms.parts_of(*(argument for sweep in sweeps for argument in sweep.arguments)))
        looped = {
            (sweep, tuple(one for one in axes_of(tensor.indices, loops) if one in sweep.free)): None
            for tensor in stored
            for sweep in terms.outer_sweeps(tensor.body)
            if sweep not in inner and self.needs_loop(sweep, loops)
        }
        self.write_loops(list(looped), loops)
        for tensor in stored:
            self.store(block, tensor, tensor.indices, loops, self.aligned(tensor.body, tensor.indices, loops))
        if runs:
            order, totals = axes_of(grid.widest, loops), []
            for tensor in runs.sums:
                zeros = self.filled(tensor.indices, loops, "0", tensor.dtype)
                totals.append(self.listing.value(self.root, zeros, "total"))
                part = f"pk.sum({self.tile(tensor.body, order, loops)}, axis={order.index(runs.along)})"
                block.lines.append(f"{totals[-1]} += {part}")
            self.root.lines.append(block)
            for tensor, total in zip(runs.sums, totals, strict=True):
                self.store(self.root, tensor, tensor.indices, loops, total)

    def scatter(self, tensor: Scattered) -> None:
        bodies, domain, in_order = tensor.parts(), tensor.domain, tensor.in_order or ()
        whole = [one for one in whole_indices(domain, tensor.value, *tensor.places) if not one.is_ragged]
        # Elements that race for one place cannot share a tile unless their places are a tile too.
        scalars = [one for one in domain if one in in_order or not any(one in x.free for x in tensor.places)]
        serial = [*in_order, *(one for one in domain if one.is_ragged and one not in in_order)]
        parallel = [one for one in domain if one not in (*serial, *whole)]
        loops, blocks = self.open_grid(parallel, bodies, not whole and not serial, scalars), [self.root]
        for one in serial:
            loops[one] = self.open_loop(one, one not in scalars and not self.is_scalar(one, *bodies), blocks[-1], loops)
            blocks.append(loops[one].block)
        name, value = self.names.tensor(tensor), self.aligned(tensor.value, domain, loops)
        if tensor.in_order is None and (items := self.subscript(tensor, tensor.places, domain, loops)):
            places = "".join(f"{'slice(None)' if item == ':' else item}, " for item in items)
            blocks[-1].lines.append(f"pk.atomic_add({name}, ({places}), {value})")
        else:
            adds = ", add=True" * (tensor.in_order is None)
            blocks[-1].lines.append(f"pk.scatter({name}, {self.paired(tensor.places, domain, loops)}, {value}{adds})")
        for outer, inner in itertools.pairwise(blocks):
            outer.lines.append(inner)

    def recurrence(self, recurrence: Recurrence, needed: Collection[Tensor]) -> None:
        variables, step, bodies = recurrence.variables, recurrence.step, recurrence.parts()
        parallel = [one for one in variables[0].indices if _is_independent(recurrence, one)]
        loops = self.open_grid(parallel, bodies, all(len(one.indices) == len(parallel) for one in variables))
        states = []
        for one in variables:
            first = self.filled(one.indices, loops, self.aligned(one.initial, one.indices, loops), one.initial.dtype)
            states.append(self.listing.value(self.root, first, one.last.name.removesuffix("_last")))
        bounds = f"{self.size(step)} - 1, -1, -1" if recurrence.is_reversed else ""
        inner = {**loops, step: self.open_loop(step, False, self.root, loops, bounds)}
        block = inner[step].block
        for one, state in zip(variables, states, strict=True):
            self.store(block, one.history, one.history.indices, inner, state)
            self.declare(one.history.element, one.indices, inner, state)
        updates = [self.typed(one.updated, one.indices, inner) for one in variables]
        block.lines.append(f"{', '.join(states)} = {', '.join(updates)}")
        self.root.lines.append(block)
        for one, state in zip(variables, states, strict=True):
            if one.last in needed:
                self.store(self.root, one.last, one.indices, loops, state)


def _is_independent(recurrence: Recurrence, index: Term) -> bool:
    """Whether each position along it has a recurrence of its own."""

    def own_loads(*roots: Term) -> list[Term]:
        return [
            x for x in terms.loads_in(*roots) if isinstance(x.detail, Stepped) and x.detail.recurrence is recurrence
        ]

    bodies = recurrence.parts()
    return (
        all(index in variable.indices for variable in recurrence.variables)
        and all(load.operands[load.detail.indices.index(index)] is index for load in own_loads(*bodies))
        and not any(part.runs_along is index and own_loads(part) for part in terms.parts_of(*bodies))
        and not any(index in roles.scanned(body) for body in bodies)
    )
