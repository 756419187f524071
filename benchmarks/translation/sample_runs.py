"""Runs the ports of the CUDA samples that check their own results, on the CPU: HIP's at 64 lanes.

A sample counts if nvcc compiles all its .cu files and its text has a verdict. Status 0 is a pass, and 2 the samples'
own way to say that the device lacks something.
"""

import argparse
import re
import signal
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import corpora
import samples
import sycl_samples

from portkit.backends.cache import cached
from portkit.backends.hip.executor.build import builder_for
from portkit.backends.hip.executor.modules import build_module
from portkit.backends.programs import ProgramResult, build_program
from portkit.backends.toolchains import hip, sycl
from portkit.support.errors import CompileError, LaunchError, UnsupportedError
from portkit.translators.result import Port

VERDICT = re.compile(r"EXIT_SUCCESS\s*:\s*EXIT_FAILURE|(?i:test passed|\"passed|result = pass)|PASSED")
NEEDS_MORE = re.compile(r"#include\s*[<\"](?:GL|EGL|helper_gl|d3d|vulkan|mpi|omp|nvsci|windows)")
WAIVED = 2
# The executor runs a program only after it has built its kernels for gfx942.
RAN = ("passes", "waived", "out of time", "stopped at a race", "FAILS")
# A run that takes this many times its limit by the clock is waiting for something.
STALLED = 40
# The samples' own options for a smaller problem.
SMALLER = {
    "matrixMul": "-wA=64 -hA=32 -wB=32 -hB=64",
    "matrixMul_nvrtc": "-wA=64 -hA=32 -wB=32 -hB=64",
    "globalToShmemAsyncCopy": "-wA=64 -hA=64 -wB=64 -hB=64",
    "eigenvalues": "-matrix-size=256 -iters-timing=1",
    "radixSortThrust": "-n=20000 -iterations=1",
    "reduction": "-n=65536",
    "reductionMultiBlockCG": "-n=65536",
    "threadFenceReduction": "-n=65536",
    "SobolQRNG": "-vectors=4096 -dimensions=16",
    "transpose": "-dimX=128 -dimY=128",
}


class OutOfTime(Exception):
    pass


def self_checking(root: Path) -> list[Path]:
    valid = set(samples.accepted_by_nvcc(root))
    found = []
    for folder in sorted(root.glob("Samples/*/*")):
        kernels = set(folder.rglob("*.cu"))
        text = "".join(path.read_text(errors="replace") for path in (*kernels, *folder.rglob("*.cpp")))
        if kernels and kernels <= valid and VERDICT.search(text) and not NEEDS_MORE.search(text):
            found.append(folder)
    return found


def run(folder: Path, root: Path, seconds: int, target: str = "hip") -> tuple[str, str]:
    """The verdict and its cause, cached under the port's text, so that a second run repeats only what changed."""
    output = corpora.WORK / f"sample-runs-{target}" / folder.name
    port = corpora.translate([folder], [root / "Common"], output, target)
    if errors := sorted({found.code for found in port.diagnostics if found.severity == "error"}):
        return "error from translate", ", ".join(errors)
    arguments = SMALLER.get(folder.name, "").split()
    key = [*toolchain_key(target), *arguments, *(file.after for file in port.files), *port.support.values()]

    def ended() -> bytes:
        try:
            return "\n".join(judge(execute(port, arguments, seconds, output))).encode()
        except (CompileError, UnsupportedError) as error:
            verdict = "not built" if isinstance(error, CompileError) else "beyond the executor"
            return f"{verdict}\n{' '.join(error.diagnostic.message.split()[:40])}".encode()

    def within_limit() -> bytes:
        """A run that ended is not repeated under another limit."""
        try:
            return cached("benchmarks", key, ended)
        except OutOfTime:
            return b"out of time"

    verdict, _, cause = cached("benchmarks", [str(seconds), *key], within_limit).decode().partition("\n")
    return verdict, cause


def toolchain_key(target: str) -> list[str]:
    if target == "sycl":
        return [sycl.require().identity]
    builder = builder_for(hip.require())
    return [*builder.key, builder.api.name, builder.libraries.name]


def execute(port: Port, arguments: list[str], seconds: int, folder: Path) -> ProgramResult:
    """The limit is on CPU time, so that the verdict does not depend on what else the machine does."""
    units = [(file.destination, file.flags) for file in port.files if file.flags]
    include_dirs = sorted({place for _, flags in units for place in flags.include_dirs})
    with tempfile.TemporaryDirectory() as scratch:
        program = build_program([path for path, _ in units], scratch, target=port.target, include_dirs=include_dirs)
        if port.target == "hip":
            make_loaded_files(port, program.arch, include_dirs, folder)
        limits = [f"--cpu={seconds}:{seconds + 1}", "--core=0"]
        limited = replace(program, executable=Path("prlimit"))
        return limited.run([*limits, str(program.executable), *arguments], timeout=STALLED * seconds, cwd=folder)


def make_loaded_files(port: Port, arch: str, include_dirs: list[Path], folder: Path) -> None:
    """What a sample's Makefile leaves for the program to find: modules, and a header that a port has no use for."""
    for name in set(re.findall(r'"(\w+)64\.fatbin"', "".join(file.after for file in port.files))):
        flags = [f"-I{place}" for place in include_dirs]
        build_module(folder / f"{name}.cu", arch, flags, folder / f"{name}64.fatbin")
    (folder / "cooperative_groups.h").touch()


def judge(result: ProgramResult) -> tuple[str, str]:
    if result.exit_status == 128 + signal.SIGXCPU:
        raise OutOfTime
    if result.exit_status == 0 and not re.search(r"\bFAIL(?:ED)?\b|Test failed", result.stdout):
        return "passes", ""
    last_words = " ".join((result.stdout + result.stderr).split()[-40:])
    if "shared-memory race" in result.stderr:
        return "stopped at a race", last_words
    return "waived" if result.exit_status == WAIVED else "FAILS", last_words


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the samples of these names")
    parser.add_argument("--timeout", type=int, default=30, help="seconds of CPU time for each run")
    parser.add_argument("--to", choices=["hip", "sycl"], default="hip")
    parser.add_argument(
        "--count", action="store_true", help="then count the files that compile, building nothing twice"
    )
    options = parser.parse_args()
    root = corpora.samples()
    tally: Counter[str] = Counter()
    built = set()
    for folder in self_checking(root):
        if folder.name in options.names or not options.names:
            try:
                verdict, detail = run(folder, root, options.timeout, options.to)
            except LaunchError as error:
                verdict, detail = "stalled", error.diagnostic.message
            tally[verdict] += 1
            if verdict in RAN:
                built.add(folder)
            print(f"{verdict:20} {folder.name} {detail}".rstrip(), flush=True)
    print(f"\n{tally.total()} samples: " + ", ".join(f"{count} {verdict}" for verdict, count in tally.most_common()))
    if options.count:
        (sycl_samples if options.to == "sycl" else samples).count(root, samples.accepted_by_nvcc(root), built)


if __name__ == "__main__":
    main()
