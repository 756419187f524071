"""Gives ports to a compiler's device pass, which checks the host's code too, and generates no code.

Most of that is spent on the headers that every port starts with, so those are compiled once.
"""

import hashlib
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import corpora

from portkit.backends.cache import cached
from portkit.backends.toolchains import debian, hip, sycl
from portkit.backends.toolchains.installing import install_once
from portkit.translators.frontend.model import Source
from portkit.translators.project.loading import Request, load
from portkit.translators.sycl.tables import RUNTIME

# icpx crashes on these in a precompiled header. They ask if a kernel can be copied, and a port's holds only bytes.
_UNSAVED = [f"-D__builtin_{name}(T,i)=i" for name in ("field_type", "base_type")]
_UNSAVED += [f"-D__builtin_{name}(T)=0" for name in ("num_fields", "num_bases")]
_LEADING = re.compile(r'#include (?:"[\w./]*portkit_\w+\.h"|[<"]hip/hip_runtime\.h[>"])')
_OPTION = re.compile(r"#ifndef (HIP\w+)\s+#define \1\s+#endif\s")

# The others cost less than one more precompiled header would.
_COSTLY = re.compile(r".*(?:hip_runtime|vectors|libraries|branches|half|last_error)\.h.")


@dataclass(frozen=True)
class Compiler:
    command: Sequence[str]
    identity: str
    env: Mapping[str, str]

    def error(self, path: Path, include_dirs: Sequence[Path], defines: Sequence[str], texts: Sequence[str]) -> str:
        """Empty if it passes. The answer is cached under `texts`, which must tell the file and its local headers."""
        flags = [*(f"-I{folder}" for folder in include_dirs), *(f"-D{define}" for define in defines)]

        def build() -> bytes:
            done = self._run(*self._precompiled(path, path.read_text(errors="replace")), *flags, "-fsyntax-only", path)
            if done.returncode:  # The precompiled headers may be to blame.
                done = self._run(*flags, "-fsyntax-only", path)
            return corpora.error_of(done).encode()

        return cached("benchmarks", [self.identity, *self.command, "-fsyntax-only", *defines, *texts], build).decode()

    def _run(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*self.command, *arguments], env=self.env, capture_output=True, text=True, errors="replace"
        )

    def _precompiled(self, path: Path, text: str) -> list[str]:
        text = re.sub(r"#ifndef PORTKIT_CUDACC\s+#define.*\s+#endif", "", text, count=1)
        options = "".join(each[0] for each in _OPTION.finditer(text.partition("#include")[0]))
        text = text.replace(options, "", 1)
        lines = [*takewhile(_LEADING.fullmatch, map(str.strip, re.findall(r"(?m)^[ \t]*#.*", text)))]
        if runtime := [file for file in _reached(path.parent, lines) if file.name == RUNTIME]:  # All of SYCL's.
            lines, files = [f'#include "{RUNTIME}"'], _reached(runtime[0].parent, [f'#include "{RUNTIME}"'])
        else:
            lines = [*takewhile(_COSTLY.fullmatch, lines)] or lines
            files = _reached(path.parent, lines)
        if not lines:
            return []
        leading = options + re.sub(r'"[\w./]*/(?=portkit_)', '"', "\n".join(lines))
        key = "\n".join([self.identity, *self.command, leading, *(file.text for file in files.values())])

        def fill(folder: Path) -> None:
            for source in files:
                (folder / source.name).write_bytes(source.read_bytes())
            (folder / "all.h").write_text(f"{leading}\n")
            emit = ["-S", "-Xclang", "-emit-pch", "-Xclang", "-fpch-instantiate-templates", *_UNSAVED]
            self._run(*emit, folder / "all.h", "-o", folder / "all.pch")

        folder = install_once(corpora.WORK / "precompiled" / hashlib.sha256(key.encode()).hexdigest()[:16], fill)
        for source in files:  # `#pragma once` knows a header by its file.
            source.unlink()
            source.symlink_to(folder / source.name)
        return [*_UNSAVED, "-Xclang", "-include-pch", "-Xclang", str(folder / "all.pch")]


def _reached(folder: Path, lines: Sequence[str]) -> Mapping[Path, Source]:
    headers = tuple(header for line in lines if (header := folder / line[10:-1]).exists())
    return load(Request(headers), lambda _: False).sources if headers else {}


def compiler_for(target: str, standard: str = "c++17") -> Compiler:
    # ROCm's clang and oneAPI come with omp.h, which these copies lack.
    openmp = next(debian.fetch("openmp", ["libomp-22-dev"]).rglob("omp.h")).parent
    common = [f"-std={standard}", "-w", "-ferror-limit=1", f"-idirafter{openmp}"]
    if target == "hip":
        toolchain = hip.require()
        return Compiler(
            [*toolchain.command(corpora.ARCH), "--cuda-device-only", *common], toolchain.identity, toolchain.env
        )
    dpcpp = sycl.require()
    return Compiler([*dpcpp.port_command(), "-fsycl-device-only", *common, "-x", "c++"], dpcpp.identity, dpcpp.env)
