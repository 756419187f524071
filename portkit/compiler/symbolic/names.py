"""Hands out names that C++ accepts."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const const_cast
    consteval constexpr constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or
    or_eq private protected public register reinterpret_cast requires restrict return short signed sizeof static
    static_assert static_cast struct switch template this thread_local throw true try typedef typeid typename typeof
    union unsigned using virtual void volatile while xor xor_eq
    assert errno linux unix stdin stdout stderr offsetof major minor alloca
    fabsf expf exp2f logf log2f sqrtf rsqrtf tanhf erff sinf cosf floorf ceilf powf
    pk sycl syclexp std shared_memory local_memory threadIdx blockIdx blockDim gridDim warpSize
"""
RESERVED = frozenset(_KEYWORDS.split())


def identifier(name: str) -> str:
    """`name`, changed only as far as needed to be neither a keyword nor a likely macro."""
    plain = re.sub(r"\W", lambda match: f"u{ord(match[0]):x}", name, flags=re.ASCII).lstrip("_") or "unused"
    return f"{plain}_" if plain in RESERVED or (plain.isupper() and (len(plain) > 1 or plain == "I")) else plain


class Names:
    def __init__(self) -> None:
        self._scopes: list[set[str]] = [set()]
        self._ever: set[str] = set()

    def __call__(self, stem: str, *, kernel_wide: bool = False) -> str:
        """A name that hides nothing in scope. One declared at the kernel's top must not be hidden by any either."""
        stem = name = identifier(stem)
        count = 1
        while name in self._ever if kernel_wide else any(name in scope for scope in self._scopes):
            count += 1
            name = f"{stem}{'_' * stem[-1].isdigit()}{count}"
        self._scopes[0 if kernel_wide else -1].add(name)
        self._ever.add(name)
        return name

    def first_free(self, stems: Sequence[str]) -> str:
        return next((stem for stem in stems if all(stem not in scope for scope in self._scopes)), stems[0])

    @contextmanager
    def scope(self) -> Iterator[None]:
        self._scopes.append(set())
        yield
        self._scopes.pop()
