"""Builds kernels for a program to load at run time. As a program, it is the compiler behind the executor's hipRTC."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from portkit.backends.hip.executor.build import DEVICE_FLAGS, builder_for
from portkit.backends.hip.executor.tools import scratch_folder
from portkit.backends.toolchains import hip
from portkit.support.errors import CompileError, InputError, PortkitError

_KEPT = 'extern "C" __attribute__((used)) __device__ const void*'


def build_module(source: Path, arch: str, flags: Sequence[str], output: Path) -> str:
    """Writes what hipModuleLoad takes, and returns its IR for the GPU."""
    builder = builder_for(hip.require(for_cpu=True))
    command = [*builder.toolchain.command(arch), "-std=c++17", "-w", *DEVICE_FLAGS, *flags]
    ir = builder.run([*command, "-S", "-emit-llvm", "-o", "-", source], source.name)
    builder.kernels_library(ir, arch, output, optimise=True)
    return ir


def compile_text(
    arch: str, name: str, text: str, headers: Mapping[str, str], options: Sequence[str], expressions: Sequence[str]
) -> tuple[list[str], bytes]:
    """The symbol that each expression names, and the module."""
    flags = [re.sub("^--gpu-architecture=", "--offload-arch=", option) for option in options]
    if others := [flag for flag in flags if flag.startswith("--offload-arch=") and f"={arch}" not in flag]:
        raise InputError(f"{others[0]} does not name this device, which is {arch}")
    for number, expression in enumerate(expressions):
        text += f"\n{_KEPT} portkit_name_{number}() {{ return (const void*){expression}; }}"
    with scratch_folder() as folder:
        source = folder / (Path(name).name or "source.hip")
        for path, content in {**{folder / each: content for each, content in headers.items()}, source: text}.items():
            if not path.resolve().is_relative_to(folder.resolve()):
                raise InputError(f"the name of a header must be a path below the source's folder: {path}")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.fsencode(content))
        flags = [flag for flag in flags if not flag.startswith("--offload-arch=")]
        flags = ["-include", "hip/hip_runtime.h", f"-I{folder}", *flags]
        ir = build_module(source, arch, flags, folder / "module.so")
        return [_symbol(ir, number) for number in range(len(expressions))], (folder / "module.so").read_bytes()


def _symbol(ir: str, number: int) -> str:
    found = re.search(rf"@portkit_name_{number}\(.*\n(?:.*:.*\n)?\s*ret [^@\n]*@([\w.$]+)", ir)
    if found is None:
        raise CompileError(f"name expression {number} is not the address of a kernel or a variable")
    return found[1]


def _counted(fields: Iterator[str]) -> list[str]:
    return [next(fields) for _ in range(int(next(fields)))]


def main() -> None:
    """Each field of the input and of the output ends with a zero byte, but for the module, which comes last."""
    fields = map(os.fsdecode, sys.stdin.buffer.read().split(b"\0"))
    arch, name, text = _counted(fields)
    headers = dict(zip(_counted(fields), _counted(fields), strict=True))
    try:
        symbols, module = compile_text(arch, name, text, headers, _counted(fields), _counted(fields))
    except PortkitError as error:
        sys.exit(str(error.diagnostic))
    sys.stdout.buffer.write(b"\0".join([*map(os.fsencode, symbols), module]))


if __name__ == "__main__":
    main()
