"""How the model's work shows: a mark in the code, a diagnostic, and a patch for what is unverified."""

import os
import re
from dataclasses import replace
from pathlib import Path

from portkit.support.diagnostics import Diagnostic
from portkit.support.paths import shown
from portkit.support.text import printable
from portkit.translators.reports.text import unified_diff
from portkit.translators.result import Assist, Port

_PATCH_HEAD = b"UNVERIFIED: a language model wrote this, and no test has shown it to be right. Read it first.\n\n"


def mark(assist: Assist) -> str:
    """The text of a one-line comment."""
    model = re.sub(r"[^\w.:/@+-]", "_", assist.model, flags=re.ASCII)
    return f"Model-written ({model}), {f'tested ({assist.evidence})' if assist.status == 'applied' else 'UNVERIFIED'}."


def diagnostic_for(assist: Assist) -> Diagnostic:
    # What a server or a model wrote must not steer the terminal.
    reason = "".join(char if char.isprintable() else " " for char in printable(assist.reason))
    name, place = assist.function, assist.location
    if assist.status == "applied":
        message = f"`{name}` is model-written ({assist.model}): {reason} ({assist.evidence})"
        return Diagnostic("note", "model-written", message, place)
    if assist.status == "failed":
        return Diagnostic("warning", "llm-failed", f"the model did not port `{name}`: {reason}", place)
    message = f"the model's `{name}` is unverified, and was not applied: {reason}"
    help = f"read {shown(assist.patch)}; `patch -p1` in its folder applies it" if assist.patch else ""
    return Diagnostic("warning", "llm-unverified", message, place, help)


def with_patch(port: Port, offered: Port) -> Port:
    """`port`, with a patch beside it that turns it into `offered`."""
    before, after = _texts(port), _texts(offered)
    changed = [path for path in after if after[path] != before.get(path)]
    first = next(assist for assist in port.assists if assist.status == "unverified")
    # Named for the file, since several runs may share a folder.
    path = offered.roots[0] / f"{Path(first.location.path).stem}.{port.target}.unverified.patch"
    parts = [_PATCH_HEAD]
    for file in changed:
        name = os.path.relpath(file, path.parent)
        names = f"a/{name}\t" if file in before else os.devnull, f"b/{name}\t"
        parts.append(unified_diff(before.get(file, ""), after[file], *names).encode(errors="surrogateescape"))
    assists = tuple(replace(one, patch=path) if one.status == "unverified" else one for one in port.assists)
    roots = port.roots or offered.roots
    return replace(port, roots=roots, support={**port.support, path: b"".join(parts)}, assists=assists)


def _texts(port: Port) -> dict[Path, str]:
    contents = {file.destination: file.encoding.encode(file.after) for file in port.files} | dict(port.support)
    return {path: content.decode(errors="surrogateescape") for path, content in contents.items()}
