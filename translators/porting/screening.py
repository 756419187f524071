"""Tells from a function's words that it has no float, no wide shift and no cast, which spares it a parse.

Tables of constants that macros write can be half of a project's device code. Any doubt counts against a function.
"""

import re
from itertools import pairwise

from portkit.translators.frontend.constants import integer
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.graphs import reachable
from portkit.translators.frontend.model import Source
from portkit.translators.frontend.program import Program
from portkit.translators.frontend.words import BUILTIN_TYPES, COORDINATES, KEYWORDS
from portkit.translators.porting.device_names import device_names
from portkit.translators.porting.numbers import FLOAT_MACRO, INTEGER_TYPE

NARROWEST_WORD = 32
_DOUBTFUL = frozenset({"float", "double", "typename", "static_cast", "reinterpret_cast", "decltype", "<<=", ">>="})
_SHIFTS = frozenset({"<<", ">>"})
_ENDS_TYPE = frozenset({"*", "&", "&&", "const", "volatile", "__restrict__", "__restrict"})
_ENDS_COUNT = frozenset({")", "]", "}", ",", ";", "|", "&", "^"})
_JOINS = frozenset({".", "->", "::"})
_NUMBER = re.compile(r"\.?\d")


class Screen:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._leads: dict[tuple[str, Source], list[str] | None] = {}

    def passes(self, function: Declaration) -> bool:
        words, source = function.vocabulary, function.source
        if not _DOUBTFUL.isdisjoint(words) or _type_parameters(function):
            return False
        # A parameter hides its namesakes, and the words of its type are among these.
        words -= {each.name for each in function.signature.parameters} - _members(function)
        if any(self._lead(word, source) is None for word in words):
            return False
        reached = reachable(words, lambda word: self._lead(word, source) or ())
        is_integral = all(self._lead(word, source) is not None for word in reached)
        return is_integral and not _may_shift_far(function) and not _may_cast(function)

    def _lead(self, word: str, source: Source) -> list[str] | None:
        """The words that decide the type of what a word names. None if it may be a float."""
        if (word, source) not in self._leads:
            found = self._program.candidates(word, source)
            typed = [each for each in found if each.shape != "class" and not each.has("enum")]
            typed += (one for each in found if each.shape == "class" for one in self._operators(each, source))
            bases = [one for each in found if each.shape == "class" for one in each.head_words]
            is_doubtful = _is_doubtful(word) or any(map(_is_deduced, typed))
            leads = [*bases, *(one for each in typed for one in _type_words(each))]
            self._leads[word, source] = None if is_doubtful else leads
        return self._leads[word, source]

    def _operators(self, whole: Declaration, source: Source) -> list[Declaration]:
        """No word names them where they are called."""
        found = self._program.candidates("operator", source)
        return [each for each in found if each.owner is whole or not each.vocabulary.isdisjoint(whole.possible_names)]


def _members(function: Declaration) -> set[str]:
    words = function.text.words
    return {words[i + 1] for i in function.text.among(_JOINS, function.tokens)}


def _is_doubtful(word: str) -> bool:
    if _NUMBER.match(word):
        return integer(word) is None
    if row := device_names().get(word):
        return row.gives != "integer" and word not in COORDINATES
    return word in _DOUBTFUL or bool(FLOAT_MACRO.fullmatch(word))


def _type_words(declaration: Declaration) -> frozenset[str]:
    is_plain = declaration.shape == "function" or not declaration.has("auto", "using")
    return declaration.head_words if is_plain else declaration.vocabulary


def _type_parameters(declaration: Declaration) -> set[str]:
    head = declaration.text.words[declaration.tokens.start : declaration.start]
    pairs = pairwise(word for word in head if word != "...")
    own = {name for keyword, name in pairs if keyword in ("typename", "class")}
    return own | _type_parameters(declaration.owner) if declaration.owner else own


def _is_deduced(declaration: Declaration) -> bool:
    is_auto = declaration.shape == "function" and declaration.has("auto")
    return is_auto or not _type_parameters(declaration).isdisjoint(_type_words(declaration))


def _may_shift_far(function: Declaration) -> bool:
    words = function.text.words
    shifts = () if _SHIFTS.isdisjoint(function.vocabulary) else function.text.among(_SHIFTS, function.tokens)
    counts = (integer(words[i + 1]) if words[i + 2] in _ENDS_COUNT else None for i in shifts)
    return any(count is None or count >= NARROWEST_WORD for count in counts)


def _may_cast(function: Declaration) -> bool:
    """`(T)x`, or `T(x)` and `T{x}` where T is no class. What a library gives may be a float."""
    words, named = function.text.words, (word for word in function.vocabulary - KEYWORDS if word.isidentifier())
    types = {word for word in named if INTEGER_TYPE.fullmatch(f"{word} ") or function.is_type(word)} | BUILTIN_TYPES
    classes = {word for word in types if function.is_class(word)}
    for i in function.text.among(types | _ENDS_TYPE, function.tokens):
        after = words[i + 1]
        is_made = after in ("(", "{") and words[i] in types and words[i] not in classes
        if is_made or (after == ")" and words[i - 2] != "sizeof") or (after == "<" and words[i] in types):
            return True
    return False
