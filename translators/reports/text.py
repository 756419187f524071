"""Reports for a terminal."""

import difflib
import io
from collections import Counter

from portkit.support.evidence import Evidence
from portkit.support.paths import shown
from portkit.support.text import printable
from portkit.translators.result import Port, PortedFile


def lines_of(text: str) -> list[str]:
    """Unlike `splitlines`, this does not break at a form feed."""
    return list(io.StringIO(text, newline=""))


def diff(file: PortedFile) -> str:
    return unified_diff(file.before, file.after, str(file.source), str(shown(file.destination)))


def unified_diff(before: str, after: str, old_name: str, new_name: str) -> str:
    lines = difflib.unified_diff(lines_of(before), lines_of(after), old_name, new_name)
    return "".join(line if line[-1] in "\r\n" else f"{line}\n\\ No newline at end of file\n" for line in lines)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def summary(port: Port, written: bool) -> str:
    changed = sum(file.after != file.before for file in port.files)
    parts = [f"{counted(port.files_read, 'file')} read, {changed} {'ported' if written else 'would change'}"]
    parts += [counted(port.count(severity), severity) for severity in ("error", "warning")]
    for status, words in (("applied", "model-written"), ("unverified", "unverified")):
        if count := sum(assist.status == status for assist in port.assists):
            parts.append(counted(count, f"{words} function"))
    parts += [_check(port)] * bool(port.files)
    if not written or not port.files:
        return ", ".join(parts)
    units = [file.destination for file in port.files if file.flags]
    places = units if len(units) == 1 and not port.copies else port.roots
    return printable(f"{', '.join(parts)}: {', '.join(str(shown(place)) for place in places)}")


def _check(port: Port) -> str:
    if not port.checked_for:
        return "not compiled"
    if any(found.severity == "error" for found in port.problems):
        return "check failed"
    return f"{port.evidence}{f' for {port.checked_for}' if port.evidence is Evidence.COMPILED else ''}"


def statistics(port: Port) -> str:
    changes = [change for file in port.files for change in file.changes]
    renames = Counter((change.old, change.new) for change in changes if change.old and change.rule != "ptx")
    lines = [f"{len(file.changes):>7}  {file.source}" for file in port.files if file.changes]
    lines = ["changes by file", *lines, "changes by kind"]
    lines += [f"{count:>7}  {rule}" for rule, count in Counter(change.rule for change in changes).most_common()]
    lines += ["changes by name"]
    lines += [f"{count:>7}  {old} -> {' '.join(new.split())}" for (old, new), count in renames.most_common()]
    return printable("\n".join(lines))
