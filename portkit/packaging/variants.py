"""The variants that are built for one program, from the most specialised to the one that takes every call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from portkit.ir import nodes as ir
from portkit.ir.variant import Range, TensorFacts, Variant, classify, whole_axis_names
from portkit.packaging.needs import Need
from portkit.runtime.default_variants import fast_variant, general_variant
from portkit.runtime.wheels.manifest import storable

# Its indices fit 32 bits.
_ANY_COUNT = Range(1, 1 << 30)


@dataclass(frozen=True)
class Planned:
    # One of the five in `plan_variants`.
    kind: str
    variant: Variant
    shape: tuple[tuple[str, int], ...] = ()
    # The variant whose schedule it takes from the lock.
    tuned_as: Variant | None = None


def plan_variants(program: ir.Program, needs: Sequence[Need]) -> list[Planned]:
    """`needs` are all of this program."""
    planned = dict.fromkeys(_variants(program, needs))
    return [replace(one, variant=storable(one.variant)) for one in planned]


def _variants(program: ir.Program, needs: Sequence[Need]) -> Iterator[Planned]:
    whole, axes = whole_axis_names(program), [name for name, _ in general_variant(program).integers]
    found = [(need, classify(program, need.geometries, need.values)) for need in needs]
    shapes = [
        (exact, tuple((name, int(need.values[name])) for name, _ in exact.integers))
        for need, exact in found
        if need.is_shape
    ]
    for exact, shape in shapes:
        yield Planned("exact", exact, shape, exact)
    for exact, shape in shapes:
        # In a model the length of a row stays, while the number of rows changes from call to call.
        kept = [(name, known) for name, known in exact.integers if name in whole or name in axes]
        integers = tuple((name, known if name in whole else _ANY_COUNT) for name, known in kept)
        yield Planned("near", replace(exact, integers=integers), shape, exact)

    typical = fast_variant(program, {})
    layouts = dict.fromkeys([typical.tensors, *(_aligned(typical, exact, need) for need, exact in found)])
    for tensors in layouts if whole and not shapes else ():
        integers = tuple((name, known if name in whole else _ANY_COUNT) for name, known in typical.integers)
        yield Planned("typical", Variant(integers, tensors))
    for tensors in layouts:
        yield Planned("aligned", Variant(tuple((name, _ANY_COUNT) for name in axes), tensors))
    anywhere = tuple((name, TensorFacts()) for name, _ in typical.tensors)
    yield Planned("general", replace(general_variant(program), tensors=anywhere))


def _aligned(typical: Variant, exact: Variant, need: Need) -> tuple[tuple[str, TensorFacts], ...]:
    """The usual facts, but for the tensors that the call has transposed."""
    tensors = []
    for (name, usual), (_, facts), geometry in zip(typical.tensors, exact.tensors, need.geometries, strict=True):
        is_transposed = facts.contiguous not in (None, usual.contiguous) and geometry.shape[-1] > 1
        tensors.append((name, replace(usual, contiguous=facts.contiguous, aligned=True) if is_transposed else usual))
    return tuple(tensors)
