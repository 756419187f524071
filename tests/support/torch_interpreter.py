"""Runs the tile IR on float64 torch tensors, tile by tile, so that torch's autograd gives a spec's true gradient.

It shares nothing with the compiler's differentiation. Whatever is not a float is left to the NumPy interpreter.
"""

import math

import ml_dtypes
import numpy as np
import torch

from portkit.ir import nodes as ir
from portkit.ir.formulas import evaluate
from portkit.ir.interpreter import Machine

FUNCTIONS = {
    "floordiv": lambda a, b: torch.floor_divide(a.detach(), b.detach()),
    "mod": torch.remainder,
}


class TorchMachine(Machine):
    """Keeps a torch twin of every float value and tensor."""

    def __init__(self, values, tile=None):
        super().__init__(values, True, tile)
        self.twins, self.twin_memory = {}, {}

    def gradients(self, program, inputs, incoming):
        """`inputs` has the arrays that the spec reads, and `incoming` the gradients of the floats that it writes."""
        arrays, leaves = [], {}
        for tensor in program.tensors:
            shape = [max(0, evaluate(size, self.values)) for size in tensor.shape]
            array = np.array(inputs.get(tensor.name, np.zeros(shape)), self.held_as(tensor.dtype))
            arrays += [array] * (tensor.role != "scratch")
            if tensor.dtype.is_float:
                self.twin_memory[tensor.name] = torch.tensor(array, requires_grad=True)
                leaves |= {tensor.name: self.twin_memory[tensor.name]} if tensor.name in inputs else {}
        self.run(program, arrays)
        loss = sum((self.twin_memory[name] * torch.tensor(dy)).sum() for name, dy in incoming.items())
        found = torch.autograd.grad(loss, list(leaves.values()), allow_unused=True, materialize_grads=True)
        return {name: gradient.numpy() for name, gradient in zip(leaves, found, strict=True)}

    def twin(self, value):
        return self.twins[value] if value.dtype.is_float else torch.tensor(np.array(self.tiles[value]))

    def run_body(self, body):
        for statement in body:
            super().run_body((statement,))
            if isinstance(statement, ir.Let) and statement.result.dtype.is_float:
                self.twins[statement.result] = self.twin_of(statement.expression, statement.result)
            elif isinstance(statement, ir.Branch):
                taken = bool(self.tiles[statement.condition])
                for merge in (one for one in statement.merges if one.result.dtype.is_float):
                    self.twins[merge.result] = self.twins[merge.if_true if taken else merge.if_false]

    def combine(self, node, result):
        plain = Machine(self.values, True, self.tile)
        plain.tiles, plain.spans = self.tiles, self.spans
        return plain.combine(node, result)

    def run_loop(self, loop):
        def hand_over(sources, targets):
            for tiles in (self.tiles, self.twins):
                tiles.update({new: tiles[old] for old, new in zip(sources, targets, strict=True) if old in tiles})

        initial, inside, updated, result = ([getattr(x, part) for x in loop.carries] for part in PARTS)
        hand_over(initial, inside)
        spans = self.steps(loop.index, int(self.tiles[loop.start]), int(self.tiles[loop.stop]), loop.step)
        for span in reversed(list(spans)) if loop.is_reversed else spans:
            if loop.condition and not self.tiles[loop.condition]:
                break
            self.move(loop.index, span)
            self.run_body(loop.body)
            hand_over(updated, inside)
        hand_over(inside, result)

    def twin_of(self, node, result):
        shape, operands = self.shape(result.axes), ir.operands(node)
        if isinstance(node, ir.Load):
            places, inside = self.flat_places(node.tensor, node.indices, shape)
            padded = torch.cat([self.twin_memory[node.tensor.name].reshape(-1), torch.zeros(1, dtype=torch.float64)])
            return padded[torch.tensor(np.where(inside, places, -1))]
        if isinstance(node, ir.Bitcast) or not any(one.dtype.is_float for one in operands):
            return torch.tensor(np.array(self.tiles[result]))
        x, *others = map(self.twin, operands)
        match node:
            case ir.Elementwise(operation):
                return (FUNCTIONS.get(operation) or getattr(torch, operation))(x, *others)
            case ir.Cast() if result.dtype.bytes == 1:
                limits = ml_dtypes.finfo(getattr(ml_dtypes, result.dtype.array_name))
                most = float(limits.max)
                return x + (x.clamp(-most, most) - x).detach() if x.abs().max() <= most else x.clamp(-most, most)
            case ir.Cast() | ir.Broadcast():
                return x.expand(shape)
            case ir.Rearrange(_, order):
                kept = [dim for dim in order if dim is not None]
                return x.permute(kept + [dim for dim in range(x.ndim) if dim not in kept]).reshape(shape)
            case ir.Reduce("sum", _, dim):
                return x.sum(dim, keepdim=True)
            case ir.Reduce(kind, _, dim) if x.shape[dim]:
                return getattr(x, kind)(dim, keepdim=True).values
            case ir.Reduce(kind):
                return torch.full(shape, -math.inf if kind == "max" else math.inf, dtype=torch.float64)
            case ir.Scan(_, dim):
                return x.cumsum(dim)
            case ir.Take(_, dims):
                places = [torch.tensor(np.array(grid)) for grid in np.indices(x.shape, sparse=True)]
                for dim, index in zip(dims, others, strict=True):
                    places[dim] = index.clamp(0, x.shape[dim] - 1)
                return x[tuple(places)].expand(shape) if x.numel() else x.new_zeros(shape)
            case ir.Combine():
                return self.combined(node, [x, *others], shape)
            case ir.Dot():
                return others[1] + x @ others[0]
        raise NotImplementedError(node)

    def combined(self, node, sources, shape):
        combiner, steps, totals = node.combiner, list(zip(*(x.split(1, node.dim) for x in sources), strict=True)), []
        if not sources[0].shape[node.dim]:
            return torch.zeros(shape, dtype=torch.float64)
        for elements in steps[::-1] if node.kind == "reverse" else steps:
            if totals:
                known = dict(zip((*combiner.firsts, *combiner.thens), (*totals[-1], *elements), strict=True))
                for let in combiner.body:
                    known[let.result] = self.scalar_step(let, [known[one] for one in ir.operands(let.expression)])
                elements = [known[one].expand(elements[0].shape) for one in combiner.results]
            totals.append(elements)
        parts = [one[node.part] for one in (totals[::-1] if node.kind == "reverse" else totals)]
        return parts[-1] if node.kind == "reduce" else torch.cat(parts, node.dim)

    def scalar_step(self, let, operands):
        node = let.expression
        if let.result.dtype.is_float and any(one.is_floating_point() for one in operands):
            return (
                (FUNCTIONS.get(node.operation) or getattr(torch, node.operation))(*operands)
                if isinstance(node, ir.Elementwise)
                else operands[0]
            )
        self.tiles |= {value: one.detach().numpy() for value, one in zip(ir.operands(node), operands, strict=True)}
        super().run_body((let,))
        return torch.tensor(np.array(self.tiles[let.result]))

    def flat_places(self, tensor, indices, shape):
        places, inside = np.zeros(shape, np.int64), np.ones(shape, bool)
        for index, size in zip(indices, self.array(tensor).shape, strict=True):
            places, inside = (
                places * size + self.tiles[index],
                inside & (self.tiles[index] >= 0) & (self.tiles[index] < size),
            )
        return places, inside

    def store(self, store):
        super().store(store)
        if store.old and store.old.dtype.is_float:
            self.twins[store.old] = torch.tensor(self.tiles[store.old])
        if store.tensor.dtype.is_float:
            shape, old = self.shape(store.axes), self.twin_memory[store.tensor.name]
            places, inside = self.flat_places(store.tensor, store.indices, shape)
            places, values = (
                places[inside].reshape(-1),
                self.twins[store.value].expand(shape)[torch.tensor(inside)].reshape(-1),
            )
            if not store.atomic:
                last = len(places) - 1 - np.unique(places[::-1], return_index=True)[1]
                places, values = places[last], values[torch.tensor(last)]
            new = old.reshape(-1).index_put((torch.tensor(places),), values, accumulate=bool(store.atomic))
            self.twin_memory[store.tensor.name] = new.reshape(old.shape)


PARTS = ("initial", "inside", "updated", "result")
