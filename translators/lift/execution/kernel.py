"""Runs a kernel for one symbolic thread."""

import re
from dataclasses import dataclass

from portkit.ir.dtypes import DType
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.syntax import Name, Node
from portkit.translators.lift.algebra.effects import Effect
from portkit.translators.lift.algebra.terms import INDEX, ZERO, Buffer, Term, symbol
from portkit.translators.lift.cpp.unit import Unit, is_builtin
from portkit.translators.lift.execution import expressions, names, places, statements
from portkit.translators.lift.execution.machine import Machine
from portkit.translators.lift.execution.shared import Unanimity
from portkit.translators.lift.execution.threads import Geometry
from portkit.translators.lift.execution.values import (
    Entity,
    Number,
    Place,
    Pointer,
    PointerType,
    Scope,
    element_of,
    leaves,
    size_of,
    to_cpp,
)

LOCK_STEP = "The threads of a warp run in lock step over volatile shared memory."


class Executor(Machine):
    def evaluate(self, node: Node) -> Entity:
        with self.at(node):
            return expressions.evaluate(self, node)

    def execute(self, node: Node) -> None:
        with self.at(node):
            statements.execute(self, node)


@dataclass(frozen=True)
class Instance:
    """A kernel, with the arguments of its template if it has one."""

    unit: Unit
    declared: Declaration
    arguments: tuple[Entity, ...] = ()

    def __str__(self) -> str:
        return self.declared.name + (f"<{', '.join(map(to_cpp, self.arguments))}>" if self.arguments else "")

    def qualified(self) -> str:
        """As C++ outside every namespace has to say it."""
        spelled = []
        for parameter, argument in zip(self.declared.template, self.arguments, strict=False):
            kind = parameter.type.base
            cast = f"({kind.word})" if isinstance(argument, Number) and isinstance(kind, Name) else ""
            spelled.append(cast + to_cpp(argument))

        def with_namespaces(word: re.Match[str]) -> str:
            found = [each for each in self.unit.named(word[0])[-1:] if not is_builtin(each)]
            return "".join(f"{name}::" for each in found for name in each.namespaces if name) + word[0]

        arguments = re.sub(r"\w+", with_namespaces, ", ".join(filter(None, spelled)))
        name = "::".join(filter(None, (*self.declared.namespaces, self.declared.name)))
        return f"{name}<{arguments}>" if self.arguments else name


@dataclass(frozen=True)
class Parameter:
    size: int
    # The pointers and numbers in it, by offset. A number's C type is its term's data.
    parts: tuple[tuple[int, Buffer | Term], ...]


@dataclass(frozen=True)
class Trace:
    geometry: Geometry
    parameters: tuple[Parameter, ...]
    # The __constant__ and __device__ variables that it names.
    symbols: tuple[Buffer, ...]
    effects: tuple[Effect, ...]
    requirements: tuple[Term, ...]
    assumptions: tuple[str, ...]
    unanimities: tuple[Unanimity, ...]
    # Terms keep their names only while they live.
    named: tuple[Term, ...]


def enter(machine: Machine, instance: Instance) -> tuple[Parameter, ...]:
    """Gives the machine the kernel's scope, with a symbol for each parameter."""
    declared, found = instance.declared, []
    machine.unit.check_readable(declared)
    scope = machine.scope = Scope()
    scope.names |= zip((each.name for each in declared.template), instance.arguments, strict=True)
    for at, parameter in enumerate(declared.signature.parameters):
        with machine.at(parameter):
            kind, parts = names.parameter_type(machine, parameter), []
            place = scope.names[parameter.name] = places.allocate(machine, parameter.name, kind)
            for leaf, offset, name in leaves(kind, 0, parameter.name or f"unused{at}"):
                value = unknown_value(leaf, name)
                places.store(machine, places.part_of(place.address, leaf, offset), value)
                part = value.term if isinstance(value, Number) else value.space
                assert isinstance(part, Buffer | Term)
                parts.append((offset, part))
        found.append(Parameter(size_of(kind), tuple(parts)))
    return tuple(found)


def unknown_value(kind: DType | PointerType, name: str) -> Number | Pointer:
    if isinstance(kind, PointerType):
        fields = tuple(field for _, _, field in leaves(kind.to))
        return Pointer(Buffer(name, fields, declared=element_of(kind.to)), ZERO, kind)
    term = symbol("param", INDEX if kind.is_integer else kind, name)
    term.data = kind
    if kind.is_integer:
        term.span = kind.limits if kind.bytes < 4 else (0 if kind.kind == "uint" else -float("inf"), float("inf"))
    return Number(term, kind)


def trace(instance: Instance, geometry: Geometry, most_steps: int = Executor.most_steps) -> Trace:
    machine = Executor(instance.unit, geometry)
    machine.most_steps = most_steps
    return traced(machine, instance)


def traced(machine: Machine, instance: Instance) -> Trace:
    parameters = enter(machine, instance)
    machine.execute(instance.declared.function.body)
    spaces = (each.address.space for each in machine.globals.values() if isinstance(each, Place))
    return Trace(
        machine.geometry,
        parameters,
        tuple(space for space in spaces if isinstance(space, Buffer)),
        tuple(machine.memory.effects),
        tuple(machine.memory.requirements),
        (*machine.assumptions, *([LOCK_STEP] if machine.shared.relies_on_lock_step else [])),
        machine.shared.unanimities,
        tuple(machine.namers),
    )
