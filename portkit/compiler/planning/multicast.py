"""Whether neighbouring blocks can pair up, so that each copies half of the operand that they share to both."""

from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.profiles.model import Profile

PAIR = 2


def programs_are_alike(def_use: DefUse) -> bool:
    """Whether the loops of every program turn equally often."""
    bounds = (bound for loop in def_use.loops.values() for bound in (loop.start, loop.stop))
    return all(isinstance(def_use.definitions.get(bound), ir.Host) for bound in bounds)


def paired_axis(def_use: DefUse, cluster: int, profile: Profile) -> ir.LoopAxis | None:
    """The only one along which blocks 2n and 2n + 1 differ, in the order of `enter_program`.

    If it has an odd number of tiles, both blocks of the last pair run the last one. So a program must do no harm twice.
    """
    indices = def_use.grid.indices
    if cluster < PAIR or not def_use.dots or profile.units % PAIR or profile.dies > 1:
        return None
    is_repeatable = not any(
        access.atomic if isinstance(access, ir.Store) else access.tensor in def_use.written
        for access, _ in def_use.accesses()
    )
    if not (is_repeatable and programs_are_alike(def_use) and indices and isinstance(indices[-1], ir.LoopAxis)):
        return None
    return next(index for index in indices[-2:] if isinstance(index, ir.LoopAxis))
