"""The kernels that `specs` stands for. `check` and `tune` take the same ones that `build` ships."""

import inspect
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

from portkit.loading.sources import find_kernels, named_kernels
from portkit.runtime.kernel import Kernel
from portkit.support.paths import shown


def listed_kernels(sources: Sequence[str], *, with_library: bool = True) -> dict[str, Kernel]:
    """By source: those that the files define, those that they import, and those that their backwards name.

    Without `with_library`, a library kernel is taken only if a source names it.
    """
    found = {name: kernel for source in sources for name, kernel in find_kernels(source).items()}
    specs = {kernel.spec for kernel in found.values()}
    pending = [item for source in sources for item in named_kernels(source).items()]
    for source, kernel in pending:
        if kernel.spec not in specs and (with_library or not _is_portkits(kernel.spec.source.function)):
            specs.add(kernel.spec)
            found[source] = kernel
        if kernel.spec in specs and (backward := kernel.callee.backward):
            known = {other.spec for _, other in pending}
            called = {other.spec: other for other in _named_by(backward.function) if other.spec not in known}
            pending += [(name, other) for other in called.values() if (name := _source_of(other))]
    return found


def name_in_module(kernel: Kernel) -> str:
    """In the module that defines it. Empty if it has none there."""
    names = kernel.spec.source.function.__globals__.items()
    return next((name for name, value in names if isinstance(value, Kernel) and value.spec is kernel.spec), "")


def _source_of(kernel: Kernel) -> str:
    function, name = kernel.spec.source.function, name_in_module(kernel)
    home = function.__module__ if _is_portkits(function) else shown(Path(kernel.spec.location.path))
    return name and f"{home}:{name}"


def _is_portkits(function: FunctionType) -> bool:
    return function.__module__.startswith("portkit.")


def _named_by(backward: object) -> Iterator[Kernel]:
    """Also through modules, and through the functions of its own package. It is not run, as that may need torch."""
    if not isinstance(backward, FunctionType):
        return
    outermost = getattr(sys.modules.get(backward.__module__.partition(".")[0]), "__file__", None)
    top = Path(outermost or backward.__code__.co_filename).parent
    functions = [backward]
    for function in functions:
        names = set(_names_in(function.__code__))
        scopes = [function.__globals__, inspect.getclosurevars(function).nonlocals]
        for scope in scopes:
            for value in (scope[name] for name in sorted(names & scope.keys())):
                if isinstance(value, Kernel):
                    yield value
                elif isinstance(value, FunctionType) and Path(value.__code__.co_filename).is_relative_to(top):
                    functions += [] if value in functions else [value]
                elif isinstance(value, ModuleType) and all(vars(value) is not seen for seen in scopes):
                    scopes.append(vars(value))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from (*code.co_names, *code.co_freevars)
    for constant in code.co_consts:
        yield from _names_in(constant) if isinstance(constant, CodeType) else ()
