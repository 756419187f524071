"""Replaces originals by their ports, all or none. Half a project cannot be ported as the whole one is."""

import itertools
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from portkit.support.atomic import replace_file, writing_to
from portkit.support.errors import OutputError
from portkit.support.paths import real, shown
from portkit.support.text import read_text
from portkit.translators.project.record import digest_at, digest_of

# It exists while originals are being replaced, and gives the suffix of each one's backup and the digest of its port.
JOURNAL = ".portkit-unfinished.json"


def is_inside(path: Path, roots: Sequence[Path]) -> bool:
    """`roots` are real paths."""
    return any(map(real(path).is_relative_to, roots))


def replace_originals(ports: Mapping[Path, bytes], roots: Sequence[Path], backup_suffix: str) -> None:
    """`ports` are by real path."""
    journal = roots[0] / JOURNAL
    suffixes = {path: _free_suffix(path, backup_suffix) for path in ports}
    entries = {os.path.relpath(path, roots[0]): [suffixes[path], digest_of(port)] for path, port in ports.items()}
    replace_file(journal, json.dumps(entries, indent=1).encode())
    try:
        for path, port in ports.items():
            replace_file(Path(f"{path}{suffixes[path]}"), path, like=path)
            replace_file(path, port)
    except BaseException:
        undo_unfinished(roots)
        raise
    journal.unlink()


def undo_unfinished(roots: Sequence[Path]) -> bool:
    """Puts back the originals of a run that was stopped, if there was one. A file that was edited since stays."""
    roots = [real(root) for root in roots]
    journals = [root / JOURNAL for root in roots if (root / JOURNAL).is_file()]
    for journal in journals:
        for path, backup, ported in _read_journal(journal, roots):
            with writing_to(path):
                if backup.is_file() and digest_at(path) == ported:
                    backup.replace(path)
                elif backup.is_file() and digest_at(path) == digest_at(backup):
                    backup.unlink()
        journal.unlink()
    return bool(journals)


def _read_journal(journal: Path, roots: Sequence[Path]) -> list[tuple[Path, Path, str]]:
    try:
        entries = [
            (journal.parent / name, journal.parent / (name + suffix), digest)
            for name, (suffix, digest) in json.loads(read_text(journal)).items()
        ]
    except (ValueError, TypeError, AttributeError, RecursionError):
        remedy = "put the originals back from their backups, and delete it"
        raise OutputError(f"{shown(journal)} is damaged", remedy) from None
    if not all(is_inside(path, roots) and is_inside(backup, roots) for path, backup, _ in entries):
        message = f"{shown(journal)} tells of an --in-place run that was stopped, and that had other inputs too"
        raise OutputError(message, "run that command again")
    return entries


def _free_suffix(path: Path, suffix: str) -> str:
    suffixes = itertools.chain([suffix], (f"{suffix}.{count}" for count in itertools.count(1)))
    return next(one for one in suffixes if not os.path.lexists(f"{path}{one}"))
