"""How many of Debian's CUDA samples compile for gfx942 after `portkit translate`, and after hipify-perl.

Only the files that nvcc compiles count. Compiles are cached by content, so a second run repeats only what changed.
"""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path

import corpora

from portkit.backends.cache import cached
from portkit.backends.toolchains.installing import install_once
from portkit.translators.project.compile_commands import Flags
from portkit.translators.project.loading import Request, load


def accepted_by_nvcc(root: Path) -> list[Path]:
    if not shutil.which("nvcc"):
        sys.exit("nvcc is needed, to tell which samples are valid CUDA today")
    version = subprocess.check_output(["nvcc", "--version"], text=True)
    command = ["nvcc", "-arch=sm_80", "-rdc=true", "--ptx", f"-I{corpora.library_headers()}"]

    def compiles(path: Path) -> bool:
        return not corpora.first_error(command, path, folders(root, path), version, dict(os.environ))

    def listing() -> bytes:
        return "\n".join(map(str, filter(compiles, sorted(root.rglob("*.cu"))))).encode()

    return [Path(line) for line in cached("benchmarks", [version, str(root)], listing).decode().splitlines()]


def folders(root: Path, path: Path) -> list[Path]:
    return [folder for folder in (root / "Common", path.parent, path.parent.parent / "inc") if folder.is_dir()]


def hipified(root: Path, files: list[Path]) -> Path:
    """hipify-perl follows no #include, so it is given each header that the files reach."""

    def convert(copy: Path) -> None:
        projects = (load(Request((path,), Flags(tuple(folders(root, path)))), lambda _: False) for path in files)
        names = sorted({path.relative_to(root) for project in projects for path in project.sources})
        for name in names:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(root / name, copy / name)
        corpora.hipify(*(copy / name for name in names))

    return install_once(corpora.WORK / "samples-hipify", convert)


def count(root: Path, files: list[Path], built: Collection[Path] = (), quick: bool = False) -> None:
    """`built` are the samples whose whole program is known to build for gfx942. They are not compiled again."""
    compiled = clean = unannounced = 0
    for path in files:
        name = path.relative_to(root)
        port = corpora.translate([path], folders(root, path), corpora.WORK / "samples" / name.with_suffix(""))
        is_built = any(folder in built for folder in path.parents)
        error = "" if is_built else corpora.hip_error(port.files[0].destination, quick=quick)
        codes = sorted({found.code for found in port.diagnostics if found.severity == "error"})
        compiled += not error
        clean += not error and not codes
        unannounced += bool(error) and not codes
        print(f"{'FAILS' if error else 'ok':5} {name} {codes or ''} {error[:200]}".rstrip(), flush=True)
    print(f"\n{len(files)} files that nvcc compiles, {'parsed' if quick else 'compiled'} for {corpora.ARCH}")
    print(f"portkit      {compiled}, of which {clean} had no error from translate")
    print(f"             {unannounced} failed with no error from translate")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the files whose path holds one of these")
    parser.add_argument("--quick", action="store_true", help="generate no code, and leave out hipify-perl")
    parser.add_argument("--no-peer", action="store_true", help="leave out hipify-perl")
    options = parser.parse_args()
    root = corpora.samples()
    files = [path for path in accepted_by_nvcc(root) if any(name in str(path) for name in options.names or [""])]
    count(root, files, quick=options.quick)
    if not (options.quick or options.no_peer):
        peer = hipified(root, accepted_by_nvcc(root))
        ports = [peer / path.relative_to(root) for path in files]
        print(f"hipify-perl  {sum(not corpora.hip_error(path, folders(peer, path)) for path in ports)}")


if __name__ == "__main__":
    main()
