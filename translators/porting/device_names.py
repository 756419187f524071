"""The device names that CUDA's headers declare. The census writes their table."""

import functools
from dataclasses import dataclass
from pathlib import Path

TABLE = Path(__file__).with_suffix(".tsv")


@dataclass(frozen=True)
class DeviceName:
    part: str
    # Some case of the census uses it. Nothing is known about the others, so no port may.
    is_covered: bool
    # What a function returns, or a type is: "integer", "float" or "other". Empty where the arguments decide.
    gives: str


@functools.cache
def device_names() -> dict[str, DeviceName]:
    rows = (line.split("\t") for line in TABLE.read_text(encoding="utf-8").splitlines() if line[0] != "#")
    return {name: DeviceName(part, covered == "yes", gives.strip("-")) for part, name, covered, gives in rows}
