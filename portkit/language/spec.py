"""A spec's parameters, read from its signature and its `def` when it is decorated."""

import ast
import inspect
import numbers
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from portkit.ir.dtypes import DType, u8
from portkit.ir.formulas import Formula, Name, apply, names_in
from portkit.language import api
from portkit.language.builder import unique_name
from portkit.language.codings import Coding
from portkit.language.constants import Constants
from portkit.language.function_constants import token_of
from portkit.language.signature import Entry, parse_signature
from portkit.language.sizes import canonical
from portkit.language.source import Source, read_source
from portkit.support.diagnostics import Location
from portkit.support.errors import SpecError

ScalarKind = Literal["float", "int", "bool", "const"]
_KINDS: dict[str, ScalarKind] = {
    "float": "float",
    "int": "int",
    "bool": "bool",
    "Const[bool]": "bool",
    "Const[int]": "const",
}
_DEFAULTS: dict[ScalarKind, tuple[type, Callable[[Any], float | int | bool]]] = {
    "float": (numbers.Real, float),
    "int": (numbers.Integral, int),
    "const": (numbers.Integral, int),
    "bool": (bool, bool),
}


@dataclass(frozen=True)
class TensorParameter:
    name: str
    # In terms of the spec's sizes and its `int` and `Const[int]` parameters.
    shape: tuple[Formula, ...]
    # None unless the signature pins it.
    dtype: DType | None
    role: Literal["input", "inplace", "output"]
    location: Location
    # The axis that stands for any number of the caller's.
    variadic: int | None = None
    # If it may be None, the `bool` that says that it is not. When it is, every size in `shape` is 0.
    presence: str | None = None
    # Then `dtype` and `shape` are those of its bytes, and `length` is its last axis as the spec sees it.
    coding: Coding | None = None
    length: Formula = 0

    @property
    def variadic_name(self) -> str:
        return "" if self.variadic is None else names_in(self.shape[self.variadic])[0]


@dataclass(frozen=True)
class ScalarParameter:
    name: str
    kind: ScalarKind
    # None if the caller must give it.
    default: float | int | bool | None
    location: Location
    # It is a "const", whose values are the tokens of functions.
    is_function: bool = False

    @property
    def is_compile_time(self) -> bool:
        return self.kind in ("bool", "const")


@dataclass(frozen=True, eq=False)
class Spec:
    name: str
    doc: str
    location: Location
    signature: str
    tensors: tuple[TensorParameter, ...]
    scalars: tuple[ScalarParameter, ...]
    # The signature's axis names that are not also parameters, in order of first use.
    sizes: tuple[str, ...]
    source: Source = field(repr=False)
    constants: Constants = field(repr=False)


def parse_spec(function: Callable[..., Any], signature: str) -> Spec:
    source = read_source(function)
    location, arguments = source.locate(source.tree), source.tree.args
    if not isinstance(signature, str):
        raise SpecError("a kernel needs a signature", 'write @pk.kernel("rows cols -> rows cols")', location)
    if starred := arguments.vararg or arguments.kwarg:
        raise SpecError("a spec cannot take * or ** parameters", "name each parameter", source.locate(starred))
    scalars = tuple(_scalar(source, argument) for argument in arguments.kwonlyargs)
    tensors = _tensors(source, signature, {scalar.name: scalar.kind for scalar in scalars})
    scalars += tuple(ScalarParameter(one.presence, "bool", True, one.location) for one in tensors if one.presence)
    named = dict.fromkeys(name for tensor in tensors for size in tensor.shape for name in names_in(size))
    sizes = tuple(name for name in named if all(scalar.name != name for scalar in scalars))
    doc = inspect.getdoc(source.function) or ""
    return Spec(source.function.__name__, doc, location, signature, tensors, scalars, sizes, source, Constants(source))


def _tensors(source: Source, signature: str, kinds: dict[str, ScalarKind]) -> tuple[TensorParameter, ...]:
    arguments = source.tree.args.posonlyargs + source.tree.args.args
    for argument in arguments:
        if kind := _annotated_kind(source, argument):
            raise SpecError(
                f"the scalar `{argument.arg}` must be keyword-only",
                f"put it after the tensors and a `*`: `*, {argument.arg}: {kind.replace('const', 'pk.Const[int]')}`",
                source.locate(argument),
            )
    for default in source.tree.args.defaults:
        if not (isinstance(default, ast.Constant) and default.value is None):
            raise SpecError("a tensor cannot have a default", "scalars go after a `*`", source.locate(default))
    inputs, outputs = parse_signature(signature, lambda offset, width: source.locate_text(signature, offset, width))
    for side in (inputs, outputs):
        if len(inputs + outputs) > len(arguments) and len(side) == 1 and side[0].blank:
            side.clear()
    whole = source.locate_text(signature, 0, len(signature))
    if len(inputs + outputs) != len(arguments):
        raise SpecError(
            f"the signature describes {len(inputs + outputs)} tensors, but `{source.tree.name}` takes {len(arguments)}",
            "give the axes of every tensor parameter, with commas between them and `->` before the outputs",
            whole,
        )
    if not outputs and not any(entry.in_place for entry in inputs):
        raise SpecError("the signature has no output", "put `->` before the outputs, or mark an input with `!`", whole)
    _check_axes(inputs, outputs, kinds)
    roles: list[Literal["input", "inplace", "output"]] = ["inplace" if entry.in_place else "input" for entry in inputs]
    roles += ["output"] * len(outputs)
    _check_marks(inputs, outputs, kinds)
    taken = {*kinds, *(argument.arg for argument in arguments)}
    return tuple(
        _tensor(TensorParameter(argument.arg, entry.shape, None, role, source.locate(argument)), entry, taken)
        for argument, entry, role in zip(arguments, inputs + outputs, roles, strict=True)
    )


def _tensor(tensor: TensorParameter, entry: Entry, taken: set[str]) -> TensorParameter:
    shape, presence = list(entry.shape), None
    if not isinstance(entry.dtype, Coding):
        tensor = replace(tensor, dtype=entry.dtype)
    elif entry.dtype.bits < 8 and (not shape or entry.variadic == len(shape) - 1):
        raise SpecError(f"{entry.dtype} is packed along a last axis, which needs a name", "give it one", entry.location)
    else:
        tensor = replace(tensor, dtype=u8, coding=entry.dtype, length=shape[-1] if shape else 0)
        shape[-1:] = [canonical(apply("//", size, 8 // entry.dtype.bits)) for size in shape[-1:]]
    if entry.is_optional:
        presence = unique_name(f"has_{tensor.name}", taken)
        shape = [apply("*", size, Name(presence)) for size in shape]
    return replace(tensor, shape=tuple(shape), variadic=entry.variadic, presence=presence)


def _check_marks(inputs: list[Entry], outputs: list[Entry], kinds: dict[str, ScalarKind]) -> None:
    for entry in inputs[:1] + outputs:
        if entry.is_optional:
            message = f"{'an output' if entry in outputs else 'the first input'} cannot be optional"
            raise SpecError(message, "`?` marks a later input, for which the caller may pass None", entry.location)
    variadic = {entry.shape[entry.variadic] for entry in inputs + outputs if entry.variadic is not None}
    given = {entry.shape[entry.variadic] for entry in inputs if entry.variadic is not None and not entry.is_optional}
    for entry in inputs + outputs:
        for dim, size in enumerate(entry.shape):
            if dim == entry.variadic and (str(size) in kinds or (size not in given and entry in outputs)):
                message = "only an input that is always passed can say which axes these are"
                raise SpecError(message, "give such an input the same `...`, and no parameter its name", entry.location)
            if dim != entry.variadic and size in variadic:
                raise SpecError(f"`{size}` stands for any number of axes", f"write `*{size}` here too", entry.location)


def _check_axes(inputs: list[Entry], outputs: list[Entry], kinds: dict[str, ScalarKind]) -> None:
    known = {name for entry in inputs for size in entry.shape for name in names_in(size)} | kinds.keys()
    for entry in outputs:
        if entry.in_place:
            raise SpecError("`!` marks an input, and this is an output", "remove the `!`", entry.location)
    for entry in inputs + outputs:
        for size in entry.shape:
            if isinstance(size, int) and size < 0:
                raise SpecError(f"an axis cannot have size {size}", "give a size of 0 or more", entry.location)
            for name in names_in(size):
                if name not in known:
                    raise SpecError(
                        f"no input has the axis `{name}`, so its size is unknown",
                        f"use an input's axis, or add the parameter `*, {name}: int`",
                        entry.location,
                    )
                if kinds.get(name) in ("float", "bool"):
                    raise SpecError(
                        f"the axis `{name}` has the name of a {kinds[name]} parameter",
                        "rename one of them, or make the parameter an `int`",
                        entry.location,
                    )


def _scalar(source: Source, argument: ast.arg) -> ScalarParameter:
    name, location, kind = argument.arg, source.locate(argument), _annotated_kind(source, argument)
    default: Any = (source.function.__kwdefaults__ or {}).get(name)
    if _is_function(source, argument):
        has_default = name in (source.function.__kwdefaults__ or {})
        if has_default and token_of(default) is None:
            raise SpecError(
                f"the default of `{name}` is {default!r}", "give a @pk.inline function, or one of pk's", location
            )
        return ScalarParameter(name, "const", token_of(default) if has_default else None, location, is_function=True)
    if argument.annotation is None:
        kind = _KINDS.get(type(default).__name__)
    if kind is None:
        raise SpecError(
            f"the scalar `{name}` needs one of the annotations float, int, bool, pk.Const[int] and pk.Const[Callable]",
            f"write `{name}: float`, for example; tensors go before the `*`",
            location,
        )
    if default is None:
        return ScalarParameter(name, kind, None, location)
    accepted, convert = _DEFAULTS[kind]
    if not isinstance(default, accepted):
        raise SpecError(f"the default of `{name}` is {default!r}", "give one of its own type", location)
    return ScalarParameter(name, kind, convert(default), location)


def _is_function(source: Source, argument: ast.arg) -> bool:
    """By its text, since a type of function has many spellings: `pk.Const[Callable[[Tile], Tile] | None]`."""
    annotation = source.function.__annotations__.get(argument.arg)
    return re.search(r"(Const|Annotated)\[[\w.\[]*Callable\b", str(annotation)) is not None


def _annotated_kind(source: Source, argument: ast.arg) -> ScalarKind | None:
    annotation = source.function.__annotations__.get(argument.arg)
    if isinstance(annotation, str):
        head, bracket, rest = annotation.strip("'\" ").partition("[")
        return _KINDS.get(head.rpartition(".")[2] + bracket + rest)
    meanings = {"float": float, "int": int, "bool": bool, "Const[bool]": api.Const[bool], "Const[int]": api.Const[int]}
    return next((_KINDS[text] for text, meaning in meanings.items() if annotation == meaning), None)
