"""Random grids, and the stores that end them. No two programs touch one element, except atomically."""

import contextlib
from dataclasses import replace

import numpy as np

from portkit.ir.operations import Array
from portkit.testing.drafts import (
    EPSILON,
    INTEGER_NAMES,
    SPACING,
    Dimension,
    Dimensions,
    Draft,
    Kind,
    Parameter,
    Term,
    between,
    subscript,
)
from portkit.testing.movements import Movements
from portkit.testing.terms import Terms


def write_body(draft: Draft, depth: int) -> None:
    if draft.chance(0.2):
        Terms(draft).tile((), draft.pick("exact", "int"), 1)
    if draft.chance(0.2):
        _Grid(draft, depth).write(to_scratch=True)
    _Grid(draft, depth).write(to_scratch=False)


def _distinct(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Some are out of range."""
    return rng.permutation(np.arange(-1, shape[0] + 1))[: shape[0]]


class _Grid:
    def __init__(self, draft: Draft, depth: int) -> None:
        self.draft, self.depth, self.terms = draft, depth, (Movements if draft.has_movements else Terms)(draft)
        # The tile's axes, and with the scalar indices, everything that tells one stored element from another.
        self.axes: Dimensions = ()
        self.owners: Dimensions = ()
        # Whether some elements may be left unwritten.
        self.partial = False

    def write(self, to_scratch: bool) -> None:
        draft, first_line = self.draft, len(self.draft.lines)
        with contextlib.ExitStack() as scopes:
            self.open_grid(scopes, may_skip=not to_scratch)
            for _ in range(draft.pick(0, 1, 1, 2) if self.axes else draft.pick(1, 1, 2)):
                if len(self.axes) < draft.pick(2, 2, 2, 3):
                    self.open_axis(scopes)
            if to_scratch:
                tensor = self.store(self.value(), "scratch")
                shape = "".join(f"{size}, " for size in tensor.sizes)
                draft.lines.insert(first_line, f"    {tensor.name} = pk.scratch(({shape}), pk.{tensor.dtype})")
                return
            for _ in range(draft.pick(1, 1, 2)):
                sinks = (self.plain, self.plain, self.plain, self.update, self.scatter, self.atomic, self.running_sum)
                draft.pick(*sinks, self.write_then_read, self.through_memory, *[self.exchange] * draft.has_movements)()

    def open_grid(self, scopes: contextlib.ExitStack, may_skip: bool) -> None:
        draft, extents = self.draft, []
        scalars: list[Dimension] = []
        for _ in range(draft.pick(0, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3)):
            size = extent = draft.size(40 * draft.count(tuple(scalars)))
            if may_skip and draft.chance(0.04):
                extent = f"{draft.parameter((), 'i32', fill=between(-1, draft.sizes[size])).name}[()]"
                self.partial = True
            if len(self.axes) == 2 or (
                draft.work * draft.count((*scalars, Dimension(size))) < 100 and draft.chance(0.25)
            ):
                scalars.append(Dimension(size if len(self.axes) < 2 else "few", draft.name("b")))
                self.owners += (scalars[-1],)
                extents.append(f"pk.each({extent if len(self.axes) < 2 else 'few'})")
            else:
                self.add_axis(draft.tile_loop(size), scopes)
                extents.append(extent)
        if extents:
            header = f"for {', '.join(owner.index for owner in self.owners)} in pk.grid({', '.join(extents)})"
            scopes.enter_context(draft.block(header, *scalars))

    def add_axis(self, axis: Dimension, scopes: contextlib.ExitStack) -> None:
        at = self.draft.pick(len(self.axes), len(self.axes), len(self.axes), 0)
        self.axes = (*self.axes[:at], axis, *self.axes[at:])
        self.owners += (axis,)
        scopes.enter_context(self.draft.repeated(axis))

    def open_axis(self, scopes: contextlib.ExitStack) -> None:
        draft = self.draft
        axis = Dimension(draft.size(8))
        if draft.chance(0.3):
            self.terms.tile(self.axes, draft.pick("exact", "int"), 1)
            axis = draft.tile_loop(axis.size)
            scopes.enter_context(draft.block(f"for {axis.index} in pk.tiles({axis.size})"))
        self.add_axis(axis, scopes)

    def value(self, axes: Dimensions | None = None) -> Term:
        kind: Kind = self.draft.pick("exact", "exact", "exact", "real", "real", "int", "int", "bool")
        return self.terms.tile(self.axes if axes is None else axes, kind, self.depth)

    def places(self) -> Dimensions:
        """The axes of a tensor with an element for each one that the grid computes."""
        return (*(index for index in self.draft.scalar_indices if index in self.owners), *self.axes)

    def tensor(self, places: Dimensions, term: Term, role: str) -> Parameter:
        draft, sizes = self.draft, tuple(place.size for place in places)
        dtypes = {"exact": draft.floats, "real": ("f32", *SPACING), "int": INTEGER_NAMES, "bool": ("bool", "u8")}[
            term.kind
        ]
        if role == "scratch":
            dtypes = {"real": ("f32",), "bool": ("bool",)}.get(term.kind, dtypes)
        dtype = draft.pick(*dtypes)
        if role == "inplace" or self.partial:
            tensor = draft.data(sizes, term.kind, "inplace", dtype)
        else:
            tensor = draft.parameter(sizes, dtype, role)
        tensor.contents = replace(
            term, bound=1.25 * max(term.bound, 4), error=term.error + EPSILON * term.bound * (term.kind == "real")
        )
        return tensor

    def store(self, term: Term, role: str, indices: list[str] | None = None) -> Parameter:
        tensor = self.tensor(self.places(), term, role)
        self.draft.write(f"{tensor.name}{subscript(indices or [place.index for place in self.places()])} = {term.code}")
        return tensor

    def plain(self) -> None:
        self.store(
            self.value() if self.draft.chance(0.9) else self.terms.part(self.axes, "exact", self.depth), "output"
        )

    def update(self) -> None:
        draft = self.draft
        with (
            draft.block(f"if {self.terms.tile((), 'bool', 1).code}") if draft.chance(0.4) else contextlib.nullcontext()
        ):
            term = self.terms.tile(self.axes, draft.pick("exact", "int"), self.depth)
            tensor = self.tensor(self.places(), term, "inplace")
            draft.write(f"{tensor.name}{subscript([place.index for place in self.places()])} += {term.code}")

    def scatter(self) -> None:
        draft, indices = self.draft, []
        for place in self.places():
            ids = (
                draft.parameter((place.size,), draft.pick("i32", "i64"), fill=_distinct) if draft.chance(0.4) else None
            )
            movable = place.positions if place.index == ":" else place.index
            shifted = draft.pick(place.index, f"{movable} + 1", f"{movable} - shift")
            indices.append(f"{ids.name}[{place.index}]" if ids else shifted)
        self.store(self.value(), "inplace", indices)

    def atomic(self) -> None:
        draft, places = self.draft, self.places()
        kind: Kind = draft.pick("exact", "int")
        code = self.terms.tile(self.axes, kind, self.depth).code
        dtype = draft.pick("i32", "i64", "u32") if kind == "int" else draft.pick("f32", "f32", "f64", "f16", "bf16")
        # A 16-bit sum stays exact only while it is small, so few elements may collide.
        crowded = dtype not in ("f16", "bf16")
        indices = [
            draft.pick(self.terms.index(place), f"{place.positions} % 3")
            if crowded
            else draft.pick(place.index, f"{place.positions} // 2")
            for place in self.axes
        ]
        indices[:0] = ["0" if crowded else place.index for place in places[: len(places) - len(indices)]]
        sizes = tuple(place.size for place in places)
        tensor = (
            draft.data(sizes, kind, "inplace", dtype) if draft.chance(0.3) else draft.parameter(sizes, dtype, "output")
        )
        amount = f"{code} % 7 - 3" if kind == "exact" else code
        items = "".join(map(_as_value, indices, places))
        operation = draft.pick("add", "max", "min") if draft.has_movements else "add"
        draft.write(f"pk.atomic_{operation}({tensor.name}, ({items}), {amount})")

    def exchange(self) -> None:
        """No two elements meet, so the old values do not depend on the order."""
        draft, places = self.draft, self.places()
        term = self.terms.tile(self.axes, draft.pick("exact", "int"), self.depth)
        dtype = draft.pick("i32", "i64", "u32") if term.kind == "int" else draft.pick("f32", "f64")
        tensor = draft.data(tuple(place.size for place in places), term.kind, "inplace", dtype)
        items = "".join(_as_value(place.index, place) for place in places)
        code = f"pk.atomic_{draft.pick('add', 'max', 'min')}({tensor.name}, ({items}), {term.code})"
        self.store(self.terms.assign(replace(tensor.contents, code=code)), "output")

    def running_sum(self) -> None:
        draft = self.draft
        if len(self.axes) > 1:
            self.plain()
            return
        total, loop = draft.name("v"), draft.tile_loop(draft.size())
        draft.write(f"{total} = {self.terms.filled(self.axes, '0', 'pk.f32')}")
        with draft.block(f"for {loop.index} in pk.tiles({loop.size})"), draft.repeated(loop):
            term, places = self.terms.tile((*self.axes, loop), "exact", self.depth - 1), (*self.places(), loop)
            tensor = self.tensor(places, term, "output")
            running = f"{total}[..., None] + pk.cumsum({term.code}, axis=-1)"
            draft.write(f"{tensor.name}{subscript([place.index for place in places])} = {running}")
            draft.write(f"{total} += pk.sum({term.code}, axis=-1)")

    def through_memory(self) -> None:
        """Each iteration of a loop reads what the last one stored."""
        draft, iteration = self.draft, self.draft.scalar_loop("few", "t")
        tensor = draft.data(
            ("few", *(place.size for place in self.places())), "exact", "inplace", draft.pick("f32", "f16")
        )
        here, mirrored = [place.index for place in self.places()], self.mirrored()
        with draft.block(f"for {iteration.index} in range(few)", iteration):
            step = self.terms.tile(self.axes, "exact", self.depth - 1)
            earlier = tensor.name + subscript([f"{iteration.index} - {draft.pick(0, 1)}", *draft.pick(here, mirrored)])
            draft.write(f"{tensor.name}{subscript([iteration.index, *here])} = ({earlier} + {step.code}) % 13")

    def mirrored(self) -> list[str]:
        return [
            f"{place.size} - 1 - {place.positions}" if place.index == ":" else place.index for place in self.places()
        ]

    def write_then_read(self) -> None:
        """A program reads back, in another order, what it stored."""
        term = self.terms.tile(self.axes, self.draft.pick("exact", "int"), self.depth)
        tensor = self.store(term, "output")
        self.store(self.terms.assign(replace(term, code=tensor.name + subscript(self.mirrored()))), "output")


def _as_value(index: str, place: Dimension) -> str:
    """As an item of a tuple, where `:` is not Python."""
    return f"{place.positions if index == ':' else index}, "
