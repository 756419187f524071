"""The source laid out as it is installed, for tools that do not follow setuptools' folder mapping."""

import shutil
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NESTED = ("backends", "translators", "templates", "hw_profiles")


def run_on_package(*command: str | Path) -> int:
    """Runs it in a folder that holds the package `portkit`, and gives its exit status."""
    with tempfile.TemporaryDirectory() as tree:
        package, ignore = Path(tree, "portkit"), shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "portkit", package, ignore=ignore)
        for folder in NESTED:
            shutil.copytree(ROOT / folder, package / folder, ignore=ignore)
        return subprocess.call(command, cwd=tree)
