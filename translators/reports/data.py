"""Reports for tools: JSON and SARIF 2.1."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from urllib.parse import quote

from portkit.support.diagnostics import Diagnostic
from portkit.support.paths import shown
from portkit.support.text import printable
from portkit.translators.result import Assist, Port


def as_json(port: Port) -> dict[str, object]:
    patches = {assist.patch for assist in port.assists}
    return {
        "target": port.target,
        "ok": port.exit_status == 0,
        "evidence": str(port.evidence) if port.checked_for else None,
        "errors": port.count("error"),
        "warnings": port.count("warning"),
        "files": [
            {
                "source": printable(str(file.source)),
                "output": printable(str(shown(file.destination))),
                "changed": file.after != file.before,
                "changes": dict(Counter(change.rule for change in file.changes)),
            }
            for file in port.files
        ],
        "headers": [printable(str(shown(path))) for path in port.support if path not in patches],
        "llm": [_assist(assist) for assist in port.assists],
        "diagnostics": [asdict(diagnostic) for diagnostic in port.diagnostics],
    }


def _assist(assist: Assist) -> dict[str, object]:
    patch = assist.patch and printable(str(shown(assist.patch)))
    return asdict(assist) | {"evidence": str(assist.evidence), "patch": patch}


def as_sarif(port: Port) -> dict[str, object]:
    from importlib.metadata import version  # It is slow to import.

    rules = [{"id": code} for code in sorted({diagnostic.code for diagnostic in port.diagnostics})]
    run = {
        "tool": {"driver": {"name": "portkit", "version": version("portkit"), "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(diagnostic) for diagnostic in port.diagnostics],
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _result(diagnostic: Diagnostic) -> dict[str, object]:
    text = diagnostic.message + (f"\nhelp: {diagnostic.help}" if diagnostic.help else "")
    result: dict[str, object] = {"ruleId": diagnostic.code, "level": diagnostic.severity, "message": {"text": text}}
    if place := diagnostic.location:
        path = Path(place.path)
        uri = path.as_uri() if path.is_absolute() else quote(path.as_posix())
        region = {"startLine": place.line, "startColumn": place.column, "endColumn": place.column + place.width}
        result["locations"] = [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}]
    return result
