"""Times `portkit translate` beside hipify-perl on ggml-cuda, and on ten times the input."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import corpora

from portkit.backends.toolchains import hip

SUFFIXES = (".cu", ".cuh", ".h")


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:7.1f} s {self.cpu_seconds:7.1f} s of CPU {self.megabytes:6.0f} MB"


def measure(command: Sequence[str | Path]) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed with status {os.waitstatus_to_exitcode(status)}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def copies(root: Path, count: int) -> list[Path]:
    for index in range(count):
        shutil.copytree(corpora.ggml() / "src/ggml-cuda", root / str(index))
    return [path for path in sorted(root.rglob("*")) if path.suffix in SUFFIXES]


def portkit(root: Path) -> Cost:
    return measure([sys.executable, "-m", "portkit", "translate", root, "--to", "hip", "--in-place"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peer", action="store_true", help="leave out hipify-perl")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        once, peer, tenfold = (Path(scratch, name) for name in ("once", "peer", "tenfold"))
        # An installed package has its bytecode, so a first run writes that.
        os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=str(Path(scratch, "bytecode")))
        copies(first := Path(scratch, "first"), 1)
        portkit(first)
        files = copies(once, 1)
        print(f"{len(files)} files, {sum(path.stat().st_size for path in files) / 1e6:.1f} MB, ported in place")
        ours = portkit(once)
        print(f"portkit      {ours}", flush=True)
        if not options.no_peer:
            theirs = measure(["perl", str(hip.require().hipify), "-quiet-warnings", "-inplace", *copies(peer, 1)])
            print(f"hipify-perl  {theirs}  {theirs.cpu_seconds / ours.cpu_seconds:.1f} times the CPU time", flush=True)
        copies(tenfold, 10)
        large = portkit(tenfold)
        ratios = large.cpu_seconds / ours.cpu_seconds, large.megabytes / ours.megabytes
        print(f"portkit x10  {large}  {ratios[0]:.1f} times the CPU time, {ratios[1]:.1f} times the memory")


if __name__ == "__main__":
    main()
