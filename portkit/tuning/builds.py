"""What compiling a candidate gives."""

from dataclasses import dataclass

from portkit.compiler.schedule import Schedule


@dataclass(frozen=True)
class Build:
    schedule: Schedule
    # Of the binary, where one is to be had.
    digest: bytes | None = None
    spilled_bytes: int | None = None
    # The pickled plan and source, which spare the timing process from lowering the job again.
    lowered: bytes | None = None
