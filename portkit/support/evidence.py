"""What stands behind a verdict."""

from enum import IntEnum


class Evidence(IntEnum):
    """Ordered from the weakest to the strongest."""

    SKIPPED = 0
    COMPILED = 1
    CPU = 2
    DEVICE = 3

    def __str__(self) -> str:
        return ("skipped", "compiled only", "ran on the CPU", "ran on the device")[self]
