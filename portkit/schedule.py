"""How a spec is laid on a chip. A schedule changes speed and rounding, never meaning."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType

from portkit.errors import ScheduleError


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

    def __post_init__(self) -> None:
        if not isinstance(self.tiles, Mapping):
            raise ScheduleError("`tiles` must map loop variables to sizes", 'write Schedule(tiles={"i": 64})')
        object.__setattr__(self, "tiles", MappingProxyType(dict(self.tiles)))
        powers = {f"the tile of `{name}`": size for name, size in self.tiles.items()} | {"`warps`": self.warps}
        for what, count in (powers | {"`stages`": self.stages, "`hold`": self.hold}).items():
            if count is None and not what.startswith("the tile"):
                continue
            if not isinstance(count, int) or count < 1:
                raise ScheduleError(f"{what} is {count!r}", "give a positive integer")
            if what in powers and count & (count - 1):
                raise ScheduleError(f"{what} is {count}, not a power of two", f"try {1 << count.bit_length()}")

    def __hash__(self) -> int:
        return hash((frozenset(self.tiles.items()), self.warps, self.stages, self.hold))

    def __reduce__(self) -> tuple[object, ...]:
        return _restore, (dict(self.tiles), self.warps, self.stages, self.hold)


def _restore(tiles: dict[str, int], warps: int | None, stages: int | None, hold: int | None) -> Schedule:
    return Schedule(tiles=tiles, warps=warps, stages=stages, hold=hold)
