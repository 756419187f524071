"""Compiles and links ported units as HIP, for AMD GPUs or for the CPU executor.

Device code and host code are compiled apart. The host's object then holds what came of the device code: code objects,
a library for the CPU, or with -rdc the bitcode for a later step to link.
"""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from portkit.backends.hip.executor.build import DEVICE_FLAGS, builder_for
from portkit.backends.toolchains import hip
from portkit.toolkit.compilers import Job, run
from portkit.toolkit.openmp import openmp_flags
from portkit.toolkit.relocatable import Relocatable, note_relocatable
from portkit.toolkit.settings import Toolkit

# By these, host code finds its linked device code, and notes that it has been loaded.
_LINK_SYMBOL = re.compile(rb"__hip_(?:fatbin|gpubin_handle)(?:_[0-9a-f]+)?(?=\0)")


class HipCompiler:
    def __init__(self, toolkit: Toolkit, toolchain: hip.HipToolchain) -> None:
        self._toolkit, self._toolchain = toolkit, toolchain

    def compile(self, job: Job) -> bytes:
        invocation, output = job.invocation, job.scratch / "output"
        shared = [*job.shared_flags(), *openmp_flags(invocation, self._toolchain.clang), f"-cuid={job.identity}"]
        shared += ["-fgpu-rdc"] * (invocation.is_relocatable and job.product != "module")
        if invocation.has_own_default_streams:
            # The executor does all work as it is queued, so its streams cannot tell.
            shared += [] if self._toolkit.cpu else ["-fgpu-default-stream=per-thread"]
        code = {arch: self._device_side(job, arch, shared) for arch in self._toolkit.arches}
        if job.product == "module":
            return self._image(code, job.scratch).read_bytes()
        host = [*self._toolchain.command(self._toolkit.arches[0]), "--cuda-host-only", *shared, *job.host_flags()]
        host += [*job.noting_files("host"), job.source, "-o", str(output)]
        if job.product == "text":
            self._run([*host, "-E"])
            return code[self._toolkit.arches[0]]
        if invocation.is_relocatable:
            self._run([*host, "-c"])
            symbols = b" ".join(_LINK_SYMBOL.findall(output.read_bytes()))
            note_relocatable(self._toolkit, output, Relocatable(job.identity, {**code, "symbols": symbols}))
        else:
            self._run([*host, "-c", "-Xclang", "-fcuda-include-gpubinary", "-Xclang", self._image(code, job.scratch)])
        return output.read_bytes()

    def link_device_code(self, units: Sequence[Relocatable], output: Path) -> None:
        scratch = output.parent
        code = {arch: self._link([unit.parts[arch] for unit in units], arch, scratch) for arch in self._toolkit.arches}
        self._image(code, scratch).rename(scratch / "linked.image")
        symbols = sorted({symbol for unit in units for symbol in unit.parts["symbols"].decode().split()})

        def labels(kind: str) -> list[str]:
            # Weak, since a library and the program that uses it may each link its device code.
            return [f".weak {name}\n.hidden {name}\n{name}:" for name in symbols if name.startswith(f"__hip_{kind}")]

        lines = ['.section .hip_fatbin,"a"', ".p2align 12", *labels("fatbin"), '.incbin "linked.image"']
        lines += [".bss", ".p2align 3", *labels("gpubin"), ".zero 8", '.section .note.GNU-stack,""']
        (scratch / "linked.s").write_text("\n".join([*lines, ""]))
        self._run([self._toolchain.clang, "-c", f"-I{scratch}", scratch / "linked.s", "-o", output])

    def _run(self, command: Sequence[str | Path]) -> str:
        return run(command, self._toolchain.env)

    def _device_side(self, job: Job, arch: str, shared: Sequence[str]) -> bytes:
        invocation, output = job.invocation, job.scratch / arch
        flags = ["-O3", "--cuda-device-only", "--no-gpu-bundle-output", "-c"]
        flags += ["-g", "-O1"] if invocation.has("G") else ["-gline-tables-only"] * invocation.has("lineinfo")
        if self._toolkit.cpu:  # A fault names its file from any working folder.
            flags = [*DEVICE_FLAGS, f"-fdebug-compilation-dir={os.getcwd()}", "-S", "-emit-llvm"]
        elif invocation.is_relocatable and job.product != "module":
            flags.append("-emit-llvm")
        flags += ["-E", "--no-gpu-bundle-output"] * (job.product == "text")
        flags += ["-fgpu-flush-denormals-to-zero"] * invocation.switch("ftz", False, when_fast=True)
        flags += ["-ffp-contract=off"] * (not invocation.switch("fmad", True, when_fast=True))
        # One option stands for both, and an exact result will do for either.
        is_exact = any(invocation.switch(name, True, when_fast=False) for name in ("prec-div", "prec-sqrt"))
        flags += ["-fno-hip-fp32-correctly-rounded-divide-sqrt"] * (not is_exact)
        flags += ["-fgpu-approx-transcendentals"] * invocation.has("use_fast_math")
        self._run([*self._toolchain.command(arch), *shared, *flags, *job.noting_files(arch), job.source, "-o", output])
        return output.read_bytes()

    def _image(self, code: Mapping[str, bytes], scratch: Path) -> Path:
        """What the runtime loads."""
        image = scratch / "image"
        if self._toolkit.cpu:
            ((arch, text),) = code.items()
            builder_for(self._toolchain).kernels_library(
                text.decode(errors="surrogateescape"), arch, image, optimise=True
            )
            return image
        for arch, content in code.items():
            (scratch / arch).write_bytes(content)
        targets = ["host-x86_64-unknown-linux-gnu", *(f"hipv4-amdgcn-amd-amdhsa--{arch}" for arch in code)]
        inputs = [f"-input={path}" for path in (os.devnull, *(scratch / arch for arch in code))]
        options = ["-type=o", "-bundle-align=4096", f"-targets={','.join(targets)}", *inputs, f"-output={image}"]
        self._run([self._toolchain.tool("clang-offload-bundler"), *options])
        return image

    def _link(self, modules: Sequence[bytes], arch: str, scratch: Path) -> bytes:
        if self._toolkit.cpu:
            texts = [module.decode(errors="surrogateescape") for module in modules]
            return builder_for(self._toolchain).joined(texts, arch).encode(errors="surrogateescape")
        parts = [scratch / f"{number}.bc" for number in range(len(modules))]
        for part, module in zip(parts, modules, strict=True):
            part.write_bytes(module)
        options = ["-m", "elf64_amdgpu", "--no-undefined", "-shared", "-plugin-opt=-amdgpu-internalize-symbols"]
        options += [f"-plugin-opt=mcpu={arch.partition(':')[0]}", "-plugin-opt=O3"]
        self._run([self._toolchain.tool("ld.lld"), *options, *parts, "-o", scratch / "linked"])
        return (scratch / "linked").read_bytes()


def open_compiler(toolkit: Toolkit) -> HipCompiler:
    return HipCompiler(toolkit, toolchain_of(toolkit))


def toolchain_of(toolkit: Toolkit) -> hip.HipToolchain:
    return hip.at(toolkit.compiler_root, toolkit.is_unpacked) or hip.require(toolkit.cpu)
