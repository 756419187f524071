"""Makes a function call the runtime wherever it touches memory, meets other lanes, or might run for ever."""

import itertools
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from portkit.backends.hip.executor.flow import Flow, LoopEnd
from portkit.backends.hip.executor.intrinsics import Intrinsics, Kind
from portkit.backends.hip.executor.llvm import (
    Call,
    Function,
    Instruction,
    Value,
    extent_of,
    parse_value,
    size_of,
    split,
)
from portkit.backends.hip.executor.places import Place, Places
from portkit.backends.hip.executor.tables import Flag, Site
from portkit.backends.hip.executor.uses import Use, Uses

DECLARATIONS = """
declare ptr @portkit_read(ptr, i64, i32) nounwind
declare { ptr, i64 } @portkit_peek(ptr, i64, i32) nounwind
declare void @portkit_use(ptr, i64, i32, i64, i1 zeroext, i1 zeroext) nounwind
declare ptr @portkit_write(ptr, i64, i32) nounwind
declare ptr @portkit_synchronise(ptr, i64, i32) nounwind
declare void @portkit_within(ptr, i64, i32, ptr, i64) nounwind
declare void @portkit_local(ptr, i64, i32) nounwind
declare void @portkit_copy(ptr, ptr, i64, i32, i32) nounwind
declare void @portkit_fill(ptr, i8 zeroext, i64, i32) nounwind
declare void @portkit_check_callee(ptr, i32) nounwind
declare void @portkit_meet(i32) nounwind
declare void @portkit_meet_for(i32, ptr, ptr) nounwind
declare void @portkit_enter(i32) nounwind
declare void @portkit_leave() nounwind
declare void @portkit_tick(i32) nounwind
declare void @portkit_trap(i32) nounwind
declare void @portkit_unreachable(i32) nounwind
"""
# Which operand is the pointer, and which has the type of what is accessed.
_ACCESSES = {"load": (1, 0), "store": (1, 0), "atomicrmw": (0, 1), "cmpxchg": (0, 1)}
_ACCESS_WORDS = re.compile(r"(?:(?:atomic|volatile|weak) )*")
_ORDERING = re.compile(r'( syncscope\("[^"]*"\))?( (unordered|monotonic|acquire|release|acq_rel|seq_cst))+$')
_LAUNCH_DATA = ("@llvm.amdgcn.implicitarg.ptr", "@llvm.amdgcn.dispatch.ptr")
_PRIVATE, _LDS, _FLAT = "ptr addrspace(5)", "ptr addrspace(3)", "ptr"


@dataclass
class Context:
    """What the functions of a module share."""

    intrinsics: Intrinsics
    places: Places
    # The size of each global variable, by its @name.
    extents: dict[str, str]
    functions: frozenset[str]
    # The functions in which lanes may meet, and those in which they may wait at a barrier.
    meeting: frozenset[str] = frozenset()
    waiting: frozenset[str] = frozenset()
    sites: list[Site] = field(default_factory=list)

    def meets(self, instruction: Instruction) -> bool:
        if instruction.opcode in _ACCESSES:
            return _synchronises(instruction)
        return self._calls(instruction, (Kind.WAVE, Kind.BARRIER, Kind.GRID_BARRIER), self.meeting)

    def waits(self, instruction: Instruction) -> bool:
        return self._calls(instruction, (Kind.BARRIER, Kind.GRID_BARRIER), self.waiting)

    def _calls(self, instruction: Instruction, kinds: tuple[Kind, ...], functions: frozenset[str]) -> bool:
        call = instruction.call
        if not call:
            return False
        if kind := self.intrinsics.kind(call):
            return kind in kinds
        name = call.callee[1:]
        return name in functions if call.callee[0] == "@" and name in self.functions else bool(functions)


@dataclass(frozen=True)
class _Origin:
    """The variable that a pointer was derived from."""

    variable: str
    extent: str
    at_fixed_offset: bool = True


def _synchronises(access: Instruction) -> bool:
    is_plain = access.opcode in ("load", "store") and not access.operands.startswith(("atomic ", "volatile "))
    return not is_plain and _PRIVATE not in access.operands


def _updated_pointer(instruction: Instruction) -> str | None:
    if instruction.opcode not in ("atomicrmw", "cmpxchg"):
        return None
    return split(instruction.operands[instruction.operands.index("ptr ") :])[0]


def instrument(function: Function, context: Context) -> list[str]:
    """The lines of the function's new body."""
    return _Instrumenter(function, context).run()


class _Instrumenter:
    def __init__(self, function: Function, context: Context) -> None:
        self._function = function
        self._context = context
        self._flow = Flow(function.blocks)
        self._names = (f"%pk.{number}" for number in itertools.count())
        self._origins = {
            p.value.text: _Origin(p.value.text, extent_of(p.pointee)) for p in function.parameters if p.pointee
        }
        self._uses = Uses(function, self._flow)
        # The checks that go before the instruction at a block and position.
        self._delayed: dict[tuple[int, int], list[str]] = defaultdict(list)
        self._barrier_blocks = sum(
            1 << position
            for position, block in enumerate(function.blocks)
            if any(map(context.waits, block.instructions))
        )
        self._barriers: list[tuple[int, Site]] = []
        self._stores: list[tuple[int, int]] = []
        # Where it has got to.
        self._block = 0
        self._place = next((p for i in function.instructions() if (p := self._place_of(i))), context.places[None])
        self._has_own_line = False
        self._barriers_ahead = 0
        self._after_volatile = False
        self._updates_ahead = Counter(filter(None, map(_updated_pointer, function.instructions())))

    def run(self) -> list[str]:
        blocks = self._function.blocks
        bodies: dict[int, list[str]] = {}
        for step in self._flow.steps:
            if isinstance(step, LoopEnd):
                meets = any(self._context.meets(i) for block in step.blocks for i in blocks[block].instructions)
                for header in step.headers:
                    self._start_block(header)
                    phis = sum(instruction.opcode == "phi" for instruction in blocks[header].instructions)
                    bodies[header].insert(phis, f"call void @portkit_{'meet' if meets else 'tick'}(i32 {self._site()})")
            else:
                self._start_block(step)
                bodies[step] = self._rewrite_block(blocks[step].instructions)
        for copied in self._function.parameters:
            if copied.pointee and not self._function.is_kernel:
                bodies[0].insert(0, f"call void @portkit_local({copied.value}, i64 {extent_of(copied.pointee)}, i32 1)")
        if self._function.is_kernel:
            self._find_stores_past_barriers()
        return [
            line for at, block in enumerate(blocks) for line in [f"{block.label}:" if block.label else "", *bodies[at]]
        ]

    def _start_block(self, block: int) -> None:
        self._block = block
        instructions = self._function.blocks[block].instructions
        self._place = next(filter(None, map(self._place_of, instructions)), self._place)
        if self._barrier_blocks:
            later = bool(self._flow.reachable[block] & self._barrier_blocks)
            self._barriers_ahead = later + sum(map(self._context.waits, instructions))

    def _place_of(self, instruction: Instruction) -> Place | None:
        place = self._context.places[instruction.location]
        return place if place.position.line else None

    def _rewrite_block(self, instructions: tuple[Instruction, ...]) -> list[str]:
        lines: list[str] = []
        for position, instruction in enumerate(instructions):
            self._place = self._place_of(instruction) or self._place
            self._has_own_line = self._place_of(instruction) is not None
            lines += self._delayed.pop((self._block, position), ())
            if instruction.opcode in _ACCESSES:
                lines += self._access(instruction)
            elif instruction.call:
                returns = instructions[position + 1].opcode != "unreachable"
                lines += self._call(instruction, instruction.call, returns)
                self._barriers_ahead -= self._context.waits(instruction)
            elif instruction.opcode in ("unreachable", "call"):  # A call that was not parsed is to a constant address.
                lines += [f"call void @portkit_unreachable(i32 {self._site()})", str(instruction)]
            else:
                self._follow_pointer(instruction)
                lines.append(str(instruction))
                if instruction.opcode == "alloca":
                    lines += self._announce_local(instruction)
        return lines

    def _site(self, flags: Flag = Flag.NONE, alignment: int = 1) -> int:
        if self._barriers_ahead:
            flags |= Flag.REACHES_BARRIER
        self._context.sites.append(Site(self._place, flags, alignment))
        return len(self._context.sites) - 1

    def _origin(self, pointer: str) -> _Origin | None:
        extent = self._context.extents.get(pointer)
        return _Origin(pointer, extent) if extent else self._origins.get(pointer)

    def _follow_pointer(self, instruction: Instruction) -> None:
        result = str(instruction.result)
        if instruction.opcode == "alloca":
            type, *options = split(instruction.operands)
            if all(option.startswith(("align", "addrspace")) for option in options):
                self._origins[result] = _Origin(result, extent_of(type))
        elif instruction.opcode == "getelementptr":
            _, base, *indices = split(instruction.operands)
            if origin := self._origin(parse_value(base).text):
                fixed = origin.at_fixed_offset and not any("%" in index for index in indices)
                self._origins[result] = _Origin(origin.variable, origin.extent, fixed)

    def _announce_local(self, alloca: Instruction) -> list[str]:
        """For the accesses whose pointer cannot be traced back to it."""
        type, count, *_ = split(alloca.operands)
        is_array = not count.startswith("align")
        size = f"{extent_of(type)}, {count if is_array else 'i32 1'}"
        return [f"call void @portkit_local(ptr {alloca.result}, i64 {size})"]

    def _access(self, instruction: Instruction) -> list[str]:
        opcode = instruction.opcode
        start = len(instruction.operands) - len(_ACCESS_WORDS.sub("", instruction.operands, count=1))
        if opcode == "atomicrmw":
            start = instruction.operands.index(" ", start) + 1
        operands = split(instruction.operands[start:])
        at, typed = _ACCESSES[opcode]
        bare = _ORDERING.sub("", operands[at])
        pointer, size = parse_value(bare), size_of(parse_value(operands[typed]).type)
        alignment = int(operands[-1].removeprefix("align "))
        flags = self._access_flags(instruction)
        if opcode in ("atomicrmw", "cmpxchg"):
            self._updates_ahead[bare] -= 1
        elif opcode == "load" and pointer.type in (_LDS, _FLAT) and self._updates_ahead[bare]:
            flags |= Flag.SYNCHRONISING  # A first look before an atomic, as in a compare-and-swap loop, may be stale.
        synchronises = Flag.SYNCHRONISING in flags

        lines = []
        origin = self._origin(pointer.text)
        if origin and not origin.at_fixed_offset:
            site = self._site(flags & Flag.WRITES, alignment)
            bounds = f"ptr {origin.variable}, i64 {origin.extent}"
            lines.append(f"call void @portkit_within({pointer}, i64 {size}, i32 {site}, {bounds})")
        if origin and not synchronises:
            return [*lines, str(instruction)]
        if pointer.type in (_LDS, _FLAT):
            # Otherwise one lane's next access would come before another's volatile one.
            if self._after_volatile and not synchronises:
                lines.append(f"call void @portkit_meet(i32 {self._site()})")
            self._after_volatile = synchronises and "volatile " in instruction.operands[:start]
        site = self._site(flags, alignment)
        if Flag.WRITES in flags and self._has_own_line:
            self._stores.append((self._block, site))
        check = "synchronise" if synchronises else "write" if Flag.WRITES in flags else "read"
        located, arguments = next(self._names), f"{pointer}, i64 {size}, i32 {site}"
        may_race = check == "read" and pointer.type in (_LDS, _FLAT)
        if may_race and (uses := self._uses.conditional(str(instruction.result), self._block)):
            lines += self._peek(located, arguments, uses)
        else:
            lines.append(f"{located} = call ptr @portkit_{check}({arguments})")
        operands[at] = f"ptr {located}{operands[at][len(bare) :]}"
        text = instruction.operands[:start] + ", ".join(operands)
        return [*lines, str(Instruction(instruction.result, opcode, text))]

    def _access_flags(self, instruction: Instruction) -> Flag:
        flags = Flag.NONE if instruction.opcode == "load" else Flag.WRITES
        if not _synchronises(instruction):
            return flags
        return flags | Flag.SYNCHRONISING | (Flag.ACQUIRES if self._uses.is_used(instruction.result) else Flag.NONE)

    def _peek(self, located: str, arguments: str, uses: list[Use]) -> list[str]:
        """A read whose check for races waits until its value is used."""
        pair, token = next(self._names), next(self._names)
        for use in uses:
            test = f"i1 zeroext {use.condition}, i1 zeroext {str(use.wanted).lower()}"
            self._delayed[use.block, use.position].append(f"call void @portkit_use({arguments}, i64 {token}, {test})")
        return [
            f"{pair} = call {{ ptr, i64 }} @portkit_peek({arguments})",
            *(f"{name} = extractvalue {{ ptr, i64 }} {pair}, {index}" for index, name in enumerate((located, token))),
        ]

    def _call(self, instruction: Instruction, call: Call, returns: bool) -> list[str]:
        intrinsics = self._context.intrinsics
        kind = intrinsics.kind(call)
        if kind is None:
            return self._function_call(instruction, call, returns)
        if kind in (Kind.BARRIER, Kind.GRID_BARRIER):
            site = self._site(Flag.BARRIER | (Flag.GRID_BARRIER if kind is Kind.GRID_BARRIER else Flag.NONE))
            self._barriers.append((self._block, self._context.sites[site]))
            self._after_volatile = False
            return [f"call void @portkit_meet(i32 {site})"]
        if kind is Kind.TRAP:
            return [f"call void @portkit_trap(i32 {self._site()})"]
        if kind in (Kind.COPY, Kind.FILL):
            return self._bulk_access(kind, *call.arguments[:3])
        if call.callee in _LAUNCH_DATA:
            self._origins[str(instruction.result)] = _Origin(str(instruction.result), "256")
        emitted = intrinsics.emit(call, self._site() if kind is Kind.WAVE else 0)
        return [f"{instruction.result} = {emitted}" if instruction.result else emitted]

    def _bulk_access(self, kind: Kind, target: Value, source: Value, count: Value) -> list[str]:
        size = next(self._names)
        lines = [
            f"{size} = {'freeze' if count.type == 'i64' else 'zext'} {count}{'' if count.type == 'i64' else ' to i64'}"
        ]
        sites = [self._site(alignment=source.alignment)] if kind is Kind.COPY else []
        sites.append(self._site(Flag.WRITES, target.alignment))
        if self._has_own_line:
            self._stores.append((self._block, sites[-1]))
        numbers = ", ".join(f"i32 {site}" for site in sites)
        return [*lines, f"call void @portkit_{kind.name.lower()}({target}, {source}, i64 {size}, {numbers})"]

    def _function_call(self, instruction: Instruction, call: Call, returns: bool) -> list[str]:
        """Lanes enter together, and those in the deepest call run first, so that they also leave together."""
        site = self._site()
        lines = [f"call void @portkit_check_callee(ptr {call.callee}, i32 {site})"] if call.callee[0] == "%" else []
        if returns and self._context.meets(instruction):
            lines.append(f"call void @portkit_meet(i32 {site})")
        return [*lines, f"call void @portkit_enter(i32 {site})", str(instruction), "call void @portkit_leave()"]

    def _find_stores_past_barriers(self) -> None:
        """A lane that ended with such a store went round the barrier, which is not the same as returning before it."""
        for block, barrier in self._barriers:
            reachable = self._flow.reachable[block]
            if reachable >> block & 1:
                reachable &= self._flow.post_dominators[block]
            here = barrier.place.outermost
            for store_block, store in self._stores:
                there = self._context.sites[store].place.outermost
                is_beyond = reachable >> store_block & 1 and not self._flow.reachable[store_block] >> block & 1
                if is_beyond and there.path == here.path and (there.line, there.column) > (here.line, here.column):
                    barrier.stores_past.append(store)
