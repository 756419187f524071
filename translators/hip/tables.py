"""What CUDA's names and headers become. The rows are in data/, and beside the compatibility headers."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from portkit import templates

DATA = Path(__file__).parent / "data"
COMPAT = Path(templates.__file__).parent / "compat"
# Libraries that nvcc includes unasked.
IMPLICIT = frozenset({"runtime", "device"})


@dataclass(frozen=True)
class Name:
    library: str
    # Empty if HIP has nothing of the kind.
    hip: str
    # How many arguments the HIP function takes, where known.
    arity: range | None = None


@dataclass(frozen=True)
class Provided:
    """A row of the compatibility headers' table, which wins over the others."""

    replacement: str
    header: str


@dataclass(frozen=True)
class Header:
    hip: tuple[str, ...]
    library: str
    is_compat: bool = False


@dataclass(frozen=True)
class Refusal:
    pattern: re.Pattern[str]
    code: str
    message: str
    help: str


@dataclass
class Tables:
    names: dict[str, Name]
    headers: list[tuple[str, Header]]
    guards: dict[str, Name]
    refusals: list[Refusal]
    provided: dict[str, Provided] = field(default_factory=dict)
    members: dict[str, Provided] = field(default_factory=dict)
    compat_includes: dict[str, str] = field(default_factory=dict)

    @functools.cached_property
    def plain_names(self) -> frozenset[str]:
        return frozenset(name for name in (*self.names, *self.provided) if "::" not in name)

    @functools.cached_property
    def scoped_names(self) -> dict[str, set[str]]:
        """For each namespace, the names in it that have a row."""
        found: dict[str, set[str]] = {}
        for name in (*self.names, *self.provided):
            parts = name.split("::")
            for count in range(1, len(parts)):
                found.setdefault("::".join(parts[:count]), set()).add(parts[count])
        return found

    def header(self, name: str, compat: bool = True) -> Header | None:
        found = None
        for pattern, header in self.headers:
            if name == pattern or (pattern.endswith("*") and name.startswith(pattern[:-1])):
                rest = name[len(pattern) - 1 :]
                found = Header(tuple(hip.replace("*", rest) for hip in header.hip), header.library)
                break
        if compat and name in self.compat_includes:
            return Header((self.compat_includes[name],), found.library if found else "", is_compat=True)
        return found

    def refusal(self, name: str) -> Refusal | None:
        return next((refusal for refusal in self.refusals if refusal.pattern.fullmatch(name)), None)


def rows(path: Path, width: int) -> list[list[str]]:
    lines = path.read_text(encoding="utf-8").splitlines()
    return [(line.split("\t") + [""] * width)[:width] for line in lines if line.strip() and not line.startswith("#")]


@functools.cache
def tables() -> Tables:
    loaded = Tables(
        {cuda: Name(library, hip, _arity(arity)) for library, cuda, hip, arity in rows(DATA / "names.tsv", 4)},
        [(cuda, Header(tuple(hip.split()), library)) for cuda, hip, library in rows(DATA / "headers.tsv", 3)],
        {cuda: Name(library, hip) for cuda, hip, library in rows(DATA / "guards.tsv", 3)},
        [Refusal(re.compile(pattern), *rest) for pattern, *rest in rows(DATA / "refusals.tsv", 4)],
    )
    for kind, cuda, replacement, header in rows(COMPAT / "provides.tsv", 4):
        if kind == "include":
            loaded.compat_includes[cuda] = replacement or header
        else:
            (loaded.members if kind == "member" else loaded.provided)[cuda] = Provided(replacement, header)
    return loaded


def _arity(text: str) -> range | None:
    fewest, _, most = text.partition("-")
    return range(int(fewest), int(most) + 1) if text else None


@functools.cache
def compat_text(header: str) -> str:
    return ((DATA if (DATA / header).exists() else COMPAT) / header).read_text(encoding="utf-8")


@functools.cache
def compat_words() -> frozenset[str]:
    """Every identifier in the compatibility headers' code."""
    code = (re.sub(r"//.*", "", compat_text(path.name)) for path in COMPAT.glob("*.h"))
    return frozenset(word for text in code for word in re.findall(r"\w+", text))


def compat_closure(headers: Iterable[str]) -> list[str]:
    found = list(dict.fromkeys(headers))
    for header in found:
        included = re.findall(r'^\s*#\s*include\s*"([^"]+)"', compat_text(header), re.MULTILINE)
        found += [name for name in dict.fromkeys(included) if name not in found and (COMPAT / name).exists()]
    return found
