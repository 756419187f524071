"""Makes the syntax tree of expressions and types from tree-sitter's, and binds each name to its local declaration."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol

from tree_sitter import Node as Parsed

from portkit.translators.frontend import syntax
from portkit.translators.frontend.brackets import Bracketed
from portkit.translators.frontend.limits import DEEPEST_SYNTAX
from portkit.translators.frontend.presenting import Hint, Presentation
from portkit.translators.frontend.syntax import Name, Node, TypeName, Unary, Unreadable, Variable
from portkit.translators.frontend.words import BUILTIN_TYPES, KEYWORDS, KNOWN_TYPE, QUALIFIERS

_CASTS = frozenset({"static_cast", "reinterpret_cast", "const_cast"})
_SPELLED_OUT = {"and": "&&", "or": "||", "not": "!", "xor": "^"}
_TEMPLATES = frozenset({"template_function", "template_type", "template_method"})
_IDENTIFIERS = frozenset({"identifier", "type_identifier", "field_identifier", "namespace_identifier"})
_NOTED = frozenset({syntax.Cast, syntax.Call, syntax.Launch, syntax.Assembly, syntax.Lambda, syntax.Loop, syntax.Jump})
NAMES = _TEMPLATES | _IDENTIFIERS | {"qualified_identifier", "operator_name", "destructor_name", "dependent_name"}


class Globals(Protocol):
    """What is declared outside the text that is parsed."""

    def is_type(self, word: str) -> bool: ...

    def is_value(self, word: str) -> bool: ...

    def is_template_name(self, word: str) -> bool: ...


class ExpressionParser(ABC):
    def __init__(self, text: Bracketed, shown: Presentation, outside: Globals, scope: dict[str, Variable]) -> None:
        self.text, self.words, self.shown, self.outside = text, text.words, shown, outside
        self.scope = dict(scope)
        # What each name declares or uses, by its token.
        self.names: dict[int, Node] = {}
        # The nodes that rules look for, which spares them a walk.
        self.noted: dict[Node, None] = {}
        # Where the tree nests past the limit, and where it first fails to parse.
        self.too_deep = self.stuck = 0
        self._depth = 0
        # `node` runs too often to call `tokens_of`.
        self._owners, self._stop = shown.owners, shown.stop
        self.handlers: dict[str, Callable[[Parsed, int], Node]] = {
            **dict.fromkeys(NAMES, self._name),
            **dict.fromkeys(("number_literal", "true", "false", "null"), self._literal),
            **dict.fromkeys(("string_literal", "concatenated_string"), lambda _, token: syntax.Literal(token, '""')),
            **dict.fromkeys(("binary_expression", "assignment_expression", "comma_expression"), self._binary),
            **dict.fromkeys(("unary_expression", "pointer_expression", "update_expression"), self._unary),
            **dict.fromkeys(("initializer_list", "argument_list"), self._braces),
            **dict.fromkeys(
                ("primitive_type", "sized_type_specifier", "decltype"), lambda node, _: self.base_type(node)
            ),
            "this": lambda _, token: Name(token, "this"),
            "parenthesized_expression": self._parenthesized,
            "subscript_expression": self._subscript,
            "field_expression": self._member,
            "call_expression": self._call,
            "conditional_expression": self._conditional,
            "cast_expression": self._cast,
            "compound_literal_expression": self._construction,
            "sizeof_expression": self._size,
            "type_descriptor": self._type,
            "fold_expression": self._fold,
            "gnu_asm_expression": self._assembly,
            "new_expression": lambda node, token: Unary(token, "new", self.unreadable(node, token)),
            "delete_expression": lambda node, token: Unary(token, "delete", self.unreadable(node, token)),
        }

    @abstractmethod
    def declared_type(self, base: TypeName, declarator: Parsed | None) -> TypeName: ...

    def node(self, parsed: Parsed | None) -> Node:
        if parsed is None or parsed.is_missing:
            return Unreadable(self.stuck, "incomplete C++")
        kind, token = parsed.type, self._owners[parsed.start_byte]
        if kind == "identifier" and (word := self.words[token]) not in KEYWORDS:  # A third of all nodes.
            name = self.names[token] = Name(token, word, None, None, self.scope.get(word))
            name.tokens = range(token, token + 1)
            return name
        stop = self._owners[parsed.end_byte - 1] + 1
        tokens = range(token, stop if stop < self._stop else self._stop)
        if self._depth >= DEEPEST_SYNTAX:
            self.too_deep = self.too_deep or token
            return Unreadable(token, f"C++ that nests more than {DEEPEST_SYNTAX:,} deep", tokens=tokens)
        self._depth += 1
        found = (self.handlers.get(kind) or self.unreadable)(parsed, token)
        self._depth -= 1
        found.tokens = tokens
        if type(found) in _NOTED:
            self.noted[found] = None
        return found

    def field(self, parsed: Parsed, name: str) -> Node:
        return self.node(parsed.child_by_field_name(name))

    def optional(self, parsed: Parsed, name: str) -> Node | None:
        child = parsed.child_by_field_name(name)
        return child and self.node(child)

    def listed(self, parsed: Parsed | None) -> tuple[Node, ...]:
        return tuple([self.node(child) for child in parsed.named_children]) if parsed else ()

    def unreadable(self, parsed: Parsed, token: int) -> Node:
        return Unreadable(token, f"the C++ at `{self.words[token]}`", self.listed(parsed))

    def is_type(self, name: Name) -> bool:
        if name.local:
            return "typedef" in name.local.type.qualifiers
        return self.outside.is_type(name.word) or bool(KNOWN_TYPE.fullmatch(name.word))

    def is_value(self, kind: TypeName) -> bool:
        """Whether what was taken for a type begins with a variable."""
        return isinstance(kind.base, Name) and kind.base.local is not None and not self.is_type(kind.base)

    def _literal(self, _: Parsed, token: int) -> Node:
        return syntax.Literal(token, self.words[token])

    def _name(self, parsed: Parsed, token: int) -> Node:
        if self.words[token] in BUILTIN_TYPES:
            return TypeName(token, self.words[token])
        return self.name(parsed)

    def name(self, parsed: Parsed, owner: Name | None = None, is_member: bool = False) -> Name:
        kind, arguments = parsed.type, None
        while kind not in _IDENTIFIERS:
            if kind in ("qualified_identifier", "nested_namespace_specifier"):
                parts = parsed.named_children
                start = self.shown.token_at(parsed.start_byte)
                owner = owner or (Name(start, "") if self.words[start] == "::" else None)
                for scope in parts[:-1]:
                    owner = self.name(scope, owner, is_member)
                parsed = parts[-1]
            elif kind in ("dependent_name", "dependent_type"):
                parsed = parsed.named_children[0]
            elif kind in _TEMPLATES:
                parsed, listed = parsed.named_children[0], parsed.named_children[-1]
                arguments = tuple(map(self._template_argument, self.listed(listed)))
            else:
                break
            kind = parsed.type
        token = self.shown.token_at(parsed.start_byte)
        word = self.words[token]
        if kind in ("operator_name", "destructor_name"):
            word = "".join(self.words[token : self.shown.tokens_of(parsed).stop])
        local = None if owner or is_member else self.scope.get(word)
        found = self.names[token] = Name(token, word, arguments, owner, local)
        if arguments is not None and local and not self.is_type(found):
            self.shown.hint(token + 1, Hint.LESS_THAN)
        return found

    def _template_argument(self, node: Node) -> Node:
        if isinstance(node, TypeName) and (node.lengths or node.is_function):
            name = self.names.get(node.tokens.start)
            if isinstance(name, Name) and not self.is_type(name) and not name.owner:
                self.shown.hint(node.tokens.start, Hint.VALUE)
        return node

    def base_type(self, parsed: Parsed | None) -> TypeName:
        """With no node, that of a constructor."""
        if parsed is None:
            return TypeName(0, "void")
        tokens, kind = self.shown.tokens_of(parsed), parsed.type
        base: Node | str
        if kind in ("primitive_type", "sized_type_specifier") or self.words[tokens.start] == "auto":
            base = " ".join(filter(BUILTIN_TYPES.__contains__, self.words[tokens.start : tokens.stop]))
        elif kind == "decltype":
            base = Unary(tokens.start, "decltype", self.node(parsed.named_children[0]))
        elif kind.endswith("_specifier"):
            name = parsed.child_by_field_name("name")
            base = self.name(name) if name else "auto"
        elif kind == "dependent_type" and parsed.named_children[0].type not in NAMES:
            return self.base_type(parsed.named_children[0])
        else:
            base = self.name(parsed)
        return TypeName(tokens.start, base, tokens=tokens)

    def specified_type(self, parsed: Parsed, declarator: Parsed | None) -> TypeName:
        """What a declaration says ahead of its first declarator. The type has all those tokens."""
        named, start = parsed.child_by_field_name("type"), self.shown.with_left_out(self._owners[parsed.start_byte])
        stop = self._owners[declarator.start_byte] if declarator else self.shown.tokens_of(parsed).stop
        found = self.base_type(named)
        own = found.tokens if named and named.type != "sized_type_specifier" else range(start, start)
        found.qualifiers = QUALIFIERS.intersection(self.words[start : own.start] + self.words[own.stop : stop])
        found.token, found.tokens = found.token or start, range(start, stop)
        return found

    def _type(self, parsed: Parsed, _: int) -> Node:
        declarator = parsed.child_by_field_name("declarator")
        return self.declared_type(self.specified_type(parsed, declarator), declarator)

    def _binary(self, parsed: Parsed, _: int) -> Node:
        first, symbol, second = (children := parsed.children)[0], children[1], children[-1]
        token = self.shown.token_at(symbol.start_byte)
        left, operator = self.node(first), self.words[token]
        if operator == "<":
            self._check_comparison(left.name if isinstance(left, syntax.Member) else left, token)
        elif operator in "*&+-":
            self._check_operand(self._last_operand(left))
        return syntax.Binary(token, _SPELLED_OUT.get(operator, operator), left, self.node(second))

    def _check_comparison(self, left: Node, token: int) -> None:
        is_name = isinstance(left, Name) and left.token == token - 1 and not left.local
        if is_name and self.text.after_template(token) > token and self.outside.is_template_name(self.words[token - 1]):
            is_qualified = self.words[token - 2] in ("::", ".", "->")
            self.shown.hint(token - 1, Hint.TEMPLATE if is_qualified else Hint.GLOBAL_TEMPLATE)

    def _last_operand(self, node: Node) -> Node:
        while self.words[node.tokens.stop - 1] == ")":
            inner = node.right if isinstance(node, syntax.Binary) else getattr(node, "operand", None)
            if not isinstance(inner, Node) or inner.tokens.stop != node.tokens.stop:
                break
            if isinstance(node, Unary) and node.operator.isalpha():
                break
            node = inner
        return node

    def _check_operand(self, operand: Node) -> None:
        """`(T)-x` and `(T)*p` are casts."""
        if isinstance(operand, Name) and self.words[operand.tokens.start] == "(" and self.is_type(operand):
            self.shown.hint(operand.tokens.start + 1, Hint.TYPE)

    def _unary(self, parsed: Parsed, token: int) -> Node:
        argument = parsed.child_by_field_name("argument")
        operand = self.node(argument)
        if argument and argument.start_byte == parsed.start_byte:
            token = self.shown.tokens_of(parsed).stop - 1
            return Unary(token, self.words[token], operand, True)
        if operand.tokens.start == token:  # The sign of a hint.
            return operand
        return Unary(token, _SPELLED_OUT.get(self.words[token], self.words[token]), operand)

    def _parenthesized(self, parsed: Parsed, token: int) -> Node:
        inner = self.node(parsed.named_child(0))
        return Unreadable(token, "a statement within an expression", (inner,)) if type(inner) is syntax.Block else inner

    def _braces(self, parsed: Parsed, token: int) -> Node:
        return syntax.Braces(token, self.listed(parsed))

    def _subscript(self, parsed: Parsed, token: int) -> Node:
        array, indices = self.node(parsed.named_child(0)), self.listed(parsed.child_by_field_name("indices"))
        index = indices[0] if len(indices) == 1 else Unreadable(token, "this subscript", indices)
        return syntax.Binary(array.token, "[]", array, index)

    def _member(self, parsed: Parsed, _: int) -> Node:
        first, symbol, member = (children := parsed.children)[0], children[1], children[-1]
        owner, token = self.node(first), self.shown.token_at(symbol.start_byte)
        if symbol.type != ".":
            owner = Unary(token, "*", owner)
        return syntax.Member(owner.token, owner, self.name(member, is_member=True))

    def _call(self, parsed: Parsed, _: int) -> Node:
        callee, listed = self.field(parsed, "function"), parsed.child_by_field_name("arguments")
        arguments = self.listed(listed)
        if isinstance(callee, Name) and callee.word in _CASTS and callee.arguments and len(arguments) == 1:
            target = callee.arguments[0]
            kind = target if isinstance(target, TypeName) else TypeName(target.token, target)
            return syntax.Cast(callee.token, kind, arguments[0])
        opener = self.shown.token_at(listed.start_byte) if listed else 0
        if self.words[opener][:1] == "<":
            return syntax.Launch(opener, callee, arguments, ())
        if isinstance(callee, syntax.Launch):
            callee.arguments = arguments
            return callee
        return syntax.Call(callee.token, callee, arguments)

    def _conditional(self, parsed: Parsed, _: int) -> Node:
        test = self.field(parsed, "condition")
        return syntax.Conditional(
            test.tokens.stop, test, self.field(parsed, "consequence"), self.field(parsed, "alternative")
        )

    def _cast(self, parsed: Parsed, token: int) -> Node:
        kind = self.field(parsed, "type")
        if not isinstance(kind, TypeName):
            return self.unreadable(parsed, token)
        is_plain = isinstance(kind.base, Name) and not (kind.pointers or kind.is_reference or kind.qualifiers)
        is_other = (
            is_plain and isinstance(kind.base, Name) and not kind.base.local and self.outside.is_value(kind.base.word)
        )
        if self.is_value(kind) or (is_other and self.words[kind.tokens.stop + 1] in ("*", "&", "+", "-", "(")):
            self.shown.hint(kind.tokens.start, Hint.VALUE)
        return syntax.Cast(token, kind, self.field(parsed, "value"))

    def _construction(self, parsed: Parsed, token: int) -> Node:
        if self.words[token] == "{":  # The grammar wants a type ahead of a parameter's `= {}`.
            return self.field(parsed, "value")
        return syntax.Call(token, self.field(parsed, "type"), (self.field(parsed, "value"),))

    def _size(self, parsed: Parsed, token: int) -> Node:
        operand = self.node(parsed.named_child(0))
        if self.words[token + 1] == "...":
            return Unreadable(token, "the size of a pack")
        if isinstance(operand, TypeName) and self.is_value(operand):
            self.shown.hint(operand.tokens.start, Hint.VALUE)
        return Unary(token, "sizeof" if self.words[token] == "sizeof" else "alignof", operand)

    def _fold(self, parsed: Parsed, token: int) -> Node:
        symbol = parsed.child_by_field_name("operator")
        if parsed.named_child_count != 1 or symbol is None:
            return self.unreadable(parsed, token)
        return syntax.PackFold(self.shown.token_at(symbol.start_byte), symbol.type, self.node(parsed.named_child(0)))

    def _assembly(self, parsed: Parsed, token: int) -> Node:
        listed = parsed.child_by_field_name("output_operands")
        operands = [self.field(each, "value") for each in listed.named_children] if listed else []
        opener = self.words.index("(", token)
        strings = []
        for i in self.text.level(opener + 1):
            if self.words[i] in (":", "::"):
                break
            strings.append(self.words[i].strip('"'))
        outputs = tuple(each for each in operands if self.words[each.tokens.start - 2][1:2] in ("=", "+"))
        inputs = tuple(each for each in operands if self.words[each.tokens.start - 2][1:2] != "=")
        return syntax.Assembly(token, "".join(strings), outputs, inputs)
