"""The files under a folder."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from portkit.support.errors import InputError

_VERSION_CONTROL = frozenset({".git", ".hg", ".svn"})


@dataclass
class Listing:
    files: list[Path] = field(default_factory=list)
    # Symbolic links to places within the folder, with where they lead.
    links: dict[Path, Path] = field(default_factory=dict)
    failures: list[InputError] = field(default_factory=list)


def walk(root: Path, skips: Callable[[Path], bool]) -> Listing:
    """Links that leave the folder are followed, and no folder is entered twice."""
    listing, real_root = Listing(), root.resolve()
    pending, seen = [root], {real_root, *real_root.parents}
    while pending:
        folder = pending.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            listing.failures.append(InputError(f"cannot read {folder}: {error.strerror}"))
            continue
        for entry in entries:
            path = Path(entry.path)
            if entry.name in _VERSION_CONTROL or skips(path):
                continue
            if not entry.is_symlink():
                (pending if entry.is_dir() else listing.files).append(path)
                continue
            real = Path(os.path.realpath(path))
            if not os.path.exists(path):
                continue
            if real.is_relative_to(real_root):
                listing.links[path] = root / real.relative_to(real_root)
            elif not real.is_dir():
                listing.files.append(path)
            elif real not in seen:
                seen.add(real)
                pending.append(path)
    listing.files.sort()
    return listing
