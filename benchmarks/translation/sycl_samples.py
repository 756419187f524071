"""How many of Debian's CUDA samples compile as SYCL after `portkit translate`.

Only the files that nvcc compiles count. One that has an error from translate is refused, and is not given to icpx.
Compiles are cached by content, so a second run repeats only what changed.
"""

import argparse
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import corpora
import samples

from portkit.backends.toolchains import openmp, sycl


def count(root: Path, files: list[Path], built: Collection[Path] = (), quick: bool = False) -> None:
    """`built` are the samples whose whole program is known to build. They are not compiled again."""
    toolchain = sycl.require()
    command = [*toolchain.port_command(), "-w", *(["-fsycl-device-only", "-fsyntax-only"] if quick else ["-c"])]
    if runtime := openmp.find(toolchain.icpx):
        command.append(f"-idirafter{runtime.header.parent}")
    tally: Counter[str] = Counter()
    for path in files:
        name = path.relative_to(root)
        output = corpora.WORK / "samples-sycl" / name.with_suffix("")
        port = corpora.translate([path], samples.folders(root, path), output, "sycl")
        if errors := [found for found in port.diagnostics if found.severity == "error"]:
            verdict, detail = "refused", f"{sorted({found.code for found in errors})} {errors[0].message}"
        elif any(folder in built for folder in path.parents):
            verdict, detail = "compiles", ""
        else:
            detail = corpora.first_error(command, port.files[0].destination, (), toolchain.identity, toolchain.env)
            verdict = "FAILS" if detail else "compiles"
        tally[verdict] += 1
        print(f"{verdict:8} {name} {detail[:200]}".rstrip(), flush=True)
    print(f"\n{tally.total()} files that nvcc compiles: {tally['compiles']} compile as SYCL,")
    print(f"{tally['refused']} have an error from translate, and {tally['FAILS']} fail without one")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the files whose path holds one of these")
    parser.add_argument("--quick", action="store_true", help="check the device pass, and generate no code")
    options = parser.parse_args()
    root = corpora.samples()
    files = samples.accepted_by_nvcc(root)
    count(root, [path for path in files if any(name in str(path) for name in options.names or [""])], (), options.quick)


if __name__ == "__main__":
    main()
