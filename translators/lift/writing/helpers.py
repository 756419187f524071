"""The definitions of helpers.inc, by name."""

import ast
import importlib.resources
from collections.abc import Iterator


def _read() -> Iterator[tuple[str, str]]:
    text = importlib.resources.files(__package__).joinpath("helpers.inc").read_text(encoding="utf-8")
    for part in text.partition("\n\n")[2].strip().split("\n\n\n"):
        node = ast.parse(part).body[0]
        yield node.name if isinstance(node, ast.FunctionDef) else part.split()[0], part


HELPERS = dict(_read())


def names_in(code: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}


def helpers_for(code: str) -> list[str]:
    """Each uses only those above it."""
    used = names_in(code)
    for name in reversed(HELPERS):
        used |= names_in(HELPERS[name]) if name in used else set()
    return [text for name, text in HELPERS.items() if name in used]
