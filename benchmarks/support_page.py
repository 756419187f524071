"""Reads the table of docs/support.md back, so that a run of a few cases leaves the others as they are."""

import html
import re
from collections.abc import Iterator, Sequence

from portkit.support.evidence import Evidence
from portkit.workflows.results import Result

_EVIDENCE = {str(each): each for each in Evidence}


def with_recorded(reported: Sequence[Result], page: str) -> list[Result]:
    """A recorded pass competes as another report would. Any report replaces a recorded failure or skip."""
    places = {(one.kernel, one.profile, one.target) for one in reported}
    kept = (
        one for one in recorded(page) if one.status == "passed" or (one.kernel, one.profile, one.target) not in places
    )
    return [*reported, *kept]


def recorded(page: str) -> Iterator[Result]:
    reasons = {
        (kernel, column): html.unescape(re.sub(r"\\([|*\[])", r"\1", why))
        for kernel, columns, why in re.findall(r"^- `(\w+)` \S+ on (.+?): (.*)$", page, re.MULTILINE)
        for column in columns.split(", ")
    }
    rows = [line.strip("| ").split(" | ") for line in page.splitlines() if line.startswith(("| kernel |", "| `"))]
    for name, *cells in rows[1:]:
        kernel = name.strip("`")
        for profile, cell in zip(rows[0][1:], cells, strict=True):
            for target, verdict, star in re.findall(r"(\w+): ([^<\\]+)(\\\*)?", cell):
                status = {"**FAILED**": "failed", "skipped": "skipped"}.get(verdict, "passed")
                evidence = Evidence.SKIPPED if status == "failed" else _EVIDENCE[verdict]
                why = reasons.get((kernel, f"{target}/{profile}"), "")
                yield Result(kernel, profile, target, status, evidence, why, "", bool(star), is_of_wheel=False)
