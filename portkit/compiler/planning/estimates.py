"""What the cost model expects of one launch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    microseconds: float
    # The time that memory and the matrix instructions alone would take.
    roofline: float
    # What takes the longest.
    bound: str
    memory_bytes: float
    registers: float
    # The blocks on a multiprocessor at once, and how many times over the launch fills them all.
    resident: int
    waves: float
