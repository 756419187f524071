"""The projects of corpus.toml: their sources, and the .cu files of each that nvcc accepts."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import corpora

from portkit.backends.cache import cache_root, cached
from portkit.backends.toolchains import debian
from portkit.backends.toolchains.installing import install_once, run_step

_HELP = "check that `apt-get update` can reach this system's mirror"


@dataclass(frozen=True)
class Project:
    name: str
    held_out: bool = False
    pypi: str = ""
    files: str = "**/*.cu"
    most: int = 25
    include: list[str] = field(default_factory=list)
    defines: list[str] = field(default_factory=list)
    # Headers that its build would generate.
    empty: list[str] = field(default_factory=list)
    # Debian packages whose headers it includes.
    needs: list[str] = field(default_factory=list)

    @cached_property
    def root(self) -> Path:
        if self.pypi:
            return corpora.sdist(self.name, self.pypi)
        return install_once(cache_root() / f"downloads/source-{self.name}", self._unpack)

    def _unpack(self, folder: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            apt = debian.private_apt(Path(scratch), "trixie", "main contrib", "deb-src")
            run_step([*apt, "update"], "read Debian's package lists", _HELP)
            run_step([*apt, "source", "--tar-only", self.name], f"download {self.name}", _HELP, cwd=Path(scratch))
            for path in sorted(Path(scratch).glob("*.orig*.tar.*z*")):
                if path.suffix != ".asc":
                    with tarfile.open(path) as archive:
                        archive.extractall(folder, filter=_source_files)
        for template in [*folder.rglob("*.h.in"), *folder.rglob("*.hpp.in")]:
            if not template.with_suffix("").exists():
                template.with_suffix("").write_text(_configured(template.read_text(errors="replace")))

    @cached_property
    def include_dirs(self) -> list[Path]:
        generated = corpora.WORK / "generated" / self.name
        for name in self.empty:
            (generated / name).parent.mkdir(parents=True, exist_ok=True)
            (generated / name).touch()
        folders = [
            folder
            for pattern in self.include
            for folder in (sorted(self.root.glob(pattern)) if pattern != "." else [self.root])
        ]
        if self.needs:
            headers = debian.fetch(f"needed-by-{self.name}", self.needs) / "usr/include"
            folders += [headers, *headers.glob("eigen3"), *headers.glob("*/mpich")]
        return folders + [generated] * bool(self.empty)

    @property
    def flags(self) -> list[str]:
        return [*(f"-I{folder}" for folder in self.include_dirs), *(f"-D{define}" for define in self.defines)]

    def sample(self) -> list[Path]:
        """Evenly spaced in the order of their paths."""
        found = sorted(self.root.glob(self.files))
        count = min(len(found), self.most)
        return [found[index * len(found) // count] for index in range(count)]

    def nvcc_error(self, path: Path) -> str:
        command = ["nvcc", "-std=c++17", "-arch=sm_80", "-rdc=true", "--ptx", "-Xcicc=-O0", "-w"]
        command += ["--extended-lambda", "--expt-relaxed-constexpr", f"-I{corpora.library_headers()}", *self.flags]

        def build() -> bytes:
            done = subprocess.run([*command, path, "-o", os.devnull], capture_output=True, text=True, errors="replace")
            return corpora.error_of(done).encode()

        return cached("benchmarks", [*command, str(path)], build).decode()


def _source_files(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
    """Without the archive's own top folder."""
    if not member.isfile() or not re.search(r"\.(?:cuh?|[ch](?:pp|xx)?|hh|cc|in[cl]?|[ti]pp|tcc)$", member.name):
        return None
    return tarfile.data_filter(member.replace(name=member.name.partition("/")[2]), folder)


def _configured(template: str) -> str:
    """With every option off."""
    text = re.sub(r"(?m)^\s*#\s*(?:cmakedefine|undef).*", "", template)
    return re.sub(r"@\w+@|\$\{\w+\}", lambda name: "8" if "SIZEOF" in name[0] else "0", text)


def projects() -> Iterator[Project]:
    if not shutil.which("nvcc"):
        sys.exit("nvcc is needed, to tell which files are valid CUDA")
    for name, fields in tomllib.loads(Path(__file__).with_name("corpus.toml").read_text()).items():
        yield Project(name, **fields)
