"""Finds the kernels that a command line names."""

import importlib
import importlib.util
import itertools
import linecache
import sys
import traceback
import zlib
from collections.abc import Mapping
from pathlib import Path, PurePath
from types import ModuleType

from portkit.loading.backwards import MARK, named_backward
from portkit.profiles.tables import suggestion
from portkit.runtime.kernel import Kernel
from portkit.support.diagnostics import Location
from portkit.support.errors import InputError, PortkitError
from portkit.support.text import read_verbatim


def find_kernels(source: str) -> dict[str, Kernel]:
    """The kernels of `FILE.py[:NAME]`, `MODULE[:NAME]`, a library kernel's name or `library`.

    Each comes under a source for it alone. Those that a file imports count only if it defines none.
    """
    module, kernels = _module_and_kernels(source)
    own = {key: kernel for key, kernel in kernels.items() if module and _is_defined_in(kernel, module)}
    # An alias, or `kernel.using(...)`, is the same spec again.
    first_names = {kernel.spec: key for key, kernel in reversed((own or kernels).items())}
    return {key: kernel for key, kernel in kernels.items() if first_names.get(kernel.spec) == key}


def named_kernels(source: str) -> dict[str, Kernel]:
    """As `find_kernels`, but under every name in a file: imported kernels and aliases too."""
    return _module_and_kernels(source)[1]


def _module_and_kernels(source: str) -> tuple[ModuleType | None, dict[str, Kernel]]:
    forward, mark, variety = source.rpartition(MARK)
    if mark and not Path(split_source(source)[0]).is_file():
        return None, {source: named_backward(next(iter(find_kernels(forward).values())), variety)}
    path, name = split_source(source)
    if _is_module(path, name):
        module = import_module(path)
    elif path.isidentifier() and not Path(path).is_file():
        return None, _from_library(name if path == "library" and name else source)
    else:
        module = import_file(Path(path))

    kernels = {key: value for key, value in vars(module).items() if isinstance(value, Kernel)}
    if not kernels:
        raise InputError(f"{path} has no kernel", "decorate a top-level function with @pk.kernel(...)")
    if name and name not in kernels:
        raise InputError(f"{path} has no kernel `{name}`", suggestion(name, kernels))
    return module, {f"{path}:{key}": kernel for key, kernel in kernels.items() if name in ("", key)}


def imported_files() -> list[Path]:
    """The files of the specs that have been found, and of all that they import."""
    files = (vars(module).get("__file__") for module in list(sys.modules.values()) if isinstance(module, ModuleType))
    return [Path(file) for file in files if isinstance(file, str)]


def split_source(source: str) -> tuple[str, str]:
    """What comes before `:NAME`, and the name, which may be empty."""
    path, _, name = source.rpartition(":")
    return (source, "") if not path or not name.isidentifier() or Path(source).is_file() else (path, name)


def module_name(file: PurePath) -> str:
    """For a path that is relative to an entry of `sys.path`."""
    return ".".join(file.with_suffix("").parts).removesuffix(".__init__")


def _is_module(path: str, name: str) -> bool:
    """Files and the library come first."""
    if not all(part.isidentifier() for part in path.split(".")) or path.endswith(".py") or Path(path).is_file():
        return False
    if path == "library" or (not name and path in _library()):
        return False
    top = path.partition(".")[0]
    found = importlib.util.find_spec(top) if top not in sys.modules else sys.modules[top].__spec__
    # A bare folder would pass for a namespace package.
    return found is not None and (found.origin is not None or top != path)


def import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except PortkitError:
        raise
    except (Exception, SystemExit) as error:
        own = (frame.filename for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>")
        file = error.filename if isinstance(error, SyntaxError) else [None, *own][-1]
        raise failure_in(error, f"importing {name}", file or "") from None


def failure_in(error: BaseException, what: str, path: str) -> InputError:
    """An exception in the user's own Python, as an error at its last line in the file `path`."""
    line = error.lineno if isinstance(error, SyntaxError) and error.filename == path else None
    for frame in traceback.extract_tb(error.__traceback__):
        line = frame.lineno if frame.filename == path else line
    text = linecache.getline(path, line or 0)
    location = Location(path, line, len(text) - len(text.lstrip()) + 1, len(text), text) if line else None
    return InputError(f"{what} raised {type(error).__name__}: {error}", location=location)


def _library() -> Mapping[str, Kernel]:
    from portkit.library import KERNELS  # Parsing every spec takes time.

    return KERNELS


def _from_library(name: str) -> dict[str, Kernel]:
    library = _library()
    if name == "library":
        return dict(library)
    if name not in library:
        raise InputError(f"{name} is neither a file nor a library kernel", suggestion(name, library))
    return {name: library[name]}


def _is_defined_in(kernel: Kernel, module: ModuleType) -> bool:
    return Path(kernel.spec.source.function.__code__.co_filename).resolve() == Path(str(module.__file__)).resolve()


def import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"{path} is a folder" if path.is_dir() else f"there is no file {path}", "give SPEC.py[:NAME]")
    if path.suffix in (".cu", ".cuh", ".hip", ".cpp"):
        raise InputError(f"{path} is not a Python spec", "for existing C++, see `portkit translate` and `portkit run`")
    if (encoding := read_verbatim(path)[1]).is_wide:
        raise InputError(f"{path} is {encoding.codec} text, which Python cannot import", "save it as UTF-8")
    if packaged := _import_from_package(path.resolve()):
        return packaged
    file = str(path.resolve())
    name = f"_portkit_spec_{zlib.crc32(file.encode() + path.read_bytes()):x}"
    if name in sys.modules:
        return sys.modules[name]
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = file
    _offer_neighbours(Path(file))
    try:
        linecache.checkcache(file)
        exec(compile(path.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise error if isinstance(error, PortkitError) else failure_in(error, f"importing {path}", file) from None
    return module


def _import_from_package(file: Path) -> ModuleType | None:
    """Under its real name, so that its relative imports work. None if it is in no package, or the name is taken."""
    folders = list(itertools.takewhile(lambda folder: (folder / "__init__.py").is_file(), file.parents))
    name = module_name(file.relative_to(folders[-1].parent)) if folders and file.suffix == ".py" else ""
    if not all(part.isidentifier() for part in name.split(".")):
        return None
    top, root = folders[-1].name, str(folders[-1].parent)
    if top not in sys.modules:
        # First for a moment, since an installed copy of the package is not the file that was named.
        sys.path.insert(0, root)
        try:
            importlib.invalidate_caches()
            import_module(top)
        finally:
            sys.path.remove(root)
    if Path(getattr(sys.modules[top], "__file__", None) or "").resolve() != folders[-1] / "__init__.py":
        return None
    _offer_neighbours(file)
    module = import_module(name)
    return module if Path(module.__file__ or "").resolve() == file else None


def _offer_neighbours(file: Path) -> None:
    """Last, so that the spec's neighbours can be imported but cannot shadow an installed package."""
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
