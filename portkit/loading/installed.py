"""The kernels of an installed wheel."""

from importlib import metadata
from pathlib import Path

from portkit.loading.sources import find_kernels, import_module, module_name
from portkit.runtime.kernel import Kernel
from portkit.runtime.wheels import manifest
from portkit.support.errors import InputError


def installed_kernels(distribution: str) -> dict[str, Kernel]:
    """Each that the distribution has binaries for, by MODULE:NAME."""
    try:
        found = metadata.distribution(distribution)
    except metadata.PackageNotFoundError:
        raise InputError(f"{distribution} is not installed", "install its wheel with pip") from None
    folders = {file.parent for file in found.files or () if file.parent.suffix == manifest.FOLDER_SUFFIX}
    if not folders:
        raise InputError(f"{distribution} holds no compiled kernel", "install the wheel that `portkit build` writes")
    sources = []
    for folder in sorted(folders):
        # Importing its module is what offers the library kernels that a folder holds.
        import_module(module_name(folder))
        kernels = manifest.read(Path(str(found.locate_file(folder))))
        sources += [kernel.source for kernel in kernels if kernel.source]
    return {source: kernel for one in sources for source, kernel in find_kernels(one).items()}
