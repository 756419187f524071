"""Emits loads and stores: their addresses, their masks and the barriers that keep them in order."""

import functools
from collections.abc import Sequence

from portkit.backends.triton.arguments import Arguments
from portkit.backends.triton.axes import Axes
from portkit.backends.triton.casts import cast
from portkit.backends.triton.elementwise import apply
from portkit.backends.triton.lines import Body
from portkit.backends.triton.operands import Binding, Operand, is_fp8, literal, repeatable, type_name, typed
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.dtypes import DType, boolean, f16, i32, i64
from portkit.ir.ranges import formula_range, next_power_of_two
from portkit.ir.variant import Range, TensorFacts, Variant

_LONGEST_CALL = 80
# The time of `tl.histogram` grows with its bins, of which it wants one for each lane at least.
_FEWEST_BINS, _MOST_BINS = 64, 1024


def widened_tensors(program: ir.Program) -> frozenset[ir.Tensor]:
    """Those written atomically in a type for which Triton cannot do so everywhere. Kernels get a 32-bit copy."""
    return frozenset(
        store.tensor
        for grid in program.grids
        for store in ir.walk(grid.body)
        if isinstance(store, ir.Store) and store.atomic
        if store.tensor.dtype.bytes < 4 and (store.tensor.dtype, store.atomic) != (f16, "sum")
    )


class Memory:
    def __init__(
        self,
        body: Body,
        arguments: Arguments,
        axes: Axes,
        def_use: DefUse,
        variant: Variant,
        wide: frozenset[ir.Tensor],
        evicted_first: frozenset[ir.Tensor],
    ) -> None:
        self._body, self._arguments, self._axes, self._def_use = body, arguments, axes, def_use
        self._variant, self._wide, self._evicted_first = variant, wide, evicted_first

    def load(self, load: ir.Load, indices: Sequence[Operand], axes: Sequence[ir.Axis], as_fp8: bool) -> Operand:
        """With `as_fp8` the tile has Triton's own type and not bytes, so it reaches a `dot` without using registers."""
        held = load.tensor.dtype.compute if load.tensor in self._wide else load.tensor.dtype
        address, mask = self._locate(load, indices, axes)
        address = f"_{held}_pointers({address})" if as_fp8 else address
        zero = "0.0" if held.is_float and (as_fp8 or not is_fp8(held)) else "0"
        hint = ', eviction_policy="evict_first"' if axes and load.tensor in self._evicted_first else ""
        text = f"tl.load({address}, mask={mask}, other={zero}{hint})" if mask else f"tl.load({address}{hint})"
        return cast(Operand(text, held, zero_padded=True), load.tensor.dtype)

    def store(self, store: ir.Store, indices: Sequence[Operand], value: Operand) -> Operand:
        """Gives the old values, if the store has any."""
        held = store.tensor.dtype.compute if store.tensor in self._wide else store.tensor.dtype
        value = typed(cast(value, held), held)
        if len(value.text) > _LONGEST_CALL // 2 or self.needs_barriers(store):
            value = self._body.share(value, f"{store.tensor.name}_tile")
        is_early = self.needs_barriers(store) or store.old is not None
        address, mask = self._locate(store, indices, store.axes, len(value.text), is_early)
        if store.old and self._def_use.dots and len(store.axes) > 1:
            # Triton 3.9 aborts where a matmul's layout reaches an atomic whose result is used.
            shape = self._axes.shape(store.axes)
            flat = (text and f"_flat(tl.broadcast_to({text}, {shape}))" for text in (address, value.text, mask))
            call = f"tl.reshape({_write(store, held, *flat)}, {shape})"
        else:
            call = _write(store, held, address, value.text, mask)
        if store.old:
            value = Operand(self._body.names(store.old.name or "old"), held, simple=True)
            call = f"{value.text} = " + (f"tl.where({mask}, {call}, 0).to({type_name(held)})" if mask else call)
        barrier = ["tl.debug_barrier()"] if self.needs_barriers(store) else []
        for line in (*barrier, call, *barrier):
            self._body.add(line)
        return value

    def count(self, store: ir.Store, indices: Sequence[Operand], shape: Sequence[int]) -> bool:
        """Counts a scatter of ones within the tile first. Writes nothing, and returns False, if that would not pay."""
        is_scatter = len(indices) == len(store.axes) == 1 and not self._def_use.as_slice(store.indices[0])
        adds_one = store.atomic == "sum" and not store.old and self._def_use.definitions.get(store.value) == ir.Host(1)
        if not (is_scatter and adds_one and store.tensor.dtype.is_integer) or self.needs_barriers(store):
            return False
        bins = max(next_power_of_two(formula_range(store.tensor.shape[0], self._variant).high), _FEWEST_BINS)
        if bins > min(_MOST_BINS, shape[0] // 2):
            return False
        name, index = store.tensor.name, self._body.share(indices[0], f"{store.tensor.name}_index")
        _, mask = self._locate(store, [index], store.axes)
        sums = f"tl.histogram({index.within(Binding.ATOM)}.to(tl.int32), {bins}, mask={mask or None})"
        totals = self._body.bind(Operand(sums, i32), f"{name}_sums")
        address, _ = self._locate(store, [Operand(f"tl.arange(0, {bins})", i32, known=Range(0, bins - 1))], ())
        # A bin beyond the tensor's real size has had nothing added to it.
        added = typed(totals, store.tensor.dtype).text
        self._body.add(f'tl.atomic_add({address}, {added}, mask={totals.text} != 0, sem="relaxed")')
        return True

    def needs_barriers(self, store: ir.Store) -> bool:
        """Whether another of the program's accesses may touch the same element, perhaps from another thread."""
        others = [access for access, _ in self._def_use.accesses() if self._def_use.may_meet(access, store)]
        if all(isinstance(access, ir.Store) and access.commutes for access in others):
            return False
        around = [loop for loop in self._def_use.loops.values() if any(store is one for one in ir.walk(loop.body))]
        return len(others) > 1 or not all(self._moves_with(store, loop) for loop in around)

    def _moves_with(self, store: ir.Store, loop: ir.Loop) -> bool:
        slices = filter(None, map(self._def_use.as_slice, store.indices))
        return loop.index in (*store.indices, *(store.axes[along.dim] for along in slices if not along.shifted))

    def _locate(
        self,
        access: ir.Load | ir.Store,
        indices: Sequence[Operand],
        axes: Sequence[ir.Axis],
        used: int = 0,
        early: bool = False,
    ) -> tuple[str, str]:
        """The address and the mask. With `early`, whatever they read is read before the next line."""
        tensor = access.tensor
        scalar_tests: list[Operand] = []
        masks = [mask for dim in range(len(axes)) if (mask := self._axes.exists(axes, dim))]
        dtype = tensor.dtype.compute if tensor in self._wide else tensor.dtype
        facts = TensorFacts() if tensor in self._wide else self._variant.tensor(tensor)
        terms = [self._arguments.pointer(tensor, dtype, facts.aligned or tensor.role == "scratch")]
        for axis, (index, size) in enumerate(zip(indices, tensor.shape, strict=True)):
            stop = self._arguments.host(size, i64)
            may_underrun = index.bounds.low < 0
            may_overrun = size not in index.below and index.bounds.high >= stop.bounds.low
            if may_underrun or may_overrun or early:
                index = self._body.share(index, f"{tensor.name}_index")
            tests = scalar_tests if axes and not access.indices[axis].axes else masks
            if may_underrun:
                tests.append(apply("ge", i64, index, literal(0, i64)))
            if may_overrun:
                tests.append(apply("lt", i64, index, stop))
            if index.text != "0":
                terms.append(self._offset(tensor, facts, axis, index).within(Binding.PRODUCT))
        if scalar_tests:
            masks.append(repeatable(functools.reduce(functools.partial(apply, "and", boolean), scalar_tests)))
        address, mask = " + ".join(terms), None
        for part in {part.text: part for part in masks}.values():
            if mask and len(mask.text) + len(part.text) > _LONGEST_CALL:
                mask = self._body.bind(mask, f"{tensor.name}_mask")
            mask = apply("and", boolean, mask, part) if mask else part
        if mask and used + len(address) + len(mask.text) > _LONGEST_CALL and len(mask.text) > _LONGEST_CALL // 2:
            mask = self._body.bind(mask, f"{tensor.name}_mask")
        if used + len(address) + len(mask.text if mask else "") > _LONGEST_CALL:
            address = self._body.bind(Operand(address, i64), f"{tensor.name}_at").text
        return address, mask.text if mask else ""

    def _offset(self, tensor: ir.Tensor, facts: TensorFacts, axis: int, index: Operand) -> Operand:
        if axis == facts.contiguous:
            return typed(index, i64) if index.dtype == i64 else index
        stride = self._arguments.stride(tensor, axis, facts)
        # In a small tensor, only offsets that are masked can wrap.
        if facts.small and index.dtype == i32:
            return apply("mul", i32, index, stride)
        return apply("mul", i64, typed(index, i64), stride)


def _write(store: ir.Store, held: DType, address: str, value: str, mask: str) -> str:
    arguments = f"{address}, {value}" + (f", mask={mask}" if mask else "")
    if store.atomic in ("max", "min") and held.is_float:
        return f"_atomic_{store.atomic}({address}, {value}, {mask or 'tl.full((), 1, tl.int1)'})"
    if store.atomic:
        return f'tl.atomic_{store.atomic.replace("sum", "add")}({arguments}, sem="relaxed")'
    return f"tl.store({arguments})"
