"""AMD's hipify-clang from Debian's testing suite, with the C library that it was built for and CUDA 12's headers."""

import functools
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

import corpora

from portkit.backends.cache import cache_root, cached
from portkit.backends.toolchains import debian
from portkit.backends.toolchains.installing import install_once, run_step

# Its clang cannot read CUDA 13's.
_WHEELS = ["nvidia-cuda-runtime-cu12==12.6.*", "nvidia-cuda-nvcc-cu12==12.6.*", "nvidia-cuda-cccl-cu12==12.6.*"]


def _unpack_tool(folder: Path) -> None:
    packages = ["hipify-clang", "libclang-common-21-dev", "libc6", "libstdc++6", "libgcc-s1"]
    debian.unpack(packages, folder, "forky", "main contrib", libraries=True)


def _unpack_cuda(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        download = [sys.executable, "-m", "pip", "download", "--no-deps", "-d", scratch, *_WHEELS]
        run_step(download, "download CUDA 12's headers", "check that pip can reach its index")
        for wheel in Path(scratch).glob("*.whl"):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(scratch)
        for part in Path(scratch, "nvidia").glob("*/"):
            shutil.copytree(part, folder, dirs_exist_ok=True)


@functools.cache
def _command() -> list[str]:
    usr = install_once(cache_root() / "downloads/hipify-clang", _unpack_tool) / "usr"
    cuda = install_once(cache_root() / "downloads/cuda-12-headers", _unpack_cuda)
    libraries = next(usr.glob("lib/*-linux-gnu"))
    loader = [str(next(libraries.glob("ld-linux*"))), "--library-path", str(libraries)]
    resources = next(usr.glob("lib/llvm-*/lib/clang/*"))
    return [*loader, str(usr / "bin/hipify-clang"), f"--cuda-path={cuda}", f"--clang-resource-directory={resources}"]


def convert(path: Path, flags: Sequence[str]) -> bytes:
    """Empty if it gives up on the file."""
    options = ["--", "-std=gnu++17", "-w", "--cuda-gpu-arch=sm_80", f"-I{path.parent}", *flags]
    options.append(f"-idirafter{corpora.library_headers()}")

    def build() -> bytes:
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "port")
            command = [*_command(), str(path), "-o", str(output), f"--temp-dir={scratch}", *options]
            done = subprocess.run(command, capture_output=True, cwd=scratch)
            return output.read_bytes() if done.returncode == 0 and output.exists() else b""

    return cached("benchmarks", [*_command(), str(path), *options], build)
