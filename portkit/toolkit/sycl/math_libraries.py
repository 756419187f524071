"""cuBLAS and cuFFT for a SYCL build: archives of the calls that a port has inline, linked with oneMKL."""

import os
from collections.abc import Sequence
from pathlib import Path

from portkit.backends.cache import cached
from portkit.backends.hip.executor.tools import run_tool, scratch_folder
from portkit.backends.toolchains.sycl import SyclToolchain
from portkit.toolkit.settings import Toolkit, outside_toolkits
from portkit.toolkit.sycl.compiler import DROP_DEVICE_CODE
from portkit.translators.sycl.tables import tables

# The header that defines all of each library's calls.
_HEADERS = {"cublas": "portkit_sycl_blas_lu.h", "cufft": "portkit_sycl_fft.h"}
_FLAGS = ("-std=c++17", "-O2", "-Xarch_host", "-O0", "-fPIC", "-w", "-DPORTKIT_BUILDING_LIBRARY")


def math_libraries(toolkit: Toolkit, toolchain: SyclToolchain, runtime: Sequence[Path]) -> dict[str, bytes]:
    """By their names in lib64. A program that links one and calls none of it does not load oneMKL."""
    if not (mkl := toolchain.libraries.mkl_files()):
        return {}
    files: dict[str, bytes] = {}
    for name, header in _HEADERS.items():
        archive = toolkit.libraries / f"libportkit_{name}.a"
        needed = " ".join(f'"{path}"' for path in (*mkl, *runtime))
        script = f'INPUT("{archive}" AS_NEEDED({needed} -lstdc++ -lm))\n'.encode()
        files |= {archive.name: _archive(toolkit, toolchain, header), f"lib{name}.so": script}
        files[f"lib{name}_static.a"] = script
    return files


def _archive(toolkit: Toolkit, toolchain: SyclToolchain, header: str) -> bytes:
    command = [*toolchain.port_command(), *_FLAGS]
    env = {**toolchain.env, "PATH": os.pathsep.join(outside_toolkits(toolchain.env["PATH"]))}
    steps = (
        [*command, f"-I{toolkit.support}", "-c", "calls.cpp"],
        [*command, "-fsycl-link", "calls.o", "-o", "kernels.o"],
        [*DROP_DEVICE_CODE, "calls.o"],
        ["ld", "--relocatable", "kernels.o", "calls.o", "-o", "whole.o"],
        ["ar", "crD", "whole.a", "whole.o"],
    )

    def build() -> bytes:
        with scratch_folder() as folder:
            (folder / "calls.cpp").write_text(f'#include "{header}"\n', encoding="utf-8")
            for step in steps:
                run_tool(step, env, "the stand-ins for cuBLAS and cuFFT", folder)
            return (folder / "whole.a").read_bytes()

    return cached("toolkit", [toolchain.identity, *command, *map(tables().text, tables().closure([header]))], build)
