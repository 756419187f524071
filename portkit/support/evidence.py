"""What stands behind a verdict."""

from collections.abc import Sequence
from enum import IntEnum


class Evidence(IntEnum):
    """Ordered from the weakest to the strongest."""

    SKIPPED = 0
    COMPILED = 1
    CPU = 2
    DEVICE = 3

    def __str__(self) -> str:
        return ("skipped", "compiled only", "ran on the CPU", "ran on the device")[self]


def without(libraries: Sequence[str]) -> str:
    """What follows the evidence of a run in which the CPU executor stood in for these."""
    return f"; AMD's {', '.join(libraries)} did not run" if libraries else ""
