"""The files under NVIDIA's names that a build links with."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from portkit.backends.cache import cached
from portkit.backends.hip.executor.tools import run_tool, scratch_folder
from portkit.support.atomic import Link
from portkit.toolkit.headers import CALLS_SOURCE
from portkit.toolkit.settings import Toolkit, outside_toolkits

RUNTIME = ("cudart", "cuda")
CALLS = "libportkit_calls.a"
# Builds link these whether or not they call them. A call is an error of the translator's, or of the linker's.
_UNUSED = ("cudadevrt", "culibos", "nvToolsExt", "nvJitLink", "nvidia-ml")
_EMPTY_ARCHIVE = b"!<arch>\n"


@dataclass(frozen=True)
class Libraries:
    # By their names in lib64.
    files: Mapping[str, bytes | Link]
    # Where programs find the libraries that those stand for. They remember the first kind, and are told the second.
    remembered: Sequence[Path] = ()
    searched: Sequence[Path] = ()


def calls_library(toolkit: Toolkit, command: Sequence[str], env: Mapping[str, str], identity: str) -> dict[str, bytes]:
    """The calls of data/calls.tsv, which `command` compiles as C++ for the host."""
    source, env = toolkit.support / CALLS_SOURCE, {**env, "PATH": os.pathsep.join(outside_toolkits(env["PATH"]))}
    command = [*command, "-std=c++17", "-O1", "-fPIC", "-w", f"-I{toolkit.support}", "-c", str(source)]

    def build() -> bytes:
        with scratch_folder() as folder:
            run_tool([*command, "-o", "calls.o"], env, "the stand-in for CUDA's runtime", folder)
            run_tool(["ar", "crD", CALLS, "calls.o"], env, "the stand-in for CUDA's runtime", folder)
            return (folder / CALLS).read_bytes()

    texts = [path.read_bytes() for path in sorted(toolkit.support.iterdir())]
    return {
        CALLS: cached("toolkit", [identity, *(word.replace(str(toolkit.root), "") for word in command), *texts], build)
    }


def standing_for(toolkit: Toolkit, libraries: Mapping[str, Sequence[Path]]) -> dict[str, bytes | Link]:
    """Linker scripts, so that a program needs the libraries that they name and nothing of the toolkit's."""
    files: dict[str, bytes | Link] = {f"lib{name}{end}": _EMPTY_ARCHIVE for name in _UNUSED for end in (".so", ".a")}
    del files["libcudadevrt.so"], files["libculibos.so"]
    # cuRAND's generators are among the calls, and use the runtime.
    for name, paths in {**libraries, "curand": [*libraries[RUNTIME[0]], *libraries.get("curand", ())]}.items():
        words = [f'"{path}"' for path in dict.fromkeys(paths)]
        if name in (*RUNTIME, "curand"):
            words = [f'"{toolkit.libraries / CALLS}"', *words, "AS_NEEDED(-lstdc++ -lm)"]
        script = f"INPUT({' '.join(words)})\n".encode()
        files |= {f"lib{name}.so": script, f"lib{name}_static.a": script}
    return files | {"stubs/libcuda.so": Link("../libcuda.so")}
