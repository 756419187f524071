"""Writes the tables that describe a module to the runtime. They must agree with runtime/core/module.h."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntFlag

from portkit.backends.hip.executor.llvm import Function, Global, extent_of, unescape
from portkit.backends.hip.executor.places import Place
from portkit.backends.toolchains.hip import Resources, wave_size

LDS_WINDOWS = 4096
MOST_SITES = 1 << 20
_KERNEL = "{ ptr, ptr, ptr, ptr, i32, i32, i32, i32, i32, i32 }"
_VARIABLE = "{ ptr, ptr, i64 }"


class Flag(IntFlag):
    NONE = 0
    WRITES = 1
    SYNCHRONISING = 2
    ACQUIRES = 4
    BARRIER = 8
    GRID_BARRIER = 16
    REACHES_BARRIER = 32
    IN_LIBRARY = 64


@dataclass
class Site:
    """An instruction that calls the runtime. Sites are numbered in the order in which a wave runs them."""

    place: Place
    flags: Flag = Flag.NONE
    alignment: int = 1
    stores_past: list[int] = field(default_factory=list)


def lds_address(window: int) -> int:
    return (1 << 30) + (window << 18)


def lds_limit(arch: str) -> int:
    return (160 if arch.startswith("gfx950") else 64) * 1024


class Tables:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._text = bytearray(b"\0")
        self._offsets = {b"": 0}

    def write(
        self,
        arch: str,
        sites: Sequence[Site],
        functions: Sequence[Function],
        meeting: frozenset[str],
        resources: Mapping[str, Resources],
        variables: Sequence[Global],
        shared: Sequence[Global],
    ) -> str:
        kernels = [self._kernel(f, f.name in meeting, resources[f.name.strip('"')]) for f in functions if f.is_kernel]
        callable_ = [f"@{function.name}" for function in functions if not function.is_kernel]
        lists = [0]
        rows = [self._site(number, site, lists) for number, site in enumerate(sites)]
        longest = max((sum(len(block.instructions) for block in f.blocks) for f in functions), default=0)
        scratch = max((kernel.scratch_bytes for kernel in resources.values()), default=0)
        pointers = [
            self._string(arch.encode()),
            self._array("[6 x i32]", rows),
            "@portkit.text",
            self._array("i32", list(map(str, lists))),
            self._array(_KERNEL, kernels),
            self._array(_VARIABLE, [self._variable(variable, f"@{variable.name}") for variable in variables]),
            self._array(_VARIABLE, ["zeroinitializer", *(self._variable(variable, "null") for variable in shared)]),
            self._array("ptr", callable_),
        ]
        counts = [len(kernels), len(variables), len(shared) + 1, len(callable_)]
        # At worst, every value of a function has a stack slot of its own.
        numbers = [*counts, wave_size(arch), lds_limit(arch), 64 * longest + 2 * scratch]
        fields = [*(f"ptr {pointer}" for pointer in pointers), *(f"i32 {number}" for number in numbers)]
        types = ", ".join(text[:3] for text in fields)
        text = "".join(f"\\{byte:02X}" for byte in self._text)
        self._lines.append(f'@portkit.text = private constant [{len(self._text)} x i8] c"{text}"')
        self._lines.append(f"@portkit_module = protected constant {{ {types} }} {{ {', '.join(fields)} }}")
        return "\n".join(self._lines)

    def _site(self, order: int, site: Site, lists: list[int]) -> str:
        place = site.place
        flags = site.flags | (Flag.IN_LIBRARY if place.in_library else Flag.NONE)
        position = self._offset(os.fsencode(str(place.position))) if place.position.path else 0
        has_caller = place.outermost.line and place.outermost != place.position
        caller = self._offset(os.fsencode(str(place.outermost))) if has_caller else 0
        past = len(lists) if site.stores_past else 0
        lists += [*site.stores_past, 0] if site.stores_past else []
        return f"[i32 {order}, i32 {int(flags)}, i32 {site.alignment - 1}, i32 {position}, i32 {caller}, i32 {past}]"

    def _kernel(self, function: Function, meets: bool, resources: Resources) -> str:
        parameters = function.parameters
        entry = f"@portkit.entry{len(self._lines)}"
        self._lines.append(f"define internal void {entry}(ptr %all) nounwind {{")
        for index, parameter in enumerate(parameters):
            self._lines.append(f"%at{index} = getelementptr ptr, ptr %all, i64 {index}")
            self._lines.append(f"%{'a' if parameter.pointee else 'p'}{index} = load ptr, ptr %at{index}")
            if not parameter.pointee:
                self._lines.append(f"%a{index} = load {parameter.value.type}, ptr %p{index}")
        arguments = ", ".join(f"{parameter.value.type} %a{index}" for index, parameter in enumerate(parameters))
        self._lines += [f"call void @{function.name}({arguments})", "ret void", "}"]
        sizes = self._array("i64", [extent_of(parameter.pointee or parameter.value.type) for parameter in parameters])
        numbers = (len(parameters), int(meets), function.max_threads)
        real = (resources.lds_bytes, resources.scratch_bytes, resources.vector_registers)
        name = self._string(unescape(function.name))
        counts = ", ".join(f"i32 {number}" for number in (*numbers, *real))
        return f"{{ ptr @portkit_module, ptr {name}, ptr {entry}, ptr {sizes}, {counts} }}"

    def _variable(self, variable: Global, address: str) -> str:
        return f"{{ ptr {self._string(unescape(variable.name))}, ptr {address}, i64 {extent_of(variable.type)} }}"

    def _array(self, type: str, rows: Sequence[str]) -> str:
        name = f"@portkit.table{len(self._lines)}"
        content = ", ".join(f"{type} {row}" for row in rows)
        self._lines.append(f"{name} = private constant [{len(rows)} x {type}] [{content}]")
        return name

    def _offset(self, text: bytes) -> int:
        if text not in self._offsets:
            self._offsets[text] = len(self._text)
            self._text += text + b"\0"
        return self._offsets[text]

    def _string(self, text: bytes) -> str:
        return f"getelementptr (i8, ptr @portkit.text, i64 {self._offset(text)})"
