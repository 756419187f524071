"""Builds the projects of scoreboard.toml under `portkit exec`, and records how far each gets.

Builds are kept in build/translation/scoreboard, and a second run goes on from where the first stopped.
"""

import argparse
import filecmp
import json
import os
import re
import resource
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import corpora

from portkit.backends.cache import cache_root
from portkit.backends.toolchains import debian
from portkit.backends.toolchains.installing import install_once, run_step
from portkit.translators.project.suffixes import SOURCE_SUFFIXES, is_cmake_file

HERE = Path(__file__).resolve().parent
WORK = corpora.WORK / "scoreboard"
MODES = {
    "gfx942": ["--to", "hip", "--arch", "gfx942"],
    "cpu": ["--to", "hip", "--cpu"],
    "sycl": ["--to", "sycl", "--cpu"],
}
_KERNEL_MARKS = {"gfx942": "amdhsa--gfx942", "cpu": "portkit_module", "sycl": "sycl-spir64"}
_HELP = "check that `apt-get update` can reach this system's mirror"
_OBSTACLE = re.compile(r".*(?:\berror[:\[]|Error:|CMake Error|undefined reference|FAIL|fatal ).*")


@dataclass(frozen=True)
class Project:
    name: str
    system: str
    held_out: bool = False
    pypi: str = ""
    configure: str = ""
    build: str = ""
    test: str = ""
    part: str = ""
    # For the commands, as $PARTS.
    parts: list[str] = field(default_factory=list)
    # As SYCL, only so many of them are built.
    sycl_parts: int | None = None
    # More options for `portkit exec`.
    options: list[str] = field(default_factory=list)
    modes: list[str] = field(default_factory=lambda: list(MODES))
    # Debian's and PyPI's packages that it needs. $NEEDS is the folder of the first kind.
    needs: list[str] = field(default_factory=list)
    python_needs: list[str] = field(default_factory=list)

    def source(self) -> Path:
        if self.pypi:
            return corpora.sdist(self.name, self.pypi)
        return install_once(cache_root() / f"downloads/project-{self.name}", self._unpack) / "source"

    def _unpack(self, folder: Path) -> None:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            apt = debian.private_apt(Path(scratch), "trixie", "main contrib non-free", "deb-src")
            run_step([*apt, "update"], "read Debian's package lists", _HELP)
            run_step([*apt, "source", "--tar-only", self.name], f"download {self.name}", _HELP, cwd=Path(scratch))
            with tarfile.open(min(Path(scratch).glob("*.orig.tar.*z*"))) as archive:
                archive.extractall(Path(scratch, "unpacked"), filter="tar")
            next(Path(scratch, "unpacked").iterdir()).rename(folder / "source")

    def environment(self, mode: str) -> dict[str, str]:
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        parts = " ".join(self.parts[: self.sycl_parts if mode == "sycl" else None])
        found = {"PATH": path, "MODE": mode, "HERE": str(HERE), "MAX_JOBS": "1", "PARTS": parts}
        if self.system in ("PyTorch", "setuptools"):  # Python's own -O3 -g would take most of the time.
            found |= dict.fromkeys(("CFLAGS", "CXXFLAGS"), "-O0 -g0")
        if self.needs:
            found["NEEDS"] = str(debian.fetch(f"needed-to-build-{self.name}", self.needs))
        if self.python_needs:
            command = [sys.executable, "-m", "pip", "install", "--no-deps", *self.python_needs, "--target"]
            folder = cache_root() / f"downloads/python-needs-of-{self.name}"
            install_once(folder, lambda target: run_step([*command, target], "install packages", "") and None)
            found["PYTHONPATH"] = str(folder)
        return os.environ | found


def attempt(project: Project, mode: str, fresh: bool) -> dict[str, object]:
    source, folder = project.source(), WORK / mode / project.name
    if fresh:
        shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        shutil.copytree(source, folder, symlinks=True)
    result: dict[str, object] = {"reached": "nothing", "obstacle": ""}
    steps = {"configures": project.configure, "builds": project.build, "passes": project.test * (mode != "gfx942")}
    before = _cpu_seconds()
    for stage, script in filter(lambda step: step[1], steps.items()):
        log = folder.with_name(f"{project.name}.{stage}.log")
        command = [sys.executable, "-m", "portkit", "exec", *MODES[mode], *project.options, "--", "bash", "-ec", script]
        with log.open("w") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            status = subprocess.call(command, cwd=folder, env=project.environment(mode), **streams)
        if status:
            found = _OBSTACLE.search(log.read_text(errors="replace"))
            result["obstacle"] = found[0].replace(f"{folder}/", "").strip()[:240] if found else f"exit status {status}"
            break
        if stage == "builds" and not _holds_kernels(folder, mode):
            result["obstacle"] = "the build succeeded without making any kernel"
            break
        result["reached"] = stage
    return result | {"edited": _edited(source, folder), "cpu_seconds": round(_cpu_seconds() - before)}


def _holds_kernels(folder: Path, mode: str) -> bool:
    """A build may quietly leave its CUDA out. What CMake compiles to try the compiler does not count."""
    trials = ["--exclude-dir=CompilerIdCUDA", "--exclude=CMakeDetermineCompilerABI*"]
    return subprocess.call(["grep", "-rqaF", *trials, _KERNEL_MARKS[mode], folder]) == 0


def _edited(source: Path, folder: Path) -> list[str]:
    names = [path.relative_to(source) for path in source.rglob("*") if path.is_file()]
    watched = [
        name for name in names if name.suffix in SOURCE_SUFFIXES or is_cmake_file(name) or name.name == "Makefile"
    ]
    _, changed, missing = filecmp.cmpfiles(source, folder, watched)
    return [str(name) for name in (*changed, *missing)]


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def show(projects: list[Project]) -> None:
    print("| project | system | " + " | ".join(MODES) + " |\n" + "|---" * (len(MODES) + 2) + "|")
    for project in projects:
        cells = []
        for path in (WORK / mode / f"{project.name}.json" for mode in MODES):
            result = json.loads(path.read_text()) if path.exists() else {"reached": "not tried"}
            edits = [f"changed {name}" for name in result.get("edited", [])]
            cells.append("; ".join(filter(None, [result["reached"], result.get("obstacle"), *edits])).replace("|", "/"))
        notes = "".join(f" ({note})" for note in ("held out" * project.held_out, project.part) if note)
        print(f"| {project.name}{notes} | {project.system} | " + " | ".join(cells) + " |")


def main() -> None:
    listed = tomllib.loads((HERE / "scoreboard.toml").read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these projects")
    parser.add_argument("--mode", action="append", choices=MODES, help="only this way of building")
    parser.add_argument("--fresh", action="store_true", help="start each build again")
    parser.add_argument("--show", action="store_true", help="build nothing, and print the last results")
    options = parser.parse_args()
    for name in set(options.names) - listed.keys():
        parser.error(f"there is no project {name}")
    projects = [Project(name, **listed[name]) for name in options.names or listed]
    for project in () if options.show else projects:
        for mode in (mode for mode in project.modes if mode in (options.mode or MODES)):
            result = attempt(project, mode, options.fresh)
            (WORK / mode / f"{project.name}.json").write_text(json.dumps(result))
            print(project.name, mode, result, file=sys.stderr, flush=True)
    show(projects)


if __name__ == "__main__":
    main()
