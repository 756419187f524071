"""Intel's offline GPU compiler, which finishes SPIR-V as a driver would. It shows what a chip that is not here gets."""

import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from portkit.backends.toolchains import debian
from portkit.backends.toolchains.installing import run_step

# They need a newer C library than a stable system has, and so are run by its loader.
_PACKAGES = ("intel-ocloc", "libigc2", "libc6", "libstdc++6", "libgcc-s1", "zlib1g")


@dataclass(frozen=True)
class MachineCode:
    name: str
    lanes: int
    # Of 64 bytes each, for a whole sub-group.
    registers: int
    spilled_bytes: int
    assembly: str


def finish(spirv: bytes, arch: str) -> list[MachineCode]:
    with tempfile.TemporaryDirectory() as name:
        folder, command = Path(name), _command()
        (folder / "kernels.spv").write_bytes(spirv)
        for words in (
            "compile -file kernels.spv -spirv_input -output kernels -output_no_suffix",
            "disasm -file kernels.bin -dump sections",
        ):
            run_step([*command, *words.split(), "-device", arch], f"build for {arch} with ocloc", "", folder)
        described = (folder / "sections/.ze_info").read_text().partition("\nkernels_misc_info")[0]
        return [
            MachineCode(
                kernel,
                _number(facts, "simd_size"),
                _number(facts, "grf_count"),
                _number(facts, "spill_size"),
                (folder / f"sections/.text.__sycl_kernel_{kernel}.asm").read_text(),
            )
            for kernel, facts in re.findall(r"- name: +__sycl_kernel_(\w+)(.*?)(?=- name:|\Z)", described, re.DOTALL)
        ]


def _number(facts: str, key: str) -> int:
    return int(match[1]) if (match := re.search(rf"{key}: +(\d+)", facts)) else 0


def _command() -> list[str | Path]:
    if own := shutil.which("ocloc"):
        return [own]
    root = debian.fetch("intel-gpu-compiler", _PACKAGES, "forky")
    loader = next(root.glob("usr/lib/*/ld-linux*.so.*"))
    return [loader, "--library-path", loader.parent, next(root.glob("usr/bin/ocloc*"))]
