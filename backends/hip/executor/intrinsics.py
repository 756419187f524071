"""Binds calls to the runtime functions that implement them. The runtime's symbols say which exist."""

import re
from enum import Enum, auto

from portkit.backends.hip.executor.llvm import Call, size_of

_SLOT_BYTES = 64
_TYPE_SUFFIXES = re.compile(r"(\.(v\d+)?(i\d+|b?f\d+|p\d+))+$")
_PREFIX = re.compile(r"@(llvm\.amdgcn\.|__portkit_|(?=llvm\.))")
_BARRIERS = ("@llvm.amdgcn.s.barrier", "@llvm.amdgcn.s.barrier.wait")
_TRAPS = ("@llvm.trap", "@llvm.debugtrap", "@llvm.ubsantrap", "@llvm.amdgcn.endpgm.trap")
_READS_GPU_STATE = re.compile(r"@llvm\.(amdgcn|[gs]et\.(rounding|fpenv|fpmode)|(read|write)_\w*register|exp\w+\.cons)")
_KEEPS_POINTERS = ("@llvm.ptrmask", "@llvm.stacksave", "@llvm.stackrestore", "@llvm.launder", "@llvm.strip")


class Kind(Enum):
    PORTABLE = auto()  # LLVM compiles it for any target
    SCALAR = auto()
    LANE = auto()
    WAVE = auto()
    BARRIER = auto()
    GRID_BARRIER = auto()
    TRAP = auto()
    COPY = auto()
    FILL = auto()
    UNKNOWN = auto()


class Intrinsics:
    """Collects the declarations and wrappers that a module's calls turn out to need."""

    def __init__(self, runtime_symbols: frozenset[str]) -> None:
        self._runtime_symbols = runtime_symbols
        self._bound: dict[str, tuple[Kind, str]] = {}
        self.definitions: dict[str, str] = {}

    def kind(self, call: Call) -> Kind | None:
        """None for an ordinary function."""
        if call.callee.startswith("asm "):
            return Kind.UNKNOWN
        if call.callee not in self._bound:
            if not _PREFIX.match(call.callee):
                return None
            self._bound[call.callee] = self._bind(call)
        return self._bound[call.callee][0]

    def emit(self, call: Call, site: int = 0) -> str:
        """The call instruction that takes the place of `call`."""
        kind, symbol = self._bound[call.callee]
        types = [argument.type for argument in call.arguments]
        arguments = [str(argument) for argument in call.arguments]
        if kind in (Kind.PORTABLE, Kind.SCALAR):
            self.definitions[symbol] = f"declare {call.type} {symbol}({', '.join(types)}) nounwind"
            return f"call {call.type} {symbol}({', '.join(arguments)})"
        wrapper = f"@portkit.{call.callee[1:]}"
        if wrapper not in self.definitions:
            self.definitions[symbol] = f"declare void {symbol}(ptr) nounwind"
            self.definitions[wrapper] = _wrapper(wrapper, call.type, types, symbol, meets=kind is Kind.WAVE)
        return f"call {call.type} {wrapper}({', '.join([f'i32 {site}', *arguments])})"

    def _bind(self, call: Call) -> tuple[Kind, str]:
        callee = call.callee
        types = [call.type, *(argument.type for argument in call.arguments)]
        for name in (callee, _TYPE_SUFFIXES.sub("", callee)):
            for kind in (Kind.SCALAR, Kind.LANE, Kind.WAVE):
                symbol = f"portkit_{kind.name.lower()}_{_PREFIX.sub('', name).replace('.', '_')}"
                if symbol in self._runtime_symbols and all(map(_fits_slot, types)):
                    return kind, f"@{symbol}"
        return _special_kind(callee, types), callee


def _special_kind(callee: str, types: list[str]) -> Kind:
    if callee in _BARRIERS:
        return Kind.BARRIER
    if callee == "@__portkit_grid_sync":
        return Kind.GRID_BARRIER
    if callee in _TRAPS:
        return Kind.TRAP
    if callee.startswith(("@llvm.memcpy.", "@llvm.memmove.")):
        return Kind.COPY
    if callee.startswith("@llvm.memset."):
        return Kind.FILL
    touches_memory = any("ptr" in type for type in types) and not callee.startswith(_KEEPS_POINTERS)
    if touches_memory or _READS_GPU_STATE.match(callee) or not callee.startswith("@llvm."):
        return Kind.UNKNOWN
    return Kind.PORTABLE


def _fits_slot(type: str) -> bool:
    return type != "metadata" and (not size_of(type).isdigit() or int(size_of(type)) <= _SLOT_BYTES)


def _wrapper(name: str, result: str, types: list[str], symbol: str, meets: bool) -> str:
    """Passes the arguments and the result through memory, so that the runtime need not know how vectors travel."""
    parameters = ", ".join(["i32 %site", *(f"{type} %a{index}" for index, type in enumerate(types))])
    lines = [f"%slots = alloca [{(len(types) + 1) * _SLOT_BYTES} x i8], align 16"]
    for index, type in enumerate(types):
        lines.append(f"%p{index} = getelementptr i8, ptr %slots, i64 {(index + 1) * _SLOT_BYTES}")
        lines.append(f"store {type} %a{index}, ptr %p{index}, align 16")
    callee = f"@portkit_meet_for(i32 %site, ptr {symbol}, " if meets else f"{symbol}("
    lines.append(f"call void {callee}ptr %slots)")
    lines += ["ret void"] if result == "void" else [f"%r = load {result}, ptr %slots, align 16", f"ret {result} %r"]
    return "\n".join([f"define internal {result} {name}({parameters}) nounwind {{", *lines, "}"])
