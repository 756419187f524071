"""nvcc's command line. The options are listed in data/options.tsv."""

import functools
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from portkit.support.errors import InputError, UnsupportedError

_ATTACHED = re.compile(r"-([DUILl])(.+)|-([Otm])(\d+)", re.DOTALL)
# Commas part a list, unless they are escaped or in double quotes.
_ITEM = re.compile(r'(?:\\.|"(?:\\.|[^"\\])*"|[^,])+', re.DOTALL)
# The host compiler's options that nvcc has too, and that the translator must know of.
_SHARED_WITH_HOST = re.compile(r"-(D|U|I|isystem|iquote|include(?=$)|std)=?(.*)", re.DOTALL)
_HOST_VALUE = re.compile(r"-(o|MF|MT|MQ|x|l|L)(.*)", re.DOTALL)
# They take the next word.
_HOST_PAIRS = frozenset({"-Xlinker", "-Xassembler", "-Xpreprocessor", "-idirafter", "-imacros", "--param", "-z", "-u"})
_DEEPEST_FILE = 16


@dataclass(frozen=True)
class _Option:
    name: str
    # flag, value, list or words; or the values that it may take, joined by |.
    kind: str
    # Empty, `ignored`, `phase`, or the reason for which it is refused.
    use: str


@dataclass
class Invocation:
    # The short name of the option that says how far to go, such as `c` or `dlink`.
    phase: str = "link"
    inputs: list[str] = field(default_factory=list)
    # Each is -DNAME[=VALUE] or -UNAME.
    macros: list[str] = field(default_factory=list)
    # By short name.
    values: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    # The command was the host compiler's, so the code must not be told that nvcc reads it.
    is_for_host: bool = False

    def has(self, *names: str) -> bool:
        return any(self.values.get(name) for name in names)

    def all(self, name: str) -> list[str]:
        return self.values.get(name, [])

    def last(self, name: str, usual: str = "") -> str:
        return self.values[name][-1] if self.has(name) else usual

    @property
    def is_relocatable(self) -> bool:
        return self.phase == "dc" or (self.phase != "dw" and self.last("rdc") == "true")

    @property
    def has_own_default_streams(self) -> bool:
        """One for each thread."""
        is_defined = any(macro.startswith("-DCUDA_API_PER_THREAD_DEFAULT_STREAM") for macro in self.macros)
        return is_defined or self.last("default-stream") == "per-thread"

    def switch(self, name: str, usual: bool, when_fast: bool) -> bool:
        """One of those that --use_fast_math sets."""
        return self.last(name) == "true" if self.has(name) else when_fast if self.has("use_fast_math") else usual

    def cuda_arch(self, device: int) -> int:
        """The __CUDA_ARCH__ of the code that a GPU of that capability would run, or else the lowest one."""
        virtual = re.findall(r"arch=[a-z]+_(\d+)", " ".join(self.all("gencode")))
        listed = [int(number) * 10 for number in (*virtual, *re.findall(r"_(\d+)", self.last("arch")))]
        return max((arch for arch in listed if arch <= device), default=min(listed, default=device))


def parse(arguments: Sequence[str]) -> Invocation:
    invocation = Invocation()
    unknown: list[str] = []
    _read(iter(arguments), invocation, unknown, 0)
    if unknown and not invocation.has("forward-unknown-to-host-compiler", "forward-unknown-opts"):
        raise InputError(f"nvcc has no option `{unknown[0]}`", "give the host compiler's options with -Xcompiler")
    _take_for_host(invocation, iter([*invocation.values.pop("Xcompiler", []), *unknown]))
    return invocation


def parse_for_host(compiler: str, arguments: Sequence[str]) -> Invocation:
    """A command line of GCC's or clang's, in nvcc's terms."""
    invocation, others = Invocation(is_for_host=True), []
    invocation.values["ccbin"].append(compiler)
    words = iter([part for word in arguments for part in (_words_in(word[1:], 0) if word[:1] == "@" else [word])])
    for word in words:
        if word in ("-c", "-E", "-M", "-MM"):
            invocation.phase = word[1:] if invocation.phase in ("link", "c") else invocation.phase
        elif word == "-fsyntax-only":
            invocation.phase, invocation.values["o"] = "c", [os.devnull]
        elif word in ("-MD", "-MMD", "-MP"):
            invocation.values[word[1:]].append("true")
        elif named := _HOST_VALUE.fullmatch(word):
            invocation.values[named[1].replace("MQ", "MT")].append(named[2] or next(words, ""))
        elif word.startswith("-"):
            is_pair = word in _HOST_PAIRS or ((shared := _SHARED_WITH_HOST.fullmatch(word)) and not shared[2])
            others += [word, *([next(words, "")] if is_pair else [])]
        else:
            invocation.inputs.append(word)
    _take_for_host(invocation, iter(others))
    return invocation


def _take_for_host(invocation: Invocation, host: Iterator[str]) -> None:
    for word in host:
        if shared := _SHARED_WITH_HOST.fullmatch(word):
            _take(invocation, shared[1].replace("iquote", "I"), [shared[2] or next(host, "")])
        else:
            invocation.values["Xcompiler"].append(word)


def _read(words: Iterator[str], invocation: Invocation, unknown: list[str], depth: int) -> None:
    for word in words:
        spelling, equals, given = word.partition("=")
        option = _options().get(spelling)
        if option is None and (attached := _ATTACHED.fullmatch(word)):
            letter, given = filter(None, attached.groups())
            option, equals = _options()[f"-{letter}"], "="
        if word == "-" or not word.startswith("-"):
            invocation.inputs += filter(None, [word])
        elif option is None:
            unknown += [word, *([next(words, "")] if word in _HOST_PAIRS else [])]
        elif option.use not in ("", "ignored", "phase"):
            raise UnsupportedError(f"nvcc's option `{spelling}` {option.use}")
        elif option.kind == "flag" and equals:
            raise InputError(f"nvcc's option `{spelling}` takes no value")
        elif option.use == "phase":
            # The usual pair `-dc -c` means the first.
            invocation.phase = invocation.phase if option.name == "c" and invocation.phase != "link" else option.name
        else:
            values = ["true"] if option.kind == "flag" else _values(option, given if equals else next(words, None))
            if option.name == "optf":
                for name in values:
                    _read(iter(_words_in(name, depth)), invocation, unknown, depth + 1)
            elif option.use != "ignored":
                _take(invocation, option.name, values)


def _take(invocation: Invocation, name: str, values: list[str]) -> None:
    if name in ("D", "U"):
        invocation.macros += [f"-{name}{value}" for value in values]
    else:
        invocation.values[name] += values


def _values(option: _Option, text: str | None) -> list[str]:
    if text is None:
        raise InputError(f"nvcc's option `-{option.name}` needs a value")
    if "|" in option.kind and text not in option.kind.split("|"):
        raise InputError(f"nvcc's option `-{option.name}` takes {option.kind.replace('|', ', ')}, and not `{text}`")
    if option.kind not in ("list", "words"):
        return [text]
    items = [item.replace("\\,", ",") for item in _ITEM.findall(text)]
    if option.kind == "words":  # nvcc hands them to a shell.
        return [word for item in items for word in _split(item, f"-{option.name}")]
    return items if option.name == "D" else [item.strip('"') for item in items]


def _words_in(name: str, depth: int) -> list[str]:
    if depth >= _DEEPEST_FILE:
        raise InputError(f"the options file {name} names itself, or others that do")
    try:
        return _split(os.fsdecode(Path(name).read_bytes()), name)
    except OSError as error:
        raise InputError(f"cannot read the options file {name}: {error.strerror}") from None


def _split(text: str, origin: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InputError(f"cannot read the options of {origin}: {str(error).lower()}") from None


@functools.cache
def _options() -> dict[str, _Option]:
    lines = Path(__file__).with_name("data").joinpath("options.tsv").read_text(encoding="utf-8").splitlines()
    rows = ([*line.split("\t"), ""][:4] for line in lines if not line.startswith("#"))
    return {
        spelling: _Option(short, kind, use)
        for short, long, kind, use in rows
        for spelling in (f"-{short}", f"--{long or short}")
    }
