"""The libraries of others that a project keeps among its own files."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path

from portkit.translators.project.loading import Project

_HOLDS_LIBRARIES = re.compile(
    r"(?:third|3rd)[-_]?party|extern(?:als?)?(?:[-_]?libs)?|vendor(?:ed)?|deps|submodules", re.I
)
_LICENCE = re.compile(r"(?:LICEN[CS]E|COPYING).*", re.I)


def vendored_libraries(project: Project) -> Iterable[list[Path]]:
    """The files of each folder that has a licence of its own, or lies in one such as `third_party`."""
    licensed = {path.parent for path in project.others if _LICENCE.fullmatch(path.name)}
    libraries: dict[Path, list[Path]] = defaultdict(list)
    for path in (*project.sources, *project.others):
        for folder in project.folders:
            depth = len(path.parts) - len(folder.parts) if path.parts[: len(folder.parts)] == folder.parts else 0
            inner = islice(chain([path], path.parents), depth)
            roots = (
                up
                for up in inner
                if up in licensed or (up.parent != folder and _HOLDS_LIBRARIES.fullmatch(up.parent.name))
            )
            if root := next(roots, None):
                libraries[root].append(path)
    return libraries.values()
