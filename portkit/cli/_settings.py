"""The options that fix a spec's dtypes, sizes and scalars, which `render` and `check` share."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from portkit.ir.dtypes import DTYPES, DType
from portkit.language.function_constants import token_named
from portkit.language.spec import ScalarParameter, Spec
from portkit.profiles.tables import suggestion
from portkit.runtime.arrays import dtype_named
from portkit.support.errors import InputError

_FLAGS = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class Settings:
    # Of the inputs that are not named.
    usual_dtypes: tuple[DType, ...]
    named_dtypes: Mapping[str, DType]
    # From --shape and --set, as typed.
    texts: Mapping[str, str]

    def numbers(self, spec: Spec, extra: Collection[str] = ()) -> dict[str, int | float]:
        """The sizes and scalars of `spec` that are set, and the `extra` integers."""
        scalars = {scalar.name: scalar for scalar in spec.scalars}
        return {
            name: _scalar(spec, scalars[name], text) if name in scalars else _size(name, text)
            for name, text in self.texts.items()
            if name in scalars or name in spec.sizes or name in extra
        }


def read_settings(
    specs: Sequence[Spec], dtypes: Iterable[str], assignments: Iterable[str], extra: Collection[str] = ()
) -> Settings:
    usual, named = [], {}
    tensors = dict.fromkeys(tensor.name for spec in specs for tensor in spec.tensors)
    for item in _items(dtypes):
        name, _, text = (part.strip() for part in item.rpartition("="))
        dtype = dtype_named(text.lower().replace("fp", "f"))
        if dtype is None:
            raise InputError(f"there is no dtype {text!r}", f"choose from {', '.join(DTYPES)}")
        if not name:
            usual.append(dtype)
        elif name in tensors:
            named[name] = dtype
        else:
            raise InputError(f"--dtype names `{name}`, which is not a tensor", suggestion(name, tensors))

    texts = {}
    names = dict.fromkeys(name for spec in specs for name in (*spec.sizes, *(s.name for s in spec.scalars), *extra))
    for item in _items(assignments):
        name, equals, text = (part.strip() for part in item.partition("="))
        if not equals:
            raise InputError(f"{item!r} has no `=`", "write name=value, as in --shape m=4096,k=512")
        if name not in names:
            raise InputError(f"`{name}` is neither a size nor a scalar", suggestion(name, names))
        texts[name] = text
    return Settings(tuple(usual), named, texts)


def _items(options: Iterable[str]) -> list[str]:
    return [item for option in options for item in option.split(",") if item.strip()]


def _size(name: str, text: str) -> int:
    if not text.isdecimal() or int(text) > 1 << 62:
        raise InputError(f"the size `{name}` is {text!r}", "give an integer from 0 to 2**62")
    return int(text)


def _scalar(spec: Spec, scalar: ScalarParameter, text: str) -> int | float:
    if scalar.is_function:
        if (token := token_named(text, spec.source.function)) is None:
            raise InputError(f"`{scalar.name}` is {text!r}", "name a @pk.inline function of its module, or one of pk's")
        return token
    try:
        return _FLAGS[text.lower()] if scalar.kind == "bool" else float(text) if scalar.kind == "float" else int(text)
    except (KeyError, ValueError):
        wanted = {"bool": "true or false", "float": "a number"}.get(scalar.kind, "an integer")
        raise InputError(f"`{scalar.name}` is {text!r}", f"give {wanted}") from None
