"""Checks that the iterations of the arranged loops can run in any order."""

import itertools
import math
from collections.abc import Sequence

from portkit.translators.lift.algebra.effects import Nest
from portkit.translators.lift.algebra.facts import Facts
from portkit.translators.lift.algebra.indices import add, mul, sub
from portkit.translators.lift.algebra.terms import ZERO, Term
from portkit.translators.lift.analysis.accesses import Access, accesses, magnitude, strides
from portkit.translators.lift.analysis.counters import Roles
from portkit.translators.lift.refusal import Refusal


def check_dependences(nest: Nest, facts: Facts, roles: Roles, assumptions: dict[str, None]) -> set[Term]:
    """Gives the counters whose order decides which store lasts."""
    found, ordered = list(accesses(nest, facts)), set()
    for write, other in itertools.product((each for each in found if each.store), found):
        if other.buffer is not write.buffer or _are_apart(write, other):
            continue
        assert write.store
        if write.store.is_atomic and other.store and other.store.is_atomic:
            continue
        name, is_overwrite = write.buffer.name, other.store and not (write.store.is_atomic or other.store.is_atomic)
        for variable, _ in (each for each in write.ranges if each in other.ranges):
            is_used = any(variable in index.free for index in other.indices)
            # Within a block, what no thread's own index picks out is read before the loop.
            if not (other.store or is_used or roles[variable].spans_blocks) and _is_read_first(write, other, variable):
                continue
            if _owns(variable, write, other, assumptions):
                continue
            if not is_overwrite:
                who = "iteration of a loop" if roles[variable].is_serial else "thread"
                message = f"one {who} may use an element of `{name}` that another writes"
                help = "write to a second array, or add with atomicAdd"
                raise Refusal("dependence", message, help, write.token)
            if roles[variable].is_serial:
                ordered.add(variable)
            elif other is write and _must_collide(variable, write):
                message = f"several threads store different values to one element of `{name}`"
                raise Refusal("race", message, "let one thread store, or use atomicAdd", write.token)
            else:
                assumptions[f"No two threads store different values to one element of `{name}`."] = None
    return ordered


def _is_read_first(write: Access, read: Access, variable: Term) -> bool:
    inner = {each for index in read.indices for each in index.free if each.op == "var"} - dict(read.ranges).keys()
    bounds = (each for each in read.facts.conditions if not inner.isdisjoint(each.free))
    return read.version < write.version and not any(variable in each.free for each in bounds)


def _are_apart(first: Access, second: Access) -> bool:
    """Whether they never touch the same element, whatever values the counters have in each."""
    for ours, theirs in zip(first.indices, second.indices, strict=True):
        steps = [*strides(ours).values(), *strides(theirs).values()]
        gap = sub(_fixed(ours), _fixed(theirs))
        if gap.is_const and gap.data and all(each.is_const for each in steps):
            common = math.gcd(*(each.data for each in steps))
            if not common or gap.data % common:
                return True
        for low, high, index, edge in ((first, second, ours, _fixed(theirs)), (second, first, theirs, _fixed(ours))):
            other = theirs if high is second else ours
            if edge is not ZERO and low.facts.at_most(add(index, 1), edge) and high.facts.at_most(edge, other):
                return True
    return False


def _fixed(index: Term) -> Term:
    return sub(index, add(*(mul(step, *atoms) for atoms, step in strides(index).items())))


def _owns(variable: Term, first: Access, second: Access, assumptions: dict[str, None]) -> bool:
    """Whether two different values of it never lead the two accesses to the same element."""
    for ours, theirs in zip(first.indices, second.indices, strict=True):
        steps = strides(ours), strides(theirs)
        step = steps[0].get((variable,))
        if step is None or step is not steps[1].get((variable,)):
            continue
        base = _fixed(ours) if _fixed(ours) is _fixed(theirs) or not _fixed(ours).is_const else ZERO
        if _is_digit(variable, [(first, sub(ours, base)), (second, sub(theirs, base))]):
            return True
        # Strides that are parameters cannot be compared. No caller makes them overlap.
        are_counters = all(len(atoms) == 1 and atoms[0].op == "var" for each in steps for atoms in each)
        are_distinct = all(len(set(each.values())) == len(each) for each in steps)
        has_one_constant = all(sum(value.is_const for value in each.values()) <= 1 for each in steps)
        is_alike = ours is theirs or (not step.is_const and _fixed(ours) is _fixed(theirs))
        is_alike &= set(steps[0].values()) == set(steps[1].values())
        are_given = all(part.data for each in steps for value in each.values() for part in value.free)
        if are_counters and are_distinct and has_one_constant and is_alike and are_given:
            assumptions[f"The strides of `{first.buffer.name}` keep its elements apart."] = None
            return True
    return False


def _is_digit(variable: Term, sides: Sequence[tuple[Access, Term]]) -> bool:
    """Whether the index is a number in mixed radix, of which both accesses have the same digits down to this one."""
    digits = sorted(strides(sides[0][1]).items(), key=lambda item: magnitude(item[1]), reverse=True)
    for atoms, step in digits:
        sides = [(access, sub(index, mul(step, *atoms))) for access, index in sides]
        width = step if sides[0][0].facts.is_natural(step) else mul(step, -1)
        if any(atoms in strides(rest) or not access.facts.is_inside(rest, width) for access, rest in sides):
            return False
        if atoms == (variable,):
            return True
    return False


def _must_collide(variable: Term, write: Access) -> bool:
    assert write.store
    parts = [atom for index in write.indices for atoms in strides(index) for atom in atoms if variable in atom.free]
    is_coarse = (
        len(parts) == 1 and parts[0].op == "floordiv" and parts[0].args[1].is_const and "load" not in parts[0].ops
    )
    is_picked = variable in write.store.guard.free and (bool(parts) or "eq0" in write.store.guard.ops)
    return (not parts or is_coarse) and variable in write.store.value.free and not is_picked
