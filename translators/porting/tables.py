"""What CUDA's names and headers become in one language, and the compatibility headers that it has."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from portkit import templates
from portkit.translators.porting.device_names import device_names

COMPAT = Path(templates.__file__).parent / "compat"
# Libraries that nvcc includes unasked.
IMPLICIT = frozenset({"runtime", "device"})
STATUS = re.compile(
    r"cudaError[A-Z]|CUDA_ERROR_|CU\w+_STATUS_|CUFFT_\w*(?:FAILURE|DEPENDENCY|ERROR|SUPPORT)|NVRTC_ERROR_"
)


@dataclass(frozen=True)
class Name:
    library: str
    # Empty if the language has nothing of the kind.
    ported: str
    # How many arguments that function takes, where known.
    arity: range | None = None
    # Only the newest release of the language has it.
    is_new: bool = False


@dataclass(frozen=True)
class Provided:
    """A row of the compatibility headers' table, which wins over the others."""

    replacement: str
    header: str


@dataclass(frozen=True)
class Header:
    ported: tuple[str, ...]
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
    # The compatibility headers, by name.
    support: dict[str, Path]
    # Namespaces of which the language has only what those headers supply, and those that it has under another name.
    emulated: frozenset[str]
    namespaces: dict[str, str] = field(default_factory=dict)
    # With this many arguments, a function has another name.
    overloads: dict[str, tuple[int, str]] = field(default_factory=dict)
    provided: dict[str, Provided] = field(default_factory=dict)
    members: dict[str, Provided] = field(default_factory=dict)
    compat_includes: dict[str, str] = field(default_factory=dict)
    # The text of the headers whose files are only a pattern.
    made: dict[str, str] = field(default_factory=dict)
    _matched: dict[str, Header | None] = field(default_factory=dict, init=False)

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
        if name not in self._matched:
            self._matched[name] = self._match(name)
        found = self._matched[name]
        if found and found.is_compat and not compat:
            return Header((), found.library)
        if compat and name in self.compat_includes:
            return Header((self.compat_includes[name],), found.library if found else "", is_compat=True)
        return found

    def _match(self, name: str) -> Header | None:
        for pattern, header in self.headers:
            if name == pattern or (pattern.endswith("*") and name.startswith(pattern[:-1])):
                rest = name[len(pattern) - 1 :]
                ported = tuple(one.replace("*", rest) for one in header.ported)
                return Header(ported, header.library, header.is_compat)
        return None

    def refusal(self, name: str) -> Refusal | None:
        return next((refusal for refusal in self.refusals if refusal.pattern.fullmatch(name)), None)

    def provide(self, table: Path) -> None:
        """Takes in the rows whose headers the language has."""
        for kind, cuda, replacement, header in rows(table, 4):
            if header not in self.support:
                continue
            if kind == "include":
                self.compat_includes[cuda] = replacement or header
            else:
                (self.members if kind == "member" else self.provided)[cuda] = Provided(replacement, header)

    def refuse_uncovered(self) -> None:
        """Nothing shows that the language's namesakes of these mean the same."""
        self.names |= {name: Name("device", "") for name, row in device_names().items() if not row.is_covered}

    def text(self, header: str) -> str:
        return self.made.get(header) or _read(self.support[header])

    def words_in(self, header: str) -> frozenset[str]:
        return _words_of(self.text(header))

    @functools.cached_property
    def words(self) -> frozenset[str]:
        """Every identifier in the compatibility headers' code."""
        return frozenset(word for header in self.support for word in self.words_in(header))

    def closure(self, headers: Iterable[str]) -> list[str]:
        found = list(dict.fromkeys(headers))
        for header in found:
            found += [name for name in _includes_of(self.support[header]) if name not in found and name in self.support]
        return found


def read_refusals(path: Path) -> list[Refusal]:
    return [Refusal(re.compile(pattern), *rest) for pattern, *rest in rows(path, 4)]


@functools.cache
def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


@functools.cache
def _words_of(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", re.sub(r"//.*", "", text)))


@functools.cache
def _includes_of(path: Path) -> tuple[str, ...]:
    return tuple(dict.fromkeys(re.findall(r'^\s*#\s*include\s*"([^"]+)"', _read(path), re.MULTILINE)))


def rows(path: Path, width: int) -> list[list[str]]:
    lines = path.read_text(encoding="utf-8").splitlines()
    return [(line.split("\t") + [""] * width)[:width] for line in lines if line.strip() and not line.startswith("#")]
