"""Writes a whole spec, and a file of them."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from portkit.ir.dtypes import boolean
from portkit.translators.lift.algebra import indices
from portkit.translators.lift.algebra.effects import free_in
from portkit.translators.lift.algebra.terms import ONE, Buffer, Term, in_order
from portkit.translators.lift.analysis.nests import Need
from portkit.translators.lift.analysis.pipeline import Plan
from portkit.translators.lift.analysis.shapes import Tensor, is_formula
from portkit.translators.lift.writing import emit
from portkit.translators.lift.writing.body import write_body
from portkit.translators.lift.writing.helpers import names_in
from portkit.translators.lift.writing.text import Code, Names

_WIDTH = 120


@dataclass(frozen=True)
class SpecText:
    """A spec but for its name and its docstring."""

    signature: str
    parameters: tuple[str, ...]
    body: tuple[str, ...]
    assumptions: tuple[str, ...]
    # What it calls each of the original's pointers and numbers, and its sizes.
    names: Mapping[Term | Buffer, str]

    def function(self, name: str, origin: str) -> str:
        header = f"def {name}({', '.join(self.parameters)}) -> None:"
        if len(header) > _WIDTH:
            header = "\n".join([f"def {name}(", *(f"    {each}," for each in self.parameters), ") -> None:"])
        notes = [
            line for each in self.assumptions for line in textwrap.wrap(f"- {each}", _WIDTH - 4, subsequent_indent="  ")
        ]
        lines = [f'"""{origin}', "", "It computes what the original does, if:", *notes, '"""', *self.body]
        return "\n".join([f'@pk.kernel("{self.signature}")', header, *(f"    {line}".rstrip() for line in lines)])


def write_spec(plan: Plan, bools_are_constant: bool) -> SpecText:
    declared = [part for parameter in plan.trace.parameters for _, part in parameter.parts]
    order = [*declared, *plan.trace.symbols]
    tensors = sorted(plan.tensors, key=lambda each: (each.role == "output", order.index(each.buffer)))
    used = free_in([plan.nest]).union(*(size.free for tensor in tensors for size in tensor.shape))
    requirements = [each for each in plan.requirements if each.free & used]
    used = used.union(*(each.free for each in requirements))
    scalars = [each for each in in_order(used) if each.op == "param"]
    scalars.sort(key=lambda each: order.index(each) if each in order else len(order))
    fresh = Names()
    names: dict[Term | Buffer, str] = {tensor.buffer: fresh.fresh(tensor.buffer.name) for tensor in tensors}
    names |= {scalar: fresh.fresh(scalar.name) for scalar in scalars}
    codes = {key: Code(name, is_host=True) for key, name in names.items()}
    if not bools_are_constant:
        codes |= {
            each: emit.infix("!=", codes[each], Code("0", is_host=True)) for each in scalars if each.dtype == boolean
        }
    codes |= {
        each: emit.pinned(codes[each], each.dtype) for each in scalars if each.dtype.is_float and each.dtype.bytes < 4
    }
    axes = {size for tensor in tensors if tensor.role != "output" for size in tensor.shape}
    sizes = plan.sizes.difference(*(tensor.shape for tensor in tensors))
    checks = [f"{names[each]} >= 0" for each in scalars if each in sizes and indices.span(each)[0] < 0]
    checks += [condition_text(each, names) for each in requirements]
    body = write_body(plan, list(names.values()), codes)
    head = _joined("pk.require({})", checks, " and ")
    mentioned = names_in("\n".join(head + body))
    head = _unpacking([each for each in scalars if each in axes and names[each] in mentioned], tensors, names) + head
    kinds = {
        each: "float" if each.dtype.is_float else "bool" if each.dtype == boolean and bools_are_constant else "int"
        for each in scalars
    }
    keywords = [f"{names[each]}: {kinds[each]}" for each in scalars if each not in axes]
    inputs, outputs = (
        [_entry(each, names) for each in tensors if (each.role == "output") == side] for side in (False, True)
    )
    return SpecText(
        " -> ".join([", ".join(inputs), ", ".join(outputs)] if outputs else [", ".join(inputs)]).strip(),
        (*(f"{names[tensor.buffer]}: Tensor" for tensor in tensors), *["*"] * bool(keywords), *keywords),
        (*head, *body),
        tuple(_assumptions(plan, tensors, names)),
        names,
    )


def _unpacking(sizes: Sequence[Term], tensors: Sequence[Tensor], names: Mapping[Term | Buffer, str]) -> list[str]:
    """Lines that read those sizes from the tensors' shapes."""
    lines = []
    while sizes:
        tensor = max(tensors, key=lambda each: (len({*sizes} & {*each.shape}), each.role != "output", -len(each.shape)))
        axes = [size if size in {*sizes} - {*tensor.shape[:at]} else None for at, size in enumerate(tensor.shape)]
        first, *others = filter(None, axes)
        targets = ", ".join(names[size] if size else "_" for size in axes) if others else names[first]
        lines.append(f"{targets} = {names[tensor.buffer]}.shape{'' if others else f'[{axes.index(first)}]'}")
        sizes = [size for size in sizes if size not in axes]
    return lines


def _joined(form: str, parts: Sequence[str], separator: str) -> list[str]:
    """As few lines of that form as hold the parts."""
    groups: list[list[str]] = []
    for part in parts:
        if not groups or len(form.format(separator.join([*groups[-1], part]))) > _WIDTH - 4:
            groups.append([])
        groups[-1].append(part)
    return [form.format(separator.join(group)) for group in groups]


def formula(term: Term, names: Mapping[Term | Buffer, str]) -> Code:
    if term.op in ("param", "const"):
        return Code(names.get(term, term.name) if term.op == "param" else str(term.data))
    if term.op == "steps":
        return formula(indices.ceildiv(*term.args), names)
    if term.op != "poly":
        operands = [formula(arg, names) for arg in term.args]
        return (
            emit.wrap(operands[0], term.data)
            if term.op == "wrap"
            else emit.conversion(term, operands[0])
            if term.op == "cast"
            else emit.operation(term, [replace(each, is_host=True) for each in operands])
        )
    total = Code("0")
    for atoms, count in sorted(term.data, key=lambda item: (item[1] < 0, not item[0])):
        product, *factors = [Code(str(abs(count)))] * (abs(count) != 1 or not atoms) + [
            formula(each, names) for each in atoms
        ]
        for factor in factors:
            product = emit.infix("*", product, factor)
        total = product if total.text == "0" and count > 0 else emit.infix("+" if count > 0 else "-", total, product)
    return total


def condition_text(term: Term, names: Mapping[Term | Buffer, str]) -> str:
    sides = ({atoms: sign * n for atoms, n in indices.expand(term.args[0]).items() if sign * n > 0} for sign in (1, -1))
    left, right = (formula(indices.collect(side), names).text for side in sides)
    return f"{left} {'>=' if term.op == 'ge0' else '=='} {right}"


def _entry(tensor: Tensor, names: Mapping[Term | Buffer, str]) -> str:
    axes = " ".join(formula(size, names).text.replace(" ", "") for size in tensor.shape)
    return f"{axes}{'!' * (tensor.role == 'inplace')}:{tensor.buffer.dtype}"


def describe(need: Need, plan: Plan, names: Mapping[Term | Buffer, str]) -> str:
    geometry = plan.trace.geometry
    launch: dict[Term | Buffer, str] = {
        size: f"gridDim.{axis}" for size, axis in zip(geometry.grid_sizes, "xyz", strict=True)
    }
    launch |= {size: f"blockDim.{axis}" for size, axis in zip(geometry.block_sizes, "xyz", strict=True)}
    size = formula(need.size, names).text if is_formula(need.size) else "the bound that the kernel tests"
    return f"{formula(need.extent, launch).text} {'==' if need.is_exact else '>='} {size}"


def _assumptions(plan: Plan, tensors: Sequence[Tensor], names: Mapping[Term | Buffer, str]) -> list[str]:
    geometry, found = plan.trace.geometry, []
    if geometry.is_known:
        found.append(f"It is launched with blocks of {geometry.formatted(' x ')} threads.")
    needs = [
        need
        for need in plan.needs
        if need.size is not ONE or need.extent in (geometry.grid_sizes[0], geometry.block_sizes[0])
    ]
    kept = [Need(size, size, True) for size in (*geometry.grid_sizes, *geometry.block_sizes) if size in names]
    if conditions := [describe(need, plan, names) for need in (*needs, *kept)]:
        found.append(f"Its launch has {', '.join(conditions[:-1])}{' and ' * (len(conditions) > 1)}{conditions[-1]}.")
    if len(needs) < len(plan.needs):
        found.append("The launch has no dimension that the kernel does not look at.")
    found += [
        f"`{names[each.buffer]}` is given what its variable in device memory holds."
        for each in tensors
        if each.buffer.symbol_bytes
    ]
    return [*found, *plan.assumptions, "It stays within these tensors, which do not overlap, and no index overflows."]
