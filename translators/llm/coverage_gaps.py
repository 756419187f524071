"""What a spec can get wrong and still match on generated inputs: the cases that those inputs never reach."""

import ast
import re
from collections.abc import Iterator

from portkit.translators.frontend.model import Source
from portkit.translators.lift.lifting import Attempt
from portkit.translators.llm.conversation import Unproven
from portkit.translators.llm.mutants import Mutant

_COMPARES = frozenset({"<", ">", "<=", ">=", "==", "!="})
_CLAMPS = re.compile(r"(?:pk\.)?f?(?:(?:min|max)(?:f|imum)?|clip)")
_NUMBER = re.compile(r"(0[xX][\da-fA-F]+)[uUlL]*|(\d+)[uUlL]*|((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)[fFlL]?")
# Threads, lanes and steps are compared with these, and a spec has none of those.
_GEOMETRY = frozenset(size - less for size in (1 << power for power in range(11)) for less in (0, 1))


def check_nothing_is_dropped(attempt: Attempt, spec: str) -> None:
    """A spec that lacks one of the kernel's parameters or thresholds may be right for the test's values alone."""
    declared, names = attempt.instance.declared, set(re.findall(r"\w+", spec))
    body = declared.text.words[declared.brace : declared.tokens.stop]
    for name in (parameter.name for parameter in declared.signature.parameters):
        if name in body and not any(word == name or word.startswith(f"{name}_") for word in names):
            raise Unproven(f"it matches, but does not use `{name}`, which the original does")
    kept = {_rounded(number) for node in ast.walk(ast.parse(spec)) for number in _thresholds_in_spec(node)}
    for word, number in _thresholds(Source(attempt.cuda)):
        if _rounded(number) not in kept:
            raise Unproven(f"it matches, but compares nothing with {word}, which the original does")


def _rounded(number: float) -> str:
    return f"{number:.6g}"


def _thresholds(source: Source) -> Iterator[tuple[str, float]]:
    """The numbers that data may be compared with or clamped to, without their signs."""
    words = source.words
    for token in source.code:
        if not (match := _NUMBER.fullmatch(words[token])):
            continue
        before = token - 1 - (words[token - 1] == "-")
        is_argument = words[before] in ("(", ",") and words[token + 1] in (")", ",")
        is_clamp = is_argument and _CLAMPS.fullmatch(words[source.parent[token] - 1])
        if is_clamp or words[before] in _COMPARES or words[token + 1] in _COMPARES:
            number = float(match[3]) if match[3] else int(match[1], 16) if match[1] else int(match[2])
            if match[3] or number not in _GEOMETRY or words[before - 1] == "]":
                yield words[token], number


def _thresholds_in_spec(node: ast.AST) -> Iterator[float]:
    if isinstance(node, ast.Compare) or _is_clamp(node):
        for part in ast.walk(node):
            if isinstance(part, ast.Constant) and isinstance(part.value, int | float):
                yield part.value


def _is_clamp(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and len(node.args) > 1 and bool(_CLAMPS.fullmatch(ast.unparse(node.func)))


def spec_mutants(spec: str) -> Iterator[Mutant]:
    """Each comparison forced both ways, and each constant bound of a clamp removed. `spec` is as `ast` prints it."""
    lines = spec.splitlines()

    def mutant(node: ast.expr, text: str, description: str) -> Mutant:
        line = lines[node.lineno - 1].encode()
        changed = line[: node.col_offset] + text.encode() + line[node.end_col_offset :]
        return Mutant(description, "\n".join([*lines[: node.lineno - 1], changed.decode(), *lines[node.lineno :], ""]))

    tree = ast.parse(spec)
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    required = {part for call in calls if ast.unparse(call.func) == "pk.require" for part in ast.walk(call)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare) and node not in required:
            code = ast.unparse(node)
            for value, joint in (("false", "!="), ("true", "==")):
                yield mutant(node, f"(({code}) {joint} ({code}))", f"if `{code}` is always {value}")
    for call in filter(_is_clamp, calls):
        for position, bound in enumerate(call.args):
            if _NUMBER.fullmatch(ast.unparse(bound).lstrip("-")):
                name = ast.unparse(call.func)
                is_upper = "min" in name or (name == "pk.clip" and position == 2)
                is_whole = ast.unparse(bound).lstrip("-").isdigit()
                far = f"{'' if is_upper else '-'}{2**31 - 1 if is_whole else 3e38}"
                yield mutant(bound, far, f"without the bound {ast.unparse(bound)} of `{name}`")
