"""Cuts preprocessed text into declarations, by its brackets alone.

tree-sitter is given one at a time, and only when a rule asks about it. Parsing them all would take most of the time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from portkit.translators.frontend.brackets import OPENER, Bracketed
from portkit.translators.frontend.preprocessor import INCLUDED
from portkit.translators.frontend.tokens import is_name
from portkit.translators.frontend.words import ATTRIBUTES, CLASS_KEYS, KEYWORDS

Shape = Literal["function", "class", "namespace", "include", "other"]

_NO_PARAMETERS = ATTRIBUTES | {"decltype", "sizeof"}
_ENDS_NAME = frozenset({"(", "[", "=", ";", ",", "{", ":", "<", "final", *ATTRIBUTES})
_FOLLOWS_PARAMETERS = frozenset(
    {")", "const", "noexcept", "override", "volatile", "&", "&&", "try", "requires", "throw"}
)
_ACCESS = frozenset({"public", "private", "protected"})


@dataclass(frozen=True, slots=True)
class Part:
    shape: Shape
    tokens: range
    # Where it goes on after `template <...>`, and the brace that opens its body, or 0.
    start: int
    brace: int = 0


def split(text: Bracketed, tokens: range) -> Iterator[Part]:
    words, start = text.words, tokens.start
    while start < tokens.stop:
        word = words[start]
        if word == INCLUDED:
            yield Part("include", range(start, start + 1), start)
        if word in (INCLUDED, ";") or word in OPENER:
            start += 1
        elif word in _ACCESS and words[start + 1] == ":":
            start += 2
        else:
            yield (part := _part(text, start, tokens.stop))
            start = part.tokens.stop


def _part(text: Bracketed, first: int, stop: int) -> Part:
    words, partner = text.words, text.partner
    start = first
    while words[start] == "template" and (after := text.after_template(start + 1)) > start + 1:
        start = after
    key = namespace = parameters = colon = equals = brace = 0
    i = start
    while i < stop:
        word, end = words[i], (partner[i] or (stop - 1 if words[i] == "{" else i)) + 1
        if word in (";", INCLUDED) or word in OPENER:
            stop = i + (word == ";")
        elif word == "{" and not equals:
            if namespace or (words[i - 2] == "extern" and words[i - 1][-1:] == '"'):
                return Part("namespace", range(first, end), namespace or i, i)
            is_initializer = colon > parameters and words[i - 1] not in (")", "}", "...")
            if (
                parameters
                and not is_initializer
                and (not key or words[i - 1] in _FOLLOWS_PARAMETERS or colon > parameters)
            ):
                return Part("function", range(first, end), start, i)
            brace = brace or (i if key and words[key] != "enum" and words[key - 1] != "enum" else 0)
        elif word == "(" and words[i - 1] not in _NO_PARAMETERS:
            if i == first + 1 and _is_unknown_macro(text, first):
                stop = end
            parameters = parameters or i
        elif word == "operator":
            end += 1 + (words[end] in ("(", "["))
        elif word == "<" and not equals:
            end = max(end, text.after_template(i))
        elif word == "=":
            equals = i
        elif word == ":" and parameters and not key:
            colon = i
        elif word == "namespace":
            namespace = i
        elif (word in CLASS_KEYS or word == "enum") and not equals:
            key = i
        i = end
    return Part("class" if brace else "other", range(first, max(stop, first + 1)), start, brace)


def _is_unknown_macro(text: Bracketed, name: int) -> bool:
    """A call that another declaration follows with no `;` between."""
    after = text.words[text.partner[name + 1] + 1]
    is_suffix = after in _FOLLOWS_PARAMETERS or after == "final" or after.startswith("__attribute")
    return text.words[name] not in KEYWORDS and is_name(after) and not is_suffix and text.partner[name + 1] > 0


def namespace_names(text: Bracketed, part: Part) -> tuple[str, ...]:
    """None for an inline namespace or a linkage, whose declarations are found as if they stood outside."""
    if part.start == part.brace or text.words[part.start - 1] == "inline":
        return ()
    named = (text.words[i] for i in text.level(part.start + 1, part.brace))
    return tuple(word for word in named if is_name(word) and word not in ATTRIBUTES) or ("",)


def index_word(name: str) -> str:
    return "operator" if name.startswith("operator") and not name.isidentifier() else name


def possible_names(text: Bracketed, part: Part) -> list[str]:
    """The names that it declares, and perhaps some more. Each is an `index_word`."""
    words, is_value, is_enum, skip_to = text.words, False, False, 0
    found: list[str] = []
    for i in text.level(part.start, part.brace if part.shape == "function" else part.tokens.stop):
        if i < skip_to:
            continue
        if (word := words[i]) in ("=", ","):
            is_value = word == "="
        elif word == "operator":
            return [word]
        elif word == ":" and part.shape == "function":
            break
        elif word == "enum":
            is_enum = True
        elif word == "{" and is_enum:
            found += (words[each.start] for each in text.split(text.inside(i)) if each)
        elif word == "(" and words[i + 1] in ("*", "&"):
            found += (words[inner] for inner in text.level(i + 1) if is_name(words[inner]))
        elif word == "<":
            skip_to = text.after_template(i)
        elif (
            words[i + 1] in _ENDS_NAME
            and not is_value
            and word not in KEYWORDS
            and word not in ATTRIBUTES
            and is_name(word)
        ):
            # A name with arguments is a type, unless it is specialised.
            found += [word] if words[text.after_template(i + 1)] in _ENDS_NAME else []
    return found
