"""Small projects to build, and environments to install their wheels in."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples" / "gated"
# Every way to a compiler fails in a script that starts with this.
NO_COMPILER = """
import sys
def forbid(event, arguments):
    assert event not in ("subprocess.Popen", "os.exec", "os.posix_spawn", "os.system"), arguments
sys.addaudithook(forbid)
sys.modules["cuda.bindings.nvrtc"] = None
"""


def run(*command, status=0, env=None, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=os.environ | (env or {}), **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def write_project(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def build(project, folder, *options, **more):
    run(sys.executable, "-m", "portkit", "build", project, "-o", folder, *options, **more)
    (wheel,) = folder.glob("*.whl")
    return wheel


def unzip(wheel, folder):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


def portkit_sources(folder):
    """A copy of the checkout, since building portkit's own wheel writes into its folder."""
    for name in ("portkit", "backends", "translators", "templates", "hw_profiles"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


def clean_environment(folder, wheel, *, extra, more=()):
    """A new virtual environment with the wheel, and portkit[extra] and what it requires. Gives its Python."""
    venv.create(folder / "venv", symlinks=True)
    python = folder / "venv" / "bin" / "python"
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder / "venv"}))
    pip, offline = (sys.executable, "-m", "pip"), ("--no-index", "--no-deps")
    run(*pip, "wheel", *offline, "--no-build-isolation", "-w", folder, portkit_sources(folder / "portkit"))
    run(*pip, "--python", python, "install", *offline, "--no-compile", *folder.glob("portkit-*.whl"), wheel)
    (portkit,) = importlib.metadata.distributions(name="portkit", path=[str(site)])
    # Third parties' packages are linked in from this environment, so that nothing is downloaded.
    pending, linked = [*_requirements(portkit, extra), *more], set()
    for name in pending:
        for found in [] if name in linked else list(importlib.metadata.distributions(name=name))[:1]:
            linked.add(name)
            pending += _requirements(found, "")
            for file in found.files:
                link = Path(os.path.normpath(site / file))
                if link.is_relative_to(folder) and not link.is_symlink():
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(file.locate())
    return python


def _requirements(distribution, extra):
    every = map(Requirement, distribution.requires or ())
    return [one.name for one in every if not one.marker or one.marker.evaluate({"extra": extra})]
