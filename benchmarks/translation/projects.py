"""Whole projects: how much of ggml-cuda compiles for gfx942, and whether two PyTorch extensions translate.

ggml's own HIP switch stays off. Its sample is 40 of its .cu files, evenly spaced in the order of their paths.
"""

import argparse

import corpora

SAMPLE = 40
EXTENSIONS = (("causal-conv1d", "1.7.0"), ("torch-scatter", "2.1.2"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the files of the sample whose path holds one of these")
    parser.add_argument("--quick", action="store_true", help="generate no code")
    options = parser.parse_args()
    for name, version in EXTENSIONS:
        port = corpora.translate([corpora.sdist(name, version) / "csrc"], [], corpora.WORK / name)
        print(
            f"{name} {version}: {len(port.files)} files, {port.count('error')} errors, {port.count('warning')} warnings"
        )

    root, output = corpora.ggml(), corpora.WORK / "ggml-cuda"
    port = corpora.translate([root / "src/ggml-cuda"], [root / "include", root / "src"], output)
    print(f"ggml-cuda: {len(port.files)} files, {port.count('error')} errors, {port.count('warning')} warnings")
    units = sorted(file.destination for file in port.files if file.destination.suffix == ".cu")
    sample = [units[index * len(units) // SAMPLE] for index in range(SAMPLE)]
    sample = [path for path in sample if any(name in path.name for name in options.names or [""])]
    compiled = 0
    for path in sample:
        error = corpora.hip_error(path, quick=options.quick)
        compiled += not error
        print(f"{'FAILS' if error else 'ok':5} {path.relative_to(output)} {error[:200]}".rstrip(), flush=True)
    verb = "parse" if options.quick else "compile"
    print(f"\n{compiled} of {len(sample)} sampled from {len(units)} .cu files {verb} for {corpora.ARCH}")


if __name__ == "__main__":
    main()
