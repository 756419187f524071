"""What names and type expressions mean: scopes, constants, classes and templates."""

import re
from collections.abc import Sequence
from dataclasses import replace

from portkit.ir.dtypes import DType, i32, u32
from portkit.translators.lift.algebra.terms import ZERO, Buffer, Term
from portkit.translators.lift.cpp import syntax
from portkit.translators.lift.cpp.declarations import Declared
from portkit.translators.lift.cpp.syntax import Name, Node, TypeName, Variable
from portkit.translators.lift.execution import numbers, places
from portkit.translators.lift.execution.machine import Machine, State
from portkit.translators.lift.execution.values import (
    ArrayType,
    Entity,
    Items,
    Number,
    Overloads,
    Place,
    Pointer,
    PointerType,
    Record,
    Scope,
    Special,
    Struct,
    Type,
    alignment_of,
    builtin_type,
    leaves,
    size_of,
    spell,
)
from portkit.translators.lift.execution.visibility import visible
from portkit.translators.lift.refusal import Refusal, unsupported

Bindings = dict[str, Entity]


def look_up(machine: Machine, name: Name) -> Entity:
    """A name that nothing declares may still be a built-in function."""
    word, scope = name.word, machine.scope
    arguments = tuple(template_argument(machine, each) for each in name.arguments or ())
    owner = look_up(machine, name.owner) if name.owner and _may_be_class(machine, name.owner) else None
    if isinstance(owner, Struct):
        return member(machine, owner, None, word, arguments) or _missing(word)
    if name.owner and not name.owner.word and (launch := _launch_variable(machine, word)):
        return launch
    if not name.owner:
        found = scope.find(word) or (scope.owner and member(machine, scope.owner, scope.this, word, arguments))
        if found := found or machine.unknown_name(word) or _launch_variable(machine, word):
            return replace(found, arguments=arguments) if isinstance(found, Overloads) and arguments else found
    candidates = visible(machine, name)
    if all(each.kind == "function" for each in candidates):
        return Overloads(word, tuple(candidates), arguments)
    candidates = [each for each in candidates if each.kind != "function"]
    candidates = [each for each in candidates if not each.is_builtin] or candidates
    if candidates[0].kind == "class":
        return _class(machine, word, candidates, arguments)
    meanings = [_global(machine, each, word, arguments, Scope(namespaces=each.namespaces)) for each in candidates]
    if any(meaning != meanings[0] for meaning in meanings):
        raise unsupported(f"`{word}`, which is declared more than once,")
    return meanings[0]


def _missing(word: str) -> Entity:
    raise Refusal("unknown", f"`{word}` is not declared in what was read", "pass the -I and -D options of the build")


def _may_be_class(machine: Machine, name: Name) -> bool:
    return name.word in machine.index.types or isinstance(machine.scope.find(name.word), Struct)


def _launch_variable(machine: Machine, word: str) -> Record | None:
    geometry = machine.geometry
    terms: dict[str, list[Term]] = {
        "threadIdx": geometry.threads,
        "blockIdx": geometry.blocks,
        "blockDim": geometry.block_sizes,
        "gridDim": geometry.grid_sizes,
    }
    if word not in terms:
        return None
    kind = _class(machine, "dim3", machine.index.by_name["dim3"][:1], ())
    return Record(kind, tuple(Number(term, u32) for term in terms[word]))


def member(
    machine: Machine, owner: Struct, this: Place | None, word: str, arguments: tuple[Entity, ...] = ()
) -> Entity | None:
    if word in owner.fields and this:
        return Place(places.part_of(this.address, *owner.fields[word]))
    found = [each for each in owner.declared.members if word in each.names and word not in owner.fields]
    if not found or word == owner.declared.names[0]:
        return None
    if found[0].kind in ("function", "prototype"):
        return Overloads(word, tuple(each for each in found if each.kind == "function"), arguments, owner, this)
    if found[0].kind == "class":
        raise unsupported("a class within a class")
    return _global(machine, found[0], word, arguments, owner.scope)


def _global(machine: Machine, declared: Declared, word: str, arguments: tuple[Entity, ...], outer: Scope) -> Entity:
    key = declared, word, spell(Items(arguments)) + (spell(outer.owner) if outer.owner else "")
    if key not in machine.globals:
        scope = outer.inner()
        scope.names |= bind(machine, declared.template, arguments, {}, scope)
        state, machine.state = machine.state, State()
        try:
            with machine.inside(scope):
                is_enum = declared.kind == "enum"
                machine.globals[key] = (_enumerator if is_enum else _variable)(machine, declared, word)
            machine.constants |= machine.state.cells
        finally:
            machine.state = state
    return machine.globals[key]


def _variable(machine: Machine, declared: Declared, word: str) -> Entity:
    variable = next((each for each in declared.variables if each.name == word), None)
    if variable is None:
        raise unsupported(f"the declaration of `{word}`")
    is_fixed = variable.initial is not None and declared.has("const", "constexpr")
    if declared.kind == "alias" or is_fixed or declared.has("__shared__"):
        machine.execute(variable)
        return machine.scope.names[word]
    if not declared.has("__constant__", "__device__", "__managed__"):
        raise unsupported(f"the host's variable `{word}`")
    kind = element = resolve(machine, variable.type)
    while isinstance(element, ArrayType):
        element = element.of
    buffer = Buffer(word, tuple(field for _, _, field in leaves(element)), symbol_bytes=size_of(kind))
    return Place(Pointer(buffer, ZERO, PointerType(kind)))


def _enumerator(machine: Machine, declared: Declared, word: str) -> Entity:
    index, value = machine.index, -1
    for tokens in index.enumerators(declared):
        name = index.unit.words[tokens.start]
        value = constant(machine, index.parser(tokens.start + 2).conditional()) if len(tokens) > 2 else value + 1
        machine.scope.names[name] = numbers.number(value)
        if name == word:
            return machine.scope.names[name]
    if ":" in index.unit.words[declared.start : declared.head_end]:
        return resolve(machine, index.parser(index.unit.words.index(":", declared.start) + 1).type_name())
    return i32


def _class(machine: Machine, word: str, candidates: Sequence[Declared], arguments: tuple[Entity, ...]) -> Struct:
    primaries = [each for each in candidates if each.class_head.pattern is None]
    if len(primaries) > 1:
        raise unsupported(f"`{word}`, which is declared more than once,")
    if primaries:
        arguments = tuple(bind(machine, primaries[0].template, arguments, {}, Scope()).values())
    key = candidates[0], "", spell(Items(arguments))
    if not isinstance(found := machine.globals.get(key), Struct):
        fitting = [
            (each, bindings) for each in candidates if (bindings := _specialises(machine, each, arguments)) is not None
        ]
        if not fitting:
            raise unsupported(f"`{word}` with these arguments")
        declared, bindings = min(fitting, key=lambda each: (each[0] in primaries, len(each[0].template)))
        found = Struct(word, declared, arguments, Scope(None, bindings, declared.namespaces))
        found.scope.owner = machine.globals[key] = found
        try:
            _lay_out(machine, found)
        except Refusal:
            del machine.globals[key]
            raise
    return found


def local_class(machine: Machine, node: syntax.LocalClass) -> Struct:
    declared = machine.index.describe(range(node.token, node.closing + 1), machine.scope.namespaces, None)
    found = Struct(node.name, replace(declared, names=(node.name,)), (), machine.scope.inner())
    found.scope.owner = found
    _lay_out(machine, found)
    return found


def _specialises(machine: Machine, declared: Declared, arguments: tuple[Entity, ...]) -> Bindings | None:
    pattern, parameters = declared.class_head.pattern, [each.name for each in declared.template]
    if pattern is None:
        return dict(zip(parameters, arguments, strict=True))
    bindings: Bindings = {}
    pairs = zip(pattern, arguments, strict=False)
    return bindings if all(deduce(machine, *pair, parameters, bindings, exactly=True) for pair in pairs) else None


def _lay_out(machine: Machine, struct: Struct) -> None:
    head = struct.declared.class_head
    with machine.inside(struct.scope):
        struct.alignment = constant(machine, head.alignment) if head.alignment else 1
        for declared in struct.declared.members:
            if declared.has("virtual", "__attribute__") or declared.kind == "class":
                raise unsupported(f"the layout of `{struct.name}`")
            for each in declared.variables if declared.kind == "variable" and not declared.has("static") else ():
                kind = resolve(machine, each.type)
                if each.type.is_reference or (each.initial and head.is_union):
                    raise unsupported("a field that is a reference, or a union's default,", each.token)
                struct.defaults |= {each.name: each.initial} if each.initial else {}
                offset = 0 if head.is_union else -(-struct.size // alignment_of(kind)) * alignment_of(kind)
                struct.fields[each.name] = kind, offset
                struct.size = max(struct.size, offset + size_of(kind))
                struct.alignment = max(struct.alignment, alignment_of(kind))
    struct.size = -(-max(struct.size, 1) // struct.alignment) * struct.alignment


def resolve(machine: Machine, name: TypeName) -> Type:
    """An array of no given length has length 0."""
    kind = builtin_type(name.base) if isinstance(name.base, str) else machine.evaluate(name.base)
    if isinstance(kind, Overloads) and not kind.candidates and re.search("(?i)tex|surf", kind.name):
        raise Refusal("unsupported", f"`{kind.name}` has no counterpart in a spec", "specs read tensors", name.token)
    if not isinstance(kind, Type):
        word = name.base.word if isinstance(name.base, Name) else "this"
        raise Refusal(
            "unknown", f"the type `{word}` is not one that can be lifted, or is not declared", token=name.token
        )
    for _ in range(name.pointers):
        kind = PointerType(kind, "volatile" in name.qualifiers)
    for length in reversed(name.lengths):
        kind = ArrayType(kind, constant(machine, length) if length else 0)
    return PointerType(kind, "volatile" in name.qualifiers) if name.is_row_pointer else kind


def constant(machine: Machine, node: Node) -> int:
    value = places.read(machine, machine.evaluate(node))
    if not isinstance(value, Number) or not value.term.is_const:
        raise unsupported("a size that is not a constant", node.token)
    return int(value.term.data)


def template_argument(machine: Machine, node: Node) -> Entity:
    if isinstance(node, TypeName) and isinstance(node.base, Name) and not node.pointers:
        node = node.base
    found = machine.evaluate(node)
    return places.read(machine, found) if isinstance(found, Place) else found


def bind(
    machine: Machine, parameters: Sequence[Variable], given: Sequence[Entity], deduced: Bindings, outer: Scope
) -> Bindings:
    """A template's parameters: from the given arguments, else as deduced, else their defaults."""
    scope = outer.inner()
    with machine.inside(scope):
        for at, parameter in enumerate(parameters):
            value = Items(tuple(given[at:])) if parameter.is_pack else given[at] if at < len(given) else None
            value = value or deduced.get(parameter.name)
            if value is None and parameter.initial is None:
                raise Refusal("template", f"the template parameter `{parameter.name}` has no known value")
            value = value or template_argument(machine, parameter.initial or parameter)
            if isinstance(value, Number) and isinstance(kind := resolve(machine, parameter.type), DType):
                value = numbers.convert(value, kind)
            scope.names[parameter.name or f"#{at}"] = value
    return scope.names


def deduce(
    machine: Machine, pattern: Node, actual: Entity, unknowns: Sequence[str], found: Bindings, exactly: bool = False
) -> bool:
    """Matches a type or a constant against a pattern. Unless `exactly`, what holds no unknown is not compared."""
    whole = pattern, actual
    if isinstance(pattern, TypeName):
        for _ in range(len(pattern.lengths) + pattern.pointers):
            if not isinstance(actual, PointerType | ArrayType):
                return not exactly
            actual = actual.to if isinstance(actual, PointerType) else actual.of
        pattern = pattern if isinstance(pattern.base, str) else pattern.base
    if isinstance(pattern, Name) and pattern.word in unknowns and not pattern.owner:
        return spell(found.setdefault(pattern.word, actual)) == spell(actual)
    if isinstance(pattern, Name) and pattern.arguments and isinstance(actual, Struct) and actual.name == pattern.word:
        pairs = zip(pattern.arguments, actual.arguments, strict=False)
        return all(deduce(machine, *pair, unknowns, found, exactly) for pair in pairs)
    return not exactly or spell(template_argument(machine, whole[0])) == spell(whole[1])


def parameter_type(machine: Machine, parameter: syntax.Variable) -> Type:
    kind = resolve(machine, parameter.type)
    decays = isinstance(kind, ArrayType) and not parameter.type.is_reference
    return (
        PointerType(kind.of, "volatile" in parameter.type.qualifiers)
        if decays and isinstance(kind, ArrayType)
        else kind
    )


def is_open(kind: Type) -> bool:
    """`auto`, or a pointer to it."""
    return is_open(kind.to) if isinstance(kind, PointerType) else kind is Special.AUTO
