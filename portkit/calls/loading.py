"""Finds the kernels that a command line names."""

import importlib
import linecache
import sys
import traceback
import zlib
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

from portkit.diagnostics import Location
from portkit.errors import InputError, PortkitError
from portkit.language.kernel import Kernel
from portkit.profiles.tables import suggestion


def find_kernels(source: str) -> dict[str, Kernel]:
    """The kernels of `FILE.py[:NAME]`, a library kernel's name or `library`, each under a source for it alone."""
    path, _, name = source.rpartition(":")
    if not path or not name.isidentifier() or Path(source).is_file():
        path, name = source, ""
    if path.isidentifier() and not Path(path).is_file():
        return _from_library(name if path == "library" and name else source)

    kernels = {key: value for key, value in vars(import_file(Path(path))).items() if isinstance(value, Kernel)}
    if not kernels:
        raise InputError(f"{path} has no kernel", "decorate a top-level function with @pk.kernel(...)")
    if name:
        if name not in kernels:
            raise InputError(f"{path} has no kernel `{name}`", suggestion(name, kernels))
        return {source: kernels[name]}
    own = {key: kernel for key, kernel in kernels.items() if _is_defined_in(kernel, Path(path))}
    # An alias, or `kernel.using(...)`, is the same spec again.
    first_names = {kernel.spec: key for key, kernel in reversed((own or kernels).items())}
    return {f"{path}:{key}": kernel for key, kernel in kernels.items() if first_names.get(kernel.spec) == key}


def failure_in(error: BaseException, what: str, path: str) -> InputError:
    """An exception in the user's own Python, as an error at its last line in the file `path`."""
    line = error.lineno if isinstance(error, SyntaxError) and error.filename == path else None
    for frame in traceback.extract_tb(error.__traceback__):
        line = frame.lineno if frame.filename == path else line
    text = linecache.getline(path, line or 0)
    location = Location(path, line, len(text) - len(text.lstrip()) + 1, len(text), text) if line else None
    return InputError(f"{what} raised {type(error).__name__}: {error}", location=location)


def _from_library(name: str) -> dict[str, Kernel]:
    library: Mapping[str, Kernel] = importlib.import_module("portkit.library").KERNELS
    if name == "library":
        return dict(library)
    if name not in library:
        raise InputError(f"{name} is neither a file nor a library kernel", suggestion(name, library))
    return {name: library[name]}


def _is_defined_in(kernel: Kernel, path: Path) -> bool:
    return Path(kernel.spec.source.function.__code__.co_filename).resolve() == path.resolve()


def import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"{path} is a folder" if path.is_dir() else f"there is no file {path}", "give SPEC.py[:NAME]")
    if path.suffix in (".cu", ".cuh", ".hip", ".cpp"):
        raise InputError(f"{path} is not a Python spec", "for existing C++, see `portkit translate` and `portkit run`")
    file = str(path.resolve())
    name = f"_portkit_spec_{zlib.crc32(file.encode() + path.read_bytes()):x}"
    if name in sys.modules:
        return sys.modules[name]
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = file
    # Last, so that the spec's neighbours can be imported but cannot shadow an installed package.
    if (folder := str(Path(file).parent)) not in sys.path:
        sys.path.append(folder)
    try:
        linecache.checkcache(file)
        exec(compile(path.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise error if isinstance(error, PortkitError) else failure_in(error, f"importing {path}", file) from None
    return module
