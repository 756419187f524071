"""Write a GPU kernel once for CUDA, HIP, SYCL and Triton, or port the CUDA you have."""

import importlib
import typing

if typing.TYPE_CHECKING:
    from portkit.errors import CallError as CallError
    from portkit.errors import CompileError as CompileError
    from portkit.errors import InputError as InputError
    from portkit.errors import LaunchError as LaunchError
    from portkit.errors import PortkitError as PortkitError
    from portkit.errors import ProfileError as ProfileError
    from portkit.errors import ScheduleError as ScheduleError
    from portkit.errors import SpecError as SpecError
    from portkit.errors import ToolchainError as ToolchainError
    from portkit.errors import UnsupportedError as UnsupportedError
    from portkit.language.api import *  # noqa: F403
    from portkit.language.kernel import Kernel as Kernel
    from portkit.language.kernel import kernel as kernel
    from portkit.schedule import Schedule as Schedule
else:
    # Names load on first use, so that the command line starts without NumPy.
    _HOMES = {"Kernel": "language.kernel", "kernel": "language.kernel", "Schedule": "schedule"} | {
        f"{kind}Error": "errors"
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
