"""What a term asks of its free indices: to be taken one at a time, or as a whole axis."""

from collections.abc import Callable

from portkit.differentiation import terms
from portkit.differentiation.terms import Term


def _gathered(own: Callable[[Term], list[Term]]) -> Callable[[Term], frozenset[Term]]:
    @terms.memoized
    def wanted(term: Term) -> frozenset[Term]:
        return frozenset(own(term)).union(*map(wanted, term.operands)).intersection(term.free)

    return wanted


@terms.memoized
def stepped() -> set[Term]:
    """The extents that the spec's `range` loops step along. Lifting fills it."""
    return set()


@_gathered
def bounding(term: Term) -> list[Term]:
    """Those that a loop's bound depends on. They must be scalars."""
    return list(term.extent.free) if term.kind == "index" else []


@_gathered
def batched(term: Term) -> list[Term]:
    """Those that a dot has beside its three. Unless they are scalars, it becomes a product and a sum."""
    if term.kind != "dot":
        return []
    left, right = ([one for one in operand.free if one is not term.runs_along] for operand in term.arguments)
    rows, columns = [one for one in left if one not in right], [one for one in right if one not in left]
    # A filter's taps are too few to fill a tile.
    rows, columns = (sorted(side, key=lambda one: one.extent not in stepped()) for side in (rows, columns))
    return [one for one in term.free if one not in (*rows[-1:], *columns[-1:])]


@_gathered
def scanned(term: Term) -> list[Term]:
    """They must be whole."""
    if term.kind == "argsort":
        return [term.arguments[1]]
    return [term.operands[0]] if term.kind in terms.SCANS else []


@_gathered
def repeating(term: Term) -> list[Term]:
    """Those along which a reduction is the same. Unless they are whole, each of their tiles does it again."""
    inner = (sweep for operand in term.arguments for sweep in terms.outer_sweeps(operand))
    return [one for sweep in inner for one in term.free if one not in sweep.free]


@_gathered
def shifting(term: Term) -> list[Term]:
    """Those that share a place in a load with another, as the taps of a filter do."""
    places = term.operands if term.kind == "load" else ()
    return [one for place in places if len(place.free) > 1 for one in place.free]
