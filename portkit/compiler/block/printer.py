"""The block IR as text, for people and for tests."""

import dataclasses
import re
from collections.abc import Iterator

from portkit.compiler.block import nodes as b
from portkit.compiler.block.effects import slots_in
from portkit.compiler.block.kernel import Kernel
from portkit.compiler.symbolic.names import Names
from portkit.ir import nodes as ir
from portkit.ir.layouts import Digit
from portkit.ir.printer import Printer

# What the other fields already say, or only the threads need.
_UNSHOWN = ("strides", "extents", "tensor_map", "layout", "freed", "landed", "running", "is_read_once")


def format_kernel(kernel: Kernel) -> str:
    printer = _Printer(kernel)
    body = list(printer.body(kernel.body))
    cluster = f". Cluster: {kernel.cluster}" * (kernel.cluster > 1)
    return "\n".join([f"kernel  # {kernel.plan.tiling}{cluster}.", *_indented([*printer.declarations(), *body])])


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


class _Printer:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.values = kernel, Printer()
        self.names: dict[b.Buffer | b.Pipeline, str] = {}
        self.new_name = Names()
        for slot in slots_in(kernel.body, kernel.plan):
            self.text(slot.buffer.pipeline)

    def declarations(self) -> Iterator[str]:
        for one, name in list(self.names.items()):
            if isinstance(one, b.Pipeline):
                yield (
                    f"{name}: {one.kind.value}, {one.stages} stage{'s' * (one.stages > 1)}"
                    + ", multicast" * one.is_multicast
                )
            else:
                stages = f"{self.text(one.pipeline)} x " if one.pipeline else ""
                place = f" at {self.kernel.offsets[one]}" if one in self.kernel.offsets else ""
                yield f"{name}: {one.space.value} {one.dtype}[{stages}{one.elements}]{place}"

    def body(self, body: b.Body) -> Iterator[str]:
        for node in body:
            if isinstance(node, b.Comment):
                yield f"# {node.text}"
            elif isinstance(node, b.Compute):
                expression = self.kernel.plan.def_use.definitions[node.value]
                yield f"{self.values.typed(node.value)} = {self.values.expression(expression)}"
            elif isinstance(node, b.Assign):
                yield " = ".join(map(self.values.list_of, zip(*node.pairs, strict=True)))
            elif not node.BODIES:
                yield self.head(node)
            else:
                yield f"{self.head(node)}:"
                parts = [(name, part) for name, part in zip(node.BODIES, node.bodies, strict=True) if part]
                for name, part in parts:
                    lines = _indented(list(self.body(part)))
                    yield from lines if [name for name, _ in parts] == ["body"] else _indented([f"{name}:", *lines])

    def head(self, node: b.Node) -> str:
        words = []
        for field in dataclasses.fields(node):
            value = getattr(node, field.name)
            if field.name in (*node.BODIES, *_UNSHOWN) or value is None or value is False or value == field.default:
                continue
            is_optional = field.default is not dataclasses.MISSING
            if field.name == "value" and isinstance(node, b.TmaCopy | b.AsyncCopy | b.Prefetch | b.PrefetchVector):
                value = self.values.expression(self.kernel.plan.def_use.load_of(value)).removeprefix("load ")
            words.append(field.name if value is True else f"{field.name}=" * is_optional + self.text(value))
        return (
            f"{re.sub(r'(?<=.)(?=[A-Z])', '_', type(node).__name__).lower()} {', '.join(filter(None, words))}".rstrip()
        )

    def text(self, value: object) -> str:
        match value:
            case b.Buffer() | b.Pipeline():
                if value not in self.names:
                    self.names[value] = "@" + self.new_name(value.name)
                return self.names[value]
            case b.Slot(buffer, offset):
                return self.text(buffer) + (f"[{offset:+}]" if offset else "")
            case b.Exchange(slot):
                return self.text(slot)
            case b.Fetch(loaded, _, slot):
                return f"{self.text(loaded)} in {self.text(slot)}"
            case ir.Value():
                return self.values.name(value)
            case ir.Store():
                return f"{value.tensor.name}[{self.values.list_of(value.indices)}], {self.values.name(value.value)}"
            case ir.Loop():
                return self.values.loop_head(value)
            case tuple():
                return f"({', '.join(map(self.text, value))})" if value else ""
            case Digit():
                return f"{value.dim}:{value.stride}"
        return str(value)
