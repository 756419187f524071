"""How the host's code uses a kernel: its templates' arguments, its grid and block, and its arguments.

A host variable that is given a value once stands for that value, and any other for an unknown of its type.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from portkit.ir.dtypes import DType, f32
from portkit.translators.frontend import syntax
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.syntax import Name, Node, Variable
from portkit.translators.frontend.variables import ancestors, changes_of, is_address_of
from portkit.translators.lift.algebra.terms import INDEX, Buffer, Term
from portkit.translators.lift.cpp.unit import Unit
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
    to_cpp,
)
from portkit.translators.lift.refusal import Refusal

_DEEPEST, _MOST_INSTANCES = 4, 256
# The instances of a function, by how many calls above the kernel it is.
_Known = dict[tuple[Declaration, int], list[names.Bindings]]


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

    def __init__(self, unit: Unit, function: Declaration, bindings: names.Bindings, token: int) -> None:
        super().__init__(unit, Geometry((None, None, None)))
        self.function, self.place = function, token
        self.scope = Scope(None, dict(bindings))
        self._variables: dict[Variable, Entity] = {}

    def unknown_name(self, name: Name) -> Entity | None:
        variable = name.local
        if self.depth or variable is None or variable in self.function.template_scope.values():
            return None
        if variable not in self._variables:
            place, self.place = self.place, variable.token
            try:
                self._variables[variable] = self._meaning(variable, place)
            finally:
                self.place = place
        return self._variables[variable]

    def _meaning(self, variable: Variable, use: int) -> Entity:
        kind, function = names.parameter_type(self, variable), self.function
        if "typedef" in variable.type.qualifiers:
            return kind
        is_constant = not variable.type.qualifiers.isdisjoint(("const", "constexpr"))
        changes = [] if is_constant else changes_of(function, variable)
        # A declaration or an expression is held by its statement, and that by a block.
        blocks = [[*ancestors(function, each)][1:2] for each in (variable, *changes)]
        is_straight = all(block == blocks[0] for block in blocks) and all(each.token < use for each in changes)
        is_straight &= not any(map(is_address_of, changes))
        try:
            if variable.declarator and is_straight and not variable.type.lengths:
                self.execute(variable)
                for change in changes:
                    self.place = change.token
                    self.execute(change)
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

    def attempt(self, node: Node) -> Value | None:
        with suppress(Refusal):
            return expressions.rvalue(self, node)
        with suppress(Refusal):
            if isinstance(node, syntax.Cast):
                return places.read(self, self.unknown(names.resolve(self, node.type), ""))
        return None

    def dimensions(self, node: Node) -> tuple[Term, ...] | None:
        value = self.attempt(node)
        try:
            found = value and calls.convert(self, value, names.resolve(self, syntax.TypeName(0, Name(0, "dim3"))))
        except Refusal:
            return None
        return (
            tuple(leaf.term for leaf in found.leaves if isinstance(leaf, Number)) if isinstance(found, Record) else None
        )


def find_sites(unit: Unit, declared: Declaration, depth: int = 0, known: _Known | None = None) -> Iterator[Site]:
    """Each mention of a function, once for each instance of the function that holds the mention."""
    known = {} if known is None else known
    for holder in unit.mentioning(declared.name):
        is_instantiation = unit.words[holder.start] == "template"
        if holder is declared or not (is_instantiation or holder.kind == "function"):
            continue
        mentions = holder.head.names if is_instantiation else holder.body.names
        for mention in [each for token, each in sorted(mentions.items()) if unit.words[token] == declared.name]:
            if (holder, depth) not in known:
                known[holder, depth] = _instances(unit, holder, depth, known)
            for bindings in known[holder, depth]:
                with suppress(Refusal):
                    yield from _site(declared, _Host(unit, holder, bindings, mention.token), mention)


def _instances(unit: Unit, function: Declaration, depth: int, known: _Known) -> list[names.Bindings]:
    """A template that nothing instantiates still has its launches, with some names unknown."""
    parameters = [each.name for each in function.template]
    found: dict[str, names.Bindings] = {}
    for site in find_sites(unit, function, depth + 1, known) if parameters and depth < _DEEPEST else ():
        found[str(site.instance)] = dict(zip(parameters, site.instance.arguments, strict=True))
        if len(found) == _MOST_INSTANCES:
            break
    return list(found.values()) or [_defaults(unit, function) or {}]


def _site(declared: Declaration, host: _Host, mention: Node) -> Iterator[Site]:
    parameters, user = declared.signature.parameters, host.function.parents.get(mention)
    listed: Sequence[Node] = ()
    if isinstance(mention, syntax.Function):
        written = mention.pattern
    elif isinstance(mention, Name) and not mention.local and not isinstance(user, syntax.Member):
        written = mention.arguments
    else:
        return
    launch = user if isinstance(user, syntax.Launch) and user.kernel is mention else None
    if launch:
        listed = launch.arguments
    elif isinstance(user, syntax.Call) and user.callee is mention:
        listed = user.arguments
    elif isinstance(user, syntax.Call) and user.arguments[0] is mention and len(user.arguments) > len(parameters):
        listed = user.arguments[len(user.arguments) - len(parameters) :]  # A wrapper takes its arguments last.
    if (listed or launch) and not sum(each.initial is None for each in parameters) <= len(listed) <= len(parameters):
        return
    given = [names.template_argument(host, each) for each in written or ()]
    arguments = [host.attempt(each) for each in listed] if launch or declared.is_template else []
    deduced: names.Bindings = {}
    unknowns = [each.name for each in declared.template[len(given) :]]
    for parameter, argument in zip(parameters, arguments, strict=False):
        if argument:
            names.deduce(host, parameter.type, argument.type, unknowns, deduced)
    bindings = names.bind(host, declared.template, given, deduced, Scope())
    instance = Instance(host.unit, declared, tuple(bindings.values()))
    if not all(map(_is_concrete, instance.arguments)):
        return
    grid, block = (
        map(host.dimensions, launch.configuration[:2]) if launch and len(launch.configuration) > 1 else (None, None)
    )
    yield Site(instance, mention.token, grid, block, tuple(arguments))


def _is_concrete(argument: Entity) -> bool:
    to_cpp(argument)
    return not isinstance(argument, Overloads) or bool(argument.candidates)


def _defaults(unit: Unit, declared: Declaration) -> names.Bindings | None:
    """float for each type that has no default."""
    machine = Executor(unit, Geometry((None, None, None)))
    floats: dict[str, DType] = {
        each.name: f32 for each in declared.template if "typedef" in each.type.qualifiers and not each.initial
    }
    try:
        return names.bind(machine, declared.template, (), dict(floats), Scope())
    except Refusal:
        return None


def default_instance(unit: Unit, declared: Declaration) -> Instance:
    """For a kernel that nothing in the unit uses."""
    if (bindings := _defaults(unit, declared)) is None:
        help = "instantiate it in this file, as in `template __global__ void kernel<256>(float*);`"
        raise Refusal("template", "no use of this template with known arguments was found", help)
    return Instance(unit, declared, tuple(bindings.values()))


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
