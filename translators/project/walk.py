"""The files under a folder."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from portkit.support.atomic import PARTIAL
from portkit.support.diagnostics import Diagnostic, Location
from portkit.support.errors import InputError
from portkit.support.paths import real, shown
from portkit.support.text import printable
from portkit.translators.project.ignores import ignored_in, is_repository
from portkit.translators.project.in_place import JOURNAL
from portkit.translators.project.record import RECORD

_BOOKKEEPING = frozenset({".git", ".hg", ".svn", RECORD, PARTIAL})
_MOST_NAMES = 10


@dataclass(frozen=True)
class Scope:
    """How much of a folder is taken."""

    # What the command writes there.
    outputs: tuple[Path, ...] = ()
    includes_ignored: bool = False
    # Whether a link that leads out of the folder, to source files, is followed.
    follows_links: bool = True


@dataclass
class Listing:
    files: list[Path] = field(default_factory=list)
    # The symbolic links that are not followed, with where they lead.
    links: dict[Path, Path] = field(default_factory=dict)
    diagnostics: list[Diagnostic] = field(default_factory=list)


def walk(root: Path, scope: Scope, is_source: Callable[[Path], bool]) -> Listing:
    """No folder is entered twice."""
    listing, outputs, left_out = Listing(), set(map(real, scope.outputs)), []
    # By real path: the root, and the folders outside it that links have led into.
    entered = {real(root): root}
    pending, ignored = [root], set[Path]()
    while pending:
        folder = pending.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            listing.diagnostics.append(InputError(f"cannot read {folder}: {error.strerror}").diagnostic)
            continue
        real_folder = real(folder)
        if not scope.includes_ignored and (real_folder in entered or is_repository(folder)):
            ignored |= ignored_in(folder)
        for entry in entries:
            path = Path(entry.path)
            target = real(path) if entry.is_symlink() else real_folder / entry.name
            is_bookkeeping = entry.name in _BOOKKEEPING or entry.name.startswith(JOURNAL)
            if is_bookkeeping or target in outputs or _is_dangling(entry):
                continue
            if path in ignored:
                left_out.append(f"{path.relative_to(root)}{'/' * entry.is_dir()}")
            elif not entry.is_symlink():
                (pending if entry.is_dir() else listing.files).append(path)
            elif top := next((up for up in (target, *target.parents) if up in entered), None):
                listing.links[path] = entered[top] / target.relative_to(top)
            elif real(root).is_relative_to(target) or not _leads_to_source(path, is_source):
                listing.links[path] = target
            elif scope.follows_links:
                entered[target] = path
                (pending if entry.is_dir() else listing.files).append(path)
            else:
                listing.diagnostics.append(_not_followed(path))
    listing.files.sort()
    listing.diagnostics += [_left_out(root, sorted(left_out))] if left_out else []
    return listing


def _is_dangling(entry: os.DirEntry[str]) -> bool:
    return entry.is_symlink() and not os.path.exists(entry)


def _leads_to_source(link: Path, is_source: Callable[[Path], bool]) -> bool:
    below = (Path(folder, name) for folder, _, names in os.walk(link) for name in names)
    return any(map(is_source, below if link.is_dir() else [link]))


def _not_followed(link: Path) -> Diagnostic:
    message = "this link leads out of the folder, so --in-place leaves the files behind it as they are"
    place = Location(printable(str(shown(link))), 1)
    return Diagnostic("warning", "outside-link", message, place, printable(f"to port them too, name {real(link)}"))


def _left_out(root: Path, names: list[str]) -> Diagnostic:
    more = f", and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
    message = f"what git ignores in {shown(root)} is left out: {', '.join(names[:_MOST_NAMES])}{more}"
    return Diagnostic("note", "ignored", printable(message), help="pass --include-ignored to take it too")
