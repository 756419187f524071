"""Write a GPU kernel once for CUDA, HIP, SYCL and Triton, or port the CUDA you have."""

import importlib
import typing

if typing.TYPE_CHECKING:
    from portkit.compiler.schedule import Schedule as Schedule
    from portkit.language.api import *  # noqa: F403
    from portkit.runtime.kernel import Kernel as Kernel
    from portkit.runtime.kernel import kernel as kernel
    from portkit.support.errors import CallError as CallError
    from portkit.support.errors import CompileError as CompileError
    from portkit.support.errors import InputError as InputError
    from portkit.support.errors import LaunchError as LaunchError
    from portkit.support.errors import PortkitError as PortkitError
    from portkit.support.errors import ProfileError as ProfileError
    from portkit.support.errors import ScheduleError as ScheduleError
    from portkit.support.errors import SpecError as SpecError
    from portkit.support.errors import ToolchainError as ToolchainError
    from portkit.support.errors import UnsupportedError as UnsupportedError
else:
    # Names load on first use, so that the command line starts without NumPy.
    _HOMES = {"Kernel": "runtime.kernel", "kernel": "runtime.kernel", "Schedule": "compiler.schedule"} | {
        f"{kind}Error": "support.errors"
        for kind in (
            "Call",
            "Compile",
            "Input",
            "Launch",
            "Portkit",
            "Profile",
            "Schedule",
            "Spec",
            "Toolchain",
            "Unsupported",
        )
    }

    def _homes():
        return dict.fromkeys(importlib.import_module("portkit.language.api").__all__, "language.api") | _HOMES

    def __getattr__(name):
        if name == "__all__":
            return list(_homes())
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("portkit")
        if name == "library":
            return importlib.import_module("portkit.library")
        if name.startswith("_") or name not in _homes():
            raise AttributeError(f"module 'portkit' has no attribute {name!r}")
        return getattr(importlib.import_module(f"portkit.{_homes()[name]}"), name)

    def __dir__():
        return sorted(_homes())
