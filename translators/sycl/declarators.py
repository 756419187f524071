"""Declarations of variables, taken apart on tokens so that those in macros and templates are read too."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from portkit.translators.frontend.macros import Expansion, Macro
from portkit.translators.frontend.outline import Outline
from portkit.translators.frontend.tokens import is_name

SPACES = frozenset({"__shared__", "__constant__", "__device__", "__managed__"})
ALIGNMENTS = frozenset({"__align__", "__builtin_align__", "alignas"})
ATTRIBUTES = ALIGNMENTS | {"__attribute__", "__declspec", "__launch_bounds__"}
STORAGE = frozenset({"static", "extern", "inline"})
_POINTER_PARTS = frozenset({"*", "&", "&&", "const", "volatile", "__restrict__", "__restrict"})
_NOT_A_TYPE = frozenset({"return", "else", "delete", "goto", "throw", "case", "new", "do", "asm", "__asm__"})


@dataclass(frozen=True)
class Declarator:
    # From its first `*` to its last `]`.
    tokens: range
    # More than one token where ## makes it.
    name: range
    # With its `=` or its brackets.
    initializer: range


@dataclass(frozen=True)
class Variables:
    specifiers: range
    declarators: tuple[Declarator, ...]

    @property
    def last(self) -> int:
        """The token before the `;`, which a macro may leave out."""
        return self.declarators[-1].initializer.stop - 1


def read_variables(outline: Outline, start: int) -> Variables | None:
    """The declaration that begins at `start`. None if it is a function's, or none at all."""
    source, words = outline.source, outline.source.words
    stop = start
    for i in source.level(start):
        if words[i] == ";":
            break
        if (words[i] in _NOT_A_TYPE and i == start) or words[i] == "operator":
            return None
        stop = max(i, source.partner[i]) + 1
        if words[i] == "{" and words[stop] not in (";", ",") and not _opens_class(outline, i):
            return None
    found = [_declarator(outline, part, is_first=part.start == start) for part in source.split(range(start, stop))]
    declarators = tuple(filter(None, found))
    if not found or len(declarators) < len(found) or declarators[0].tokens.start == start:
        return None
    return Variables(range(start, declarators[0].tokens.start), declarators)


def _opens_class(outline: Outline, brace: int) -> bool:
    head = [outline.source.words[i] for i in outline.head(brace)]
    return bool({"struct", "union", "class", "enum"}.intersection(head[-3:]))


def _declarator(outline: Outline, part: range, is_first: bool) -> Declarator | None:
    source, words = outline.source, outline.source.words
    name = opener = skip_to = 0
    end = part.stop
    for i in source.level(part.start, part.stop):
        word = words[i]
        if i < skip_to or word in ATTRIBUTES or word in SPACES or word in _POINTER_PARTS or word in ("::", "##"):
            continue
        if word == "(" and (words[i - 1] in ATTRIBUTES or words[i - 1] == "decltype"):
            continue
        if word == "<" and (skip_to := source.after_template(i)) > i:
            continue
        if word == "(" and words[i + 1] in ("*", "&") and words[source.partner[i] + 1] in ("(", "[") and not opener:
            opener, skip_to = i, source.partner[source.partner[i] + 1]
            name = next((j for j in source.inside(i) if is_name(words[j]) and words[j] not in _POINTER_PARTS), 0)
        elif is_name(word):
            name = i
        elif word in ("=", "(") or (word == "{" and not _opens_class(outline, i)):
            end = i
            break
        elif word not in ("[", "{") and word[0] != '"':
            return None
    first = name
    while words[first - 1] == "##":
        first -= 2
    start = opener or first
    while start > part.start and words[start - 1] in _POINTER_PARTS:
        start -= 1
    while is_first and words[start] in ("const", "volatile"):
        start += 1
    if not name or words[first - 1] == "::" or (not is_first and start != part.start):
        return None
    return Declarator(range(start, end), range(first, name + 1), range(end, part.stop))


def statement_start(outline: Outline, token: int) -> int:
    function, words = outline.function_at(token), outline.source.words
    head = [i for i in outline.head(token) if not (function and function.is_macro) or i in function.body]
    # A label, or a macro's call that has no `;`, may come before it.
    ends = [
        max(i, outline.source.partner[i]) + 1
        for i in head
        if words[i] == ":" or (words[i] == "(" and words[i - 1] not in ATTRIBUTES | {"decltype"})
    ]
    return max([head[0] if head else token, *ends])


def spaces_of(word: str, macros: Mapping[str, Macro]) -> frozenset[str]:
    """The memory spaces that a word names, if it is one or is a macro that holds nothing else."""
    if word in SPACES or word not in macros or macros[word].parameters is not None:
        return SPACES & {word}
    expanded = frozenset(Expansion(macros).expand([word]))
    return expanded & SPACES if expanded <= SPACES | {"static", "const", "volatile", "__host__"} else frozenset()


@dataclass(frozen=True)
class Placed:
    """Variables in one of CUDA's memory spaces."""

    variables: Variables
    spaces: frozenset[str]
    marks: tuple[int, ...]


def placed_variables(outline: Outline, macros: Mapping[str, Macro]) -> Iterator[Placed]:
    source, words = outline.source, outline.source.words
    marks = {word: spaces for word in source.vocabulary if (spaces := spaces_of(word, macros))}
    resume = 0
    for token in source.find(marks):
        if token < resume or (source.directive_at(token) and not outline.function_at(token)):
            continue
        if words[source.parent[token]] == "(" or words[token - 1] in ("]", "="):
            continue
        variables = read_variables(outline, statement_start(outline, token))
        if variables is None or token > variables.declarators[0].tokens.stop:
            continue
        first = variables.declarators[0]
        opener = first.initializer.start
        is_function = words[opener] == "(" and not words[opener + 1][:1].isdigit()
        named = [i for i in variables.specifiers if words[i] not in marks and words[i] not in STORAGE]
        if is_function or not named:
            continue
        own = tuple(source.find(marks, range(variables.specifiers.start, first.tokens.stop)))
        resume = variables.last
        yield Placed(variables, frozenset().union(*(marks[words[i]] for i in own)), own)
