"""Turns the optimised LLVM IR of an AMD GPU's kernels into IR for this CPU."""

import re
from collections.abc import Callable, Sequence

from portkit.backends.hip.executor import llvm
from portkit.backends.hip.executor.instrument import DECLARATIONS, Context, instrument
from portkit.backends.hip.executor.intrinsics import Intrinsics, Kind
from portkit.backends.hip.executor.places import Places
from portkit.backends.hip.executor.semantics import with_gpu_meaning
from portkit.backends.hip.executor.tables import LDS_WINDOWS, MOST_SITES, Site, Tables, lds_address
from portkit.backends.toolchains.hip import Resources
from portkit.support.diagnostics import Location
from portkit.support.errors import UnsupportedError

_GPU_ONLY = re.compile(
    rf'@{llvm.NAME}|"[^"]*"|,? addrspace\(\d+\)| syncscope\("[^"]*"\)|\baddrspacecast\b| byref\((?:"[^"]*"|[^")])*\)'
)
# Such a pointer takes 4 bytes on the GPU and 8 here.
_STORED_SHORT_POINTER = re.compile(r"(?:atomic |volatile )*ptr addrspace\([35]\)")
_COMPILE_ONLY = "the code does compile for the GPU; to run it on the CPU, write that part with ordinary operations"


def undefined_symbols(module: llvm.Module) -> list[str]:
    """The device functions and variables that the module expects from another source file."""
    declared = (re.findall(rf"@({llvm.NAME})\(", declaration)[0] for declaration in module.declarations)
    functions = [name for name in declared if not name.startswith(("llvm.", "__portkit_"))]
    return functions + [each.name for each in module.globals if not each.initializer and not each.is_lds]


def retarget(
    module: llvm.Module,
    arch: str,
    resources: Sequence[Resources],
    runtime_symbols: frozenset[str],
    library_folders: Sequence[str],
) -> str:
    # A lower site number means "earlier in the wave", and the race detector relies on callees counting as such.
    functions = sorted(map(with_gpu_meaning, module.functions), key=lambda function: function.is_kernel)
    variables = [each for each in module.globals if not each.is_lds]
    shared = [each for each in module.globals if each.is_lds and each.initializer]
    places = Places(module.metadata, library_folders)
    context = Context(
        Intrinsics(runtime_symbols),
        places,
        extents={f"@{each.name}": llvm.extent_of(each.type) for each in variables},
        functions=frozenset(function.name for function in functions),
        sites=[Site(places[None])],
    )
    _refuse_unknown(functions, context)
    _find_meetings([function for function in functions if not function.is_kernel], context)

    lines = [*module.types, DECLARATIONS]
    lines += (f"@{v.name} = internal global {v.type} {v.initializer}, align {v.alignment}" for v in variables)
    for function in functions:
        signature = ", ".join(str(p.value) for p in function.parameters) if function.is_kernel else function.signature
        lines += [f"define internal {function.prefix}@{function.name}({signature}) nounwind {{"]
        lines += [*instrument(function, context), "}"]
    if len(shared) >= LDS_WINDOWS or len(context.sites) >= MOST_SITES:
        raise UnsupportedError("this source file is too large for the CPU executor", "split it into several")
    lines += context.intrinsics.definitions.values()
    by_name = {kernel.kernel: kernel for kernel in resources}
    meeting = _those_with(functions, context.meets)
    lines.append(Tables().write(arch, context.sites, functions, meeting, by_name, variables, shared))
    return _GPU_ONLY.sub(_host_replacement(module, shared), "\n".join(lines))


def _host_replacement(module: llvm.Module, shared: Sequence[llvm.Global]) -> Callable[[re.Match[str]], str]:
    # The module's own names get a prefix, or a device function called `sinf` would capture LLVM's calls to libm.
    own = [*(function.name for function in module.functions), *(each.name for each in module.globals)]
    names = {f"@{name}": '@"device.{}"'.format(name.strip('"')) for name in own}
    windows = {each.name: 0 for each in module.globals if each.is_lds}
    windows |= {each.name: window for window, each in enumerate(shared, start=1)}
    names |= {f"@{name}": f"inttoptr (i64 {lds_address(window)} to ptr)" for name, window in windows.items()}
    names |= {f"@{name}": names.get(target, target) for name, target in module.aliases.items()}
    names["addrspacecast"] = "bitcast"
    return lambda match: names.get(match[0], match[0] if match[0][0] in '@"' else "")


def _find_meetings(callees: Sequence[llvm.Function], context: Context) -> None:
    while (found := _those_with(callees, context.meets)) != context.meeting:
        context.meeting = found
    while (found := _those_with(callees, context.waits)) != context.waiting:
        context.waiting = found


def _those_with(functions: Sequence[llvm.Function], test: Callable[[llvm.Instruction], bool]) -> frozenset[str]:
    return frozenset(function.name for function in functions if any(map(test, function.instructions())))


def _refuse_unknown(functions: Sequence[llvm.Function], context: Context) -> None:
    unknown: dict[str, llvm.Instruction] = {}
    for instruction in (each for function in functions for each in function.instructions()):
        call = instruction.call
        if call and context.intrinsics.kind(call) is Kind.UNKNOWN:
            if call.callee.startswith("asm "):
                text = llvm.unescape(call.callee.split('"')[1]).decode(errors="replace")
                unknown.setdefault(f"the inline assembly `{' '.join(text.split())}`", instruction)
            else:
                unknown.setdefault(f"`{call.callee[1:].replace('__portkit_', '__ockl_')}`", instruction)
        elif instruction.opcode in ("load", "store") and _STORED_SHORT_POINTER.match(instruction.operands):
            unknown.setdefault("a 32-bit pointer kept in memory", instruction)
    if unknown:
        at = context.places[next(iter(unknown.values())).location].position
        location = Location(at.path, at.line, at.column) if at.line else None
        raise UnsupportedError(f"the CPU executor does not know {', '.join(unknown)}", _COMPILE_ONLY, location)
