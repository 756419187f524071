"""Runs the ports of the CUDA samples that check their own results, on the CPU executor at 64 lanes.

A sample counts if nvcc compiles all its .cu files and its text has a verdict. Status 0 is a pass, and 2 the samples'
own way to say that the device lacks something.
"""

import argparse
import re
from collections import Counter
from pathlib import Path

import corpora
import samples

from portkit.backends.programs import run_program
from portkit.errors import CompileError, LaunchError, UnsupportedError

VERDICT = re.compile(r"EXIT_SUCCESS\s*:\s*EXIT_FAILURE|(?i:test passed|\"passed|result = pass)|PASSED")
NEEDS_MORE = re.compile(r"#include\s*[<\"](?:GL|EGL|helper_gl|d3d|vulkan|mpi|omp|nvsci|windows)")
WAIVED = 2


def self_checking(root: Path) -> list[Path]:
    valid = set(samples.accepted_by_nvcc(root))
    found = []
    for folder in sorted(root.glob("Samples/*/*")):
        kernels = set(folder.rglob("*.cu"))
        text = "".join(path.read_text(errors="replace") for path in (*kernels, *folder.rglob("*.cpp")))
        if kernels and kernels <= valid and VERDICT.search(text) and not NEEDS_MORE.search(text):
            found.append(folder)
    return found


def run(folder: Path, root: Path, timeout: float) -> tuple[str, str]:
    output = corpora.WORK / "sample-runs" / folder.name
    port = corpora.translate([folder], [root / "Common"], output)
    if errors := sorted({found.code for found in port.diagnostics if found.severity == "error"}):
        return "error from translate", ", ".join(errors)
    units = [(file.destination, file.flags) for file in port.files if file.flags]
    folders = {place for _, flags in units for place in flags.include_dirs}
    try:
        result = run_program(
            [path for path, _ in units], target="hip", include_dirs=sorted(folders), timeout=timeout, cwd=output
        )
    except (CompileError, LaunchError, UnsupportedError) as error:
        kinds = {CompileError: "not built", LaunchError: "out of time", UnsupportedError: "beyond the executor"}
        return kinds[type(error)], " ".join(error.diagnostic.message.split()[:40])
    if result.exit_status == 0 and not re.search(r"\bFAIL(?:ED)?\b|Test failed", result.stdout):
        return "passes", ""
    return "waived" if result.exit_status == WAIVED else "FAILS", " ".join(
        (result.stdout + result.stderr).split()[-40:]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the samples of these names")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for each run")
    options = parser.parse_args()
    root = corpora.samples()
    tally: Counter[str] = Counter()
    for folder in self_checking(root):
        if folder.name in options.names or not options.names:
            verdict, detail = run(folder, root, options.timeout)
            tally[verdict] += 1
            print(f"{verdict:20} {folder.name} {detail}".rstrip(), flush=True)
    print(f"\n{tally.total()} samples: " + ", ".join(f"{count} {verdict}" for verdict, count in tally.most_common()))


if __name__ == "__main__":
    main()
