"""One call that a check makes, and the groups of them that share a compiled variant."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from portkit.compiler.schedule import Schedule
from portkit.ir.dtypes import DType
from portkit.support.errors import InputError

VALUES = (
    "normal", "positive", "negative", "ties", "shifted", "large", "huge", "small", "tiny", "infinite", "nan", "scalars",
)  # fmt: skip
LAYOUTS = ("dense", "transposed", "swapped", "padded", "sliced", "reversed", "broadcast")


@dataclass(frozen=True)
class Trial:
    sizes: tuple[tuple[str, int], ...]
    values: str = "normal"
    layout: str = "dense"

    def resized(self, name: str, size: int) -> "Trial":
        return replace(self, sizes=tuple((dict(self.sizes) | {name: size}).items()))

    @property
    def shape(self) -> str:
        return ",".join(f"{name}={size}" for name, size in self.sizes)


@dataclass(frozen=True)
class Flavour:
    """What fixes a program and the source of its inputs."""

    dtype: DType
    # The `bool` scalars that are turned from their usual value.
    flipped: tuple[str, ...] = ()
    # Which of the kernel's cases gives the inputs, if it has any.
    case: int = 0
    # For a call that is shipped: its scalars and the case's other options, its tensors' own dtypes, and its sizes.
    numbers: Mapping[str, Any] = field(default_factory=dict, hash=False)
    dtypes: Mapping[str, DType] = field(default_factory=dict, hash=False)
    sizes: Mapping[str, int] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Group:
    """Its trials run through one variant: the narrowest that fits them all, and `widened_to` too."""

    kind: str
    flavour: Flavour
    trials: tuple[Trial, ...]
    schedule: Schedule = field(default_factory=Schedule)
    # One of the two variants that `portkit render` writes, whose tiles are those of large problems.
    widened_to: Literal["fast", "general"] | None = None

    @property
    def name(self) -> str:
        case = [f"case{self.flavour.case + 1}"] if self.flavour.case else []
        return ".".join([self.kind, self.flavour.dtype.name, *self.flavour.flipped, *case])


def replay_text(group: Group, trial: Trial) -> str:
    return f"{group.name}:{trial.values}:{trial.layout}:{trial.shape}"


def read_replay(text: str) -> tuple[str, Trial]:
    """The group's name, and the trial."""
    try:
        group, values, layout, shape = text.split(":")
        sizes = tuple((name, int(size)) for name, size in (item.split("=") for item in shape.split(",") if item))
        if values in VALUES and layout in LAYOUTS:
            return group, Trial(sizes, values, layout)
    except ValueError:
        pass
    raise InputError(f"--replay {text} is not a trial", "copy it from a failure's report")
