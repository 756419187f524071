"""What cases gave, as a program writes it and as the recording keeps it."""

import functools
import io
import lzma
from dataclasses import dataclass

import numpy as np

from portkit.translators.census.cases import DATA, Case
from portkit.translators.census.operands import SCALARS, Values

RECORDING = DATA / "recording.xz"
SAMPLES = 768
# In the order of harness.h.
_ELEMENTS = (*SCALARS, "struct")
# The case as text, and the side that it ran on.
Key = tuple[str, str]


@dataclass(frozen=True)
class Result:
    element: str
    # One line for each sample, and a column for each member.
    values: Values

    @property
    def type(self) -> str:
        return self.element if self.values.shape[1] == 1 else f"{self.values.shape[1]} of {self.element}"


def read_result(file: io.BufferedIOBase, samples: int) -> Result | None:
    """None at the end of the file."""
    if not (kind := file.read(3)):
        return None
    element, members, size = kind
    dtype = SCALARS.get(_ELEMENTS[element], np.dtype(f"u{min(size // members, 8)}"))
    return Result(_ELEMENTS[element], np.frombuffer(file.read(size * samples), dtype).reshape(samples, -1))


def samples_of(case: Case, samples: int) -> int:
    return samples if case.operands else 1


def pack(results: dict[Key, Result], origin: str) -> bytes:
    """A line that says where they come from, and then each result after a line that names it."""
    parts = [f"{origin}\n".encode()]
    for (label, side), result in results.items():
        samples, members = result.values.shape
        kind = bytes([_ELEMENTS.index(result.element), members, result.values[0].nbytes])
        parts += [f"{label}\t{side}\t{samples}\n".encode(), kind, result.values.tobytes()]
    return lzma.compress(b"".join(parts), preset=9)


def unpack(packed: bytes) -> tuple[dict[Key, Result], str]:
    file = io.BytesIO(lzma.decompress(packed))
    origin, results = file.readline().decode().strip(), {}
    while line := file.readline():
        label, side, samples = line.decode().split("\t")
        if result := read_result(file, int(samples)):
            results[label, side] = result
    return results, origin


@functools.cache
def recording() -> tuple[dict[Key, Result], str]:
    """What an NVIDIA GPU and its host gave, and which GPU and compiler that was."""
    return unpack(RECORDING.read_bytes())
