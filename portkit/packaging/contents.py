"""Which kernels go into a wheel, for which calls, and beside which of its modules."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from portkit.language.spec import Spec
from portkit.loading.backwards import source_of
from portkit.loading.sources import named_kernels, split_source
from portkit.packaging import needs
from portkit.packaging.backward_tracing import BackwardTracer
from portkit.packaging.listed import listed_kernels, name_in_module
from portkit.packaging.needs import Need
from portkit.packaging.project import Project
from portkit.profiles.tables import suggestion
from portkit.runtime.kernel import Kernel
from portkit.runtime.locks import lock
from portkit.support.errors import InputError


@dataclass
class Item:
    spec: Spec
    # MODULE:NAME, or empty for a kernel that has no name to be imported by.
    source: str
    # The file that its binaries lie beside, relative to the wheel's root.
    host: Path
    needs: list[Need] = field(default_factory=list)
    is_derived: bool = False


class Contents:
    """Imports the wheel's modules from `site`, which must be first on `sys.path`."""

    def __init__(self, project: Project, site: Path, warnings: list[str]) -> None:
        self._project, self._site, self._warnings = project, site, warnings
        self._items: dict[Spec, Item] = {}
        self._tracer = BackwardTracer()

    def gather(self, sources: Sequence[str]) -> list[Item]:
        listed = list(dict.fromkeys(kernel for source in sources for kernel in self._listed(source, sources)))
        names = [name for kernel in listed for name in self._names(kernel)]
        for name in sorted(self._project.ship.keys() - set(names)):
            raise InputError(f"[tool.portkit.ship] names `{name}`, which is not in `specs`", suggestion(name, names))
        dtypes = [needs.parse_dtype(name) for name in self._project.dtypes]
        with self._tracer.running():
            for kernel in listed:
                stated = self._stated(kernel)
                self._add([*stated, *(other for need in stated for other in needs.in_dtypes(need, dtypes))])
            # A kernel that a backward calls is needed only as it is called there.
            for kernel in sorted(listed, key=lambda kernel: kernel.callee.backward is None):
                item = self._items[kernel.spec]
                if not any(need.kernel.choices.schedule == kernel.choices.schedule for need in item.needs):
                    self._add(needs.unstated_needs(item.source, kernel, dtypes))
        checked = {kernel.spec for kernel in listed_kernels(sources).values()}
        self._warnings += [
            f"{spec.name} is shipped, as a backward calls it, but `portkit check` cannot find it; add it to `specs`"
            for spec, item in self._items.items()
            if spec not in checked and not item.is_derived
        ]
        return list(self._items.values())

    def _listed(self, source: str, sources: Sequence[str]) -> list[Kernel]:
        """For a whole module, also the kernels that it imports, and those that it makes with `using`."""
        module = split_source(source)[0]
        kernels = {key.rpartition(":")[2]: kernel for key, kernel in named_kernels(source).items()}
        for key, kernel in kernels.items():
            if kernel.spec not in self._items:
                own_source = f"{module}:{key}" if self._is_own(module) else _source_of(kernel)
                host = self._own_file(kernel.spec) or self._package_of([source, *sources])
                self._items[kernel.spec] = Item(kernel.spec, own_source, host)
        return list(kernels.values())

    def _names(self, kernel: Kernel) -> list[str]:
        return list(dict.fromkeys([kernel.spec.name, self._items[kernel.spec].source.rpartition(":")[2]]))

    def _stated(self, kernel: Kernel) -> list[Need]:
        item = self._items[kernel.spec]
        rows = [row for name in self._names(kernel) for row in self._project.ship.get(name, ())]
        own = self._own_file(kernel.spec)
        lock_file = lock.nearest((self._site / own).parent if own else self._project.root)
        tuned = needs.tuned_needs(item.source, kernel, lock_file, self._warnings) if lock_file else []
        return needs.shipped_needs(item.source, kernel, rows) + tuned

    def _add(self, stated: Iterable[Need]) -> None:
        for need in (one for first in stated for one in (first, *needs.with_other_flags(first))):
            item = self._items[need.kernel.spec]
            item.needs.append(need)
            for derived, own in needs.derived_needs(need):
                first = Item(
                    own.kernel.spec, item.source and source_of(item.source, derived), item.host, is_derived=True
                )
                self._items.setdefault(own.kernel.spec, first).needs.append(own)
            for called in self._called_by_backward(need):
                spec = called.kernel.spec
                if spec not in self._items:
                    self._items[spec] = Item(
                        spec, _source_of(called.kernel), self._own_file(spec) or self._top(item.host)
                    )
                self._items[spec].needs.append(called)

    def _called_by_backward(self, need: Need) -> list[Need]:
        try:
            return self._tracer.backward_needs(need)
        except Exception as error:
            self._warnings.append(
                f"the backward of {need.program.name} could not be traced, so only those of its kernels that are in "
                f"`specs` are shipped; it may need torch here. It raised {type(error).__name__}: {error}"
            )
            return []

    def _is_own(self, module: str) -> bool:
        return Path(getattr(sys.modules.get(module), "__file__", None) or "").is_relative_to(self._site)

    def _own_file(self, spec: Spec) -> Path | None:
        path = Path(spec.location.path)
        return path.relative_to(self._site) if path.is_relative_to(self._site) else None

    def _package_of(self, sources: Sequence[str]) -> Path:
        """For a kernel from outside the wheel: a module that is imported whenever the wheel is used."""
        modules = (split_source(source)[0].replace(".", "/") for source in sources)
        named = (self._site / f"{module}{tail}" for module in modules for tail in ("/__init__.py", ".py"))
        others = sorted(self._site.rglob("*.py"), key=lambda path: (path.name != "__init__.py", len(path.parts), path))
        for path in (*named, *others):
            if path.is_file():
                return self._top(path.relative_to(self._site))
        raise InputError("the wheel has no module to keep the kernels beside", "add a package to the project")

    def _top(self, file: Path) -> Path:
        packages = (folder / "__init__.py" for folder in reversed(file.parents[:-1]))
        return next((package for package in packages if (self._site / package).is_file()), file)


def _source_of(kernel: Kernel) -> str:
    name = name_in_module(kernel)
    return name and f"{kernel.spec.source.function.__module__}:{name}"
