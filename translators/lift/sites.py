"""How the host's code uses a kernel: its templates' arguments, its grid and block, and its arguments.

A host variable that is given a value once stands for that value, and any other for an unknown of its type.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from portkit.ir.dtypes import DType, f32
from portkit.translators.frontend.outline import ASSIGNMENTS
from portkit.translators.lift.algebra.terms import INDEX, Buffer, Term
from portkit.translators.lift.cpp import syntax
from portkit.translators.lift.cpp.declarations import Declared
from portkit.translators.lift.cpp.parser import Parser
from portkit.translators.lift.cpp.syntax import Node, Variable
from portkit.translators.lift.execution import calls, expressions, names, places
from portkit.translators.lift.execution.kernel import Executor, Instance, Parameter, unknown_value
from portkit.translators.lift.execution.threads import Geometry, Shape
from portkit.translators.lift.execution.values import (
    Entity,
    Number,
    Overloads,
    Place,
    Pointer,
    Record,
    Scope,
    Struct,
    Type,
    Value,
    leaves,
    spell,
)
from portkit.translators.lift.refusal import Refusal

_DEEPEST, _MOST_INSTANCES = 4, 256
# The instances of a function, by how many calls above the kernel it is.
_Known = dict[tuple[Declared, int], list[names.Bindings]]


@dataclass(frozen=True)
class Site:
    instance: Instance
    token: int
    # Each is None where it cannot be worked out, or this is no launch.
    grid: tuple[Term, ...] | None = None
    block: tuple[Term, ...] | None = None
    arguments: tuple[Value | None, ...] = ()

    @property
    def shape(self) -> Shape:
        x, y, z = (size.data if size.is_const else None for size in self.block) if self.block else (None,) * 3
        return x, y, z


class _Host(Executor):
    """Evaluates expressions at one place in a host function."""

    def __init__(self, function: Declared, bindings: names.Bindings, token: int) -> None:
        super().__init__(function.index, Geometry((None, None, None)))
        self.function, self._words = function, function.index.unit.words
        self.scope = Scope(None, dict(bindings), function.namespaces)
        self._variables: dict[int, Entity] = {}
        self.place = token

    def parser(self, position: int) -> Parser:
        parser = self.function.parser()
        parser.position = position
        return parser

    def unknown_name(self, word: str) -> Entity | None:
        if self.depth:
            return None
        if variable := self._declaration(word):
            if variable.token not in self._variables:
                place, self.place = self.place, variable.token
                try:
                    self._variables[variable.token] = self._meaning(variable, place)
                finally:
                    self.place = place
            return self._variables[variable.token]
        return None

    def _declaration(self, word: str) -> Variable | None:
        source, function = self.index.unit.source, self.function
        for token in reversed(source.find({word}, range(function.head_end, self.place))):
            scope = source.parent[token]
            if self._words[scope] == "{" and self.place in source.inside(scope):
                start = (self.index.unit.outline.head(token) or [token])[0]
                parser = self.parser(start)
                if parser.at_declaration() and (found := [v for v in parser.variables() if v.token == token]):
                    return found[0]
        parameters = function.signature.parameters if function.kind == "function" else ()
        return next((each for each in parameters if each.name == word), None)

    def _meaning(self, variable: Variable, use: int) -> Entity:
        source, kind = self.index.unit.source, names.parameter_type(self, variable)
        if "typedef" in variable.type.qualifiers:
            return kind
        mentions = source.find({variable.name}, range(variable.token + 1, self.function.tokens.stop))
        changes = [
            each
            for each in mentions
            if self._is_changed(each) and not {"const", "constexpr"} & variable.type.qualifiers
        ]
        is_local = variable.token > self.function.head_end
        is_straight = all(
            source.parent[each] == source.parent[variable.token] and self._words[each - 1] in (";", "}") and each < use
            for each in changes
        )
        try:
            if is_local and is_straight and not variable.type.lengths:
                self.execute(variable)
                for change in changes:
                    self.place = change
                    self.execute(self.parser(change).simple_statement())
                found = self.scope.names.pop(variable.name)
                if changes or variable.initial or (isinstance(kind, Struct) and kind.name == "dim3"):
                    return found
        except Refusal:
            self.scope.names.pop(variable.name, None)
        return self.unknown(kind, variable.name)

    def unknown(self, kind: Type, name: str) -> Place:
        if names.is_open(kind):
            raise Refusal("unknown", f"the type of `{name}` is not known")
        place = places.allocate(self, name, kind)
        for leaf, offset, part in leaves(kind, 0, name):
            places.store(self, places.part_of(place.address, leaf, offset), unknown_value(leaf, part))
        return place

    def _is_changed(self, token: int) -> bool:
        words = self._words
        after = words[token + 3] if words[token + 1] == "." else words[token + 1]
        is_taken = words[token - 1] == "&" and words[token - 2] in ("(", ",", ")")
        is_own = words[token - 1] not in (".", "->", "*")
        return is_own and (after in (*ASSIGNMENTS, "++", "--") or words[token - 1] in ("++", "--") or is_taken)

    def attempt(self, tokens: range) -> Value | None:
        node: Node | None = None
        try:
            parser = self.parser(tokens.start)
            parser.stop = tokens.stop
            node = parser.assignment()
            if parser.position != tokens.stop:
                return None
            return expressions.rvalue(self, node)
        except Refusal:
            pass
        try:
            return (
                places.read(self, self.unknown(names.resolve(self, node.type), ""))
                if isinstance(node, syntax.Cast)
                else None
            )
        except Refusal:
            return None

    def dimensions(self, tokens: range) -> tuple[Term, ...] | None:
        value = self.attempt(tokens)
        try:
            found = value and calls.convert(
                self, value, names.resolve(self, syntax.TypeName(0, syntax.Name(0, "dim3")))
            )
        except Refusal:
            return None
        return (
            tuple(leaf.term for leaf in found.leaves if isinstance(leaf, Number)) if isinstance(found, Record) else None
        )


def find_sites(declared: Declared, depth: int = 0, known: _Known | None = None) -> Iterator[Site]:
    """Each mention of a function, once for each instance of the function that holds the mention."""
    index, known = declared.index, {} if known is None else known
    source, name = index.unit.source, declared.names[0]
    for token in source.find({name}, range(index.unit.start, source.code.stop)):
        holder = index.holding(token)
        if holder is None or holder is declared or source.words[token - 1] in (".", "->"):
            continue
        is_instantiation = holder.kind == "other" and source.words[holder.tokens.start] == "template"
        if not (is_instantiation or (holder.kind == "function" and token > holder.head_end)):
            continue
        if (holder, depth) not in known:
            known[holder, depth] = _instances(holder, depth, known)
        for bindings in known[holder, depth]:
            try:
                yield from _site(declared, _Host(holder, bindings, token), token)
            except Refusal:
                continue


def _instances(function: Declared, depth: int, known: _Known) -> list[names.Bindings]:
    """A template that nothing instantiates still has its launches, with some names unknown."""
    try:
        parameters = [each.name for each in function.template] if function.is_template else []
    except Refusal:
        return []
    found: dict[str, names.Bindings] = {}
    for site in find_sites(function, depth + 1, known) if parameters and depth < _DEEPEST else ():
        found[str(site.instance)] = dict(zip(parameters, site.instance.arguments, strict=True))
        if len(found) == _MOST_INSTANCES:
            break
    return list(found.values()) or [_defaults(function) or {}]


def _site(declared: Declared, host: _Host, token: int) -> Iterator[Site]:
    source = declared.index.unit.source
    parser = host.parser(token)
    given = [names.template_argument(host, each) for each in parser.name().arguments or ()]
    launch = next((each for each in declared.index.launches if each.opener.start == parser.position), None)
    opener = launch.closer.stop if launch else parser.position
    parameters = declared.signature.parameters
    if source.words[opener] == "(":
        listed = source.split(source.inside(opener))
    else:  # A wrapper takes the kernel first, and its arguments last.
        listed = source.split(source.inside(source.parent[token]))[1:][-len(parameters) :]
        listed = listed if len(listed) == len(parameters) and source.words[token - 1] == "(" else []
    is_declaration = source.words[host.function.tokens.start] == "template" and host.function.kind == "other"
    if (listed or launch) and not sum(each.initial is None for each in parameters) <= len(listed) <= len(parameters):
        return
    arguments = (
        [host.attempt(each) for each in listed] if not is_declaration and (launch or declared.is_template) else []
    )
    deduced: names.Bindings = {}
    unknowns = [each.name for each in declared.template[len(given) :]]
    for parameter, argument in zip(parameters, arguments, strict=False):
        if argument:
            names.deduce(host, parameter.type, argument.type, unknowns, deduced)
    bindings = names.bind(host, declared.template, given, deduced, Scope(namespaces=declared.namespaces))
    instance = Instance(declared, tuple(bindings.values()))
    if not all(map(_is_concrete, instance.arguments)):
        return
    grid, block = (
        map(host.dimensions, launch.configuration[:2]) if launch and len(launch.configuration) > 1 else (None, None)
    )
    yield Site(instance, token, grid, block, tuple(arguments))


def _is_concrete(argument: Entity) -> bool:
    spell(argument)
    return not isinstance(argument, Overloads) or bool(argument.candidates)


def _defaults(declared: Declared) -> names.Bindings | None:
    """float for each type that has no default."""
    machine = Executor(declared.index, Geometry((None, None, None)))
    floats: dict[str, DType] = {
        each.name: f32 for each in declared.template if "typedef" in each.type.qualifiers and not each.initial
    }
    try:
        return names.bind(machine, declared.template, (), dict(floats), Scope(namespaces=declared.namespaces))
    except Refusal:
        return None


def default_instance(declared: Declared) -> Instance:
    """For a kernel that nothing in the unit uses."""
    if (bindings := _defaults(declared)) is None:
        help = "instantiate it in this file, as in `template __global__ void kernel<256>(float*);`"
        raise Refusal("template", "no use of this template with known arguments was found", help)
    return Instance(declared, tuple(bindings.values()))


def by_instance(sites: Sequence[Site]) -> dict[str, list[Site]]:
    found: dict[str, list[Site]] = {}
    for site in sites:
        found.setdefault(str(site.instance), []).append(site)
    return found


def passed(parameters: Sequence[Parameter], site: Site) -> dict[Term | Buffer, Number | Pointer]:
    """What the launch gives for each pointer and number, where that is known."""
    found: dict[Term | Buffer, Number | Pointer] = {}
    for parameter, argument in zip(parameters, site.arguments, strict=False):
        values = argument.leaves if isinstance(argument, Record) else (argument,)
        pairs = zip(parameter.parts, values, strict=False)
        found |= {part: value for (_, part), value in pairs if isinstance(value, Number | Pointer)}
    return found


def whole_numbers(given: Mapping[Term | Buffer, Number | Pointer]) -> dict[Term, Term]:
    return {
        part: value.term
        for part, value in given.items()
        if isinstance(part, Term) and isinstance(value, Number) and part.dtype == value.term.dtype == INDEX
    }
