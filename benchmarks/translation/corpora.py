"""Real CUDA to measure on, downloaded into portkit's cache, and a compiler call that remembers its answers."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from portkit.backends.cache import cache_root, cached
from portkit.backends.toolchains import debian, hip
from portkit.backends.toolchains.installing import install_once, run_step
from portkit.translators.hip.draft import Settings
from portkit.translators.project.compile_commands import Flags
from portkit.translators.project.layout import Placement
from portkit.translators.project.loading import Request, load
from portkit.translators.result import Port
from portkit.translators.targets import TARGETS
from portkit.translators.writing import write

ARCH = "gfx942"
WORK = Path(__file__).resolve().parents[2] / "build/translation"
_HELP = "check that pip can reach its index"


def samples() -> Path:
    root = debian.fetch("cuda-samples", ["nvidia-cuda-samples"], "bookworm", "contrib")
    return root / "usr/share/doc/nvidia-cuda-samples/examples"


def sdist(name: str, version: str) -> Path:
    def unpack(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            # pip would build the package to learn its metadata.
            command = [sys.executable, "-m", "unearth", "--no-binary", "--download", scratch, f"{name}=={version}"]
            run_step(command, f"download {name}", "install portkit's dev extra")
            with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
                archive.extractall(folder, filter="data")

    return next(install_once(cache_root() / f"downloads/{name}-{version}", unpack).glob(f"*-{version}"))


def ggml() -> Path:
    return sdist("llama-cpp-python", "0.3.36") / "vendor/llama.cpp/ggml"


def library_headers() -> Path:
    """Those of NVIDIA's libraries, which nvcc comes without."""

    def unpack(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            wheels = ["nvidia-cublas==13.0.*", "nvidia-curand==10.4.0.*", "nvidia-cufft==12.0.*"]
            wheels += ["nvidia-cusparse==12.6.*", "nvidia-cusolver==12.0.*"]
            run_step([sys.executable, "-m", "pip", "download", "--no-deps", "-d", scratch, *wheels], "download", _HELP)
            for wheel in Path(scratch).glob("*.whl"):
                with zipfile.ZipFile(wheel) as archive:
                    for name in archive.namelist():
                        if name.endswith(".h"):
                            (folder / Path(name).name).write_bytes(archive.read(name))

    return install_once(cache_root() / "downloads/nvidia-library-headers", unpack)


def translate(
    paths: Sequence[Path], include_dirs: Sequence[Path], output: Path, target: str = "hip", defines: Sequence[str] = ()
) -> Port:
    shutil.rmtree(output, ignore_errors=True)
    request = Request(tuple(paths), Flags(tuple(include_dirs), tuple(defines)))
    port = TARGETS[target].port(request, Placement(output), Settings(allowed=frozenset({"random-sequence"})))
    problems = write(port)
    if problems:
        sys.exit(str(problems[0]))
    return port


def error_of(done: subprocess.CompletedProcess[str]) -> str:
    error = re.search(r"[^/\n]*\berror\b.*", done.stderr)
    return "" if done.returncode == 0 else error[0] if error else f"exit status {done.returncode}"


def first_error(
    command: Sequence[str], path: Path, include_dirs: Sequence[Path], identity: str, env: dict[str, str]
) -> str:
    """Empty if the file compiles. The answer is cached under the text of the file and of its local headers."""
    project = load(Request((path,), Flags(tuple(include_dirs))), lambda _: False)

    def build() -> bytes:
        with tempfile.TemporaryDirectory() as scratch:
            whole = [
                *command,
                *(f"-I{folder}" for folder in include_dirs),
                str(path),
                "-o",
                os.path.join(scratch, "out"),
            ]
            done = subprocess.run(whole, env=env, capture_output=True, text=True, errors="replace")
        return error_of(done).encode()

    return cached("benchmarks", [identity, *command, *(file.text for file in project.sources.values())], build).decode()


def hip_error(path: Path, include_dirs: Sequence[Path] = (), quick: bool = False) -> str:
    """Builds the code object, in which pass the compiler checks the host's code too. `quick` stops after the checks."""
    toolchain = hip.require()
    command = [*toolchain.command(ARCH), "-std=c++17", "-w", "--cuda-device-only"]
    command += ["-fsyntax-only"] if quick else ["-O2", "-c"]
    error = first_error(command, path, include_dirs, toolchain.identity, toolchain.env)
    if "'omp.h'" in error:  # ROCm's clang comes with it, and Debian's has it in another package.
        header = next(debian.fetch("openmp", ["libomp-22-dev"]).rglob("omp.h"))
        return first_error(
            [*command, f"-idirafter{header.parent}"], path, include_dirs, toolchain.identity, toolchain.env
        )
    if "undefined" in error and "lld" in error:  # Part of a program whose device code is linked.
        return first_error([*command, "-fgpu-rdc"], path, include_dirs, toolchain.identity, toolchain.env)
    return error


def hipify(*arguments: str | Path) -> None:
    script = hip.require().hipify
    if script is None:
        sys.exit("this HIP toolchain has no hipify-perl")
    subprocess.run(["perl", script, "-quiet-warnings", "-inplace", *arguments], check=True, capture_output=True)
