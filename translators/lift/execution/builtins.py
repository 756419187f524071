"""The functions of CUDA that the prelude cannot say in C++."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from portkit.ir.dtypes import DType, f32, f64, i32, i64, u32
from portkit.translators.lift.algebra import operations
from portkit.translators.lift.algebra.logic import all_of
from portkit.translators.lift.algebra.operations import cast, where
from portkit.translators.lift.algebra.terms import Term, const, undefined
from portkit.translators.lift.execution import copies, fragments, numbers, places, ptx
from portkit.translators.lift.execution.machine import Machine
from portkit.translators.lift.execution.values import (
    Items,
    Number,
    Overloads,
    Pointer,
    Record,
    Value,
)
from portkit.translators.lift.refusal import Refusal, unsupported

Caller = Callable[[Machine, Overloads, Sequence[Value]], Value]

_IN_SPECS = "exp|exp2|log|log2|sqrt|rsqrt|tanh|erf|sin|cos|floor|ceil|pow|fabs|fmin|fmax"
_IN_HELPERS = "trunc|round|rint|tan|cosh|sinh|expm1|log1p|cbrt|copysign|hypot|fmod|atan2|erfc"
_IN_PRELUDE = (
    "nearbyint|exp10|log10|fma|fdivide|fdim|saturate|atan|asin|acos|atanh|asinh|acosh|sinpi|cospi|normcdf|rcbrt|rhypot|"
    "norm3d|rnorm3d|norm4d|rnorm4d|lrint|llrint|lround|llround"
)
_BINARY = ("pow", "fmin", "fmax", "copysign", "hypot", "fmod", "atan2")
_MATH = re.compile(rf"(?:__)?({_IN_SPECS}|{_IN_HELPERS}|{_IN_PRELUDE})(f?)")
_IGNORED = {"__threadfence", "__threadfence_block", "__builtin_assume", "__builtin_unreachable"}
_IGNORED |= {"cudaGridDependencySynchronize", "cudaTriggerProgrammaticLaunchCompletion"}
# These change nothing, so they matter only if their result is used.
_WITHOUT_MEANING = {"__ballot_sync": u32, "__activemask": u32, "__any_sync": i32, "__all_sync": i32, "clock": i64}
_HELP = {
    "atomic": "specs have pk.atomic_add, and no other atomic operation",
    "tex": "specs read tensors, not textures or surfaces",
    "surf": "specs read tensors, not textures or surfaces",
    "__portkit_sync": "a spec's programs never wait for each other; split the kernel",
    "printf": "a spec cannot print",
    "curand": "pk.uniform gives random numbers, but not cuRAND's",
}


def covers(name: str) -> bool:
    return name in _RULES or name in _IGNORED or name in _WITHOUT_MEANING or bool(_MATH.fullmatch(name))


def unknown(callee: Overloads) -> Refusal:
    if callee.candidates:
        return unsupported(f"this call, which fits no device function `{callee.name}` that is known,")
    help = next((text for start, text in _HELP.items() if callee.name.startswith(start)), "")
    if help:
        what = "this barrier" if callee.name.startswith("__portkit") else f"`{callee.name}`"
        return Refusal("unsupported", f"{what} has no counterpart in a spec", help)
    message = f"`{callee.name}` is not defined in what was read, and specs have nothing like it"
    return Refusal("unknown", message, "if it is your own, pass the -I and -D options of the build")


def call(machine: Machine, name: str, arguments: Sequence[Value], caller: Caller) -> Value:
    if name in _IGNORED:
        return Items()
    if dtype := _WITHOUT_MEANING.get(name):
        return Number(undefined(dtype, unsupported(f"the result of `{name}`", machine.token)), dtype)
    if not (match := _MATH.fullmatch(name)):
        return _RULES[name](machine, arguments)
    values = _numbers(arguments)
    deciding = values[:1] if match[1] == "pow" and values[-1].type.is_integer else values
    is_single = match[2] or all(value.type.is_float and value.type != f64 for value in deciding)
    values = [numbers.convert(value, f32 if is_single else f64) for value in values]
    if match[1] in _IN_PRELUDE.split("|"):
        return caller(machine, Overloads("", tuple(machine.unit.named(f"portkit_{match[1]}"))), values)
    if len(values) != (2 if match[1] in _BINARY else 1):
        raise unsupported(f"`{name}` with these arguments")
    if match[1] == "ceil" and (count := numbers.tile_count(values[0].term)):
        machine.assumptions["The sizes that it divides as floats are below 2**24."] = None
        return numbers.typed(cast(count, values[0].type))
    return numbers.typed(operations.apply(match[1].replace("fabs", "abs"), *(value.term for value in values)))


def _numbers(arguments: Sequence[Value]) -> list[Number]:
    found = [each for each in arguments if isinstance(each, Number)]
    if not found or len(found) < len(arguments):
        raise unsupported("a call of this function on anything but numbers")
    return found


def _extreme(operator: str, machine: Machine, arguments: Sequence[Value]) -> Value:
    return functools.reduce(functools.partial(numbers.binary, operator), _numbers(arguments))


def _absolute(machine: Machine, arguments: Sequence[Value]) -> Value:
    value = _numbers(arguments)[0]
    value = numbers.convert(value, numbers.promoted(value.type).compute)
    return replace(value, term=operations.operate("abs", value.term))


def _multiply_24(dtype: DType, machine: Machine, arguments: Sequence[Value]) -> Value:
    machine.assumptions["The operands of its 24-bit multiplications fit 24 bits."] = None
    left, right = (numbers.convert(each, dtype) for each in _numbers(arguments))
    return numbers.binary("*", left, right)


def _within(machine: Machine, arguments: Sequence[Value]) -> Value:
    """The value, which means something only where the mask has all lanes."""
    mask, value = _numbers(arguments)
    is_whole = numbers.binary("==", mask, numbers.number(0xFFFFFFFF, u32)).term
    message = "this uses the result of a reduction in a thread that does not get it, or reduces a part of a warp"
    term, reason = cast(value.term, value.type), Refusal("shuffle", message, token=machine.token)
    return numbers.typed(where(is_whole, term, undefined(term.dtype, reason)))


def _barrier(is_of_warp: bool, machine: Machine, arguments: Sequence[Value]) -> Value:
    machine.shared.barrier(machine.state.path, machine.token, is_of_warp)
    machine.memory.settle()
    return Items()


def _expect_whole_block(machine: Machine, arguments: Sequence[Value]) -> Value:
    if _numbers(arguments)[0].term is not const(machine.geometry.count):
        raise unsupported("a barrier for a part of the block")
    return Items()


def _atomic_add(machine: Machine, arguments: Sequence[Value]) -> Value:
    address = arguments[0]
    if not isinstance(address, Pointer) or not isinstance(dtype := address.type.to, DType):
        raise unsupported("an atomic addition to this type")
    places.store(machine, address, numbers.convert(_numbers(arguments[1:])[0], dtype), is_atomic=True)
    message = "what this atomic addition returns depends on the order of the threads"
    return Number(undefined(dtype, Refusal("atomic", message, "pk.atomic_add returns nothing", machine.token)), dtype)


def _from_thread(machine: Machine, arguments: Sequence[Value]) -> Value:
    geometry, path, value = machine.geometry, machine.state.path, arguments[0]
    rank = numbers.position(_numbers(arguments[1:])[0])
    thread = geometry.thread_at(rank)
    exists = operations.compare("lt", rank, const(geometry.count))
    takes_part = geometry.decided(all_of(exists, *geometry.holds_in(path, thread, path)), path)
    reason = Refusal(
        "shuffle", "this shuffle may read from a thread that does not take part in it", token=machine.token
    )

    def fetched(leaf: Number | Pointer) -> Number:
        if not isinstance(leaf, Number):
            raise unsupported("a shuffle of pointers")
        term: Term = cast(leaf.term, leaf.type)
        return numbers.typed(where(takes_part, geometry.from_thread(term, thread), undefined(term.dtype, reason)))

    if isinstance(value, Record):
        return replace(value, leaves=tuple(map(fetched, value.leaves)))
    return fetched(_numbers(arguments[:1])[0])


_RULES: dict[str, Callable[[Machine, Sequence[Value]], Value]] = {
    **{f"{prefix}{name}": functools.partial(_extreme, name) for name in ("min", "max") for prefix in ("", "u", "ll")},
    **dict.fromkeys(("abs", "labs", "llabs"), _absolute),
    **dict.fromkeys(("atomicAdd", "atomicAdd_block", "atomicAdd_system"), _atomic_add),
    "__mul24": functools.partial(_multiply_24, i32),
    "__umul24": functools.partial(_multiply_24, u32),
    "__builtin_expect": lambda machine, arguments: arguments[0],
    **dict.fromkeys(("memcpy", "__builtin_memcpy"), copies.copy),
    **dict.fromkeys(("memset", "__builtin_memset"), copies.clear),
    "__portkit_copy_async": copies.copy_async,
    "__cvta_generic_to_shared": ptx.shared_address,
    "__syncthreads": functools.partial(_barrier, False),
    "__syncwarp": functools.partial(_barrier, True),
    "__portkit_expect_whole_block": _expect_whole_block,
    "__portkit_load_fragment": functools.partial(fragments.move, True),
    "__portkit_store_fragment": functools.partial(fragments.move, False),
    "__portkit_multiply_fragments": fragments.multiply,
    "__portkit_within": _within,
    "__portkit_rank": lambda machine, arguments: Number(machine.geometry.rank, i32),
    "__portkit_from": _from_thread,
}
