"""What the condition of an #if comes to."""

from collections.abc import Callable, Mapping

from portkit.translators.frontend.constants import Value, evaluate
from portkit.translators.frontend.macros import Expansion, Macro
from portkit.translators.frontend.model import Source
from portkit.translators.frontend.tokens import Directive, is_name
from portkit.translators.frontend.words import KEYWORD_MACROS

# Defined in a CUDA unit, where it stands for KEYWORD_MACROS. No program can spell it.
CUDA_KEYWORDS = "CUDA's keywords"
_REMEMBERED = 4


def condition_words(source: Source, directive: Directive) -> list[str]:
    """The condition as an #if would spell it."""
    words = source.words[directive.tokens.start : directive.tokens.stop]
    if directive.keyword == "else":
        return ["1"]
    if directive.keyword.endswith("ndef"):
        return ["!", "defined", *words[:1]]
    return ["defined", *words[:1]] if directive.keyword.endswith("def") else words


def decide(words: list[str], is_defined: Callable[[str], bool | None], value_of: Callable[[str], Value]) -> bool | None:
    """Whether an already expanded condition holds; None if that depends on something unknown."""
    plain, i = [], 0
    words = [*words, "", "", ""]
    while word := words[i]:
        i += 1
        if word == "defined":
            bracketed = words[i] == "("
            known = is_defined(words[i + bracketed])
            plain.append("" if known is None else str(int(known)))
            i = min(i + (3 if bracketed else 1), len(words) - 1)
        elif is_name(word) and words[i] == "(" and word not in ("and", "or", "not"):  # Such as __has_include(...).
            depth = 0
            while words[i] and (depth := depth + (words[i] == "(") - (words[i] == ")")):
                i += 1
            i += bool(words[i])
            plain.append("")
        else:
            plain.append(word)
    value = evaluate(plain, lambda name: value_of(name) if name else None)
    return None if value is None else bool(value)


class Condition:
    """Decides as the preprocessor does, and remembers: a header's conditions come up again in every unit."""

    def __init__(self, words: list[str]) -> None:
        self._words = words
        self._answers: list[tuple[tuple[str, ...], list[Macro | None], bool | None]] = []

    def holds(self, macros: Mapping[str, Macro]) -> tuple[bool | None, tuple[str, ...]]:
        """With the names that bore on the answer."""
        for names, meanings, answer in self._answers:
            if list(map(macros.get, names)) == meanings:
                return answer, names
        expansion = Expansion(macros)
        expanded = expansion.expand(self._words)
        keywords = KEYWORD_MACROS.intersection(expanded)
        defined = keywords if CUDA_KEYWORDS in macros else ()
        answer = decide(expanded, lambda name: name in macros or name in defined, lambda _: 0)
        names = tuple(filter(is_name, expansion.consulted.union(expanded))) + (CUDA_KEYWORDS,) * bool(keywords)
        self._answers = [(names, list(map(macros.get, names)), answer), *self._answers[: _REMEMBERED - 1]]
        return answer, names
