"""Writes the table of docs/support.md, and reads it back, so that a run of a few cases leaves the others as they are.

A row is a profile, a target and a verdict, with the kernels that got it.
"""

import html
import re
from collections.abc import Iterator, Sequence

from portkit.support.evidence import Evidence
from portkit.workflows.results import Result
from portkit.workflows.table import Table

_EVIDENCE = {str(each): each for each in Evidence}
_FAILED, _QUICK, _LISTING = "**FAILED**", ", with `--quick`", "The kernels are "


def as_markdown(table: Table) -> str:
    """Kernels with no result are left out of a profile's rows."""
    groups: dict[tuple[int, str, str], set[str]] = {}
    for one in table.results:
        verdict = _FAILED if one.status == "failed" else str(one.evidence)
        verdict += _QUICK * (one.is_quick and one.status == "passed")
        groups.setdefault((table.profiles.index(one.profile), one.target, verdict), set()).add(one.kernel)
    rows = ["| profile | target | verdict | kernels |", "|---|---|---|---|"]
    for (profile, target, verdict), kernels in sorted(groups.items()):
        inside, outside = ([name for name in table.kernels if (name in kernels) == side] for side in (True, False))
        which = f"all but {_listed(outside)}" if len(outside) < len(inside) else _listed(inside)
        rows.append(f"| `{table.profiles[profile]}` | {target} | {verdict} | {which if outside else 'all'} |")
    reasons = [line for line in table.as_markdown().splitlines() if line.startswith("- ")]
    return "\n\n".join(filter(None, ["\n".join(rows), "\n".join(reasons), f"{_LISTING}{_listed(table.kernels)}.\n"]))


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
    rows = re.findall(r"^\| `([\w-]+)` \| (\w+) \| (.+?) \| (.+?) \|$", page, re.MULTILINE)
    for kernel in re.findall(r"`(\w+)`", page.partition(f"\n{_LISTING}")[2].partition("\n")[0]):
        for profile, target, words, which in rows:
            if (f"`{kernel}`" in which) != which.startswith("all"):
                verdict = words.removesuffix(_QUICK)
                status = {_FAILED: "failed", "skipped": "skipped"}.get(verdict, "passed")
                evidence = Evidence.SKIPPED if status == "failed" else _EVIDENCE[verdict]
                why = reasons.get((kernel, f"{target}/{profile}"), "")
                yield Result(kernel, profile, target, status, evidence, why, "", verdict != words, is_of_wheel=False)


def _listed(kernels: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in kernels)
