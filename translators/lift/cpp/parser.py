"""Parses statements and declarations."""

from collections.abc import Container
from dataclasses import replace

from portkit.translators.frontend.outline import Outline
from portkit.translators.frontend.tokens import is_name
from portkit.translators.lift.cpp import sugar, syntax
from portkit.translators.lift.cpp.expressions import ATTRIBUTES, QUALIFIERS, ExpressionParser
from portkit.translators.lift.cpp.syntax import Block, Node, TypeName, Variable
from portkit.translators.lift.refusal import Refusal, unsupported


class Parser(ExpressionParser):
    def __init__(self, outline: Outline, position: int, types: Container[str], templates: Container[str]) -> None:
        super().__init__(outline.source, position, types, templates)
        self._outline = outline

    def template_head(self) -> tuple[Variable, ...]:
        """A parameter that stands for a type has the qualifier "typedef"."""
        self.expect("template")
        self.expect("<")
        return self.listed(">", self._template_parameter)

    def _template_parameter(self) -> Variable:
        token = self.position
        if self.word in ("class", "typename"):
            self.take()
            is_pack = self.accept("...")
            name = self.take() if is_name(self.word) else ""
            self.declared[name] = True
            kind = TypeName(token, "auto", qualifiers=frozenset({"typedef"}))
            return Variable(token, name, kind, self.type_name() if self.accept("=") else None, is_pack)
        found = self._declarator(self.base_type())
        return replace(found, initial=self.conditional(in_angles=True)) if self.accept("=") else found

    def _declarator(self, base: TypeName) -> Variable:
        kind = self.decorated(base)
        is_pack = self.accept("...")
        is_nested = self.word == "(" and self.words[self.position + 1] in ("*", "&")
        if is_nested:
            self.take()
            is_pointer = self.take() == "*"
            while self.word in QUALIFIERS:
                self.take()
        token = self.position
        name = self.take() if is_name(self.word) else ""
        if is_nested:
            self.expect(")")
            kind = replace(kind, is_reference=not is_pointer, is_row_pointer=is_pointer)
        if is_nested and self.word == "(":  # A pointer to a function, which is known when it is called.
            self.position = self.source.partner[self.position] + 1
            kind = TypeName(token, "auto")
        lengths: list[Node | None] = []
        while self.accept("["):
            lengths.append(None if self.word == "]" else self.expression())
            self.expect("]")
        self.skip_attributes()
        self.declared[name] = "typedef" in base.qualifiers
        return Variable(token, name, replace(kind, lengths=tuple(lengths)), is_pack=is_pack)

    def _initialised(self, base: TypeName) -> Variable:
        found, token = self._declarator(base), self.position
        if self.accept("=") or self.word == "{":
            return replace(found, initial=self.assignment())
        if self.accept("("):
            return replace(found, initial=syntax.Braces(token, self.listed(")", self.assignment)))
        return found

    def variables(self) -> tuple[Variable, ...]:
        token = self.position
        if self.accept("using"):
            name = self.take()
            self.expect("=")
            kind = self.type_name()
            self.declared[name] = True
            self.expect(";")
            return (Variable(token, name, replace(kind, qualifiers=frozenset({"typedef"}))),)
        base = self.base_type()
        return self.listed(";", lambda: self._initialised(base))

    def function(self, owner: str = "", with_body: bool = True) -> syntax.Function:
        while self.word in QUALIFIERS - {"const", "struct", "typename", "enum", "volatile"}:
            self.take()
        is_constructor = self.words[self.position : self.position + 2] == [owner, "("]
        result = TypeName(self.position, "void") if is_constructor or self.word == "operator" else self.type_name()
        token, pattern = self.position, None
        if not self.accept("operator"):
            called = self.name()
            name, pattern = called.word, called.arguments
        elif is_name(self.word):
            name, result = "operator", self.type_name()
        else:
            name = "operator" + self.take() + (self.take() if self.word in (")", "]") else "")
        self.expect("(")
        if self.words[self.position : self.position + 2] == ["void", ")"]:
            self.take()
        parameters = self.listed(")", lambda: self._initialised(self.base_type()))
        while self.word in ("const", "noexcept", "volatile"):
            self.take()
        self.skip_attributes()
        if self.accept("->"):
            result = self.type_name()
        initializers = []
        while self.accept(":") or self.accept(","):
            field, start = self.take(), self.position
            closer = ")" if self.take() == "(" else "}"
            initializers.append((field, syntax.Braces(start, self.listed(closer, self.assignment))))
        body = self._block() if with_body else Block(token, ())
        return syntax.Function(token, name, result, parameters, body, tuple(initializers), pattern)

    def closure(self) -> Node:
        token, outer = self.position, dict(self.declared)
        captures = [
            "".join(self.words[each.start : each.stop]) for each in self.source.split(self.source.inside(token))
        ]
        if any("=" in each[1:] or "this" in each for each in captures):
            raise unsupported("a lambda with such captures", token)
        self.position = self.source.partner[token] + 1
        self.accept("__device__")
        parameters = self.listed(")", lambda: self._initialised(self.base_type())) if self.accept("(") else ()
        result, start = self.type_name() if self.accept("->") else TypeName(token, "auto"), self.position
        function = syntax.Function(token, "", result, parameters, self._block())
        self.declared = outer
        copied = self.words[start : self.position] if "=" in captures else captures
        return syntax.Lambda(token, function, frozenset(word for word in copied if f"&{word}" not in captures))

    def class_head(self) -> syntax.Class:
        self.accept("typedef")
        token, is_union, alignment = self.position, self.take() == "union", None
        if self.word in ATTRIBUTES - {"__attribute__"}:
            self.take()
            alignment = self.primary()
        named = self.name() if is_name(self.word) else syntax.Name(token, "")
        if self.word == ":":
            raise unsupported("a class with a base class", self.position)
        if self.word != "{" or self.words[self.source.partner[self.position] + 1] in ATTRIBUTES:
            raise self.stuck()
        return syntax.Class(token, named.word, self.source.inside(self.position), named.arguments, alignment, is_union)

    def _block(self) -> Block:
        token, outer, statements = self.position, dict(self.declared), []
        self.expect("{")
        while self.word not in ("}", ""):
            statements.append(self.statement())
        self.take()
        self.declared = outer
        return Block(token, tuple(statements))

    def statement(self) -> Node:
        start = self.position
        try:
            return self._statement()
        except Refusal as refusal:
            self.position = max(self._outline.statement_end(start), start + 1)
            return syntax.Unreadable(refusal.token or start, refusal.message)

    def _parenthesised(self) -> Node:
        self.expect("(")
        node = self.expression()
        self.expect(")")
        return node

    def _statement(self) -> Node:
        self.skip_attributes()
        token, word = self.position, self.word
        if word == "{":
            return self._block()
        if word in ("asm", "__asm__", "__asm", "goto", "try"):
            raise unsupported("inline PTX" if "asm" in word else f"`{word}`", token)
        if word in (";", "static_assert", "namespace") or (word == "using" and self.words[token + 2] != "="):
            self.position = self._outline.statement_end(token)
            return Block(token, ())
        if self.accept("if"):
            self.accept("constexpr")
            test, if_true = self._parenthesised(), self.statement()
            return syntax.If(token, test, if_true, self.statement() if self.accept("else") else None)
        if self.accept("switch"):
            return syntax.Switch(token, self._parenthesised(), self._block())
        if word in ("case", "default"):
            value = self.conditional() if self.take() == "case" else None
            self.expect(":")
            return syntax.Case(token, value)
        if word in ("for", "while", "do"):
            return self._loop()
        if word in ("return", "break", "continue"):
            self.take()
            return syntax.Jump(token, word, self._up_to(";"))
        return self.simple_statement()

    def _up_to(self, end: str) -> Node | None:
        node = None if self.word == end else self.expression()
        self.expect(end)
        return node

    def _loop(self) -> Node:
        token, keyword = self.position, self.take()
        if keyword == "while":
            return syntax.Loop(token, self._parenthesised(), None, self.statement())
        if keyword == "do":
            body = self.statement()
            self.expect("while")
            return syntax.Loop(token, self._up_to(";"), None, body, tests_first=False)
        header = self.source.inside(self.position)
        self.expect("(")
        if all(self.words[each] != ";" for each in header):
            variable = self._declarator(self.base_type())
            self.expect(":")
            return sugar.loop_over(variable, self._up_to(")") or variable, self.statement())
        start = self.simple_statement()
        return Block(token, (start, syntax.Loop(token, self._up_to(";"), self._up_to(")"), self.statement())))

    def simple_statement(self) -> Node:
        token, ahead = self.position, self.words[self.position : self.position + 4]
        if self.word in ("struct", "union") and "{" in ahead[1:3]:
            return self._local_class()
        if [word for word in ahead if word not in ("const", "&", "&&")][:2] == ["auto", "["]:
            return self._bindings()
        if self.at_declaration():
            return Block(token, self.variables(), has_scope=False)
        return self._up_to(";") or Block(token, ())

    def _local_class(self) -> Node:
        token, head = self.position, self.class_head()
        defined = syntax.LocalClass(token, head.name or f"class {token}", head.body.stop)
        self.declared[defined.name], self.position = True, defined.closing + 1
        kind = TypeName(token, syntax.Name(token, defined.name))
        return Block(token, (defined, *self.listed(";", lambda: self._initialised(kind))), has_scope=False)

    def _bindings(self) -> Node:
        kind = self.decorated(self.base_type())
        self.expect("[")
        names = self.listed("]", self.take)
        self.declared |= dict.fromkeys(names, False)
        self.expect("=")
        return sugar.bindings(kind, names, self._up_to(";"))

    def at_declaration(self) -> bool:
        if self.word in QUALIFIERS or self.word in ("using", "decltype"):
            return True
        if not is_name(self.word) or self.declared.get(self.word) is False:
            return False
        start = self.position
        try:
            self.type_name()
            return is_name(self.word) and self.words[self.position + 1] in ("=", ";", ",", "[", "(", "{")
        except Refusal:
            return False
        finally:
            self.position = start
