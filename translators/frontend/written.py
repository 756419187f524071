"""Variables and functions as a file spells them, macros and all, for the rules that write them anew.

They are parsed from the file's own tokens, since one in a macro's body must be changed there, once for all its uses.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from portkit.translators.frontend import syntax
from portkit.translators.frontend.macros import Expansion, Macro, body_of
from portkit.translators.frontend.model import Source
from portkit.translators.frontend.parsing import Parse, parse
from portkit.translators.frontend.presenting import unknown_specifiers
from portkit.translators.frontend.tokens import is_name
from portkit.translators.frontend.words import ATTRIBUTES, QUALIFIERS

_LONGEST_QUALIFIERS = 100


@dataclass(frozen=True)
class WrittenVariables:
    # Without its `;`, which a macro may leave out.
    tokens: range
    specifiers: range
    # With those that macros stand for.
    qualifiers: frozenset[str]
    variables: tuple[syntax.Variable, ...]
    defines_type: bool


class _NothingKnown:
    def is_type(self, word: str) -> bool:
        return False

    is_value = is_template_name = is_type


def qualifiers_of(word: str, macros: Mapping[str, Macro]) -> frozenset[str]:
    """If it is a qualifier, or a macro that stands for some and for nothing else but attributes."""
    if word not in macros or macros[word].parameters is not None:
        return QUALIFIERS & {word}
    expanded = Source(" ".join(Expansion(macros, _LONGEST_QUALIFIERS).expand([word])))
    words = {expanded.words[i] for i in expanded.level(expanded.code.start)}
    return QUALIFIERS & words if words <= QUALIFIERS | ATTRIBUTES | {"("} else frozenset()


def name_tokens(source: Source, variable: syntax.Variable) -> range:
    """More than one where ## makes it."""
    first = variable.token
    while source.words[first - 1] == "##":
        first -= 2
    return range(first, variable.token + 1)


def statement_around(source: Source, token: int) -> range:
    """Up to its `;`."""
    words, directive = source.words, source.directive_at(token)
    limit = body_of(source, directive).start if directive else 0
    start = token
    for i in reversed(source.head(token)):
        # A label, or a macro's call that has no `;`, may come before it.
        if i < limit or words[i] == ":" or (words[i] == "(" and words[i - 1] not in ATTRIBUTES | {"decltype"}):
            break
        start = i
    stop = token
    for i in source.level(token):
        if words[i] == ";":
            break
        stop = max(i, source.partner[i]) + 1
    return range(start, stop)


def written_variables(source: Source, token: int, macros: Mapping[str, Macro]) -> WrittenVariables | None:
    """Those of the statement around a token. None if it declares a function, or does not parse."""
    tokens = statement_around(source, token)
    found = parse(source, tokens, _NothingKnown(), {}, ("", ";"), _hidden(source, tokens, macros))
    nodes = (
        found.nodes[0].statements if len(found.nodes) == 1 and isinstance(found.nodes[0], syntax.Declarations) else ()
    )
    variables = tuple(node for node in nodes if isinstance(node, syntax.Variable) and node.declarator)
    if found.stuck or not variables:
        return None
    specifiers = range(tokens.start, min(variables[0].declarator.start, name_tokens(source, variables[0]).start))
    qualifiers = frozenset[str]().union(
        *(qualifiers_of(source.words[i], macros) for i in source.level(tokens.start, variables[0].token))
    )
    return WrittenVariables(tokens, specifiers, qualifiers, variables, len(nodes) > len(variables))


def written_function(source: Source, head: range, body: range, macros: Mapping[str, Macro]) -> tuple[Parse, Parse]:
    """The head and the body of a function. `body` is what its braces hold."""
    braces, hidden = range(body.start - 1, body.stop + 1), list(_hidden(source, head, macros))
    hidden += [range(i, i + 1) for i in unknown_specifiers(source, head)]
    signature = parse(source, head, _NothingKnown(), {}, ("struct x { ", "{} };"), hidden)
    hidden = list(_hidden(source, body, macros))
    return signature, parse(source, braces, _NothingKnown(), signature.scope, ("void x() ", ""), hidden)


def _hidden(source: Source, tokens: range, macros: Mapping[str, Macro]) -> Iterator[range]:
    """What the preprocessor would take away or join."""
    words = source.words
    for i in tokens:
        if words[i] in ("#", "##"):
            yield range(i - (words[i] == "##"), i + 1)
        elif words[i] in macros and macros[words[i]].parameters is None:
            if qualifiers_of(words[i], macros) or not macros[words[i]].body or macros[words[i]].body[0] in ATTRIBUTES:
                yield range(i, i + 1)
        elif words[i] in macros and words[i + 1] == "(":
            after = source.partner[i + 1] + 1
            if not ATTRIBUTES.isdisjoint(macros[words[i]].body[:1]):
                yield range(i, after)
            elif is_name(words[after]):  # It stands for a type.
                yield range(i + 1, after)
