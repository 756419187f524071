"""How a spec is laid on a chip. A schedule changes speed and rounding, never meaning."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from types import MappingProxyType

from portkit.ir.building import loop_axes
from portkit.ir.nodes import Program
from portkit.support.errors import ScheduleError


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """Whatever is left out is chosen from the profile and the sizes of the call."""

    # Tile sizes by loop variable, each a power of two.
    tiles: Mapping[str, int] = field(default_factory=dict)
    # Warps (waves, sub-groups) in a block, a power of two.
    warps: int | None = None
    # How many tiles of a `dot` operand are in shared memory at once.
    stages: int | None = None
    # The longest whole axis held on chip; longer ones are streamed.
    hold: int | None = None
    # How many iterations, or blocks to a multiprocessor, ahead the largest loads are asked of the cache. 0 for none.
    prefetch: int | None = field(default=None, metadata={"tune": (None, 1, 2, 4, 8)})
    # On NVIDIA, how many blocks must fit on a multiprocessor at once, which caps their registers.
    resident: int | None = field(default=None, metadata={"tune": (None, 2, 3, 4, 5, 6, 8)})
    # On a chip with clusters, how many blocks the warps are spread over where they meet only to reduce. 1 for none.
    cluster: int | None = field(default=None, metadata={"tune": (None, 1, 2, 4, 8)})
    # Among how many blocks the loops are split. 1 for none.
    split: int | None = field(default=None, metadata={"tune": (None, 1, 2, 4, 8, 32)})
    # On Hopper, how many boxes of a matmul's tile each warp may have leaving through TMA. None by default.
    store_stages: int | None = field(default=None, metadata={"tune": (None, 2)})

    def __post_init__(self) -> None:
        if not isinstance(self.tiles, Mapping):
            raise ScheduleError("`tiles` must map loop variables to sizes", 'write Schedule(tiles={"i": 64})')
        object.__setattr__(self, "tiles", MappingProxyType(dict(self.tiles)))
        for name, size in self.tiles.items():
            _check_count(f"the tile of `{name}`", size, power_of_two=True)
        for name, count in self._counts().items():
            if count is not None:
                least = 0 if name == "prefetch" else 1
                _check_count(f"`{name}`", count, least=least, power_of_two=name in ("warps", "cluster"))

    def require_loops_of(self, program: Program) -> None:
        names = [axis.name for axis in loop_axes(program)]
        for name in self.tiles:
            if name not in names:
                advice = f"its tiled loops are {', '.join(names)}" if names else "it has no tiled loop"
                raise ScheduleError(f"the schedule sizes `{name}`, which is not a tiled loop of {program.name}", advice)

    def _counts(self) -> dict[str, int | None]:
        return {one.name: getattr(self, one.name) for one in fields(self) if one.name != "tiles"}

    def __hash__(self) -> int:
        return hash((frozenset(self.tiles.items()), *self._counts().values()))

    def __reduce__(self) -> tuple[object, ...]:
        return functools.partial(Schedule, tiles=dict(self.tiles), **self._counts()), ()


def _check_count(what: str, count: object, *, least: int = 1, power_of_two: bool) -> None:
    if not isinstance(count, int) or count < least:
        raise ScheduleError(f"{what} is {count!r}", f"give an integer of at least {least}")
    if power_of_two and count & (count - 1):
        raise ScheduleError(f"{what} is {count}, not a power of two", f"try {1 << count.bit_length()}")
