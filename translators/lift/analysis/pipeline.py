"""From the trace of one thread to a plan for a spec."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from portkit.translators.lift.algebra import indices, operations
from portkit.translators.lift.algebra.effects import Nest, in_context, mapped_nest, stores_of, terms_of
from portkit.translators.lift.algebra.facts import Facts
from portkit.translators.lift.algebra.logic import at_least_zero, conjuncts
from portkit.translators.lift.algebra.terms import INDEX, ZERO, Term, in_order, subterms
from portkit.translators.lift.analysis import launch, nests, reductions
from portkit.translators.lift.analysis.accesses import accesses, strides
from portkit.translators.lift.analysis.counters import Role, Roles
from portkit.translators.lift.analysis.dependences import check_dependences
from portkit.translators.lift.analysis.exchanges import Exchanges
from portkit.translators.lift.analysis.forwarding import with_stores_forwarded
from portkit.translators.lift.analysis.nests import Need
from portkit.translators.lift.analysis.reordering import with_readers_first
from portkit.translators.lift.analysis.rolling import Roller
from portkit.translators.lift.analysis.shapes import Tensor, picked_by, with_shapes
from portkit.translators.lift.execution.kernel import Trace
from portkit.translators.lift.refusal import Refusal


@dataclass(frozen=True)
class Plan:
    trace: Trace
    nest: Nest
    tensors: tuple[Tensor, ...]
    roles: Roles
    # The counters that must run in order.
    ordered: frozenset[Term]
    needs: tuple[Need, ...]
    requirements: tuple[Term, ...]
    # The parameters that were taken not to be negative.
    sizes: frozenset[Term]
    assumptions: tuple[str, ...]
    # How many loops are still over the threads of a block. With the block that the author meant, mostly none are.
    thread_loops: int
    # How much dynamic shared memory the original is known to use.
    dynamic_shared_bytes: int = 0
    # What sizes make the original's main loop go through all its buffers. Only the check needs them.
    long_run: tuple[Term, ...] = ()


def analyse(trace: Trace) -> Plan:
    geometry, effects, roles = trace.geometry, trace.effects, Roles()
    assumptions = dict.fromkeys(trace.assumptions)
    lanes = set(geometry.thread_symbols)
    if geometry.is_known:
        exchanges = Exchanges(geometry)
        effects = tuple(map(exchanges.in_effect, effects))
        for unanimity in trace.unanimities:
            exchanges.check(unanimity)
        assumptions |= exchanges.assumptions
        lanes |= exchanges.lanes
    roles |= {lane: Role(lane, spans_threads=True) for lane in lanes}
    roles |= {block: Role(block, spans_blocks=True) for block in geometry.blocks}
    for lane in lanes - geometry.thread_symbols:
        roles[lane] = Role(geometry.threads[0], spans_threads=True)
    blocks = list(zip(geometry.blocks, geometry.grid_sizes, strict=True))[::-1]
    nest = Nest((*blocks, *geometry.thread_ranges), effects)
    if (roller := Roller(nest)).counters:
        with contextlib.suppress(Refusal):
            plan = arranged(trace, roller.nest, Roles(roles), dict(assumptions))
            if roller.counters.isdisjoint(_counters(plan.nest)):
                return plan
    return arranged(trace, nest, roles, assumptions)


def arranged(trace: Trace, nest: Nest, roles: Roles, assumptions: dict[str, None], is_matmul: bool = False) -> Plan:
    geometry, requirements = trace.geometry, dict.fromkeys(trace.requirements)
    nest = mapped_nest(nest, _without_wrapped_sizes(requirements))
    facts = Facts(_sizes(nest))
    nest = mapped_nest(in_context(nest, facts, Facts.simplify), reductions.tidying(roles, facts, requirements))
    arranger = nests.Arranger(roles, requirements)
    nest = arranger.arrange(Nest(nest.ranges, tuple(map(nests.with_sums_as_loops, nest.body))), facts)
    if not nest.body:
        raise Refusal("empty", "the kernel writes nothing to global memory", "a spec needs an output")
    nest = mapped_nest(nest, reductions.tidying(roles, facts, requirements))
    _require_defined(nest)
    launch.require_no_fixed_block(nest, facts, geometry)
    nest = in_context(launch.with_sizes(nest, facts, arranger.needs, is_matmul), facts, Facts.simplify)
    nest, tensors = with_shapes(nests.with_rows_outside(nest), facts, requirements)
    launch.name_sizes(geometry, tensors, arranger.needs)
    for use in accesses(nest, facts):
        for source in filter(None, map(picked_by, use.indices[1:])):
            assumptions[f"Each index in `{source.name}` is within its row of `{use.buffer.name}`."] = None
    ordered = check_dependences(nest, facts, roles, assumptions)
    nest = with_readers_first(with_stores_forwarded(nest, facts))
    threads = [each for each in _counters(nest) if roles[each].spans_threads and indices.span(each)[1] < 1024]
    return Plan(
        trace,
        nest,
        tuple(tensors),
        roles,
        frozenset(ordered),
        tuple(dict.fromkeys(arranger.needs)),
        tuple(requirements),
        frozenset(facts.sizes),
        tuple(assumptions),
        len(threads),
    )


def _without_wrapped_sizes(requirements: dict[Term, None]) -> Callable[[Term], Term]:
    """An unsigned `n - 1` that bounds an index is not meant to wrap round."""

    def bare(atom: Term) -> Term:
        if atom.op != "wrap" or not atom.is_uniform or atom.data.kind != "uint":
            return atom
        value = atom.args[0]
        is_size_less_some = len(value.args) == 1 and indices.sub(value, value.args[0]).is_const
        if atom.data.bytes < 8 and not (atom.data.bytes == 4 and is_size_less_some and indices.span(value)[0] < 0):
            return atom
        requirements[at_least_zero(value)] = None
        return value

    def rule(term: Term) -> Term:
        margin = term.args[0] if term.op in ("ge0", "steps") else ZERO
        if margin.op != "poly":
            return term
        return operations.rebuild(term, [operations.rebuild(margin, [*map(bare, margin.args)]), *term.args[1:]])

    return operations.rewrite(rule, lambda term: "wrap" not in term.ops)


def _counters(nest: Nest) -> set[Term]:
    summed = (each for term in subterms(terms_of([nest]), "reduce") for each in term.data.symbols)
    return {*dict(nests.all_ranges(nest)), *summed}


def _sizes(nest: Nest) -> set[Term]:
    """The parameters that bound a counter from above, stride over memory, or divide."""
    stores, terms = list(stores_of([nest])), list(subterms(terms_of([nest])))
    offsets = [store.indices[0] for store in stores] + [term.args[0] for term in terms if term.op == "load"]
    found = [step for offset in offsets for step in strides(offset).values()]
    found += [
        term.args[1]
        for term in terms
        if term.op in ("tdiv", "tmod", "floordiv", "mod", "steps") and term.dtype == INDEX
    ]
    extents = [extent for _, extent in nests.all_ranges(nest)]
    extents += [extent for term in terms if term.op == "reduce" for extent in term.args[1:]]
    extents += [term.args[0] for term in terms if term.op == "fold"]
    margins = [each.args[0] for store in stores for each in conjuncts(store.guard) if each.op == "ge0"]
    extents += [each for each in margins if any(indices.span(step)[1] < 0 for step in strides(each).values())]
    while extents:
        for atoms, count in indices.expand(extents.pop()).items():
            if count > 0 and all(atom.is_uniform for atom in atoms):
                found += [atom for atom in atoms if atom.op == "param"]
            extents += [
                atom.args[0] for atom in atoms if count > 0 and atom.op in ("steps", "tdiv", "floordiv", "wrap")
            ]
    return {
        part
        for term in found
        if term.is_uniform and term is not ZERO
        for part in in_order(term.free)
        if part.dtype == INDEX
    }


def _require_defined(nest: Nest) -> None:
    token = next(stores_of([nest])).token
    for term in subterms(terms_of([nest])):
        if term.op == "undefined":
            raise term.data.at(token)
        if term.op == "unset":
            raise Refusal("undefined", "what is stored here depends on a variable that has no value", token=token)
