"""What a name in the preprocessed text stands for, with no parse where its declaration's words rule all out."""

from dataclasses import dataclass

from portkit.translators.frontend.brackets import Bracketed
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.scopes import Scopes
from portkit.translators.frontend.syntax import Function, Name, Node
from portkit.translators.frontend.tokens import is_name
from portkit.translators.frontend.words import ATTRIBUTES

_ENDS_DECLARATOR = frozenset({"=", ";", ",", ")", "[", "]", "{", "}", ":", "(", ">", ">>", *ATTRIBUTES})
_BEFORE_DECLARATOR = frozenset({"*", "&", "&&", ">", ">>", "...", "["})
_JOINS = frozenset({"::", ".", "->"})
_LONGEST_LIST = 200
_BEFORE_USE = frozenset({"return", "else", "case", "do", "new", "delete", "throw", "sizeof"})


@dataclass(frozen=True)
class Meaning:
    # A function or a template declares it; or else these of a namespace or a class do, if any.
    is_local: bool = False
    declarations: tuple[Declaration, ...] = ()
    # This is where it is declared.
    is_declaration: bool = False


class Meanings:
    def __init__(self, scopes: Scopes) -> None:
        self._scopes, self._program = scopes, scopes.program
        self._may_declare: dict[tuple[Declaration, str], bool] = {}

    def of(self, token: int) -> Meaning:
        word, holder = self._program.text.words[token], self._program.holding(token)
        if not self._is_declared_within(holder, word):
            if not self._program.candidates(word, holder.source):
                return Meaning()
            if holder.shape == "function" and token > holder.brace and holder.text.words[token - 1] not in _JOINS:
                return Meaning(False, tuple(self._scopes.look_up(Name(token, word), holder)))
        local_class = next((each for each in holder.local_classes.values() if token in each.tokens), None)
        if local_class and token > local_class.brace:
            holder = next((each for each in local_class.members if token in each.tokens), holder)
        node = holder.node_at(token)
        if isinstance(node, Name):
            return Meaning(node.local is not None, tuple(self._scopes.look_up(node, holder)))
        if node is None:  # It did not parse.
            return Meaning(False, tuple(self._scopes.look_up(Name(token, word), holder)))
        is_own = token < (holder.brace or holder.tokens.stop) or holder.shape != "function"
        if is_own and word in holder.names and not _is_parameter(holder, node):
            return Meaning(False, (holder,), True)
        return Meaning(True, (), True)

    def _is_declared_within(self, holder: Declaration, word: str) -> bool:
        """Whether any mention of it stands where a declarator could."""
        if (holder, word) not in self._may_declare:
            outer = holder.outermost
            spans = holder.tokens, range(outer.tokens.start, outer.start)
            mentions = (i for span in spans for i in holder.text.among([word], span))
            self._may_declare[holder, word] = any(_may_be_declarator(holder.text, i) for i in mentions)
        return self._may_declare[holder, word]


def _may_be_declarator(text: Bracketed, token: int) -> bool:
    before, after = text.words[token - 1], text.words[token + 1]
    if after not in _ENDS_DECLARATOR:
        return False
    if before == ",":
        return after not in (")", ">", ">>") and not _is_argument(text, token)
    if before in ("{", "}", ")"):
        return after != "("
    return before in _BEFORE_DECLARATOR or (is_name(before) and before not in _BEFORE_USE)


def _is_argument(text: Bracketed, token: int) -> bool:
    """Whether a `)` ends the list that it is in. A list of declarators ends at a `;`."""
    last = token
    for last in text.level(token, token + _LONGEST_LIST):
        if text.words[last] in (";", "{"):
            return False
    return text.words[max(last, text.partner[last]) + 1] == ")"


def _is_parameter(holder: Declaration, node: Node) -> bool:
    return not isinstance(node, Function) and (node in holder.template or node in holder.signature.parameters)
