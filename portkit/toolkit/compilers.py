"""One run of a target's compiler, and the options that mean the same to all of them, since each is a clang."""

import json
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from portkit.support.errors import ToolchainError, UnsupportedError
from portkit.toolkit.options import Invocation

# An object file, the preprocessed text, or the kernels alone for a program to load.
Product = Literal["object", "text", "module"]

# What nvcc and GCC accept, and clang only with these.
_LENIENT = (
    *(
        "-w",
        "-Wno-c++11-narrowing",
        "-Wno-register",
        "-Wno-dynamic-exception-spec",
        "-Wno-reserved-user-defined-literal",
    ),
    *("-Wno-missing-template-arg-list-after-template-kw", "-Wno-invalid-constexpr", "-Wno-non-pod-varargs"),
    *("-Wno-delegating-ctor-cycles", "-Wno-invalid-token-paste", "-fbracket-depth=1024", "-fconstexpr-steps=33554432"),
)
# Warnings, and the tuning of GCC's that clang does not know.
_DROPPED = re.compile(
    r"-W.*|-pedantic.*|-fpermissive|-rdynamic|-shared|-static.*|-[lL].+|-pipe|-fdiagnostics-.*|-fmax-errors=.*|-flto.*"
    r"|-f(?:no-)?(?:gnu-unique|fat-lto-objects|lifetime-dse|var-tracking.*|ipa-.*|tree-.*|devirtualize.*|peel-loops"
    r"|aggressive-loop-optimizations|predictive-commoning|prefetch-loop-arrays|loop-.*|graphite.*|canonical-system-headers)"
)
# With nvcc these never reach a kernel.
_HOST_ONLY = re.compile(
    r"-O.*|-g.*|-pg|--coverage|-f(?:no-)?(?:fast-math|finite-math-only|unsafe-math-optimizations|associative-math"
    r"|reciprocal-math|signed-zeros|math-errno|rounding-math|trapping-math|fp-contract=.*|cx-.*|sanitize.*|stack-.*"
    r"|cf-protection.*|profile-.*|test-coverage|instrument-functions|visibility.*|[pP][iI][cCeE]|plt|trapv|common"
    r"|omit-frame-pointer|inline.*|function-sections|data-sections|strict-aliasing)"
)


class Failure(Exception):
    """What a compiler or the translator printed."""


@dataclass(frozen=True)
class Job:
    source: str
    product: Product
    invocation: Invocation
    # Include folders and macros.
    flags: Sequence[str]
    # Tells the unit from every other in a program.
    identity: str
    scratch: Path

    def reading(self, texts: Mapping[str, str]) -> "Job":
        """The same job, for which each of those files holds that text."""
        files = []
        for number, (name, text) in enumerate(texts.items()):
            (self.scratch / str(number)).write_text(text, "utf-8", "surrogateescape", newline="")
            files.append({"type": "file", "name": name, "external-contents": str(self.scratch / str(number))})
        overlay = json.dumps({"version": 0, "use-external-names": False, "roots": files}, ensure_ascii=False)
        (self.scratch / "overlay.json").write_text(overlay, "utf-8", "surrogateescape")
        return replace(self, flags=[*self.flags, "-ivfsoverlay", str(self.scratch / "overlay.json")])

    def noting_files(self, step: str) -> list[str]:
        return ["-MD", "-MT", "unit", "-MF", str(self.scratch / f"{step}.d")]

    def files_read(self) -> list[str]:
        rules = (os.fsdecode(path.read_bytes()).removeprefix("unit:") for path in sorted(self.scratch.glob("*.d")))
        names = (name for rule in rules for name in re.findall(r"(?:\\ |\S)+", rule.replace("\\\n", " ")))
        return list(dict.fromkeys(re.sub(r"\\([ #])|\$(\$)", r"\1\2", name) for name in names))

    def shared_flags(self) -> list[str]:
        """For host and device code alike."""
        invocation = self.invocation
        flags = [*self.flags, _standard(invocation.last("std", "gnu++17")), *_LENIENT]
        flags += [flag for flag in self._given if not _HOST_ONLY.fullmatch(flag)]
        flags += ["-fno-exceptions"] * invocation.has("noeh")
        flags += [f"-ftemplate-depth={depth}" for depth in invocation.all("ftemplate-depth")]
        if invocation.has("ccbin"):  # Its C++ library is the one that the rest of the program has.
            library = Path(run([host_compiler(invocation, "c++"), "-print-libgcc-file-name"]).strip())
            flags += [f"--gcc-install-dir={library.parent}"] * library.with_name("crtbegin.o").exists()
        return flags

    def host_flags(self) -> list[str]:
        """As with nvcc, host code is optimised only on request."""
        return [*own_host_flags(self.invocation), *filter(_HOST_ONLY.fullmatch, self._given)]

    @property
    def _given(self) -> list[str]:
        words = iter(self.invocation.all("Xcompiler"))
        kept = []
        for word in words:
            if word in ("-Xlinker", "--param", "-z", "-u"):
                next(words, None)
            elif not _DROPPED.fullmatch(word):
                kept.append(word)
        return kept


def own_host_flags(invocation: Invocation) -> list[str]:
    """Those that nvcc's own options stand for."""
    if invocation.last("m", "64") != "64":
        raise UnsupportedError(f"nvcc's option `-m{invocation.last('m')}` asks for a host that ports do not build for")
    flags = [f"-O{level}" for level in invocation.all("O")]
    return [*flags, *["-g"] * invocation.has("g", "G"), *["-pg"] * invocation.has("pg")]


def host_compiler(invocation: Invocation, language: str) -> str:
    """-ccbin names a compiler, or the folder of one."""
    chosen, usual = invocation.last("ccbin").strip('"'), "gcc" if language == "c" else "g++"
    return os.path.join(chosen, usual) if os.path.isdir(chosen) else chosen or usual


def run(command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> str:
    # The compiler takes PWD for the working folder if it can, and the ports are listed under the real one.
    env = {**(env or os.environ), "PWD": os.getcwd()}
    try:
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise ToolchainError(
            f"cannot run {command[0]}: {error.strerror}", "`portkit doctor` shows what is here"
        ) from None
    if done.returncode:
        raise Failure(os.fsdecode(done.stderr) or f"{command[0]} ended with status {done.returncode}\n")
    return os.fsdecode(done.stdout)


def _standard(asked: str) -> str:
    """The compatibility headers need C++17."""
    return "-std=" + re.sub(r"\+\+(?:98|03|0x|11|1y|14)$", "++17", asked)
