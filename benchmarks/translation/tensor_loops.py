"""Counts the instructions that a whole wave runs in one iteration of each kernel's main loop, in a port to HIP.

It needs no GPU, and says nothing about time. With no file it ports tests/compat/programs/matmuls.cu.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from portkit.backends.toolchains import hip

PROGRAMS = Path(__file__).parents[2] / "tests/compat/programs"
_MATRIX = ("v_mfma", "v_wmma")
# Each loop in the functions that multiply by shuffles takes this many iterations.
_HOLDERS = 4


@dataclass(frozen=True)
class Instruction:
    address: int
    name: str
    operands: str

    @property
    def target(self) -> int | None:
        if not self.name.startswith(("s_cbranch", "s_branch")):
            return None
        return self.address + 4 + 4 * ((int(self.operands.split()[0]) + 0x8000) % 0x10000 - 0x8000)


@dataclass(frozen=True)
class MainLoop:
    instructions: int
    matrix_instructions: int
    registers: int
    scratch_bytes: int


def _functions(text: str) -> dict[str, list[Instruction]]:
    found = {}
    for name, body in re.findall(r"^\w+ <(\w+)>:\n((?:\t.*\n)+)", text, re.MULTILINE):
        lines = re.findall(r"^\t(\w+)(.*)// ([0-9A-F]+):", body, re.MULTILINE)
        found[name] = [Instruction(int(address, 16), word, operands) for word, operands, address in lines]
    return found


def _loop_blocks(code: Sequence[Instruction]) -> list[list[Instruction]]:
    """The basic blocks of the largest loop."""
    targets, blocks = {each.target for each in code}, [list[Instruction]()]
    for each in code:
        if blocks[-1] and (each.address in targets or blocks[-1][-1].target is not None):
            blocks.append([])
        blocks[-1].append(each)
    places = {block[0].address: at for at, block in enumerate(blocks)}

    def reached(start: int) -> set[int]:
        found, pending = set[int](), [start]
        for at in pending:
            last = blocks[at][-1]
            following = {places[last.target]} if last.target is not None else set()
            if last.name not in ("s_branch", "s_endpgm") and at + 1 < len(blocks):
                following.add(at + 1)
            pending += following - found
            found |= following
        return found

    reach = [reached(at) for at in range(len(blocks))]
    loops = ([blocks[other] for other in reach[at] if at in reach[other]] for at in range(len(blocks)))
    return max(loops, key=lambda loop: sum(map(len, loop)))


def _length(function: Sequence[Instruction]) -> int:
    code = function[: max(at for at, each in enumerate(function) if each.name.startswith("s_setpc")) + 1]
    loops = [range(each.target, each.address + 1) for each in code if each.target and each.target < each.address]
    return sum(_HOLDERS if any(each.address in loop for loop in loops) else 1 for each in code)


def main_loops(port: Path, arch: str) -> dict[str, MainLoop]:
    """Of the kernels whose names end in `matmul`."""
    toolchain, found = hip.require(), {}
    headers = "".join(each.read_text() for each in sorted(port.parent.glob("portkit_headers/*.h")))
    source = port.read_text().partition("\nvoid multiply(")[0] + f"\n// {hash(headers)}"
    code = toolchain.code_object(source, arch, ["-I", str(port.parent.resolve())])
    functions = _functions(toolchain.disassemble(code))
    for used in toolchain.resources(code):
        if name := re.search(r"[a-z_]+matmul", used.kernel):
            blocks = _loop_blocks(functions[used.kernel])
            matrix = sum(each.name.startswith(_MATRIX) for block in blocks for each in block)
            calls = [sum(each.name.startswith("s_swappc") for each in block) for block in blocks]
            if matrix:  # The calls are for a wave that is not whole.
                count = sum(len(block) for block, made in zip(blocks, calls, strict=True) if not made)
            else:  # A function comes just ahead of its first caller.
                before = list(functions)[: list(functions).index(used.kernel)]
                callee = functions[next(each for each in reversed(before) if "multiply" in each)]
                count = sum(map(len, blocks)) + sum(calls) * _length(callee)
            found[name[0]] = MainLoop(count, matrix, used.vector_registers, used.scratch_bytes)
    return found


@click.command(help=__doc__)
@click.argument("port", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--arch", default="gfx942", show_default=True)
def main(port: Path | None, arch: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if port is None:
            source = [shutil.copy(PROGRAMS / name, folder) for name in ("harness.h", "matmuls.cu")][-1]
            command = [sys.executable, "-m", "portkit", "translate", source, "--to", "hip", "-o", f"{folder}/out"]
            subprocess.run(command, check=True, capture_output=True)
        for name, loop in main_loops(port or Path(folder, "out/matmuls.hip"), arch).items():
            print(name, loop)


if __name__ == "__main__":
    main()
