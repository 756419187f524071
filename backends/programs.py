"""Builds whole CUDA, HIP and SYCL programs, and runs them on a GPU if there is one, else on the CPU."""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from portkit.backends.hip import runtime
from portkit.backends.hip.executor.program import build_for_cpu
from portkit.backends.hip.executor.tools import run_tool, scratch_folder
from portkit.backends.toolchains import cuda, hip, nvidia, rocm, sycl
from portkit.profiles.derived import compiler_arch
from portkit.support.errors import InputError, LaunchError, UnsupportedError
from portkit.support.evidence import Evidence
from portkit.support.progress import showing_progress
from portkit.support.text import read_code

PathLike = str | os.PathLike[str]

_SUFFIXES = {".hip": "hip", ".hip.cpp": "hip", ".sycl.cpp": "sycl", ".cu": "cuda"}
_ARCHES = {"hip": (r"gfx(9[0-9a-f]{2}|1\d{3})", "gfx942"), "cuda": (r"sm_\d+[af]?", "sm_90")}
_COMPILED = (".o", ".a", ".so")
# The libraries to link, by what an #include of theirs matches.
_MATH = ("blas", "rand", "fft", "sparse", "solver")
_LIBRARIES = {prefix: {prefix + name: rf"\b{prefix}{name}(?!_kernel)" for name in _MATH} for prefix in ("cu", "hip")}
_LIBRARIES["cu"] |= {"cublasLt": r"\bcublasLt", "cudnn": r"\bcudnn", "nvrtc": r"\bnvrtc"}
_LIBRARIES["hip"] |= {"hipblaslt": r"\bhipblaslt", "MIOpen": r"\bmiopen|portkit_hip_dnn", "hiprtc": r"\bhiprtc"}
# What the CPU executor prints when a running program asks for something that it does not know.
_REFUSAL = re.compile(r"error\[unsupported\]: (.*)")


@dataclass(frozen=True)
class ProgramResult:
    # 128 plus the signal's number, if one ended it.
    exit_status: int
    # Empty unless captured.
    stdout: str
    stderr: str
    evidence: Evidence
    target: str
    arch: str
    # AMD's libraries that the program calls, and for which the CPU executor stood in.
    libraries_not_run: Sequence[str] = ()


@dataclass(frozen=True)
class Program:
    executable: Path
    target: str
    arch: str
    # What a run of it here would be: COMPILED if nothing here can run it.
    evidence: Evidence
    env: Mapping[str, str]
    libraries_not_run: Sequence[str] = ()

    def run(
        self,
        args: Sequence[str] = (),
        *,
        timeout: float | None = None,
        capture: bool = True,
        cwd: PathLike | None = None,
    ) -> ProgramResult:
        """Unless `capture` is set, it has this process's standard input and output."""
        if self.evidence is Evidence.COMPILED:
            raise UnsupportedError(
                f"the program compiles for {self.arch}, but there is no NVIDIA GPU of that kind to run it on",
                "to run it on the CPU, port it first: `portkit translate FILE.cu --to hip`",
            )
        try:
            done = subprocess.run(
                [self.executable, *args],
                env=self.env,
                cwd=cwd,
                timeout=timeout,
                capture_output=capture,
                stdin=subprocess.DEVNULL if capture else None,
            )
        except subprocess.TimeoutExpired as error:
            raise LaunchError(f"the program was stopped after {timeout:g} s") from error
        except OSError as error:
            raise LaunchError(f"cannot start the program: {error}", "TMPDIR must allow running programs") from error
        stdout, stderr = ((text or b"").decode(errors="replace") for text in (done.stdout, done.stderr))
        if done.returncode and self.evidence is Evidence.CPU and (refusal := _REFUSAL.search(stderr)):
            raise UnsupportedError(refusal[1])
        status = done.returncode if done.returncode >= 0 else 128 - done.returncode
        return ProgramResult(status, stdout, stderr, self.evidence, self.target, self.arch, self.libraries_not_run)


def target_of(sources: Sequence[PathLike]) -> str:
    """The language of a program, from its file names. Plain C and C++ files go with any."""
    found = {target for source in sources for end, target in _SUFFIXES.items() if os.fspath(source).endswith(end)}
    if len(found) > 1:
        raise InputError(f"one program cannot mix {' and '.join(sorted(found))} files")
    if not found:
        raise InputError(
            "no file's name ends in .cu, .hip or .sycl.cpp", "rename it, or name the language with --target"
        )
    return found.pop()


def build_program(
    sources: Sequence[PathLike],
    folder: PathLike,
    *,
    target: str | None = None,
    arch: str | None = None,
    include_dirs: Sequence[PathLike] = (),
    defines: Sequence[str] = (),
) -> Program:
    """Builds into `folder`. With no `arch`, for the GPU at hand, or else for gfx942 or sm_90."""
    # A name that starts with a dash must not reach a compiler as an option.
    files = [Path(source).absolute() if os.fspath(source).startswith("-") else Path(source) for source in sources]
    for file in files:
        if not file.is_file():
            raise InputError(f"{file} is not a file")
    target = target or target_of(files)
    if all(file.suffix == ".c" for file in files):
        raise InputError(f"there is no {target} source among the files")
    if arch and target in _ARCHES and not re.fullmatch(_ARCHES[target][0], arch):
        raise InputError(f"{arch!r} is not an architecture for {target}", f"give one such as {_ARCHES[target][1]}")
    flags = [*(f"-I{os.fspath(each) or '.'}" for each in include_dirs), *(f"-D{each}" for each in defines if each)]
    Path(folder).mkdir(parents=True, exist_ok=True)
    executable = Path(folder, files[0].name.partition(".")[0] or "program").absolute()
    return {"hip": _build_hip, "cuda": _build_cuda, "sycl": _build_sycl}[target](files, arch, flags, executable)


def run_program(
    sources: Sequence[PathLike],
    *,
    target: str | None = None,
    arch: str | None = None,
    args: Sequence[str] = (),
    include_dirs: Sequence[PathLike] = (),
    defines: Sequence[str] = (),
    timeout: float | None = None,
    capture: bool = True,
    cwd: PathLike | None = None,
) -> ProgramResult:
    """Builds in a temporary folder, and runs. `timeout` is for the run alone."""
    with scratch_folder() as folder:
        with showing_progress("building"):
            program = build_program(
                sources, folder, target=target, arch=arch, include_dirs=include_dirs, defines=defines
            )
        return program.run(args, timeout=timeout, capture=capture, cwd=cwd)


def _build_hip(files: Sequence[Path], arch: str | None, flags: Sequence[str], executable: Path) -> Program:
    toolchain = hip.require()
    library = rocm.runtime_library(toolchain.root)
    at_hand = runtime.first_arch(library) if library else None
    arch = arch or at_hand or _ARCHES["hip"][1]
    if not library or arch != at_hand:
        replaced = build_for_cpu(files, arch, flags, executable)
        return Program(executable, "hip", arch, Evidence.CPU, dict(os.environ), replaced)
    # clang's own -lamdhip64 does not find a library whose only name has a version.
    link = ["--hip-link", "-no-hip-rt", f"-L{library.parent}", f"-Wl,-rpath,{library.parent}", f"-l:{library.name}"]
    separate = ["-fgpu-rdc"] if sum(file.suffix != ".c" for file in files) > 1 else []
    command = [*toolchain.command(arch), "-std=c++17", "-O3", *separate, *flags]
    with _with_c_compiled(files, [*toolchain.c_command(), *flags], toolchain.env) as inputs:
        run_tool([*command, *inputs, *_libraries(files, "hip"), *link, "-o", executable], toolchain.env, str(files[0]))
    return Program(executable, "hip", arch, Evidence.DEVICE, toolchain.env)


def _build_cuda(files: Sequence[Path], arch: str | None, flags: Sequence[str], executable: Path) -> Program:
    toolchain, at_hand = cuda.require(), nvidia.first_gpu()
    arch = arch or (at_hand and compiler_arch(at_hand)) or _ARCHES["cuda"][1]
    runs_here = at_hand is not None and _runs_on(arch, at_hand)
    if runs_here:  # Otherwise each of its calls would fail, which a program need not notice.
        advice = "set CUDA_HOME to an older toolkit, or with none of your own run `portkit setup --reinstall cuda`"
        nvidia.require_driver(toolchain.release, f"a program from {toolchain.nvcc}", advice)
    separate = ["-rdc=true"] if sum(file.suffix == ".cu" for file in files) > 1 else []
    # No -O: nvcc optimises kernels anyway, and an original's host code should behave as in a plain build.
    command = [*toolchain.command(arch), "-std=c++17", *separate, *flags, *map(str, files)]
    run_tool([*command, *_libraries(files, "cu"), "-o", executable], toolchain.env, str(files[0]))
    evidence = Evidence.DEVICE if runs_here else Evidence.COMPILED
    return Program(executable, "cuda", arch, evidence, toolchain.env)


def _build_sycl(files: Sequence[Path], arch: str | None, flags: Sequence[str], executable: Path) -> Program:
    """`arch` plays no part: the driver finishes the SPIR-V for its own chip."""
    toolchain = sycl.require()
    command = [*toolchain.port_command(), "-O2", *flags, "-x", "c++"]
    with _with_c_compiled(files, [*toolchain.c_command(), *flags], toolchain.env) as inputs:
        run_tool([*command, *inputs, *toolchain.link_flags(), "-o", executable], toolchain.env, str(files[0]))
    devices = run_tool([toolchain.root / "bin/sycl-ls"], toolchain.env, "for SYCL, as its devices cannot be listed")
    return Program(executable, "sycl", "spir64", Evidence.DEVICE if ":gpu" in devices else Evidence.CPU, toolchain.env)


@contextlib.contextmanager
def _with_c_compiled(files: Sequence[Path], c_command: Sequence[str], env: Mapping[str, str]) -> Iterator[list[str]]:
    """The inputs for a clang that was told its language. As nvcc does, it leaves C files to a C compiler."""
    with scratch_folder() as folder:
        objects = {file: str(folder / f"{number}.o") for number, file in enumerate(files) if file.suffix == ".c"}
        for file, output in objects.items():
            run_tool([*c_command, "-c", file, "-o", output], env, str(file))
        others = [str(file) for file in files if file not in objects]
        yield [*others, "-x", "none", *objects.values()] if objects else others


def _libraries(files: Sequence[Path], prefix: str) -> list[str]:
    """The vendor's libraries whose headers the files include."""
    texts = (read_code(file) for file in files if file.suffix not in _COMPILED)
    included = "\n".join(re.findall(r"#\s*include.*", "\n".join(texts)))
    return [f"-l{name}" for name, header in _LIBRARIES[prefix].items() if re.search(header, included, re.I)]


def _runs_on(arch: str, gpu: str) -> bool:
    """Machine code runs on the later chips of its generation, unless its suffix ties it to one."""
    built, present = int(arch[3:].rstrip("af")), int(gpu[3:])
    return built == present if arch.endswith("a") else built // 10 == present // 10 and built <= present
