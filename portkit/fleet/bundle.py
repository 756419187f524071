"""The author's own Python files, for workers that lack them."""

import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from portkit.runtime.kernel import Kernel


@dataclass(frozen=True)
class Bundle:
    files: Mapping[Path, bytes]
    working_folder: Path
    # The entries of `sys.path` that lead to the files.
    import_folders: tuple[Path, ...]

    def enter(self, scratch: Path) -> None:
        """Makes this process see the files: where they lie if it has just these, and else as copies in `scratch`."""
        root = Path("/") if self._is_here() else scratch
        if root == scratch:
            for path, content in self.files.items():
                _below(root, path.parent).mkdir(parents=True, exist_ok=True)
                _below(root, path).write_bytes(content)
            _below(root, self.working_folder).mkdir(parents=True, exist_ok=True)
        os.chdir(_below(root, self.working_folder))
        # First, since the worker may have another version of the author's package.
        sys.path[:0] = [str(_below(root, folder)) for folder in self.import_folders]

    def _is_here(self) -> bool:
        try:
            return self.working_folder.is_dir() and all(path.read_bytes() == text for path, text in self.files.items())
        except OSError:
            return False


def bundle_for(kernels: Iterable[Kernel]) -> Bundle:
    """What this process has imported that is not installed, and the kernels' neighbours, which a case may import."""
    modules = [module for name, module in list(sys.modules.items()) if name.partition(".")[0] != "portkit"]
    loaded = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
    paths = {Path(file).resolve() for file in loaded if isinstance(file, str) and file.endswith(".py")}
    for kernel in kernels:
        if not kernel.spec.source.function.__module__.startswith("portkit."):
            paths.update(_sources_in(Path(kernel.spec.location.path).resolve().parent))
    installed = _installed_folders()
    files = {path: path.read_bytes() for path in paths if path.is_file() and installed.isdisjoint(path.parents)}
    parents = {parent for path in files for parent in path.parents}
    folders = dict.fromkeys(Path(entry).resolve() for entry in sys.path)
    return Bundle(files, Path.cwd(), tuple(folder for folder in folders if folder in parents))


def portable(source: str) -> str:
    """A `FILE.py:NAME` that finds the file among the copies too."""
    path, _, name = source.rpartition(":")
    return f"{os.path.relpath(Path(path).resolve())}:{name}" if os.path.isfile(path) else source


def _sources_in(folder: Path) -> Iterator[Path]:
    yield from folder.glob("*.py")
    for marker in folder.glob("*/__init__.py"):
        yield from marker.parent.rglob("*.py")


def _installed_folders() -> set[Path]:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return {Path(folder).resolve() for folder in folders} | {Path(__file__).resolve().parent.parent}


def _below(root: Path, path: Path) -> Path:
    return root / path.relative_to(path.anchor)
