"""Follows, through one function, how each value depends on the thread and on the function's parameters."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from portkit.translators.frontend import syntax
from portkit.translators.frontend.calls import CallGraph, arguments_of
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.dependence import (
    INDEX,
    LANE,
    UNKNOWN,
    WARP,
    divided,
    either,
    is_indexed,
    mixed,
    of_builtin,
    of_parameter,
    scrambled,
    substituted,
    unsure,
    varies,
)
from portkit.translators.frontend.syntax import Binary, Call, Member, Name, Node, TypeName, Unary, Variable
from portkit.translators.frontend.values import WARP as LANES
from portkit.translators.frontend.values import constant
from portkit.translators.frontend.variables import is_address_of, root_of

# A variable with one of its fields, or "" for all of it, or "*" for what it points to.
_Key = tuple[Variable, str]
# None where no thread gets.
_State = dict[_Key, int] | None
_MOST_PASSES, _MOST_INLINED = 12, 1000
_BY_LANE_IN_PTX = re.compile(r"%(?:lane|tid)|\b(?:atom|shfl|ldmatrix|mma|elect|match)\.")


@dataclass
class Summary:
    """What a call of the function gives, in terms of its arguments. The object of a method comes first."""

    result: int = 0
    # What it writes through each pointer or reference, by the argument's place and the field.
    effects: dict[tuple[int, str], int] = field(default_factory=dict)


@dataclass
class _Exits:
    """The threads that have left for the end of a loop, a switch or a function, and what decided that."""

    depth: int
    states: list[_State] = field(default_factory=list)
    reason: int = 0


class Flow:
    """With `kept`, only that slice is followed."""

    def __init__(
        self,
        graph: CallGraph,
        function: Declaration,
        summary_of: Callable[[Declaration], Summary],
        kept: Mapping[Node, bool] | None = None,
    ) -> None:
        self._graph, self._function, self._summary_of, self._kept = graph, function, summary_of, kept
        # Of each expression that it evaluates.
        self.values: dict[Node, int] = {}
        self.summary = Summary()
        self._this = Variable(function.start, "this", TypeName(function.start, "auto", is_reference=True))
        self._places = {each: at for at, each in enumerate((self._this, *function.signature.parameters))}
        self._classes = graph.scopes.class_of(function)
        # The variables that a pointer or a reference may lead to, and the fields that have been set.
        self._aliases: dict[Variable, set[Variable]] = {}
        self._fields: dict[Variable, set[str]] = {}
        # What arrives at a loop's top or a label from further down, as the last pass found it.
        self._carried: dict[Node | str, _State] = {}
        self._goto_reason = 0
        for _ in range(_MOST_PASSES):
            if not self._pass():
                return
        self.values = {node: value | UNKNOWN for node, value in self.values.items()}
        self.summary.result |= UNKNOWN

    def _pass(self) -> bool:
        """Whether another is needed."""
        function, is_called = self._function, self._function.is_on_device and not self._function.is_kernel
        self._state: _State = {(each, ""): of_parameter(at) * is_called for each, at in self._places.items()}
        self._guards: list[int] = []
        self._assigned: list[_Key] = []
        self._exits = {keyword: _Exits(0) for keyword in ("return", "break", "continue")}
        self._has_grown = self._has_exchanged = False
        self._inlined = 0
        for each in function.function.initializers:
            self._store(each.callee, mixed(map(self._value, each.arguments)))
        self._value(function.function.body)
        self.summary.result |= self._exits["return"].reason
        return self._has_grown

    def _value(self, node: Node | None) -> int:
        if node is None or (self._kept is not None and node not in self._kept):
            return 0
        is_followed = self._kept is None or self._kept[node]
        value = _HANDLERS.get(type(node), Flow._parts)(self, node) if is_followed else self._parts(node)
        self.values[node] = self.values.get(node, 0) | value
        return value

    def _nothing(self, _: Node) -> int:
        return 0

    def _parts(self, node: Node) -> int:
        return scrambled(either(map(self._value, syntax.children(node))))

    def _unreadable(self, node: syntax.Unreadable) -> int:
        return self._guarded(UNKNOWN, node.parts) | UNKNOWN * (self._function.text.words[node.tokens.stop - 1] != "...")

    def _block(self, node: syntax.Block) -> int:
        for statement in node.statements:
            self._value(statement)
        return 0

    def _guarded(self, reason: int, nodes: Iterable[Node | None]) -> int:
        """For parts of an expression that only some threads may evaluate."""
        mark, before = len(self._assigned), dict(self._state or {})
        self._guards.append(reason)
        value = either(map(self._value, nodes))
        self._guards.pop()
        if len(self._assigned) > mark or self._state is None:
            self._state = _joined([self._state, before])
            self._taint(mark, reason)
        return scrambled(value)

    def _taint(self, mark: int, reason: int) -> None:
        """Threads that went different ways meet here, and so differ in what was assigned on the way."""
        self._assigned[mark:] = keys = set(self._assigned[mark:])
        if reason and self._state is not None:
            self._state |= {key: scrambled(self._state.get(key, 0) | reason) for key in keys}

    def _if(self, node: syntax.If) -> int:
        test = self._value(node.test) * (not node.is_constexpr)
        mark, before, ends = len(self._assigned), self._state, []
        self._guards.append(test)
        for branch in (node.if_true, node.if_false):
            self._state = before and dict(before) if branch is node.if_true else before
            self._value(branch)
            ends.append(self._state)
        self._guards.pop()
        self._state = _joined(ends)
        self._taint(mark, test * (None not in ends))
        return 0

    def _loop(self, node: syntax.Loop) -> int:
        self._value(node.start)
        self._state = top = _joined([self._state, self._carried.get(node)])
        top, mark, outer = top and dict(top), len(self._assigned), dict(self._exits)
        test = self._value(node.test) if node.tests_first else 0
        ends = [self._state and dict(self._state)] if node.test and node.tests_first else []
        self._guards.append(test)
        breaks, continues = self._exits["break"], self._exits["continue"] = (
            _Exits(len(self._guards)),
            _Exits(len(self._guards)),
        )
        self._value(node.body)
        self._state = _joined([self._state, *continues.states])
        self._taint(mark, continues.reason)
        self._value(node.step)
        if not node.tests_first:
            test = self._value(node.test)
            ends.append(self._state)
        self._guards.pop()
        if not (isinstance(node.test, syntax.Literal) and node.test.text in ("0", "false")):
            self._carry(node, top)
        self._state, self._exits = _joined([*ends, *breaks.states]), outer
        self._taint(mark, test | breaks.reason | continues.reason * bool(breaks.states))
        return 0

    def _carry(self, target: Node | str, known: _State) -> None:
        """Only the variables that were there before matter, since the others are declared again."""
        if self._state is not None:
            kept = {key: value for key, value in self._state.items() if known is None or (key[0], "") in known}
            self._has_grown |= any(value & ~_read(known or {}, key) for key, value in kept.items())
            self._carried[target] = _joined([self._carried.get(target), kept])

    def _switch(self, node: syntax.Switch) -> int:
        test = self._value(node.value)
        mark, entry, outer = len(self._assigned), self._state, dict(self._exits)
        self._guards.append(test)
        breaks = self._exits["break"] = _Exits(len(self._guards))
        self._state = None
        for statement in node.body.statements:
            if isinstance(statement, syntax.Case):
                self._state = _joined([self._state, entry])
            self._value(statement)
        self._guards.pop()
        self._state, self._exits = _joined([self._state, entry, *breaks.states]), outer
        self._taint(mark, test | breaks.reason)
        return 0

    def _jump(self, node: syntax.Jump) -> int:
        value = self._value(node.value)
        if node.keyword == "goto":
            self._goto_reason |= either(self._guards)
            self._carry(node.label, self._carried.get(node.label))
        else:
            exits = self._exits[node.keyword]
            exits.states.append(self._state)
            exits.reason |= value | scrambled(either(self._guards[exits.depth :]))
        self._state = None
        return 0

    def _label(self, node: syntax.Label) -> int:
        self._state = _joined([self._state, self._carried.get(node.name)])
        self._taint(0, unsure(self._goto_reason))
        return 0

    def _declare(self, node: Variable) -> int:
        kind = node.type
        if "typedef" in kind.qualifiers or isinstance(node.initial, syntax.Lambda):
            return 0
        if (kind.pointers or kind.is_reference or kind.base == "auto") and node.initial:
            self._point(node, node.initial)
        if targets := self._graph.targets(node, self._function):
            self._set(node, 0)
            self._apply(targets, Name(node.token, node.name, local=node), arguments_of(node))
        else:
            self._set(node, self._result(node.initial))
        return 0

    def _result(self, node: Node | None) -> int:
        """A butterfly of shuffles leaves all lanes with one value, which no step of it shows."""
        self._has_exchanged = False
        value = self._value(node)
        return unsure(value) if self._has_exchanged else value

    def _point(self, pointer: Variable, value: Node) -> None:
        root = root_of(value)
        if root is None or (variable := self._variable(root)) is None:
            return
        is_address = pointer.type.is_reference or variable.type.lengths or any(map(is_address_of, syntax.walk(value)))
        if is_address or pointer.type.pointers or variable.type.pointers or variable in self._aliases:
            self._aliases.setdefault(pointer, set()).update(self._aliases.get(variable, [variable]))

    def _variable(self, name: Name) -> Variable | None:
        """`this` for a field of the object."""
        if name.local or name.owner or not self._classes:
            return name.local
        found = self._graph.scopes.members(self._classes, name.word, self._function)
        is_field = any(each.kind == "variable" and not each.has("static") for each in found)
        return self._this if is_field or name.word == "this" else None

    def _set(self, variable: Variable, value: int) -> None:
        if self._state is not None:
            self._state[variable, ""] = value
            for name in self._fields.get(variable, ()):
                self._state.pop((variable, name), None)

    def _name(self, node: Name, name: str = "") -> int:
        """`name` is the field that is read of it."""
        variable, state = self._variable(node), self._state or {}
        if variable is None:
            return (
                LANE
                if node.word == "threadIdx"
                else UNKNOWN * (self._function.body.stuck > 0 and not self._is_declared(node))
            )
        if isinstance(variable.initial, syntax.Lambda):
            return self._lambda(variable.initial)
        if "__shared__" in variable.type.qualifiers:
            return 0
        name = node.word if variable is self._this and node.word != "this" else name
        value = _read(state, (variable, name))
        if not name and (
            fields := [each for each in self._fields.get(variable, ()) if each != "*" and (variable, each) in state]
        ):
            value = mixed(
                [*[value] * (variable in self._places or bool(value)), *(state[variable, each] for each in fields)]
            )
        return value | (self._pointee(variable) if variable.type.is_reference else 0)

    def _is_declared(self, name: Name) -> bool:
        return name.word in ("blockIdx", "blockDim", "gridDim", "warpSize") or bool(
            self._graph.scopes.named(name.word, self._function)
        )

    def _pointee(self, variable: Variable | None) -> int:
        """What this thread alone has stored where the variable leads."""
        state, found = self._state or {}, 0
        for each in self._aliases.get(variable, [variable]) if variable else ():
            is_own = each is not variable and self._is_private(each)
            found |= state.get((each, "*"), 0) | (scrambled(state.get((each, ""), 0)) if is_own else 0)
        return found

    def _is_private(self, variable: Variable) -> bool:
        """Whether the name stands for memory that each thread has to itself."""
        kind = variable.type
        leads_elsewhere = (
            kind.is_reference or (variable in self._places and kind.lengths) or (kind.pointers and not kind.lengths)
        )
        return not (leads_elsewhere or "__shared__" in kind.qualifiers)

    def _load(self, node: Node, address: int) -> int:
        """Threads that read one address get one value, whichever of them stored it."""
        root = root_of(node)
        return scrambled(address | self._pointee(self._variable(root) if root else None))

    def _member(self, node: Member) -> int:
        owner, word = node.owner, node.name.word
        if isinstance(owner, Unary) and isinstance(owner.operand, Name) and owner.operand.word == "this":
            owner = owner.operand
        if not isinstance(owner, Name):
            return scrambled(self._value(owner))
        if owner.word == "threadIdx" and not owner.local:
            return INDEX if word == "x" else WARP
        return self._name(owner, word)

    def _unary(self, node: Unary) -> int:
        if node.operator in ("sizeof", "alignof", "decltype", "length"):
            return 0
        value = self._value(node.operand)
        if node.operator in ("++", "--"):
            self._store(node.operand, value)
            return value
        return self._load(node, value) if node.operator in ("*", "&") else scrambled(value)

    def _binary(self, node: Binary) -> int:
        operator = node.operator
        if operator in syntax.ASSIGNMENTS:
            value = self._result(node.right)
            was = self._value(node.left)
            if operator != "=":
                value = unsure(value | was) if self._has_exchanged else self._combined(node, operator[:-1], was, value)
            elif isinstance(node.left, Name) and node.left.local and node.left.local.type.pointers:
                self._point(node.left.local, node.right)
            self._store(node.left, value, address=was if not isinstance(node.left, Name) else 0)
            return value
        left = self._value(node.left)
        if operator in ("&&", "||"):
            return scrambled(left) | self._guarded(left, [node.right])
        right = self._value(node.right)
        return self._load(node, left | right) if operator == "[]" else self._combined(node, operator, left, right)

    def _combined(self, node: Binary, operator: str, left: int, right: int) -> int:
        if operator in ("+", "-", ","):
            return right if operator == "," else left | right
        if operator in ("/", ">>", "<", ">=", "<=", ">") and is_indexed(left) and not varies(right):
            bound = constant(self._graph.scopes, node.right, self._function)
            if bound is None:
                cuts = operator == "/"
            else:
                cuts = (
                    bound >= LANES.bit_length() - 1
                    if operator == ">>"
                    else (bound + (operator in ("<=", ">"))) % LANES == 0
                )
            return divided(left) | scrambled(right) if cuts else scrambled(left | right)
        return scrambled(left | right)

    def _conditional(self, node: syntax.Conditional) -> int:
        test = self._value(node.test)
        return scrambled(test) | self._guarded(test, [node.if_true, node.if_false])

    def _store(self, target: Node, value: int, address: int = 0, name: str = "", is_through: bool = False) -> None:
        """`address` is what picks the element. With `is_through`, the target is a pointer, or may be left as it is."""
        while isinstance(target, Member):
            name, is_through, target = target.name.word, is_through or bool(name), target.owner
        root = root_of(target)
        if root is None or (variable := self._variable(root)) is None or self._state is None:
            return
        is_element = target is not root and root.word != "this"
        name = root.word if variable is self._this and root.word != "this" else name * (not is_element)
        if is_element or variable.type.is_reference or (is_through and variable.type.pointers):
            for each in self._aliases.get(variable, [variable]):
                self._store_through(each, name * (each is variable), value, address, is_element and each is variable)
        elif "__shared__" not in variable.type.qualifiers:
            was = _read(self._state, (variable, name)) if is_through else 0
            self._set(variable, value | was) if not name else self._set_field(variable, name, value | was)
            self._assigned.append((variable, name))

    def _set_field(self, variable: Variable, name: str, value: int) -> None:
        if self._state is not None:
            self._fields.setdefault(variable, set()).add(name)
            self._state[variable, name] = value

    def _store_through(self, variable: Variable, name: str, value: int, address: int, is_element: bool) -> None:
        state, reason = self._state or {}, either(self._guards)
        if self._is_private(variable) and (variable.type.lengths or not is_element):
            state[variable, ""] = scrambled(state.get((variable, ""), 0) | value | address)
            self._assigned.append((variable, ""))
            return
        is_parameter = variable in self._places
        if "__shared__" in variable.type.qualifiers or (
            variable.type.pointers and (self._function.is_kernel or not is_parameter)
        ):
            return
        address &= ~state.get((variable, ""), 0) & ~state.get((variable, "*"), 0)
        if is_parameter:
            key = self._places[variable], name
            self.summary.effects[key] = self.summary.effects.get(key, 0) | scrambled(value | address | reason)
        # Threads that all store their own values at one address have each their own memory there, or else a race.
        is_own = not (reason or address) and variable.type.is_reference | variable.type.pointers | (not is_parameter)
        name = name if is_own and name else "*"
        self._set_field(
            variable,
            name,
            state.get((variable, name), 0) | (scrambled(value) if is_own else unsure(value | address | reason)),
        )

    def _assembly(self, node: syntax.Assembly) -> int:
        value = scrambled(either(map(self._value, node.inputs)))
        value |= LANE if _BY_LANE_IN_PTX.search(node.text) else WARP if "%warpid" in node.text else 0
        for output in node.outputs:
            self._store(output, value if value or node.inputs else UNKNOWN)
        return 0

    def _lambda(self, node: syntax.Lambda, arguments: Sequence[Node] | None = None) -> int:
        """Its body is followed where it is called. Where it is only handed on, its arguments are unknown."""
        self._inlined += 1
        if self._inlined > _MOST_INLINED:
            return UNKNOWN
        parameters = node.function.parameters
        values = [UNKNOWN] * len(parameters) if arguments is None else [self._value(each) for each in arguments]
        for parameter, argument in zip(parameters, arguments or (), strict=False):
            if parameter.type.is_reference or parameter.type.pointers:
                self._point(parameter, argument)
        for parameter, value in zip(parameters, values, strict=False):
            self._set(parameter, value)
        outer, mark, before = dict(self._exits), len(self._assigned), self._state and dict(self._state)
        returns = self._exits["return"] = _Exits(len(self._guards))
        self._value(node.function.body)
        self._state, self._exits = _joined([self._state, *returns.states, before if arguments is None else None]), outer
        self._taint(mark, returns.reason * (len(returns.states) > 1))
        return returns.reason

    def _call(self, node: Call) -> int:
        callee = node.callee
        closure = callee.local.initial if isinstance(callee, Name) and callee.local else callee
        if isinstance(closure, syntax.Lambda):
            return self._lambda(closure, node.arguments)
        owner = (
            callee.owner
            if isinstance(callee, Member)
            else callee
            if isinstance(callee, Name) and callee.local
            else None
        )
        if targets := self._graph.targets(node, self._function):
            is_method = isinstance(callee, Name) and not owner and self._classes and targets[0].owner
            return self._apply(targets, Name(node.token, "this") if is_method else owner, node.arguments)
        values = [self._value(each) | self._pointee_of(each) for each in node.arguments]
        if isinstance(callee, TypeName):
            return mixed(values)
        word = callee.name.word if isinstance(callee, Member) else callee.word if isinstance(callee, Name) else ""
        value = of_builtin(word, values, self._value(owner) if owner else None)
        self._has_exchanged |= "shfl_xor" in word
        if "sync" in word and self._state:  # What was stored before a barrier is there for all.
            self._state |= {key: each & ~UNKNOWN for key, each in self._state.items() if key[1] == "*"}
        for argument in node.arguments:
            variable = argument.local if isinstance(argument, Name) else None
            if is_address_of(argument) or (variable and variable.type.lengths):
                self._store_by(argument, scrambled(value | either(values)), "")
        return value

    def _pointee_of(self, argument: Node) -> int:
        return self._pointee(argument.local) if isinstance(argument, Name) else 0

    def _store_by(self, argument: Node, value: int, name: str) -> None:
        """What a function writes to an argument, or to what that points to."""
        target = argument.operand if isinstance(argument, Unary) and is_address_of(argument) else argument
        root = root_of(target)
        variable = root and self._variable(root)
        if (
            variable
            and "const" not in variable.type.qualifiers
            and (target is root or not variable.type.pointers or variable in self._aliases)
        ):
            self._store(target, value, name=name * (target is root), is_through=True)

    def _apply(self, targets: Sequence[Declaration], owner: Node | None, arguments: Sequence[Node]) -> int:
        nodes = [owner, *arguments]
        values = [(each and (self._value(each) | self._pointee_of(each))) or 0 for each in nodes]
        result = 0
        for target in targets:
            summary = self._summary_of(target)
            result |= substituted(summary.result, values)
            for (place, name), effect in summary.effects.items():
                if place < len(nodes) and (argument := nodes[place]):
                    self._store_by(argument, substituted(effect, values), name)
            if owner is None and (made := [effect for (place, _), effect in summary.effects.items() if place == 0]):
                result |= mixed(substituted(effect, values) for effect in made)  # A constructor's object.
        return result


_HANDLERS: Mapping[type[Node], Callable[[Flow, Any], int]] = {
    **dict.fromkeys(
        (syntax.Literal, TypeName, syntax.Class, syntax.Enumeration, syntax.Using, syntax.Function), Flow._nothing
    ),
    **dict.fromkeys((syntax.Block, syntax.Declarations), Flow._block),
    Name: Flow._name,
    Member: Flow._member,
    Unary: Flow._unary,
    Binary: Flow._binary,
    Call: Flow._call,
    Variable: Flow._declare,
    syntax.Cast: lambda flow, node: flow._value(node.operand),
    syntax.Braces: lambda flow, node: mixed(map(flow._value, node.items)),
    syntax.Conditional: Flow._conditional,
    syntax.Assembly: Flow._assembly,
    syntax.Lambda: Flow._lambda,
    syntax.If: Flow._if,
    syntax.Loop: Flow._loop,
    syntax.Switch: Flow._switch,
    syntax.Jump: Flow._jump,
    syntax.Label: Flow._label,
    syntax.Unreadable: Flow._unreadable,
}


def _read(state: dict[_Key, int], key: _Key) -> int:
    """A field that has not been set is as its whole."""
    value = state.get(key)
    return value if value is not None else 0 if key[1] == "*" else state.get((key[0], ""), 0)


def _joined(states: Sequence[_State]) -> _State:
    alive = [state for state in states if state is not None]
    if not alive:
        return None
    found = dict(alive[0])
    for other in alive[1:]:
        found |= {key: _read(found, key) | _read(other, key) for key, _ in found.items() ^ other.items()}
    return found
