"""Parses expressions and types.

tree-sitter has to guess at `(a) * b` and `a < b > (c)`, and here a wrong guess would be a wrong kernel. This parser is
told which names are types and templates.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container
from dataclasses import replace
from typing import TypeVar

from portkit.translators.frontend.model import Source
from portkit.translators.frontend.outline import ASSIGNMENTS
from portkit.translators.frontend.tokens import is_name
from portkit.translators.lift.cpp import syntax
from portkit.translators.lift.cpp.syntax import Name, Node, TypeName
from portkit.translators.lift.cpp.unit import UNDECIDED
from portkit.translators.lift.refusal import Refusal, unsupported

_Item = TypeVar("_Item")

BUILTIN_WORDS = frozenset(
    [
        "void",
        "bool",
        "char",
        "short",
        "int",
        "long",
        "signed",
        "unsigned",
        "float",
        "double",
        "auto",
        "__half",
        "__nv_bfloat16",
    ]
)
QUALIFIERS = frozenset(
    [
        "const",
        "volatile",
        "static",
        "extern",
        "inline",
        "constexpr",
        "register",
        "typedef",
        "typename",
        "struct",
        "class",
        "enum",
        "explicit",
        "mutable",
        "__restrict__",
        "__restrict",
        "__device__",
        "__host__",
        "__global__",
        "__shared__",
        "__constant__",
        "__managed__",
        "__forceinline__",
        "__noinline__",
        "__inline__",
        "__inline",
        "__grid_constant__",
    ]
)
ATTRIBUTES = frozenset({"__launch_bounds__", "__attribute__", "__align__", "__builtin_align__", "alignas"})
_CASTS = frozenset({"static_cast", "reinterpret_cast", "const_cast"})
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_SPELLED_OUT = {"and": "&&", "or": "||", "not": "!"}
_KEYWORDS = frozenset({"sizeof", "return", "new", "delete", "throw", "true", "false", "nullptr", "operator", *_CASTS})


class ExpressionParser(ABC):
    def __init__(self, source: Source, position: int, types: Container[str], templates: Container[str]) -> None:
        self.source, self.words, self.position = source, source.words, position
        self._types, self._templates = types, templates
        # Whether each name that was declared on the way is a type.
        self.declared: dict[str, bool] = {}
        # The first half of a `>>` has been taken.
        self._half_taken = False
        self.stop = len(self.words)

    @property
    def word(self) -> str:
        word = self.words[self.position] if self.position < self.stop else ""
        return ">" if self._half_taken else _SPELLED_OUT.get(word, word)

    def take(self) -> str:
        word, self._half_taken = self.word, False
        self.position += 1
        return word

    def accept(self, word: str) -> bool:
        return self.word == word and bool(self.take())

    def expect(self, word: str) -> None:
        if not self.accept(word):
            raise self.stuck()

    def stuck(self) -> Refusal:
        what = "code under an #if that cannot be decided" if self.word == UNDECIDED else f"the C++ at `{self.word}`"
        return unsupported(what, self.position)

    def listed(self, closer: str, item: Callable[[], _Item]) -> tuple[_Item, ...]:
        items = []
        while not self.accept(closer):
            if closer == ">" and self.word == ">>":
                self._half_taken = True
                break
            items.append(item())
            if self.word not in (closer, ">>"):
                self.expect(",")
        return tuple(items)

    def is_type(self, word: str) -> bool:
        return self.declared.get(word, word in self._types)

    def name(self) -> Name:
        found = Name(self.position, "") if self.accept("::") else None
        while True:
            self.accept("template")
            token, word, arguments = self.position, self.word, None
            if not is_name(word):
                raise self.stuck()
            self.take()
            is_template = word not in self.declared and (word in self._templates or self._is_foreign(found))
            if is_template and self.word == "<" and self.source.after_template(self.position) != self.position:
                self.take()
                arguments = self.listed(">", self.template_argument)
            found = Name(token, word, arguments, found)
            if self.word != "::" or self.words[self.position + 1] == "operator":
                return found
            self.take()

    def _is_foreign(self, owner: Name | None) -> bool:
        return owner is not None and owner.word in ("std", "cub", "thrust", "wmma")

    def template_argument(self) -> Node:
        return self.type_name() if self.at_type((",", ">", ">>")) else self.conditional(in_angles=True)

    def at_type(self, followers: Container[str]) -> bool:
        """Whether a type starts here, and is followed by one of those words."""
        if self.word in QUALIFIERS or self.word == "decltype":
            return True
        if not is_name(self.word) or self.word in _KEYWORDS:
            return False
        state = self.position, self._half_taken
        try:
            found = self.type_name()
            is_sure = not isinstance(found.base, Name) or self.is_type(found.base.word) or found.pointers > 0
            return is_sure and self.word in followers
        except Refusal:
            return False
        finally:
            self.position, self._half_taken = state

    def skip_attributes(self) -> None:
        while self.word in ATTRIBUTES or self.words[self.position : self.position + 2] == ["[", "["]:
            self.position = max(self.source.partner[self.position + (self.word != "[")], self.position) + 1

    def base_type(self) -> TypeName:
        token, qualifiers, builtin = self.position, set(), []
        named: Node | None = None
        while True:
            self.skip_attributes()
            if self.word in QUALIFIERS or self.word == '""':
                qualifiers.add(self.take())
            elif self.word in BUILTIN_WORDS and not named:
                builtin.append(self.take())
            elif named or builtin:
                return TypeName(token, named or " ".join(builtin), qualifiers=frozenset(qualifiers))
            elif self.accept("decltype"):
                named = syntax.Unary(token, "decltype", self.primary())
            else:
                named = self.name()

    def decorated(self, base: TypeName) -> TypeName:
        while self.word in ("*", "&", "&&") or self.word in QUALIFIERS:
            word = self.take()
            if word == "*":
                base = replace(base, pointers=base.pointers + 1)
            elif word in ("&", "&&"):
                base = replace(base, is_reference=True)
        self.skip_attributes()
        return base

    def type_name(self) -> TypeName:
        return self.decorated(self.base_type())

    def expression(self) -> Node:
        node = self.assignment()
        while self.word == ",":
            node = syntax.Binary(self.position, self.take(), node, self.assignment())
        return node

    def assignment(self) -> Node:
        node = self.conditional()
        if self.word in ASSIGNMENTS:
            return syntax.Binary(self.position, self.take(), node, self.assignment())
        return node

    def conditional(self, in_angles: bool = False) -> Node:
        node, token = self._binary(0, in_angles), self.position
        if not self.accept("?"):
            return node
        if_true = self.expression()
        self.expect(":")
        return syntax.Conditional(token, node, if_true, self.conditional(True) if in_angles else self.assignment())

    def _binary(self, lowest: int, in_angles: bool) -> Node:
        node = self._unary()
        while _PRECEDENCE.get(self.word, -1) >= lowest and not (in_angles and self.word in (">", ">>")):
            token, operator = self.position, self.take()
            if self.accept("..."):
                return syntax.PackFold(token, operator, node)
            node = syntax.Binary(token, operator, node, self._binary(_PRECEDENCE[operator] + 1, in_angles))
        return node

    def _unary(self) -> Node:
        token = self.position
        if self.word in ("-", "+", "!", "~", "*", "&", "++", "--"):
            return syntax.Unary(token, self.take(), self._unary())
        if self.accept("sizeof"):
            return syntax.Unary(token, "sizeof", self._parenthesised_type() or self._unary())
        if found := self._parenthesised_type():
            return syntax.Cast(token, found, self._unary())
        node = self.primary()
        while True:
            token = self.position
            if self.accept("("):
                node = syntax.Call(node.token, node, self.listed(")", self.assignment))
            elif self.accept("["):
                node = syntax.Binary(node.token, "[]", node, self.expression())
                self.expect("]")
            elif self.word in (".", "->"):
                owner = node if self.take() == "." else syntax.Unary(token, "*", node)
                node = syntax.Member(node.token, owner, self.name())
            elif self.word in ("++", "--"):
                node = syntax.Unary(token, self.take(), node, is_postfix=True)
            elif self.word == "<<<":
                raise unsupported("a launch from device code", token)
            else:
                return node

    def _parenthesised_type(self) -> TypeName | None:
        start = self.position
        if not self.accept("("):
            return None
        after = self.words[self.source.partner[start] + 1]
        is_unknown_type = self.words[start + 2] == ")" and is_name(after) and after not in _SPELLED_OUT
        if self.at_type((")",)) or is_unknown_type:
            found = self.type_name()
            self.expect(")")
            return found
        self.position = start
        return None

    @abstractmethod
    def closure(self) -> Node: ...

    def primary(self) -> Node:
        token, word = self.position, self.word
        if self.accept("("):
            node = self.expression()
            self.expect(")")
            return node
        if self.accept("{"):
            return syntax.Braces(token, self.listed("}", self.assignment))
        if word == "[":
            return self.closure()
        if word in _CASTS:
            self.take()
            self.expect("<")
            (target,) = self.listed(">", self.type_name)
            return syntax.Cast(token, target, self.primary())
        if word in ("true", "false", "nullptr") or word[:1] in ("'", '"') or word.lstrip(".")[:1].isdigit():
            self.take()
            while self.accept('""'):
                pass
            return syntax.Literal(token, word)
        if word in _KEYWORDS:
            raise unsupported(f"`{word}`", token)
        found = self.base_type() if word in BUILTIN_WORDS else self.name()
        if self.word == "{" and (isinstance(found, TypeName) or self.is_type(found.word)):
            return syntax.Call(token, found, (self.primary(),))
        return found
