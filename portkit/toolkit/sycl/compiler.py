"""Compiles and links ported units as SYCL. An object holds its finished kernels, so that any linker will do."""

from collections.abc import Sequence
from pathlib import Path

from portkit.backends.toolchains.sycl import SyclToolchain
from portkit.support.errors import UnsupportedError
from portkit.toolkit.compilers import Job, run
from portkit.toolkit.openmp import openmp_flags
from portkit.toolkit.relocatable import Relocatable, note_relocatable
from portkit.toolkit.settings import Toolkit

# This leaves only the host's part of an object.
DROP_DEVICE_CODE = ("objcopy", "--wildcard", "--remove-section=__CLANG_OFFLOAD_BUNDLE__*", "--remove-section=.tgtsym")


class SyclCompiler:
    def __init__(self, toolkit: Toolkit) -> None:
        self._toolkit, self._toolchain = toolkit, SyclToolchain(toolkit.compiler, toolkit.is_unpacked)

    def compile(self, job: Job) -> bytes:
        invocation, output = job.invocation, job.scratch / "output.o"
        if job.product == "module":
            raise UnsupportedError(f"nvcc's option `-{invocation.phase}` makes a module, which SYCL ports cannot load")
        if not invocation.switch("fmad", True, when_fast=True):
            raise UnsupportedError("nvcc's option `-fmad=false` cannot be honoured: a SYCL port's kernels always fuse")
        if invocation.last("ftz") == "true":
            raise UnsupportedError("nvcc's option `-ftz=true` cannot be honoured: a SYCL port keeps subnormal numbers")
        command = [
            *self._toolchain.port_command(),
            *job.shared_flags(),
            *openmp_flags(invocation, self._toolchain.icpx),
        ]
        command += ["-DPORTKIT_LINKED_LIBRARIES"] * bool(self._toolchain.libraries.mkl)
        command += ["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"] * invocation.has_own_default_streams
        # The runtime's state lies in its headers' variables, of which a program and its libraries must share one copy.
        host = [flag for flag in job.host_flags() if not flag.startswith("-fvisibility")]
        # Unlike icpx, the host's compiler links position-independent programs.
        command += ["-O2", *(word for flag in ("-O0", "-fPIC", *host) for word in ("-Xarch_host", flag))]
        command += ["-E" if job.product == "text" else "-c", *job.noting_files("unit")]
        self._run([*command, "-x", "c++", job.source, "-o", output])
        if job.product == "text":
            return output.read_bytes()
        unit = Relocatable(job.identity, {"object": output.read_bytes()})
        self._run([*DROP_DEVICE_CODE, output])
        if invocation.is_relocatable:
            note_relocatable(self._toolkit, output, unit)
            return output.read_bytes()
        self.link_device_code([unit], job.scratch / "kernels.o")
        self._run(["ld", "--relocatable", job.scratch / "kernels.o", output, "-o", job.scratch / "whole.o"])
        return (job.scratch / "whole.o").read_bytes()

    def link_device_code(self, units: Sequence[Relocatable], output: Path) -> None:
        parts = [output.with_name(f"part{number}.o") for number in range(len(units))]
        for part, unit in zip(parts, units, strict=True):
            part.write_bytes(unit.parts["object"])
        self._run([*self._toolchain.port_command(), "-fPIC", "-fsycl-link", *parts, "-o", output])

    def _run(self, command: Sequence[str | Path]) -> None:
        run(command, self._toolchain.env)


def open_compiler(toolkit: Toolkit) -> SyclCompiler:
    return SyclCompiler(toolkit)
