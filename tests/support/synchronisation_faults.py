"""Breaks the synchronisation of block IR in one place. What counts as a fault is decided here, by rule, and never by
asking the simulator: every step of synchronisation is taken to matter, except the hints to the chip's compiler.
"""

from dataclasses import replace

from portkit.compiler.block import nodes as b
from portkit.compiler.block.effects import slots_in


def faulty_versions(kernel):
    """Each with a description."""
    for fault, body in _in_body(kernel.body, kernel.plan):
        yield fault, replace(kernel, body=body)


def _in_body(body, plan):
    for place, node in enumerate(body):
        before, after, kind = body[:place], body[place + 1 :], type(node).__name__
        for name, nested in zip(node.BODIES, node.bodies, strict=True):
            for fault, changed in _in_body(nested, plan):
                yield f"{kind}.{name}: {fault}", (*before, replace(node, **{name: changed}), *after)
        if not isinstance(node, b.Synchronisation) or _is_hint(node, before):
            continue
        yield f"drop {kind}", (*before, *after)
        for fault, wrong in _wrong_forms(node):
            yield f"{fault} in {kind}", (*before, wrong, *after)
        if (guarded := _guarded_by(node, after, plan)) is not None:
            yield f"delay {kind}", (*before, *after[: guarded + 1], node, *after[guarded + 1 :])
        if isinstance(node, b.Arrive) and (uses := _uses(node.barrier, before, plan)):
            yield f"hasten {kind}", (*before[: uses[-1]], node, *before[uses[-1] :], *after)


def _is_hint(node, before):
    return isinstance(node, b.Pin | b.WaitFetches) or (before and isinstance(before[-1], b.Pin))


def _wrong_forms(node):
    match node:
        case b.WaitCopies(pending) | b.WaitMma(pending):
            yield "one more pending", replace(node, pending=pending + 1)
        case b.WaitPhase(_, of_last_trip):
            yield "the other parity", replace(node, of_last_trip=not of_last_trip)
        case b.InitBarrier(_, arrivals):
            yield "too many arrivals", replace(node, arrivals=arrivals + 1)
            if arrivals > 1:
                yield "too few arrivals", replace(node, arrivals=arrivals // 2)
        case b.ExpectBytes(_, count):
            yield "too few bytes", replace(node, bytes=count // 2)
        case b.Barrier(fences_async=True):
            yield "no fence", b.Barrier()
        case b.Arrive(fences_async=True):
            yield "no fence", replace(node, fences_async=False)
        case b.Arrive(b.Slot(buffer, -1)):
            yield "the current stage", b.Arrive(b.Slot(buffer))


def _guarded_by(wait, after, plan):
    """The place of the first step that needs the wait."""
    match wait:
        case b.WaitPhase(slot) if slot.buffer.pipeline:
            places = _uses(replace(slot, offset=0), after, plan)
        case b.WaitCopies():
            places = [place for place, node in enumerate(after) if isinstance(node, b.Barrier)]
        case b.Barrier():
            places = [place for place, node in enumerate(after) if list(slots_in([node], plan))]
        case _:
            places = []
    return places[0] if places else None


def _uses(mbarrier, body, plan):
    """The places of the steps that use the stage which the mbarrier stands for."""
    stage = mbarrier.buffer.pipeline, mbarrier.offset
    return [
        n for n, node in enumerate(body) if stage in ((x.buffer.pipeline, x.offset) for x in slots_in([node], plan))
    ]
