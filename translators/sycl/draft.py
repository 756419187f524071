"""A file on its way to SYCL."""

from portkit.translators.draft import Surroundings
from portkit.translators.frontend.edits import Edit
from portkit.translators.frontend.model import Source
from portkit.translators.porting.draft import PortDraft, Settings
from portkit.translators.porting.language import Language
from portkit.translators.sycl.tables import tables

SYCL = Language(
    name="sycl",
    title="SYCL",
    hardware="SYCL devices",
    suffix=".sycl.cpp",
    tables=tables,
    platform_macro="SYCL_LANGUAGE_VERSION",
    unit_macros=(),
    device_macros=("__SYCL_DEVICE_ONLY__",),
    compiler_test="PORTKIT_CUDACC",
    runtime_test="PORTKIT_SYCL_RUNTIME",
    device_queries="portkit_sycl_device.h",
    own_headers=("sycl/", "CL/sycl"),
)

# The C library has these for the host, and a kernel needs a replacement.
C_LIBRARY = frozenset({"printf", "assert"}) | {
    name + suffix
    for names in (
        "exp10 sincos nearbyint nan",
        "lrint llrint lround llround",
        "ldexp scalbn scalbln ilogb",
        "j0 j1 jn y0 y1 yn",
    )
    for name in names.split()
    for suffix in ("", "f")
}


class SyclDraft(PortDraft):
    def __init__(self, source: Source, surroundings: Surroundings, settings: Settings) -> None:
        super().__init__(source, surroundings, SYCL, settings)

    def is_own(self, token: int) -> bool:
        name = self.words[token]
        if name in C_LIBRARY:
            is_replaced = name in self.surroundings.macros or any(
                each.shape == "function" for each in self.program.candidates(name, self.source)
            )
            if is_replaced or self.words[token + 1] != "(" or not self.runs_on_device(token):
                return True
        return super().is_own(token)

    def is_in_host_function(self, token: int) -> bool:
        return self.function_at(token) is not None and not self.is_on_device(token)

    def runs_on_device(self, token: int) -> bool:
        return self.is_on_device(token) and not self.is_host_only(token)

    def erase(self, first: int, rule: str, last: int | None = None) -> None:
        """With the blanks that follow."""
        text, start, end = self.source.text, self.source.starts[first], self.source.ends[last or first]
        while text[end : end + 1] in (" ", "\t"):
            end += 1
        if not self.opt_outs.ignores(first):
            self.edits.append(Edit(start, end, "", rule))
