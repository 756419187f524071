"""Runs strict mypy."""

import sys

from layout import ROOT, run_on_package

if __name__ == "__main__":
    options = [f"--config-file={ROOT / 'pyproject.toml'}", f"--cache-dir={ROOT / '.mypy_cache'}"]
    sys.exit(run_on_package(sys.executable, "-m", "mypy", *options, "-p", "portkit"))
