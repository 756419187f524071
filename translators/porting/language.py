"""What the shared rules must know of the language that they port to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from portkit.translators.porting.tables import Tables


@dataclass(frozen=True)
class Language:
    name: str
    # For messages: "HIP", and "AMD GPUs".
    title: str
    hardware: str
    # What takes the place of `.cu` in a file's name.
    suffix: str
    tables: Callable[[], Tables]
    # The macros that its compiler defines: always, in a CUDA unit, and in device code.
    platform_macro: str
    unit_macros: tuple[str, ...]
    device_macros: tuple[str, ...]
    # What a test for CUDA's compiler becomes, and one for its runtime.
    compiler_test: str
    runtime_test: str
    # The compatibility header that answers the host's questions about the device.
    device_queries: str
    # How the names of its own headers begin.
    own_headers: tuple[str, ...]
    # What a prefix before ## becomes.
    prefixes: Mapping[str, str] = field(default_factory=dict)

    @property
    def keep_for_nvidia(self) -> str:
        return f"keep it for NVIDIA under `#ifndef {self.platform_macro}`"
