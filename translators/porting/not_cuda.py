"""Finds source that is written for another target. It would pass through unchanged, and look like a port."""

from collections.abc import Iterable
from dataclasses import dataclass

from portkit.translators.frontend.model import Source
from portkit.translators.porting.draft import PortDraft

# How the names of each language's headers begin.
_HEADERS = {"HIP": ("hip/",), "SYCL": ("sycl/", "CL/sycl")}


@dataclass(frozen=True)
class OtherLanguage:
    title: str
    # The first #include of its headers that the port would compile.
    draft: PortDraft
    token: int

    def report(self, root: Source, is_error: bool) -> None:
        """Beside CUDA in a folder it is no error, but the project's backend for other GPUs."""
        message = f"{root.path} is {self.title}, and only CUDA is ported to {self.draft.language.title}"
        help = "translate the CUDA original" if is_error else "leave it out of the port's build"
        self.draft.report("error" if is_error else "warning", "not-cuda", self.token, message, help)


def other_language(unit: Iterable[PortDraft]) -> OtherLanguage | None:
    for draft in unit:
        for include in draft.source.includes:
            for title, prefixes in _HEADERS.items():
                is_other = title != draft.language.title and include.name.startswith(prefixes)
                if is_other and draft.is_live(include.token) and not draft.is_foreign(include.token):
                    return OtherLanguage(title, draft, include.token)
    return None
