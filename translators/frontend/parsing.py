"""Makes the syntax tree of statements and declarations from tree-sitter's."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from tree_sitter import Node as Parsed

from portkit.translators.frontend import desugaring, syntax
from portkit.translators.frontend.brackets import Bracketed
from portkit.translators.frontend.expression_parsing import NAMES, ExpressionParser, Globals
from portkit.translators.frontend.presenting import Hint, Presentation
from portkit.translators.frontend.syntax import Block, Declarations, Name, Node, TypeName, Unreadable, Variable
from portkit.translators.frontend.words import QUALIFIERS

_CLASSES = frozenset({"struct_specifier", "class_specifier", "union_specifier"})
_NAMES = NAMES | {"operator_cast", "primitive_type", "structured_binding_declarator"}
# An error within one of these spoils that statement alone.
_ISLANDS = frozenset({"compound_statement", "else_clause", "case_statement"})
_MOST_PARSES = 4
_TYPEDEF = frozenset({"typedef"})


class Parser(ExpressionParser):
    def __init__(self, text: Bracketed, shown: Presentation, outside: Globals, scope: dict[str, Variable]) -> None:
        super().__init__(text, shown, outside, scope)
        self.template: list[Variable] = []
        # The classes that a function defines.
        self.classes: list[syntax.Class] = []
        self.is_in_function = False
        # What each name meant before it was declared anew.
        self._hidden: list[tuple[str, Variable | None]] = []
        self.handlers |= {
            **dict.fromkeys(("declaration", "field_declaration", "type_definition"), self._declarations),
            **dict.fromkeys(("function_definition", "friend_declaration"), self._definition),
            **dict.fromkeys((*_CLASSES, "enum_specifier"), self._type_alone),
            **dict.fromkeys(("return_statement", "break_statement", "continue_statement"), self._jump),
            **dict.fromkeys(("for_statement", "while_statement", "do_statement"), self._loop),
            **dict.fromkeys(("using_declaration", "namespace_alias_definition"), self._using),
            "template_declaration": self._template,
            "alias_declaration": self._alias,
            "static_assert_declaration": lambda _, token: Declarations(token, ()),
            "compound_statement": self._block,
            "expression_statement": self._expression,
            "init_statement": lambda parsed, _: self.node(parsed.named_child(0)),
            "if_statement": self._if,
            "switch_statement": self._switch,
            "for_range_loop": self._range_loop,
            "goto_statement": lambda _, token: syntax.Jump(token, "goto", label=self.words[token + 1]),
            "lambda_expression": self._lambda,
        }

    def statement(self, parsed: Parsed | None) -> Node:
        """Its tokens include the attributes before it."""
        found = self.node(parsed)
        if parsed is None or not found.tokens:
            return found
        if parsed.has_error and parsed.type != "compound_statement" and (token := self._error_in(parsed)):
            self.stuck = self.stuck or token
            found = Unreadable(token, f"the C++ at `{self.words[token]}`", (found,), True, tokens=found.tokens)
        if self.is_in_function:
            found.tokens = range(self.shown.with_left_out(found.tokens.start), found.tokens.stop)
        return found

    def _error_in(self, parsed: Parsed) -> int:
        pending = [parsed]
        while pending:
            node = pending.pop()
            if node.is_error or (node.is_missing and node.type != "type_identifier"):
                return self.shown.token_at(node.start_byte - node.is_missing)
            if node.is_missing and self.words[(token := self.shown.token_at(node.start_byte)) + 1] != "{":
                return token
            inner = (child for child in node.children[::-1] if child.has_error)
            pending += (
                child for child in inner if child.type not in _ISLANDS and not child.type.endswith("_statement")
            )
        return 0

    def _declare(self, variable: Variable) -> Variable:
        if variable.name:
            self._hidden.append((variable.name, self.scope.get(variable.name)))
            self.scope[variable.name] = self.names[variable.token] = variable
            self.noted[variable] = None
        return variable

    def _scoped(self, parse: Callable[[], Node]) -> Node:
        count = len(self._hidden)
        found = parse()
        while len(self._hidden) > count:
            name, earlier = self._hidden.pop()
            if earlier:
                self.scope[name] = earlier
            else:
                del self.scope[name]
        return found

    def _block(self, parsed: Parsed, token: int) -> Node:
        def parse() -> Node:
            statements: list[Node] = []
            pending = parsed.named_children[::-1]
            while pending:
                child = pending.pop()
                if child.type not in ("case_statement", "labeled_statement"):
                    statements.append(self.statement(child))
                    continue
                start, label = self.shown.token_at(child.start_byte), child.child_by_field_name("value")
                if child.type == "case_statement":
                    statements.append(syntax.Case(start, label and self.node(label), tokens=range(start, start + 1)))
                else:
                    statements.append(syntax.Label(start, self.words[start], tokens=range(start, start + 2)))
                    self.noted[statements[-1]] = None
                pending += child.named_children[bool(label) or child.type != "case_statement" :][::-1]
            return Block(token, tuple(statements))

        return self._scoped(parse)

    def _expression(self, parsed: Parsed, token: int) -> Node:
        """Wrapped, so that the statement has its `;` and the expression does not."""
        return Block(token, self.listed(parsed), has_scope=False)

    def _jump(self, parsed: Parsed, token: int) -> Node:
        return syntax.Jump(token, self.words[token], next(iter(self.listed(parsed)), None))

    def _condition(self, parsed: Parsed, start: list[Node]) -> Node:
        """What it declares is added to `start`."""
        clause = parsed.child_by_field_name("condition")
        if clause is None or clause.type != "condition_clause":
            return self.node(clause)
        start += filter(None, [self.optional(clause, "initializer")])
        test = self.field(clause, "value")
        if isinstance(test, Declarations) and test.statements and isinstance(last := test.statements[-1], Variable):
            start.append(test)
            return Name(last.token, last.name, local=last)
        return test

    def _body(self, parsed: Parsed | None) -> Node:
        return self._scoped(lambda: self.statement(parsed))

    def _if(self, parsed: Parsed, token: int) -> Node:
        def parse() -> Node:
            start: list[Node] = []
            test, if_true = self._condition(parsed, start), self._body(parsed.child_by_field_name("consequence"))
            clause = parsed.child_by_field_name("alternative")
            if_false = clause and self._body(
                clause.named_child(clause.named_child_count - 1) if clause.named_child_count else None
            )
            found = syntax.If(token, test, if_true, if_false, self.words[token + 1] == "constexpr")
            return Block(token, (*start, found)) if start else found

        return self._scoped(parse)

    def _switch(self, parsed: Parsed, token: int) -> Node:
        def parse() -> Node:
            start: list[Node] = []
            value, body = self._condition(parsed, start), self.field(parsed, "body")
            found = syntax.Switch(token, value, body if isinstance(body, Block) else Block(token, (body,)))
            return Block(token, (*start, found)) if start else found

        return self._scoped(parse)

    def _loop(self, parsed: Parsed, token: int) -> Node:
        def parse() -> Node:
            declared: list[Node] = []
            start = self.optional(parsed, "initializer")
            test = self._condition(parsed, declared) if parsed.child_by_field_name("condition") else None
            step, body = self.optional(parsed, "update"), self._body(parsed.child_by_field_name("body"))
            if declared and test:
                return desugaring.loop_that_declares(declared, test, body)
            return syntax.Loop(token, test, step, body, self.words[token] != "do", start)

        return self._scoped(parse)

    def _range_loop(self, parsed: Parsed, token: int) -> Node:
        def parse() -> Node:
            items, declarator = self.field(parsed, "right"), parsed.child_by_field_name("declarator")
            declared = self._declarator(self.specified_type(parsed, declarator), declarator)
            return desugaring.loop_over(token, declared, items, self._body(parsed.child_by_field_name("body")))

        return self._scoped(parse)

    def _using(self, parsed: Parsed, token: int) -> Node:
        is_alias = self.words[token] == "namespace"
        target = self.name(parsed.named_children[-1])
        return syntax.Using(
            token, target, "namespace" in self.words[token : token + 2], self.words[token + 1] * is_alias
        )

    def _alias(self, parsed: Parsed, token: int) -> Node:
        kind = self.field(parsed, "type")
        kind = kind if isinstance(kind, TypeName) else TypeName(token, kind)
        named = Variable(token + 1, self.words[token + 1], replace(kind, qualifiers=kind.qualifiers | _TYPEDEF))
        return Declarations(token, (self._declare(named),))

    def _template(self, parsed: Parsed, token: int) -> Node:
        listed, *rest = parsed.named_children
        self.template = [self._template_parameter(each) for each in listed.named_children]
        return self.node(rest[-1] if rest else None)

    def _template_parameter(self, parsed: Parsed) -> Variable:
        """One that stands for a type has the qualifier "typedef"."""
        if "type_parameter" not in parsed.type and "template_parameter" not in parsed.type:
            return self._parameter(parsed)
        if "template_parameter" in parsed.type:
            parsed = parsed.named_children[-1]
        default = parsed.child_by_field_name("default_type")
        name = next((each for each in parsed.named_children[:1] if each != default), parsed)
        token = self.shown.token_at(name.start_byte)
        kind, initial = TypeName(token, "auto", qualifiers=_TYPEDEF), default and self.base_type(default)
        return self._declare(
            Variable(token, self.words[token] * (name != parsed), kind, initial, "variadic" in parsed.type)
        )

    def _parameter(self, parsed: Parsed) -> Variable:
        declarator = parsed.child_by_field_name("declarator")
        base = self.specified_type(parsed, declarator)
        kind, name, _ = self._unwrap(base, declarator)
        token = self.shown.token_at(name.start_byte) if name else base.token
        found = Variable(token, self.words[token] if name else "", kind, tokens=self.shown.tokens_of(parsed))
        found.initial, found.is_pack = self.optional(parsed, "default_value"), "variadic" in parsed.type
        return self._declare(found)

    def _parameters(self, function: Parsed | None) -> tuple[Variable, ...]:
        listed = function and function.child_by_field_name("parameters")
        found = tuple(self._parameter(each) for each in listed.named_children) if listed else ()
        return () if len(found) == 1 and found[0].type.base == "void" and not found[0].type.pointers else found

    def _result(self, function: Parsed | None, written: TypeName) -> TypeName:
        for child in function.named_children if function else ():
            if child.type == "trailing_return_type" and isinstance(kind := self.node(child.named_child(0)), TypeName):
                return kind
        return written

    def _unwrap(self, base: TypeName, declarator: Parsed | None) -> tuple[TypeName, Parsed | None, Parsed | None]:
        """The declared type and name. For a function, the type is its result's, and the third has its parameters."""
        if declarator is None or declarator.type in _NAMES:
            return base, declarator, None
        kind, function = TypeName(base.token, base.base, qualifiers=base.qualifiers, tokens=base.tokens), None
        while declarator and declarator.type not in _NAMES:
            shape = declarator.type.removeprefix("abstract_")
            if function and shape != "parenthesized_declarator":
                kind, function = TypeName(base.token, "auto", qualifiers=base.qualifiers, is_function=True), None
            elif shape.startswith("pointer") and not kind.is_function:
                if kind.is_row_pointer:
                    kind.base = Unreadable(base.token, "this type")
                kind.is_row_pointer, kind.pointers = bool(kind.lengths), kind.pointers + (not kind.lengths)
            elif shape == "array_declarator":
                if kind.is_row_pointer:
                    kind.base = Unreadable(base.token, "this type")
                kind.lengths = (self.optional(declarator, "size"), *kind.lengths)
            kind.is_reference |= shape == "reference_declarator"
            function = declarator if shape == "function_declarator" else function
            has_field = shape in ("function_declarator", "array_declarator", "init_declarator") or "pointer" in shape
            last = next(reversed(declarator.named_children), None)
            declarator = declarator.child_by_field_name("declarator") if has_field else last
        if function and declarator is None:
            return TypeName(base.token, "auto", is_function=True), None, None
        return kind, declarator, function

    def declared_type(self, base: TypeName, declarator: Parsed | None) -> TypeName:
        return self._unwrap(base, declarator)[0]

    def _declarator(self, base: TypeName, declarator: Parsed | None, value: Parsed | None = None) -> list[Node]:
        if declarator is None:
            return []
        whole = self.shown.tokens_of(declarator)
        if declarator.type == "init_declarator":
            declarator, value = declarator.named_children[0], declarator.child_by_field_name("value")
        kind, name, function = self._unwrap(base, declarator)
        if name is None:
            return []
        if name.type == "structured_binding_declarator":
            tokens = [self.shown.token_at(each.start_byte) for each in name.named_children]
            whole_value, *parts = desugaring.bindings(
                kind, [(i, self.words[i]) for i in tokens], value and self.node(value)
            )
            return [whole_value, *map(self._declare, parts)]
        if "typedef" in base.qualifiers and function:
            kind, function = TypeName(base.token, "auto", qualifiers=base.qualifiers, is_function=True), None
        if (
            function
            or name.type == "operator_cast"
            or self.words[name_token := self.shown.tokens_of(name).stop - 1] == ")"
        ):
            return [self._scoped(lambda: self._prototype(kind, name, function))]
        found = self._declare(
            Variable(name_token, self.words[name_token], kind, declarator=self.shown.tokens_of(declarator))
        )
        if name.type == "qualified_identifier":
            self.name(name)
        found.initial = value and self.node(value)
        found.tokens = range(whole.start, found.initial.tokens.stop if found.initial else whole.stop)
        return [found]

    def _prototype(self, result: TypeName, name: Parsed, function: Parsed | None) -> syntax.Function:
        cast = name
        while cast.type == "qualified_identifier":
            cast = cast.named_children[-1]
        named = self.name(name)
        if cast.type == "operator_cast":
            function = cast.child_by_field_name("declarator")
            result = self.specified_type(cast, function)
            while function and function.type != "abstract_function_declarator":
                result.pointers += "pointer" in function.type
                function = function.named_children[-1]
        parameters = self._parameters(function)
        first = parameters[0].type if parameters and self.is_in_function else None
        if first and isinstance(first.base, Name) and not self.is_type(first.base) and not parameters[0].name:
            self.shown.hint(first.tokens.start, Hint.VALUE)  # `T x(a)` makes a variable.
        elif first and (self.is_value(first) or (function and function.has_error)):
            self.shown.hint(first.tokens.start, Hint.VALUE)
        body = Block(named.token, ())
        found = syntax.Function(named.token, named.word, self._result(function, result), parameters, body)
        found.pattern, found.owner, self.names[named.token] = named.arguments, named.owner, found
        return found

    def _defined_type(self, parsed: Parsed | None) -> list[Node]:
        """The class or the enumeration that a type specifier defines, if it does."""
        body = parsed and parsed.child_by_field_name("body")
        if parsed is None or body is None:
            return []
        tokens, written = self.shown.tokens_of(parsed), parsed.child_by_field_name("name")
        named = self.name(written) if written else Name(tokens.start, "")
        found: syntax.Class | syntax.Enumeration
        if parsed.type == "enum_specifier":
            base, kind = (
                parsed.child_by_field_name("base"),
                TypeName(named.token, "int", qualifiers=frozenset({"constexpr"})),
            )
            enumerators = []
            for each in body.named_children:
                token = self.shown.token_at(each.start_byte)
                enumerators.append(
                    self._declare(Variable(token, self.words[token], kind, self.optional(each, "value")))
                )
            is_scoped = self.words[tokens.start + 1] in ("class", "struct")
            found = syntax.Enumeration(
                named.token, named.word, base and self.base_type(base), (*enumerators,), is_scoped
            )
        else:
            listed = (
                base
                for each in parsed.named_children
                if each.type == "base_class_clause"
                for base in each.named_children
            )
            bases = tuple(self.name(base) for base in listed if base.type in NAMES)
            inside = self.text.inside(self.shown.token_at(body.start_byte))
            found = syntax.Class(
                named.token, named.word, inside, named.arguments, bases, parsed.type == "union_specifier"
            )
            self.classes += [found] * self.is_in_function
        found.tokens = tokens
        if self.is_in_function:
            self._declare(Variable(named.token, named.word, TypeName(named.token, found, qualifiers=_TYPEDEF)))
        self.names[named.token] = found
        return [found]

    def _type_alone(self, parsed: Parsed, token: int) -> Node:
        name = parsed.child_by_field_name("name")
        if (defined := self._defined_type(parsed)) or name is None:
            return Declarations(token, tuple(defined))
        named = self.name(name)
        found = self.names[named.token] = syntax.Class(named.token, named.word, None, named.arguments)
        return Declarations(token, (found,))

    def _declarations(self, parsed: Parsed, token: int) -> Node:
        declarators, specifier = parsed.children_by_field_name("declarator"), parsed.child_by_field_name("type")
        if not declarators and specifier and specifier.type.endswith("_specifier"):
            return self._type_alone(specifier, token)
        found = self._defined_type(specifier)
        if found and specifier:
            stop = self.shown.token_at(declarators[0].start_byte)
            tokens = range(self.shown.with_left_out(token), stop)
            around = self.words[tokens.start : found[0].tokens.start] + self.words[found[0].tokens.stop : stop]
            base = TypeName(
                token, desugaring.name_of(found[0]), qualifiers=QUALIFIERS.intersection(around), tokens=tokens
            )
        else:
            base = self.specified_type(parsed, declarators[0] if declarators else None)
        if self.is_in_function and self.is_value(base) and not base.qualifiers:
            self.shown.hint(token, Hint.VALUE)  # `a * b;`
        for declarator in declarators:
            following = declarator.next_named_sibling
            is_value = following and following not in declarators and following.type != "bitfield_clause"
            found += self._declarator(base, declarator, following if is_value else None)
            if following and following.type == "bitfield_clause":
                found.append(Unreadable(token, "a bit field"))
        return Declarations(token, tuple(found))

    def _definition(self, parsed: Parsed, token: int) -> Node:
        """A function's head. Its body is parsed when it is needed."""
        if parsed.type == "friend_declaration":
            inner = [each for each in parsed.named_children if each.type == "function_definition"]
            return self._definition(inner[0], token) if inner else Declarations(token, ())
        declarator = parsed.child_by_field_name("declarator")
        if self.is_in_function or declarator is None:
            return self.unreadable(parsed, token)
        result, name, function = self._unwrap(self.specified_type(parsed, declarator), declarator)
        if name is None:
            return self.unreadable(parsed, token)
        found = self._prototype(result, name, function)
        for child in parsed.named_children:
            if child.type == "field_initializer_list":
                found.initializers = tuple(map(self._initializer, child.named_children))
        return Declarations(token, (found,))

    def _initializer(self, parsed: Parsed) -> syntax.Call:
        field = self.name(parsed.named_children[0], is_member=True)
        return syntax.Call(field.token, field, self.listed(parsed.named_children[-1]))

    def _lambda(self, parsed: Parsed, token: int) -> Node:
        def parse() -> Node:
            listed = parsed.child_by_field_name("captures")
            for capture in listed.named_children if listed else ():
                if capture.type == "lambda_capture_initializer":
                    value, name = (
                        self.field(capture, "right"),
                        self.shown.token_at(capture.named_children[0].start_byte),
                    )
                    self._declare(Variable(name, self.words[name], TypeName(name, "auto"), value))
                elif capture.type == "identifier":
                    self.name(capture)
            captures = (
                "".join(self.words[each.start : each.stop]) for each in self.text.split(self.text.inside(token))
            )
            head, was_in_function = parsed.child_by_field_name("declarator"), self.is_in_function
            parameters, result = self._parameters(head), self._result(head, TypeName(token, "auto"))
            self.is_in_function = True
            body = self.field(parsed, "body")
            self.is_in_function = was_in_function
            function = syntax.Function(
                token, "", result, parameters, body if isinstance(body, Block) else Block(token, (body,))
            )
            return syntax.Lambda(token, function, tuple(captures))

        return self._scoped(parse)


@dataclass(frozen=True)
class Parse:
    nodes: tuple[Node, ...]
    # What each name declares or uses, by its token, and what is in scope at the end.
    names: dict[int, Node]
    scope: dict[str, Variable]
    template: tuple[Variable, ...]
    noted: tuple[Node, ...]
    # The classes that a function defines.
    classes: tuple[syntax.Class, ...]
    # The first token that does not parse, and the first that nests past the limit; or 0.
    stuck: int
    too_deep: int


def parse(
    text: Bracketed,
    tokens: range,
    outside: Globals,
    scope: dict[str, Variable],
    around: tuple[str, str] = ("", ""),
    hidden: Iterable[range] = (),
) -> Parse:
    """`around` is the text of a class or a function that holds the tokens, and `hidden` are not parsed."""
    shown = Presentation(text, tokens, outside.is_template_name, around, hidden)
    for _ in range(_MOST_PARSES):
        parser, root = Parser(text, shown, outside, scope), shown.parse()
        parser.is_in_function = around[0].startswith("void")
        nodes = tuple(map(parser.statement, _within(root, len(around[0]))))
        parser.handlers.clear()  # They refer to it, and so would keep all of this until a collection.
        if not shown.has_new_hints:
            break
    return Parse(
        nodes,
        parser.names,
        parser.scope,
        (*parser.template,),
        (*parser.noted,),
        (*parser.classes,),
        parser.stuck,
        parser.too_deep,
    )


def parse_expression(text: Bracketed, tokens: range, outside: Globals, scope: dict[str, Variable]) -> Node:
    found = parse(text, tokens, outside, scope, ("void x() { return ", "; }"))
    is_whole = len(found.nodes) == 1 and not found.stuck
    return found.nodes[0] if is_whole else Unreadable(tokens.start, "this expression", found.nodes)


def _within(root: Parsed, offset: int) -> Iterator[Parsed]:
    """The outermost nodes that are not of the text around the tokens."""
    for child in root.named_children:
        if child.start_byte >= offset or child.is_error:
            yield child
        elif child.end_byte > offset:
            yield from _within(child, offset)
