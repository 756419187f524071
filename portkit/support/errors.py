"""The errors that users see. Each carries a diagnostic, and the exit status that the command line gives for it."""

from typing import ClassVar

from portkit.support.diagnostics import Diagnostic, Location


class PortkitError(Exception):
    code: ClassVar[str] = "portkit"
    exit_status: ClassVar[int] = 2

    def __init__(self, message: str, help: str = "", location: Location | None = None) -> None:
        super().__init__(message, help, location)
        self.diagnostic = Diagnostic("error", self.code, message, location, help)

    def __str__(self) -> str:
        return str(self.diagnostic)


class InputError(PortkitError):
    """A file or an option cannot be used."""

    code = "input"


class OutputError(PortkitError):
    """A file cannot be written, or must not be replaced."""

    code = "output"


class SpecError(PortkitError):
    """A spec breaks a rule of the language."""

    code = "spec"


class CallError(PortkitError):
    """A kernel's arguments do not fit its signature."""

    code = "call"


class ProfileError(PortkitError):
    """A hardware profile is unknown or malformed."""

    code = "profile"


class ScheduleError(PortkitError):
    """A schedule does not fit the kernel or the chip."""

    code = "schedule"


class UnsupportedError(PortkitError):
    """Valid input that this target, chip or executor cannot handle."""

    code = "unsupported"
    exit_status = 1


class ToolchainError(PortkitError):
    """A compiler, runtime or device is missing, or could not be installed."""

    code = "toolchain"
    exit_status = 1


class CompileError(PortkitError):
    """A vendor's compiler rejected the source."""

    code = "compile"
    exit_status = 1


class LaunchError(PortkitError):
    """A kernel could not be launched, or faulted while it ran."""

    code = "launch"
    exit_status = 1
