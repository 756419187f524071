"""The text that tree-sitter is shown for some tokens.

Its grammar knows few of CUDA's extensions, so they are left out, and are read from the tokens. It does not know which
names are types either. Where its guess contradicts the declarations, it is shown the text again with a hint.
"""

import functools
from collections.abc import Callable, Iterable
from enum import Enum
from itertools import chain, compress, repeat

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

from portkit.translators.frontend.brackets import Bracketed
from portkit.translators.frontend.tokens import is_name
from portkit.translators.frontend.words import ASSEMBLY, ATTRIBUTES, BUILTIN_TYPES, EXTENSIONS, KEYWORDS, QUALIFIERS


class Hint(Enum):
    """What a token is shown as. `{}` stands for its usual form."""

    VALUE = "+ {}"
    TYPE = "const {}"
    TEMPLATE = "template {}"
    GLOBAL_TEMPLATE = ":: template {}"
    LESS_THAN = "<= "


_RESPELLED = {"__typeof__": "decltype ", "__typeof": "decltype ", "typeof": "decltype ", "__volatile__": "volatile "}
_RESPELLED |= {"__volatile": "volatile ", "__alignof__": "sizeof ", "__alignof": "sizeof ", "alignof": "sizeof "}
_RESPELLED |= {"typeid": "sizeof "}
_RESPELLED |= dict.fromkeys(ASSEMBLY, "asm ") | dict.fromkeys(EXTENSIONS, "")
_NAME, _STRING = "x ", '"" '
_SUSPECTS = ATTRIBUTES | ASSEMBLY | {"<", "[", "extern", "operator", "static_assert", "decltype", "typename"}


@functools.cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_cuda.language()))


@functools.lru_cache(maxsize=1 << 16)
def _piece(word: str) -> str:
    """In ASCII, so that bytes and characters count alike. No name can then be taken for one of the grammar's words."""
    if word in _RESPELLED:
        return _RESPELLED[word]
    if word in KEYWORDS:
        return f"{word} "
    if is_name(word):
        return _NAME
    if '"' in word and not word.endswith("'"):
        return _STRING
    if word.lstrip(".")[:1].isdigit() or (len(word) > 2 and word[-1] == "'"):
        return "0 "
    return f"{word} " if word.isascii() and word not in ("#", "##", "\\", "'") else "@ "


class Presentation:
    def __init__(
        self,
        text: Bracketed,
        tokens: range,
        is_template: Callable[[str], bool],
        around: tuple[str, str],
        hidden: Iterable[range],
    ) -> None:
        self._text, self._tokens, self._is_template = text, tokens, is_template
        self._before, self._after = around
        self.stop = tokens.stop
        self._pieces = list(map(_piece, text.words[tokens.start : tokens.stop]))
        # The token of each character shown.
        self.owners: list[int] = []
        self.token_at: Callable[[int], int] = self.owners.__getitem__
        self._hinted: set[int] = set()
        self.has_new_hints = False
        for part in hidden:
            self.leave_out(part)
        for token in text.among(_SUSPECTS, tokens):
            if self._pieces[token - tokens.start]:
                self._prepare(token)
        if text.words[tokens.start] == "template" and text.words[tokens.start + 1] != "<":
            self._show(tokens.start, "")  # An instantiation reads as a declaration.
        for token in compress(tokens, map(_STRING.__eq__, self._pieces)):
            # A name beside a string is a macro, such as PRId64.
            for beside in (i for i in (token - 1, token + 1) if _piece(text.words[i]) == _NAME):
                self._show(beside, "")
        for launch in text.launches(tokens):
            if not self._pieces[launch.opener.start - tokens.start]:
                continue
            # As `kernel(grid, block)(arguments)`, which may hold lists in braces.
            for brackets, piece in ((launch.opener, "( "), (launch.closer, ") ")):
                self.leave_out(brackets)
                self._show(brackets.start, piece)

    def parse(self) -> Node:
        first, stop = self._tokens.start, self._tokens.stop
        self.owners[:] = [first] * len(self._before)
        self.owners += chain.from_iterable(map(repeat, self._tokens, map(len, self._pieces)))
        self.owners += [stop] * (len(self._after) + 1)
        self.has_new_hints = False
        return _parser().parse("".join([self._before, *self._pieces, self._after]).encode()).root_node

    def tokens_of(self, node: Node) -> range:
        stop = self.owners[node.end_byte - 1] + 1
        return range(self.owners[node.start_byte], stop if stop < self.stop else self.stop)

    def with_left_out(self, token: int) -> int:
        """The first of the tokens before this one that are not shown, or else this one."""
        base = self._tokens.start
        while token > base and not self._pieces[token - base - 1]:
            token -= 1
        return token

    def hint(self, token: int, hint: Hint) -> None:
        if token not in self._hinted:
            self._hinted.add(token)
            self._show(token, hint.value.format(self._pieces[token - self._tokens.start]))
            self.has_new_hints = True

    def leave_out(self, tokens: range) -> None:
        start, stop = (
            max(tokens.start - self._tokens.start, 0),
            min(tokens.stop, self._tokens.stop) - self._tokens.start,
        )
        self._pieces[start : max(start, stop)] = [""] * (stop - start)

    def _show(self, token: int, piece: str) -> None:
        if token in self._tokens:
            self._pieces[token - self._tokens.start] = piece

    def _prepare(self, token: int) -> None:
        text, words = self._text, self._text.words
        word = words[token]
        if word == "<":
            self._prepare_angle(token)
        elif word == "[":
            if words[token + 1] == "[" and text.partner[token] == text.partner[token + 1] + 1:
                self.leave_out(range(token, text.partner[token] + 1))
        elif word == "operator":
            opener = token + 1 + (words[token + 1] in ("new", "delete"))
            if words[opener] + words[opener + 1] in ("()", "[]"):
                self._show(opener, words[opener])
        elif word == "extern":
            self.leave_out(range(token, token + 2 * words[token + 1].endswith('"')))
        elif word == "static_assert":
            if words[token + 1] == "(" and text.partner[token + 1]:
                self.leave_out(text.inside(token + 1))
                self._show(token + 1, "( 0 ")
        elif word == "typename":
            if words[token - 1] == "return":  # The grammar would take what follows for a declaration.
                self.hint(token, Hint.VALUE)
        elif word == "decltype":
            self._prepare_cast(token)
        elif word in ATTRIBUTES:
            self.leave_out(range(token, max(token, text.partner[token + 1]) + 1))
        else:
            self._prepare_assembly(token)

    def _prepare_cast(self, token: int) -> None:
        """The grammar has no `decltype(a)(b)`, so that type is shown as one name."""
        words, closer = self._text.words, self._text.partner[token + 1]
        is_operand = token > self._tokens.start and words[token - 1] not in (";", "{", "}", "typedef", "<")
        is_declarator = words[closer + 2] in ("*", "&") and words[self._text.partner[closer + 1] + 1] in ("(", "[")
        if closer and words[closer + 1] == "(" and is_operand and not is_declarator:
            self.leave_out(range(token, closer))
            self._show(token, _NAME[0])
            self._show(closer, _NAME)

    def _prepare_angle(self, token: int) -> None:
        words, start = self._text.words, token - 1
        if not self._may_open_arguments(token):
            self._show(token, Hint.LESS_THAN.value)
            return
        while words[start - 1] == "::" and _piece(words[start - 2]) == _NAME:
            start -= 2
        following = words[self._text.after_template(token)]
        starts_statement = start > self._tokens.start and words[start - 1] in (";", "{", "}", "__shared__")
        if starts_statement and _piece(words[start]) == _NAME and _piece(following) in (_NAME, "* ", "& "):
            self.hint(start, Hint.TYPE)  # No statement begins `a < b > c`.

    def _may_open_arguments(self, token: int) -> bool:
        text, words = self._text, self._text.words
        name = words[token - 1]
        if name in ("template", "operator") or "operator" in words[token - 3 : token]:
            return True
        if not is_name(name) or (stop := text.after_template(token)) == token:
            return False
        has_logic = any(words[i] in ("||", "&&") and words[i + 1] not in (">", ",") for i in text.level(token, stop))
        is_foreign = words[token - 2] == "::" and (words[stop] in ("::", "*", "=") or is_name(words[stop]))
        return not has_logic or is_foreign or (self._is_template(name) and words[token - 2] != ".")

    def _prepare_assembly(self, token: int) -> None:
        """As `asm(text : "" (operand), ...)`. nvcc takes operands with no commas, and macros may give the strings."""
        text, opener = self._text, token + 1
        while text.words[opener] in ("volatile", "__volatile__", "__volatile", "inline", "goto"):
            opener += 1
        if text.words[opener] != "(" or not text.partner[opener]:
            return
        self.leave_out(range(token + 1, opener))
        self._show(opener, '( "" : ')
        comma = ""
        for i in text.level(opener + 1):
            if text.words[i] == "(" and text.words[i - 1].endswith('"'):
                self._show(i, f'{comma}"" ( ')
                comma = ", "
            else:
                self.leave_out(range(i, max(i, text.partner[i]) + 1))


def unknown_specifiers(text: Bracketed, head: range) -> list[int]:
    """The names ahead of a declaration's type, which must be macros from a header that was not read."""
    words = text.words
    names: list[int] = []
    skip_to = 0
    for i in text.level(head.start, head.stop):
        word = words[i]
        if i < skip_to or word in QUALIFIERS or word in ATTRIBUTES or words[i - 1] in ATTRIBUTES:
            continue
        if word == "<" and (skip_to := text.after_template(i)) > i:
            continue
        if word in BUILTIN_TYPES or word in ("typename", "struct", "class", "union", "enum"):
            return names
        if not is_name(word) and word != "::":
            # The type is the last name before a `*`, and else the last but one.
            return names[: -1 if word in ("*", "&", "&&") else -2]
        if word in KEYWORDS:
            return names[:-1] if word == "operator" else []
        names += [i] if word != "::" and words[i - 1] != "::" else []
    return []
