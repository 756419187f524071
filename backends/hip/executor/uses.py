"""Where a loaded value comes to matter.

Correct code, rocPRIM's included, lets all threads load what another may be writing, and keeps the value only in those
for which that is safe. The optimiser makes more such loads. They race only in a thread that goes on to use the value.
"""

import re
from collections import defaultdict
from dataclasses import dataclass

from portkit.backends.hip.executor.flow import Flow
from portkit.backends.hip.executor.llvm import NAME, Function, Instruction, parse_value, split

_LOCAL = re.compile(rf"%{NAME}")
_INCOMING = re.compile(rf"\[ (%{NAME}), %({NAME}) \]")
_PURE = re.compile(
    r"f?(add|sub|mul|div|neg)|[if]cmp|and|or|xor|shl|[la]shr|(z|s|fp)ext|(fp)?trunc|[su]itofp|bitcast|freeze"
    r"|(extract|insert)element|shufflevector"
)
_PURE_CALLS = (
    "@llvm.fma.",
    "@llvm.maxnum.",
    "@llvm.minnum.",
    "@llvm.smax.",
    "@llvm.smin.",
    "@llvm.umax.",
    "@llvm.umin.",
)
_MOST_FOLLOWED = 12


@dataclass(frozen=True)
class Use:
    """Just before an instruction, and only if `condition` then equals `wanted`."""

    block: int
    position: int
    condition: str = "true"
    wanted: bool = True


class Uses:
    def __init__(self, function: Function, flow: Flow) -> None:
        self._blocks = function.blocks
        self._flow = flow
        self._labels = {block.label: number for number, block in enumerate(function.blocks)}
        self._users: dict[str | None, list[tuple[int, int, Instruction]]] = defaultdict(list)
        for number, block in enumerate(function.blocks):
            for position, instruction in enumerate(block.instructions):
                for name in dict.fromkeys(_LOCAL.findall(instruction.operands)):
                    self._users[name].append((number, position, instruction))

    def is_used(self, value: str | None) -> bool:
        return bool(self._users.get(value))

    def conditional(self, value: str, block: int) -> list[Use]:
        """The uses of a value made in `block`, or none at all if one of them is certain."""
        found: dict[Use, None] = {}
        derived = [value]
        for name in derived:
            for at, position, user in self._users.get(name, ()):
                if user.result and _is_pure(user) and len(derived) < _MOST_FOLLOWED:
                    derived += [] if user.result in derived else [user.result]
                    continue
                for use in self._uses_in(user, name, at, position):
                    if use.condition == "true" and self._flow.post_dominators[block] >> use.block & 1:
                        return []
                    found[use] = None
        return list(found)

    def _uses_in(self, user: Instruction, name: str, block: int, position: int) -> list[Use]:
        if user.opcode == "phi":
            # The entry block has no label.
            sources = (self._labels.get(label, 0) for value, label in _INCOMING.findall(user.operands) if value == name)
            return [Use(source, len(self._blocks[source].instructions) - 1) for source in sources]
        if user.opcode == "select":
            test, *options = split(user.operands)
            chosen = [parse_value(option).text == name for option in options]
            if (
                (condition := re.fullmatch(rf"(?:[a-z]+ )*i1 (%{NAME})", test))
                and condition[1] != name
                and sum(chosen) == 1
            ):
                return [Use(block, position, condition[1], chosen[0])]
        return [Use(block, position)]


def _is_pure(instruction: Instruction) -> bool:
    call = instruction.call
    return call.callee.startswith(_PURE_CALLS) if call else bool(_PURE.fullmatch(instruction.opcode))
