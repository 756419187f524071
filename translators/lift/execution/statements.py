"""Executes statements. Both branches of an `if` are run, and their variables are then selected between."""

from dataclasses import replace

from portkit.translators.frontend import syntax
from portkit.translators.frontend.desugaring import name_of
from portkit.translators.frontend.syntax import Node
from portkit.translators.lift.algebra.logic import all_of, negate
from portkit.translators.lift.algebra.terms import FALSE, ZERO
from portkit.translators.lift.execution import calls, expressions, loops, names, places
from portkit.translators.lift.execution.machine import Machine
from portkit.translators.lift.execution.values import (
    Entity,
    Items,
    Place,
    Pointer,
    PointerType,
    Shared,
    element_of,
    size_of,
)
from portkit.translators.lift.refusal import NeedsBlock, unsupported


def execute(machine: Machine, node: Node) -> None:
    match node:
        case syntax.Block():
            with machine.inside(machine.scope.inner() if node.has_scope else machine.scope):
                for statement in node.statements:
                    if machine.state.path is not FALSE:
                        machine.execute(statement)
        case syntax.Variable():
            machine.scope.names[node.name] = _declare(machine, node)
        case syntax.Class(body=range()):
            machine.scope.names[name_of(node).word] = names.local_class(machine, node)
        case syntax.Enumeration():
            names.declare_enumeration(machine, node)
        case syntax.Using() | syntax.Label():
            pass
        case syntax.If():
            test = expressions.truth(machine, node.test)
            machine.branch(test, lambda: _run(machine, node.if_true), lambda: _run(machine, node.if_false))
        case syntax.Loop(start=Node() as start):
            machine.execute(syntax.Block(node.token, (start, replace(node, start=None))))
        case syntax.Loop():
            loops.run_loop(machine, node)
        case syntax.Switch():
            _switch(machine, node)
        case syntax.Jump():
            _jump(machine, node)
        case _:
            machine.evaluate(node)


def _run(machine: Machine, node: Node | None) -> Items:
    if node:
        with machine.inside(machine.scope.inner()):
            machine.execute(node)
    return Items()


def _declare(machine: Machine, node: syntax.Variable) -> Entity:
    kind, qualifiers = names.resolve(machine, node.type), node.type.qualifiers
    if "typedef" in qualifiers:
        return kind
    if "__shared__" in qualifiers:
        if not machine.geometry.is_known:
            raise NeedsBlock(tuple(names.constant(machine, each) for each in node.type.lengths[::-1] if each))
        space = Shared(node.name, 0) if "extern" in qualifiers else Shared(node.name, size_of(kind), element_of(kind))
        if "extern" in qualifiers:
            space = machine.dynamic_shared = machine.dynamic_shared or space
        else:
            # A declaration that is run again names the same memory, unless it is in another instance of a template.
            space = machine.static_shared.setdefault((node.token, kind), space)
        return Place(Pointer(space, ZERO, PointerType(kind, "volatile" in qualifiers)))
    if "static" in qualifiers and qualifiers.isdisjoint(("const", "constexpr")):
        raise unsupported("a static variable")
    name = node.name.partition(" ")[0] if node.token >= machine.unit.start else ""
    if node.initial is None:
        return places.allocate(machine, name, kind, calls.default_value(machine, kind))
    initial = expressions.value_of(machine, node.initial)
    if isinstance(initial, Items) and names.is_open(kind) and initial.items:
        return calls.initialised(machine, name, kind, initial.items[0])
    return calls.initialised(machine, name, kind, initial, node.type.is_reference)


def _jump(machine: Machine, node: syntax.Jump) -> None:
    if node.keyword == "goto":
        raise unsupported("`goto`")
    if node.keyword == "return":
        value = calls.returned(machine, expressions.value_of(machine, node.value)) if node.value else Items()
        machine.exits.returns.append((machine.state, value))
    else:
        (machine.exits.breaks if node.keyword == "break" else machine.exits.continues).append(machine.state)
    machine.state = machine.state.under(FALSE)


def _switch(machine: Machine, node: syntax.Switch) -> None:
    with machine.inside(machine.scope.inner()):
        machine.scope.names["switch"] = expressions.rvalue(machine, node.value)
        subject = syntax.Name(node.token, "switch")
        tests = {
            label: expressions.truth(machine, syntax.Binary(label.token, "==", subject, label.value))
            for label in node.body.statements
            if isinstance(label, syntax.Case) and label.value
        }
        entry, otherwise = machine.state, all_of(*map(negate, tests.values()))
        outer, machine.exits.breaks = machine.exits.breaks, []
        machine.state, unmatched = entry.under(FALSE), [entry.under(otherwise)]
        for statement in node.body.statements:
            if isinstance(statement, syntax.Case):
                machine.join([machine.state, entry.under(tests[statement]) if statement.value else unmatched.pop()])
            elif machine.state.path is not FALSE:
                machine.execute(statement)
        machine.join([*machine.exits.breaks, machine.state, *unmatched])
        machine.exits.breaks = outer
