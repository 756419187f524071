"""Runs mypy on the source laid out as it is installed, since mypy does not follow setuptools' folder mapping."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NESTED = ("backends", "translators", "templates", "hw_profiles")


def main() -> int:
    with tempfile.TemporaryDirectory() as tree:
        package = Path(tree, "portkit")
        shutil.copytree(ROOT / "portkit", package)
        for folder in NESTED:
            shutil.copytree(ROOT / folder, package / folder)
        options = [f"--config-file={ROOT / 'pyproject.toml'}", f"--cache-dir={ROOT / '.mypy_cache'}"]
        return subprocess.call([sys.executable, "-m", "mypy", *options, "-p", "portkit"], cwd=tree)


if __name__ == "__main__":
    sys.exit(main())
