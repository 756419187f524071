"""What CUDA can be translated to. A target's package is imported only when it is used."""

import importlib
from dataclasses import dataclass, replace
from types import ModuleType
from typing import TYPE_CHECKING

from portkit.support.diagnostics import Diagnostic
from portkit.support.evidence import Evidence
from portkit.translators.frontend.limits import room_to_recurse

if TYPE_CHECKING:
    from portkit.translators.hip.draft import Settings
    from portkit.translators.project.layout import Placement
    from portkit.translators.project.loading import Request
    from portkit.translators.result import Port


@dataclass(frozen=True)
class Target:
    name: str
    # It holds `port.port_to_NAME` and `check.check_port`, or `check.checked` if it lifts.
    package: str
    # What a check is made for, unless the user says otherwise.
    arch: str
    # The port is Python that stands for the kernels alone, and its check runs each against the original.
    lifts: bool = False

    def port(self, request: "Request", placement: "Placement", settings: "Settings") -> "Port":
        with room_to_recurse():
            port: Port = getattr(self._module("port"), f"port_to_{self.name}")(request, placement, settings)
        return port

    def check(self, port: "Port", arch: str | None, is_required: bool = True) -> "Port":
        """The port, with what its check found. Unless it is lifted, it has been written."""
        arch = arch or self.arch
        if self.lifts:
            with room_to_recurse():
                checked: Port = self._module("check").checked(port, arch, is_required)
            return checked
        problems = (*port.problems, *self.problems(port, arch))
        return replace(port, problems=problems, checked_for=arch, evidence=Evidence.COMPILED)

    def problems(self, port: "Port", arch: str | None) -> list[Diagnostic]:
        return list(self._module("check").check_port(port, arch or self.arch))

    def _module(self, name: str) -> ModuleType:
        return importlib.import_module(f"{__package__}.{self.package}.{name}")


TARGETS = {
    target.name: target
    for target in (
        Target("hip", "hip", "gfx942"),
        Target("sycl", "sycl", "spir64"),
        Target("spec", "lift", "auto", lifts=True),
        Target("triton", "lift", "auto", lifts=True),
    )
}
