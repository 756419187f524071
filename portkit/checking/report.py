"""A check's cells as text, JSON and JUnit XML."""

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from portkit.checking.matrix import Cell, Request

FORMAT = 1
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")


def has_passed(cells: Sequence[Cell]) -> bool:
    """A kernel that was skipped everywhere has not."""
    passed = {cell.source for cell in cells if cell.status == "passed"}
    return all(cell.status != "failed" and cell.source in passed for cell in cells)


def column_name(cell: Cell) -> str:
    return f"{cell.target}/{cell.profile}" if cell.profile else cell.target


def verdict(cell: Cell) -> str:
    if cell.status == "failed":
        return f"FAILED ({cell.outcome.failure.fault.kind if cell.outcome.failure else cell.outcome.evidence})"
    return str(cell.outcome.evidence)


def details(cell: Cell) -> str:
    lines = [cell.message]
    if failure := cell.outcome.failure:
        group, trial = failure.group, failure.trial
        facts = [group.flavour.dtype.name, trial.shape, f"{trial.values} values", f"{trial.layout} tensors"]
        lines += [f"with {', '.join(filter(None, facts))}; {cell.outcome.evidence}", f"reproduce: {cell.reproduce}"]
    return "\n".join(lines)


def as_text(cells: Sequence[Cell]) -> str:
    rows: dict[str, list[Cell]] = {}
    for cell in cells:
        rows.setdefault(cell.source, []).append(cell)
    table = [["kernel", *map(column_name, next(iter(rows.values())))]]
    table += [[row[0].kernel, *map(verdict, row)] for row in rows.values()]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    blocks = ["\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)]

    remarks = [f"skipped: {column_name(cell)}: {cell.message}" for cell in cells if cell.status == "skipped"]
    remarks += [f"note: {cell.kernel}: {note}" for cell in cells for note in cell.outcome.notes]
    blocks += ["\n".join(dict.fromkeys(remarks))] if remarks else []
    for cell in cells:
        if cell.status == "failed":
            blocks.append(f"{cell.kernel} on {column_name(cell)} failed:\n{textwrap.indent(details(cell), '  ')}")
    counts = Counter(cell.status for cell in cells)
    summary = f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped"
    unchecked = "; a kernel that is skipped everywhere does not pass" * (not counts["failed"] and not has_passed(cells))
    return "\n\n".join([*blocks, f"{summary}, in {sum(cell.outcome.trials for cell in cells)} trials{unchecked}"])


def as_json(cells: Sequence[Cell], request: Request) -> dict[str, Any]:
    head = {"format": FORMAT, "passed": has_passed(cells), "quick": request.quick, "wheel": request.wheel}
    return head | {"cells": [_cell_json(cell) for cell in cells]}


def _cell_json(cell: Cell) -> dict[str, Any]:
    outcome, failure = cell.outcome, cell.outcome.failure
    return {
        "kernel": cell.kernel,
        "source": cell.source,
        "target": cell.target,
        "profile": cell.profile or None,
        "status": cell.status,
        "evidence": outcome.evidence.name.lower(),
        "message": cell.message,
        "trials": outcome.trials,
        "variants": outcome.variants,
        "seconds": round(cell.seconds, 2),
        "notes": outcome.notes,
        "failure": failure
        and {
            "kind": failure.fault.kind,
            "dtype": failure.group.flavour.dtype.name,
            "sizes": dict(failure.trial.sizes),
            "values": failure.trial.values,
            "layout": failure.trial.layout,
            "reproduce": cell.reproduce,
        },
    }


def as_junit(cells: Sequence[Cell]) -> bytes:
    counts = Counter(cell.status for cell in cells)
    totals = {"tests": str(len(cells)), "failures": str(counts["failed"]), "skipped": str(counts["skipped"])}
    root = ElementTree.Element("testsuites", totals)
    seconds = f"{sum(cell.seconds for cell in cells):.2f}"
    suite = ElementTree.SubElement(root, "testsuite", totals, name="portkit check", errors="0", time=seconds)
    for cell in cells:
        case = ElementTree.SubElement(suite, "testcase", classname=cell.source, name=column_name(cell))
        case.set("time", f"{cell.seconds:.2f}")
        if cell.status != "passed":
            text = _NOT_XML.sub("", details(cell))
            tag = "failure" if cell.status == "failed" else "skipped"
            ElementTree.SubElement(case, tag, message=text.partition("\n")[0]).text = text
        ElementTree.SubElement(case, "system-out").text = "\n".join([str(cell.outcome.evidence), *cell.outcome.notes])
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document
