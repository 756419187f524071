"""Writes the loops and the stores."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from portkit.translators.lift.algebra import indices
from portkit.translators.lift.algebra.effects import Effect, Nest, Range, Store, stores_of, terms_of
from portkit.translators.lift.algebra.logic import all_of, conjuncts
from portkit.translators.lift.algebra.operations import identity, where
from portkit.translators.lift.algebra.terms import TRUE, ZERO, Buffer, Read, Term, make, subterms
from portkit.translators.lift.analysis.accesses import magnitude, strides
from portkit.translators.lift.analysis.pipeline import Plan
from portkit.translators.lift.analysis.shapes import is_formula
from portkit.translators.lift.refusal import Refusal
from portkit.translators.lift.writing import emit
from portkit.translators.lift.writing.reductions import SHORT, ReductionWriter
from portkit.translators.lift.writing.text import Code, Names, Untile
from portkit.translators.lift.writing.tidying import tidied
from portkit.translators.lift.writing.values import outer_axes, overwritten


def write_body(plan: Plan, taken: Sequence[str], parameters: Mapping[Term | Buffer, Code]) -> list[str]:
    untiled: set[Term] = set()
    draft = None
    while True:
        writer = _BodyWriter(plan, Names(taken), parameters, untiled, draft)
        try:
            writer.effects([plan.nest])
            if draft:
                return tidied(writer.blocks[0].lines, writer.names.wanted)
            draft = writer
        except Untile as demand:
            variable = demand.variable
            while variable in writer.renamed:
                variable = writer.renamed[variable]
            if variable in untiled:
                raise Refusal("unsupported", "the spec language cannot index a tensor as this kernel does") from None
            untiled.add(variable)


class _BodyWriter(ReductionWriter):
    # Of the nests that are open.
    _ranges: tuple[Range, ...] = ()

    def effects(self, effects: Sequence[Effect], after: Sequence[Term] = ()) -> None:
        for at, effect in enumerate(effects):
            try:
                self._read_ahead(effect, [*terms_of(effects[at + 1 :]), *after])
                if isinstance(effect, Store):
                    self._store(effect)
                    continue
                outer, self._ranges = self._ranges, self._ranges + effect.ranges
                self._nest(effect)
                self._ranges = outer
            except Refusal as refusal:
                raise refusal.at(effect.token) from None

    def _read_ahead(self, effect: Effect, later: Sequence[Term]) -> None:
        """Gives variables to the values that are needed later, and that this effect's stores would change."""
        latest = {store.buffer: store.version for store in stores_of([effect])}
        bound = {*self.whole, *(each for block in self.blocks for each in block.symbols)} & {
            *self.order,
            *self.variables,
        }
        own = list(terms_of([effect])) if isinstance(effect, Nest) else []
        earliest = {store.buffer: store.version for store in reversed(list(stores_of([effect])))}
        for pending, versions in ((list(later), latest), (own, earliest)):
            seen: set[Term] = set()
            while pending:
                term = pending.pop(0)
                loads = list(subterms([term], "load"))
                stale = [each for each in loads if each.data.version < versions.get(each.data.buffer, 0)]
                if term in seen or not stale:
                    continue
                seen.add(term)
                is_bound = all(each.op == "param" or each in bound for each in term.free)
                if term.op in ("load", "reduce", "item") and is_bound and not any(map(self.awaits_store, loads)):
                    self.value(term, must_keep=True)
                elif term in stale and versions is latest:
                    raise overwritten(term)
                else:
                    pending += term.args

    def _nest(self, nest: Nest) -> None:
        ranges = list(nest.ranges)
        if nest.carries:
            return self._in_order(nest)
        with ExitStack() as loops:
            if len(self.blocks) == 1 and not self.order:
                parallel = [each for each in ranges if is_formula(each[1]) and each[0] not in self.plan.ordered]
                parallel = [each for each in parallel if not self._is_short(each)] or parallel
                ranges = [each for each in ranges if each not in parallel]
                if parallel:
                    self._grid(loops, nest, parallel, bool(ranges) and not all(map(self._is_short, ranges)))
            if not any(self.plan.ordered & {variable} or not extent.is_uniform for variable, extent in ranges):
                ranges = _by_stride(ranges, nest)
            for counted in ranges:
                if axes := self.axes_of(counted[1]):
                    raise Untile(axes[0])
                is_plain = counted[0] not in self.plan.ordered | self.untiled and not self._is_short(counted)
                if counted is ranges[-1] and is_plain and len(self.order) < 2 and not _has_long_nest(nest):
                    loops.enter_context(self.tiled(counted, may_be_whole=len(self.blocks) > 1))
                else:
                    loops.enter_context(self.stepping(counted))
            self.effects(nest.body)

    def _is_short(self, counted: Range) -> bool:
        return self.plan.roles[counted[0]].is_serial and indices.span(counted[1])[1] <= SHORT

    def _grid(self, loops: ExitStack, nest: Nest, parallel: list[Range], has_inner: bool) -> None:
        parallel = _by_stride(parallel, nest)
        tiles = [
            variable
            for variable, _ in parallel[-1 if has_inner or _has_long_nest(nest) else -2 :]
            if variable not in self.untiled
        ]
        sizes = []
        for (variable, extent), usual in zip(parallel, "bhgdcefmpq"[: max(len(parallel) - 2, 0)] + "ij", strict=False):
            self.variables[variable] = Code(self.counter_name(variable, usual), (variable,) * (variable in tiles))
            sizes.append(self.value(extent).text if variable in tiles else f"pk.each({self.value(extent).text})")
        header = (
            f"for {', '.join(self.variables[variable].text for variable, _ in parallel)} in pk.grid({', '.join(sizes)})"
        )
        loops.enter_context(self.block(header, [variable for variable, _ in parallel], is_grid=True))
        self.order += tiles
        loops.callback(self.order.clear)

    def _in_order(self, nest: Nest) -> None:
        if axes := self.axes_of(nest.ranges[0][1]):
            raise Untile(axes[0])
        for carry in nest.carries:
            self.start(carry.variable, carry.initial, tuple(self.order))
        with self.stepping(nest.ranges[0], [carry.variable for carry in nest.carries]):
            self.effects(nest.body, [carry.updated for carry in nest.carries])
            self.update(nest.carries, TRUE)

    def _store(self, store: Store) -> None:
        scalar = all_of(*(part for part in conjuncts(store.guard) if not self.axes_of(part)))
        with ExitStack() as branch:
            if scalar is not TRUE:
                branch.enter_context(self.block(f"if {self.value(scalar).text}"))
            self._masked_store(store, [part for part in conjuncts(store.guard) if self.axes_of(part)])
        for block in self.blocks:
            block.stores.add(store.version)

    def _masked_store(self, store: Store, masks: Sequence[Term]) -> None:
        """A store outside a tensor is dropped, so a mask can turn an index into -1."""
        positions, value, name = list(store.indices), store.value, self.parameters[store.buffer].text
        grouped: dict[int, list[Term]] = {}
        if masks and self._is_alone(store):
            old = make("load", value.dtype, store.indices, Read(store.buffer, 0))
            value, masks = where(all_of(*masks), value, old), ()
        for mask in masks:
            fitting = (at for at, index in enumerate(positions) if set(self.axes_of(mask)) <= set(self.axes_of(index)))
            at = next(fitting, None if store.is_atomic else len(positions) - 1)
            if at is None:
                value = where(mask, value, identity("add", value.dtype))
            else:
                grouped.setdefault(at, []).append(mask)
        for at, parts in grouped.items():
            positions[at] = where(all_of(*parts), positions[at], indices.add(-1))
        axes = outer_axes([self.axes_of(index) for index in positions])
        if axes is None:
            raise Untile(self.order[0])
        spare = [axis for axis in self.order if axis not in axes and (store.is_atomic or axis in self.axes_of(value))]
        if spare and (len(spare) > 1 or not store.is_atomic):
            raise Untile(spare[0])
        subscript = [code.text for code in self.subscript(store.buffer, positions)]
        code = self.along_axis("add", value, spare[0]) if spare else self._stored(value)
        if axes != tuple(axis for axis in self.order if axis in axes) and code.axes:
            code = code.then(".T") if len(code.axes) == 2 else code.along(axes)
        else:
            code = code.along(axes)
        if store.is_atomic:
            index = ", ".join("slice(None)" if each == ":" else each for each in subscript)
            self.line(f"pk.atomic_add({name}, {f'({index})' if len(subscript) > 1 else index}, {code.text})")
        else:
            self.line(f"{name}[{', '.join(subscript)}] = {code.text}")

    def _is_alone(self, store: Store) -> bool:
        """Whether each element has one iteration of one store at most, which may then write back what is there."""
        is_plain = len(set(store.indices)) == len(store.indices) and dict(self._ranges).keys() <= set(store.indices)
        others = (each for each in stores_of([self.plan.nest]) if each.buffer is store.buffer and each is not store)
        return is_plain and not store.is_atomic and not any(others)

    def _stored(self, value: Term) -> Code:
        """A store converts by itself, where that rounds or fits."""
        source = value.args[0] if value.op == "cast" else value
        converts = value.dtype.is_float or (source.dtype.is_integer and emit.fits(source, value.dtype))
        return self.value(source if converts and self._uses[value] < 2 else value)


def _has_long_nest(nest: Nest) -> bool:
    inner = (extent for each in nest.body if isinstance(each, Nest) and not each.carries for _, extent in each.ranges)
    return any(indices.span(extent)[1] > SHORT for extent in inner)


def _by_stride(ranges: Sequence[Range], nest: Nest) -> list[Range]:
    """Outermost first, as the first store that has them all lays them out."""
    stores = list(stores_of([nest]))
    store = next(
        (each for each in stores if all(any(v in index.free for index in each.indices) for v, _ in ranges)), None
    )
    load = next((each for each in subterms(terms_of([nest]), "load") if dict(ranges).keys() <= each.free), None)
    positions = store.indices if store else load.args if load else ()

    def place(counted: Range) -> tuple[int, ...]:
        for at, index in reversed(list(enumerate(positions))):
            if counted[0] in index.free:
                return at, *(-part for part in magnitude(strides(index).get((counted[0],), ZERO)))
        return (-1,)

    return sorted(ranges, key=place)
