"""A case is a small function of a few operands. The census is a table of them, which `derive` writes."""

import functools
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from portkit.support.errors import InputError

DATA = Path(__file__).parent / "data"
SIDES = ("device", "host")
# The parts of a name that choose a rounding, a scope, a sign, a width or a constant.
_VARIANT = re.compile(
    r"_r[nzdu]$|_block|_system|_mask|_sat|_relu|_nan|_[su]\d+|\d+(?:_\d\da)?|f$|(?<=CUDART_).*|(?<=cudaError).*|(?<=__NV_).*"
    r"|u?(?:char|short|int|longlong|long|ll)|(?<=__v)[a-z]+|(?<=__h)b?(?:eq|ne|[lg][te])u?|_e\dm\d"
)


@dataclass(frozen=True)
class Operand:
    type: str
    # Narrows its values to those that the function accepts. See operands.py.
    domain: str = ""

    def __str__(self) -> str:
        return f"{self.type}:{self.domain}" if self.domain else self.type

    @staticmethod
    def parse_list(text: str) -> "tuple[Operand, ...]":
        return tuple(Operand(*each.split(":")) for each in text.split(", ") if each)


@dataclass(frozen=True)
class Case:
    part: str
    # The function, type or constant that it is about, and perhaps more words.
    name: str
    sides: tuple[str, ...]
    # The body calls them a, b, c and d.
    operands: tuple[Operand, ...]
    # An expression, or statements that end by returning one.
    body: str

    @property
    def subject(self) -> str:
        return self.name.partition(" ")[0]

    @property
    def parameters(self) -> list[str]:
        return [f"{operand.type} {name}" for operand, name in zip(self.operands, "abcd", strict=False)]

    def __str__(self) -> str:
        return f"[{', '.join(self.parameters)}] {self.body}" if self.operands else self.body

    @property
    def row(self) -> str:
        return "\t".join([self.part, self.name, " ".join(self.sides), ", ".join(map(str, self.operands)), self.body])


def read_cases(path: Path) -> list[Case]:
    rows = (line.split("\t") for line in path.read_text(encoding="utf-8").splitlines() if line[:1] not in ("", "#"))
    return [
        Case(part, name, tuple(sides.split()), Operand.parse_list(operands), body)
        for part, name, sides, operands, body in rows
    ]


@functools.cache
def cases() -> list[Case]:
    return read_cases(DATA / "cases.tsv")


def select(wanted: Collection[str] = (), quick: bool = False) -> list[Case]:
    """The cases of these parts and names, or of all."""
    known = {word for case in cases() for word in (case.part, case.subject)}
    if unknown := [word for word in wanted if word not in known]:
        parts = ", ".join(dict.fromkeys(case.part for case in cases()))
        raise InputError(f"the census has no case for {', '.join(unknown)}", f"give a name, or one of {parts}")
    chosen = [case for case in cases() if not wanted or case.part in wanted or case.subject in wanted]
    if not quick:
        return chosen
    families: dict[tuple[str, str], list[Case]] = defaultdict(list)
    for case in chosen:
        families[case.part, _VARIANT.sub("", case.name)].append(case)
    # Each family gives another of its members, so that every variant comes up somewhere.
    return [members[number % len(members)] for number, members in enumerate(families.values())]
