"""What one stand-in toolkit builds for, and where its parts lie. Each nvcc reads this, so it imports little."""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import portkit.backends
import portkit.templates
import portkit.translators

SETTINGS_FILE = "portkit-toolkit.json"
# What `portkit exec` was asked for, so that a build folder which remembers another toolkit can be noticed.
ASKED_VARIABLE = "PORTKIT_EXEC"


@dataclass(frozen=True)
class Toolkit:
    root: Path
    target: str
    # Empty for SYCL, whose driver finishes the code for its own chip.
    arches: tuple[str, ...]
    cpu: bool
    # The NVIDIA GPU and the CUDA release that the project is told it has, as __CUDA_ARCH__ and CUDA_VERSION.
    cuda_arch: int
    cuda_version: int
    # The translator's errors that are only warnings.
    allowed: tuple[str, ...]
    compiler: Path
    compiler_root: Path
    is_unpacked: bool

    @property
    def include(self) -> Path:
        return self.root / "include"

    @property
    def support(self) -> Path:
        """The compatibility headers."""
        return self.include / "portkit"

    @property
    def libraries(self) -> Path:
        return self.root / "lib64"

    @property
    def cache(self) -> Path:
        return self.root.parent.parent

    @property
    def release(self) -> str:
        return f"{self.cuda_version // 1000}.{self.cuda_version % 1000 // 10}"

    def options(self) -> list[str]:
        """Those of `portkit exec` that decide what its objects can be linked with."""
        arches = [f"--arch={','.join(self.arches)}"] if self.arches else []
        return [f"--to={self.target}", *(["--cpu"] if self.cpu else []), *arches]

    def stamp(self) -> str:
        """Changes with portkit's code, with the compiler, and when `portkit setup` adds OpenMP or oneMKL."""
        packages = (portkit.translators, portkit.templates, portkit.backends)
        folders = [os.path.dirname(__file__), *(os.path.dirname(str(package.__file__)) for package in packages)]
        files = sorted([os.fspath(self.compiler), *(file for folder in folders for file in _files_under(folder))])
        states = [(file, status.st_size, status.st_mtime_ns) for file in files for status in [os.stat(file)]]
        added = [(self.cache / "toolchains" / name).exists() for name in ("openmp", "oneapi-libraries")]
        return hashlib.sha256(ascii([states, added]).encode()).hexdigest()

    def as_json(self, stamp: str) -> str:
        return json.dumps({"settings": asdict(self), "stamp": stamp}, default=os.fspath, indent=2)


def read_toolkit(root: Path) -> tuple[Toolkit, str]:
    """With the stamp under which its files were made."""
    stored = json.loads((root / SETTINGS_FILE).read_bytes())
    fields = stored["settings"] | {"root": root}
    fields |= {name: Path(fields[name]) for name in ("compiler", "compiler_root")}
    fields |= {name: tuple(fields[name]) for name in ("arches", "allowed")}
    return Toolkit(**fields), stored["stamp"]


def outside_toolkits(path: str) -> list[str]:
    """The folders of a variable such as PATH that belong to no toolkit."""
    folders = path.split(os.pathsep) if path else []
    return [folder for folder in folders if not any(os.path.exists(up / SETTINGS_FILE) for up in Path(folder).parents)]


def _files_under(folder: str) -> Iterator[str]:
    for entry in os.scandir(folder):
        if not entry.is_dir():
            yield entry.path
        elif entry.name != "__pycache__":
            yield from _files_under(entry.path)
