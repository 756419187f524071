"""What names and type expressions mean: scopes, constants, classes and templates."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from portkit.ir.dtypes import DType, i32, u32
from portkit.translators.frontend import syntax
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.desugaring import name_of
from portkit.translators.frontend.parsing import parse_expression
from portkit.translators.frontend.syntax import Name, Node, TypeName, Variable
from portkit.translators.frontend.words import ALIGNMENTS
from portkit.translators.lift.algebra.terms import ZERO, Buffer, Term
from portkit.translators.lift.cpp.unit import is_builtin
from portkit.translators.lift.execution import builtins, numbers, places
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
    to_cpp,
)
from portkit.translators.lift.refusal import MISSING_FLAGS, Refusal, unsupported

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
        if found := found or machine.unknown_name(name) or _launch_variable(machine, word):
            return replace(found, arguments=arguments) if isinstance(found, Overloads) and arguments else found
    if word in ("__half", "__nv_bfloat16"):
        return builtin_type(word)
    candidates = machine.unit.visible(name, builtins.covers(word))
    if all(each.kind == "function" for each in candidates):
        return Overloads(word, tuple(candidates), arguments)
    candidates = [each for each in candidates if each.kind != "function"]
    candidates = [each for each in candidates if not is_builtin(each)] or candidates
    if candidates[0].kind == "class" and _names_class(candidates[0], word):
        return _class(machine, word, candidates, arguments)
    meanings = [_global(machine, each, word, arguments, Scope()) for each in candidates]
    if any(meaning != meanings[0] for meaning in meanings):
        raise unsupported(f"`{word}`, which is declared more than once,")
    return meanings[0]


def _missing(word: str) -> Entity:
    raise Refusal("unknown", f"`{word}` is not declared in what was read", MISSING_FLAGS)


def _may_be_class(machine: Machine, name: Name) -> bool:
    return machine.unit.is_type(name.word) or isinstance(machine.scope.find(name.word), Struct)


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
    kind = _class(machine, "dim3", machine.unit.named("dim3")[:1], ())
    return Record(kind, tuple(Number(term, u32) for term in terms[word]))


def member(
    machine: Machine, owner: Struct, this: Place | None, word: str, arguments: tuple[Entity, ...] = ()
) -> Entity | None:
    if word in owner.fields and this:
        return Place(places.part_of(this.address, *owner.fields[word]))
    found = [each for each in owner.declared.members if word in each.names and word not in owner.fields]
    if not found or word == owner.declared.name:
        return None
    if found[0].kind in ("function", "prototype"):
        return Overloads(word, tuple(each for each in found if each.kind == "function"), arguments, owner, this)
    machine.unit.check_readable(found[0])
    if found[0].kind == "class":
        raise unsupported("a class within a class")
    return _global(machine, found[0], word, arguments, owner.scope)


def _global(machine: Machine, declared: Declaration, word: str, arguments: tuple[Entity, ...], outer: Scope) -> Entity:
    key = declared, word, to_cpp(Items(arguments)) + (to_cpp(outer.owner) if outer.owner else "")
    if key not in machine.globals:
        scope = outer.inner()
        scope.names |= bind(machine, declared.template, arguments, {}, scope)
        state, machine.state = machine.state, State()
        try:
            with machine.inside(scope):
                machine.globals[key] = _defined(machine, declared, word)
            machine.constants |= machine.state.cells
        finally:
            machine.state = state
    return machine.globals[key]


def _defined(machine: Machine, declared: Declaration, word: str) -> Entity:
    for node in declared.nodes:
        if isinstance(node, syntax.Enumeration):
            declare_enumeration(machine, node, word)
    return machine.scope.names.get(word) or _variable(machine, declared, word)


def _variable(machine: Machine, declared: Declaration, word: str) -> Entity:
    variable = next((each for each in declared.variables if each.name == word), None)
    if variable is None:
        raise unsupported(f"the declaration of `{word}`")
    is_fixed = variable.initial is not None and declared.has("const", "constexpr")
    if "typedef" in variable.type.qualifiers or is_fixed or declared.has("__shared__"):
        machine.execute(variable)
        return machine.scope.names[word]
    if not declared.has("__constant__", "__device__", "__managed__"):
        raise unsupported(f"the host's variable `{word}`")
    kind = element = resolve(machine, variable.type)
    while isinstance(element, ArrayType):
        element = element.of
    buffer = Buffer(word, tuple(field for _, _, field in leaves(element)), symbol_bytes=size_of(kind))
    return Place(Pointer(buffer, ZERO, PointerType(kind)))


def declare_enumeration(machine: Machine, node: syntax.Enumeration, last: str = "") -> None:
    """Its type, and its enumerators up to `last`."""
    value = -1
    machine.scope.names[name_of(node).word] = resolve(machine, node.base) if node.base else i32
    for each in node.enumerators if last != node.name or not last else ():
        value = constant(machine, each.initial) if each.initial else value + 1
        machine.scope.names[each.name] = numbers.number(value)
        if each.name == last:
            break


def _names_class(declared: Declaration, word: str) -> bool:
    """As its own name or a plain alias, and not as a variable or a pointer that is declared with it."""
    kinds = (each.type for each in declared.variables if each.name == word)
    if all("typedef" in kind.qualifiers and not (kind.pointers or kind.lengths) for kind in kinds):
        return True
    raise unsupported(f"the declaration of `{word}`")


def _head(declared: Declaration) -> syntax.Class:
    if declared.class_head is None:
        raise unsupported(f"`{declared.name}`, which is declared more than once,")
    return declared.class_head


def _class(machine: Machine, word: str, candidates: Sequence[Declaration], arguments: tuple[Entity, ...]) -> Struct:
    primaries = [each for each in candidates if _head(each).pattern is None]
    if len(primaries) > 1:
        raise unsupported(f"`{word}`, which is declared more than once,")
    if primaries:
        arguments = tuple(bind(machine, primaries[0].template, arguments, {}, Scope()).values())
    key = candidates[0], "", to_cpp(Items(arguments))
    if not isinstance(found := machine.globals.get(key), Struct):
        fitting = [
            (each, bindings) for each in candidates if (bindings := _specialises(machine, each, arguments)) is not None
        ]
        if not fitting:
            raise unsupported(f"`{word}` with these arguments")
        declared, bindings = min(fitting, key=lambda each: (each[0] in primaries, len(each[0].template)))
        found = Struct(word, declared, arguments, Scope(None, bindings))
        found.scope.owner = machine.globals[key] = found
        try:
            _lay_out(machine, found)
        except Refusal:
            del machine.globals[key]
            raise
    return found


def local_class(machine: Machine, node: syntax.Class) -> Struct:
    declared = machine.unit.program.holding(node.token).local_classes.get(node.token)
    if declared is None:
        raise unsupported("this class")
    found = Struct(name_of(node).word, declared, (), machine.scope.inner())
    found.scope.owner = found
    _lay_out(machine, found)
    return found


def _specialises(machine: Machine, declared: Declaration, arguments: tuple[Entity, ...]) -> Bindings | None:
    pattern, parameters = _head(declared).pattern, [each.name for each in declared.template]
    if pattern is None:
        return dict(zip(parameters, arguments, strict=True))
    bindings: Bindings = {}
    pairs = zip(pattern, arguments, strict=False)
    return bindings if all(deduce(machine, *pair, parameters, bindings, exactly=True) for pair in pairs) else None


def _lay_out(machine: Machine, struct: Struct) -> None:
    whole, head = struct.declared, _head(struct.declared)
    if head.bases:
        raise unsupported("a class with a base class", head.token)
    if not _has_plain_layout(whole):
        raise unsupported(f"the layout of `{struct.name}`")
    with machine.inside(struct.scope):
        alignments = attribute_values(machine, whole, ALIGNMENTS)
        struct.alignment = max(alignments, default=1)
        for declared in whole.members:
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


def _has_plain_layout(whole: Declaration) -> bool:
    """A destructor that does something counts against it too."""
    text = whole.text
    return not any(text.words[i] == "__attribute__" for i in text.level(whole.start, whole.tokens.stop)) and not any(
        each.has("virtual", "__attribute__")
        or (each.has("~") and not each.has("operator") and each.brace and text.inside(each.brace))
        or (
            each.shape != "function"
            and (each.kind == "class" or each.head.stuck or each.has(":", *ALIGNMENTS) > each.has("enum"))
        )
        for each in whole.members
    )


def attribute_values(machine: Machine, declared: Declaration, attributes: Collection[str]) -> list[int]:
    """The first argument of each of these in a declaration's head."""
    text = declared.text
    marks = [i for i in text.level(declared.start, declared.brace) if text.words[i] in attributes]
    arguments = (each for mark in marks for each in (text.arguments(mark) or ())[:1])
    return [constant(machine, parse_expression(text, each, declared, declared.template_scope)) for each in arguments]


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
        return to_cpp(found.setdefault(pattern.word, actual)) == to_cpp(actual)
    if isinstance(pattern, Name) and pattern.arguments and isinstance(actual, Struct) and actual.name == pattern.word:
        pairs = zip(pattern.arguments, actual.arguments, strict=False)
        return all(deduce(machine, *pair, unknowns, found, exactly) for pair in pairs)
    return not exactly or to_cpp(template_argument(machine, whole[0])) == to_cpp(whole[1])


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
