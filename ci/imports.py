"""Runs import-linter, whose contracts are in pyproject.toml."""

import sys
import sysconfig
from pathlib import Path

from layout import ROOT, run_on_package

if __name__ == "__main__":
    linter = Path(sysconfig.get_path("scripts"), "lint-imports")
    sys.exit(run_on_package(linter, ROOT / "pyproject.toml", "--no-cache", "--no-logo"))
