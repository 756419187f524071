"""The commands that build and test a CUDA project, where its settings do not give them."""

import re
from pathlib import Path

from portkit.support.text import read_text


def usual_commands(folder: Path) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """For building, and for testing. There are none if the folder has no build system that is known."""
    if (folder / "setup.py").is_file():
        tests = any((folder / name).is_dir() for name in ("test", "tests"))
        return ("pip install --no-build-isolation .",), ("pip install pytest", "pytest") if tests else ()
    if (folder / "CMakeLists.txt").is_file():
        return ("cmake -B build", "cmake --build build"), ("ctest --test-dir build --output-on-failure",)
    for makefile in filter(Path.is_file, (folder / name for name in ("GNUmakefile", "makefile", "Makefile"))):
        targets = re.findall(r"^(test|check)\s*:(?!=)", read_text(makefile), re.MULTILINE)
        return ("make",), tuple(f"make {target}" for target in targets[:1])
    return (), ()
