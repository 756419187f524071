"""A path as the file system takes it, and as a message gives it."""

import os
from pathlib import Path


def real(path: Path) -> Path:
    """Unlike `Path.resolve`, this takes a loop of links."""
    return Path(os.path.realpath(path))


def shown(path: Path) -> Path:
    """Relative, if it is under the working folder."""
    here = os.getcwd().rstrip(os.sep) + os.sep
    return Path(str(path).removeprefix(here))
