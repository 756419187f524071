"""A check's cases as text, JSON and JUnit XML."""

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from portkit.checking.matrix import CaseResult, Request

FORMAT = 1
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")


def has_passed(cases: Sequence[CaseResult]) -> bool:
    """A kernel that was skipped everywhere has not."""
    passed = {case.source for case in cases if case.status == "passed"}
    return all(case.status != "failed" and case.source in passed for case in cases)


def column_name(case: CaseResult) -> str:
    return f"{case.target}/{case.profile}" if case.profile else case.target


def verdict(case: CaseResult) -> str:
    if case.status == "failed":
        return f"FAILED ({case.outcome.failure.fault.kind if case.outcome.failure else case.outcome.evidence})"
    return str(case.outcome.evidence)


def details(case: CaseResult) -> str:
    lines = [case.message]
    if failure := case.outcome.failure:
        group, trial = failure.group, failure.trial
        facts = [group.flavour.dtype.name, trial.shape, f"{trial.values} values", f"{trial.layout} tensors"]
        lines += [f"with {', '.join(filter(None, facts))}; {case.outcome.evidence}", f"reproduce: {case.reproduce}"]
    return "\n".join(lines)


def as_text(cases: Sequence[CaseResult]) -> str:
    rows: dict[str, list[CaseResult]] = {}
    for case in cases:
        rows.setdefault(case.source, []).append(case)
    table = [["kernel", *map(column_name, next(iter(rows.values())))]]
    table += [[row[0].kernel, *map(verdict, row)] for row in rows.values()]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    blocks = ["\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)]

    remarks = [f"skipped: {column_name(case)}: {case.message}" for case in cases if case.status == "skipped"]
    remarks += [f"note: {case.kernel}: {note}" for case in cases for note in case.outcome.notes]
    blocks += ["\n".join(dict.fromkeys(remarks))] if remarks else []
    for case in cases:
        if case.status == "failed":
            blocks.append(f"{case.kernel} on {column_name(case)} failed:\n{textwrap.indent(details(case), '  ')}")
    counts = Counter(case.status for case in cases)
    summary = f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped"
    unchecked = "; a kernel that is skipped everywhere does not pass" * (not counts["failed"] and not has_passed(cases))
    return "\n\n".join([*blocks, f"{summary}, in {sum(case.outcome.trials for case in cases)} trials{unchecked}"])


def as_json(cases: Sequence[CaseResult], request: Request) -> dict[str, Any]:
    head = {"format": FORMAT, "passed": has_passed(cases), "quick": request.quick, "wheel": request.wheel}
    return head | {"cells": [_case_json(case) for case in cases]}


def _case_json(case: CaseResult) -> dict[str, Any]:
    outcome, failure = case.outcome, case.outcome.failure
    return {
        "kernel": case.kernel,
        "source": case.source,
        "target": case.target,
        "profile": case.profile or None,
        "status": case.status,
        "evidence": outcome.evidence.name.lower(),
        "message": case.message,
        "trials": outcome.trials,
        "variants": outcome.variants,
        "seconds": round(case.seconds, 2),
        "notes": outcome.notes,
        "failure": failure
        and {
            "kind": failure.fault.kind,
            "dtype": failure.group.flavour.dtype.name,
            "sizes": dict(failure.trial.sizes),
            "values": failure.trial.values,
            "layout": failure.trial.layout,
            "reproduce": case.reproduce,
        },
    }


def as_junit(cases: Sequence[CaseResult]) -> bytes:
    counts = Counter(case.status for case in cases)
    totals = {"tests": str(len(cases)), "failures": str(counts["failed"]), "skipped": str(counts["skipped"])}
    root = ElementTree.Element("testsuites", totals)
    seconds = f"{sum(case.seconds for case in cases):.2f}"
    suite = ElementTree.SubElement(root, "testsuite", totals, name="portkit check", errors="0", time=seconds)
    for case in cases:
        element = ElementTree.SubElement(suite, "testcase", classname=case.source, name=column_name(case))
        element.set("time", f"{case.seconds:.2f}")
        if case.status != "passed":
            text = _NOT_XML.sub("", details(case))
            tag = "failure" if case.status == "failed" else "skipped"
            ElementTree.SubElement(element, tag, message=text.partition("\n")[0]).text = text
        ElementTree.SubElement(element, "system-out").text = "\n".join(
            [str(case.outcome.evidence), *case.outcome.notes]
        )
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document
