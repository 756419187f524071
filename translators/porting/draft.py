"""A file on its way to another C++ language."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from portkit.translators.draft import Draft, Surroundings
from portkit.translators.frontend.model import Source
from portkit.translators.porting.language import Language


@dataclass(frozen=True)
class Settings:
    # The value of __CUDA_ARCH__ in device code.
    cuda_arch: int = 800
    # Names to leave as they are.
    keep: frozenset[str] = frozenset()


@dataclass
class Shared:
    """What the files of a translation unit tell each other."""

    libraries: set[str] = field(default_factory=set)
    headers: set[str] = field(default_factory=set)
    # nvcc compiles it, and not only the host's compiler.
    is_cuda: bool = False
    # The author's own names at file scope, and their classes' members.
    own_names: set[str] = field(default_factory=set)
    own_members: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    namespace_aliases: dict[str, str] = field(default_factory=dict)
    used_namespaces: set[str] = field(default_factory=set)
    vector_aliases: set[str] = field(default_factory=set)
    # The author's AMD arms already stand in for CUDA's warp functions.
    has_own_warp_layer: bool = False

    def absorb(self, other: "Shared") -> None:
        self.libraries |= other.libraries
        self.headers |= other.headers
        self.is_cuda |= other.is_cuda
        self.own_names |= other.own_names
        for owner, names in other.own_members.items():
            self.own_members[owner] |= names
        self.namespace_aliases |= other.namespace_aliases
        self.used_namespaces |= other.used_namespaces
        self.vector_aliases |= other.vector_aliases
        self.has_own_warp_layer |= other.has_own_warp_layer


class PortDraft(Draft):
    def __init__(self, source: Source, surroundings: Surroundings, language: Language, settings: Settings) -> None:
        super().__init__(source, surroundings)
        self.language, self.tables, self.settings = language, language.tables(), settings
        # It is in that language already.
        self.is_native = False
        self.shared = Shared()
        # Headers to include, and lines to put, ahead of these tokens.
        self.needs: dict[str, list[int]] = defaultdict(list)
        self.lines: dict[str, list[int]] = defaultdict(list)
        # Compatibility headers that take the place of an included one, by the token of its name.
        self.compat_includes: dict[int, str] = {}
        # Tokens that are not to be renamed, since ## makes another name of them, or # a string.
        self.unrenamed: set[int] = set()
        self._own: dict[str, tuple[list[int], list[int]]] = {}

    def is_foreign(self, token: int) -> bool:
        """Whether the token is in an arm that the author keeps for NVIDIA."""
        return False

    def is_adapted(self, token: int) -> bool:
        """Whether it is in an arm that the author wrote for the port's language."""
        return False

    def names_nvidia(self, token: int) -> bool:
        """Whether it is a test for CUDA's compiler that stands beside one for the port's, and so must stay."""
        return False

    def is_ported(self, token: int) -> bool:
        """Whether the token is CUDA that the port will compile."""
        return not (self.is_native or self.is_foreign(token) or self.is_adapted(token) or self.opt_outs.ignores(token))

    def need(self, header: str, token: int) -> None:
        if header and not self.opt_outs.ignores(token):
            self.needs[header].append(token)

    @property
    def headers(self) -> set[str]:
        """The compatibility headers that it includes."""
        return {*(name for name, tokens in self.needs.items() if tokens), *self.compat_includes.values()}

    def own(self, name: str, scopes: Iterable[range]) -> None:
        starts: list[int] = []
        stops: list[int] = []
        for scope in sorted(scopes, key=lambda scope: scope.start):
            starts.append(scope.start)
            stops.append(max([scope.stop, *stops[-1:]]))
        self._own[name] = (starts, stops)

    def is_own(self, token: int) -> bool:
        """Whether the name is the author's own, though CUDA has one like it."""
        name = self.words[token]
        return name in self.shared.own_names or name in self.settings.keep or self.is_local(token)

    def is_local(self, token: int) -> bool:
        """Whether it is the author's own, and declared in a function, a class or a namespace."""
        name = self.words[token]
        if name in self._own:
            starts, stops = self._own[name]
            if (index := bisect_right(starts, token)) and token < stops[index - 1]:
                return True
        function = self.outline.function_at(token) if self.shared.own_members else None
        return function is not None and name in self.shared.own_members.get(function.owner, ())
