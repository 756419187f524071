"""Lifts the kernels of one translation unit."""

import functools
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from portkit.support.diagnostics import Diagnostic, Location
from portkit.translators.lift.algebra.effects import terms_of
from portkit.translators.lift.algebra.indices import expand
from portkit.translators.lift.algebra.operations import compare
from portkit.translators.lift.algebra.terms import at_most_terms, subterms
from portkit.translators.lift.analysis.pipeline import Plan, analyse
from portkit.translators.lift.cpp.excerpt import excerpt, needed
from portkit.translators.lift.execution import names
from portkit.translators.lift.execution.kernel import Executor, Instance, enter, trace
from portkit.translators.lift.execution.threads import WARP, Geometry, Shape
from portkit.translators.lift.execution.values import Number
from portkit.translators.lift.matmuls.claims import NoMatmul
from portkit.translators.lift.matmuls.proof import lift_matmul
from portkit.translators.lift.refusal import NeedsBlock, Refusal
from portkit.translators.lift.sites import Site, passed, whole_numbers
from portkit.translators.lift.writing import files
from portkit.translators.lift.writing.spec import SpecText, write_spec

_MOST_TERMS, _MOST_MATMUL_TERMS = 200_000, 1_500_000
# Following one thread through a large tile of sums takes long and mostly fails, so a matmul is tried after these.
_FEW_STEPS = 30_000
# Running a whole block does not help with these.
_HOPELESS = ("lift-unsupported", "lift-unknown", "lift-template", "lift-empty", "lift-atomic")
_UNKNOWN: Shape = (None, None, None)
_USUAL = {
    1: [(256, 1, 1), (32, 1, 1), (128, 1, 1), (512, 1, 1), (1024, 1, 1), (64, 1, 1)],
    2: [(16, 16, 1), (32, 32, 1), (32, 8, 1), (32, 4, 1), (8, 8, 1)],
    3: [(8, 8, 8), (8, 8, 4), (32, 4, 2)],
}


@dataclass(frozen=True)
class Lift:
    plan: Plan
    text: SpecText
    # The launches that it stands for.
    sites: tuple[Site, ...]
    # No launch gives the size of the block.
    is_block_guessed: bool = False


@dataclass(frozen=True, eq=False)
class Attempt:
    """One kernel, or one instance of a template, and what came of it."""

    instance: Instance
    location: Location
    # The file that has its spec, or would have, and the spec's name there.
    destination: Path
    spec_name: str
    sites: tuple[Site, ...] = ()
    lift: Lift | None = None
    refusal: Diagnostic | None = None
    # Its part of the output file, and the warnings and notes about that.
    text: str = ""
    remarks: tuple[Diagnostic, ...] = ()

    @property
    def spec(self) -> str:
        """A file with its spec alone."""
        assert self.lift
        return files.spec_text("", [self.lift.text.function(self.spec_name, "")])

    @property
    def name(self) -> str:
        return self.instance.declared.name

    @property
    def cpp_name(self) -> str:
        return self.instance.qualified()

    @functools.cached_property
    def cuda(self) -> str:
        """The kernel with the declarations that it needs."""
        return excerpt(self.instance.unit, [self.instance.declared], re.findall(r"\w+", self.cpp_name))


def lift_instance(instance: Instance, sites: Sequence[Site], bools_are_constant: bool) -> list[Lift]:
    """One lift for any block if there is one, and else one for each size of block that it is launched with."""

    def written(plan: Plan, served: Sequence[Site], is_guessed: bool) -> Lift:
        plan = _for_its_launches(plan, served) if is_guessed else plan
        return Lift(plan, write_spec(plan, bools_are_constant), tuple(served), is_guessed)

    def as_matmul(shape: Shape, served: Sequence[Site], is_guessed: bool) -> Lift:
        with at_most_terms(_MOST_MATMUL_TERMS):
            return written(lift_matmul(instance, shape), served, is_guessed)

    def by_thread(shape: Shape, served: Sequence[Site], is_guessed: bool, most_steps: int) -> Lift:
        with at_most_terms(_MOST_TERMS):
            return written(analyse(trace(instance, Geometry(shape), most_steps)), served, is_guessed)

    def lift(shape: Shape, served: Sequence[Site], is_guessed: bool = False) -> Lift:
        try:
            found = by_thread(shape, served, is_guessed, Executor.most_steps if None in shape else _FEW_STEPS)
        except Refusal as refusal:
            if None in shape or refusal.code in _HOPELESS:
                raise
            try:
                return as_matmul(shape, served, is_guessed)
            except Refusal as other:
                reason = refusal if isinstance(other, NoMatmul) and refusal.code != "lift-matmul" else other
            if refusal.code != "lift-size":
                raise reason from None
            try:
                return by_thread(shape, served, is_guessed, Executor.most_steps)
            except Refusal as last:
                raise last if reason is refusal else reason from None
        if None not in shape and _is_slow_product(found):
            with suppress(Refusal):
                return as_matmul(shape, served, is_guessed)
        return found

    reason: Refusal
    shapes = dict.fromkeys(site.shape for site in sites if None not in site.shape)
    launched = [(shape, [site for site in sites if site.shape == shape]) for shape in shapes]
    try:
        general = lift(_UNKNOWN, sites)
        if launched and _is_slow_product(general):
            with suppress(Refusal):
                return [as_matmul(*each, False) for each in launched]
        return [general]
    except NeedsBlock as need:
        hint, reason = need.hint, need
    except Refusal as refusal:
        # Counters that did not join may look as if they collided.
        if refusal.code not in ("lift-dependence", "lift-race", "lift-size") or not launched:
            raise
        hint, reason = (), refusal
    if launched:
        return [lift(*each) for each in launched]
    found, refusals = [], []
    for shape in _guesses(instance, hint, sites):
        try:
            found.append(lift(shape, sites, True))
        except Refusal as refusal:
            refusals.append(refusal)
            if refusal.code in ("lift-unsupported", "lift-unknown", "lift-size"):
                break
        if found and _uncertainty(found[-1]) == (0, 0):
            break
    if not found:
        raise next(iter(refusals), reason)
    return [min(found, key=_uncertainty)]


def _is_slow_product(lift: Lift) -> bool:
    """Whether it sums products, and did not come out as one pk.dot over whole axes."""
    sums = subterms(terms_of([lift.plan.nest]), "reduce")
    has_products = any(len({load.data.buffer for load in subterms([each], "load")}) > 1 for each in sums)
    return has_products and (bool(lift.plan.thread_loops) or sum("pk.dot(" in line for line in lift.text.body) != 1)


def _uncertainty(lift: Lift) -> tuple[int, int]:
    """With the block that the author meant, no loop over its threads is left. If it limits a size, larger is better."""
    count = lift.plan.trace.geometry.count
    is_limit = any(each.op == "ge0" and expand(each.args[0]).get((), 0) >= count for each in lift.plan.requirements)
    return lift.plan.thread_loops, (1024 - count) * is_limit


def _for_its_launches(plan: Plan, sites: Sequence[Site]) -> Plan:
    """If a launch has as many threads as one of its arguments says, the spec is only for the size that was guessed."""
    required = [
        compare("eq", part, ours)
        for site in sites
        for ours, theirs in zip(plan.trace.geometry.block_sizes, site.block or (), strict=False)
        for part, value in whole_numbers(passed(plan.trace.parameters, site)).items()
        if value is theirs and not theirs.is_const and plan.thread_loops
    ]
    return replace(plan, requirements=tuple(dict.fromkeys((*plan.requirements, *required))))


def _guesses(instance: Instance, hint: tuple[int, ...], sites: Sequence[Site]) -> Iterator[Shape]:
    declared = instance.declared
    words = instance.unit.words
    tokens = [token for each in needed(instance.unit, [declared]) for token in each.tokens]
    axes = {words[token + 2] for token in tokens if words[token] == "threadIdx"}
    rank = 3 if "z" in axes else 2 if "y" in axes else 1
    hinted = [size or 1 for size in (*hint, 1, 1, 1)[:rank]] if any(hint) else []
    # A tile is often one wider than its block, and an array of 32 is for the warps of any block.
    sizes = [hinted, [size & ~1 or 1 for size in hinted]] if hinted and (rank > 1 or hinted[0] > 32) else []
    arguments = zip(declared.template, instance.arguments, strict=True)
    named = [n.term.data for each, n in arguments if isinstance(n, Number) and re.search("(?i)block|thread", each.name)]
    sizes = [[size] for size in (*named, *_launch_bound(instance)) if rank == 1 and size >= WARP] + sizes[::-1]
    for x, y, z in dict.fromkeys([*((*each, 1, 1)[:3] for each in sizes), *_USUAL[rank]]):
        fits = all(
            known in (None, size) for site in sites[:1] for known, size in zip(site.shape, (x, y, z), strict=True)
        )
        if fits and x * y * z <= 1024:
            yield x, y, z


def _launch_bound(instance: Instance) -> list[int]:
    machine = Executor(instance.unit, Geometry(_UNKNOWN))
    try:
        enter(machine, instance)
        return names.attribute_values(machine, instance.declared, ["__launch_bounds__"])
    except Refusal:
        return []
