"""The value of a size, as far as macros, constants and sizeof decide it."""

import re
from collections.abc import Mapping

from portkit.translators.frontend.constants import Value, evaluate
from portkit.translators.frontend.macros import Expansion, Macro
from portkit.translators.frontend.outline import ASSIGNMENTS, Outline
from portkit.translators.frontend.tokens import is_name

_SCALARS = {"char": 1, "bool": 1, "short": 2, "half": 2, "bfloat16": 2, "int": 4, "unsigned": 4, "float": 4}
_SCALARS |= {"long": 8, "longlong": 8, "double": 8, "size_t": 8}
_CAST = re.compile(r"\( (?:unsigned )?(?:int|long|unsigned|size_t) \)|static_cast < [\w :]+ >")
_SIZEOF = re.compile(r"sizeof \( ([\w :]+) \)")
_MOST_LOOKUPS = 64


def size_of(words: list[str]) -> Value:
    """For arithmetic types and their vectors."""
    name = next((word for word in ("long", "short") if word in words and "double" not in words), "".join(words[-1:]))
    name = name.removeprefix("__").removeprefix("nv_")
    if fixed := re.fullmatch(r"u?int(8|16|32|64)_t", name):
        return int(fixed[1]) // 8
    vector = re.fullmatch(r"u?(\w+?)([1-4])", name)
    return _SCALARS.get(name) or (_SCALARS[vector[1]] * int(vector[2]) if vector and vector[1] in _SCALARS else None)


def constant(outline: Outline, tokens: range, macros: Mapping[str, Macro]) -> Value:
    source, lookups = outline.source, 0

    def value(expression: range) -> Value:
        text = _CAST.sub("", " ".join(Expansion(macros).expand(source.words[expression.start : expression.stop])))
        text = _SIZEOF.sub(lambda match: str(size_of(match[1].split()) or "?"), text)
        return evaluate(text.split(), lambda name: initial_value(name, expression.start))

    def initial_value(name: str, use: int) -> Value:
        """Of a variable that is given a value once, before `use`."""
        nonlocal lookups
        lookups += 1
        if lookups > _MOST_LOOKUPS or not is_name(name):
            return None
        function = outline.function_at(use)
        mentions = source.occurrences.get(name, [])
        if function and any(i in function.parameters for i in mentions):
            return None
        local = [i for i in mentions if function and i in function.body and _is_written(source.words, i)]
        writes = local or [i for i in mentions if _is_written(source.words, i) and not outline.function_at(i)]
        if len(writes) != 1 or source.words[writes[0] + 1] != "=" or source.words[writes[0] - 1] in (".", "->"):
            return None
        start = writes[0] + 2
        end = next(
            (i for i in source.level(start) if source.words[i] in (";", ",")), source.partner[source.parent[start]]
        )
        return (
            value(range(start, end)) if start < end <= use or (start < end and function and function.is_macro) else None
        )

    return value(tokens)


def _is_written(words: list[str], token: int) -> bool:
    after = words[token + 1]
    return after in ASSIGNMENTS or after in ("++", "--") or words[token - 1] in ("++", "--", "&")
