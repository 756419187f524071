"""A file on its way to another C++ language."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field

from portkit.translators.draft import Draft, Surroundings
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.macros import body_of
from portkit.translators.frontend.model import Source
from portkit.translators.frontend.syntax import Node
from portkit.translators.porting.language import Language
from portkit.translators.porting.tables import IMPLICIT

# Everyday names, which are CUDA's only where nvcc sees them called.
NVCC_OVERLOADS = frozenset({"min", "max"})
_MOST_USES = 8
_HANDLE = re.compile(r"CU[a-z]\w*_st")


@dataclass(frozen=True)
class Settings:
    # The value of __CUDA_ARCH__ in device code.
    cuda_arch: int = 800
    # Names to leave as they are.
    keep: frozenset[str] = frozenset()
    # The chip that ported build files name, if one was asked for.
    arch: str | None = None
    # CUDA_VERSION. The ports mirror the calls of this release most closely.
    cuda_version: int = 12000
    # If not, other units are ported apart from these, and linked with them.
    is_whole_program: bool = True
    # Their device code may call any function of these.
    is_relocatable: bool = False
    # The codes of errors that are to be warnings.
    allowed: frozenset[str] = frozenset()


@dataclass
class Shared:
    """What the files of a translation unit tell each other."""

    libraries: set[str] = field(default_factory=set)
    headers: set[str] = field(default_factory=set)
    # nvcc compiles it, and not only the host's compiler.
    is_cuda: bool = False
    namespace_aliases: dict[str, str] = field(default_factory=dict)
    used_namespaces: set[str] = field(default_factory=set)
    # The author's AMD branches already stand in for CUDA's warp functions.
    has_own_warp_layer: bool = False

    def absorb(self, other: "Shared") -> None:
        self.libraries |= other.libraries
        self.headers |= other.headers
        self.is_cuda |= other.is_cuda
        self.namespace_aliases |= other.namespace_aliases
        self.used_namespaces |= other.used_namespaces
        self.has_own_warp_layer |= other.has_own_warp_layer


class PortDraft(Draft):
    def __init__(self, source: Source, surroundings: Surroundings, language: Language, settings: Settings) -> None:
        super().__init__(source, surroundings)
        self.language, self.tables, self.settings = language, language.tables(), settings
        self.allowed = settings.allowed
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

    def is_foreign(self, token: int) -> bool:
        """Whether the token is in a branch that the author keeps for NVIDIA."""
        return False

    def is_adapted(self, token: int) -> bool:
        """Whether it is in a branch that the author wrote for the port's language."""
        return False

    def names_nvidia(self, token: int) -> bool:
        """Whether it is a test for CUDA's compiler that stands beside one for the port's, and so must stay."""
        return False

    def is_ported(self, token: int) -> bool:
        """Whether the token is CUDA that the port will compile."""
        return not (self.is_native or self.is_foreign(token) or self.is_adapted(token) or self.opt_outs.ignores(token))

    def is_ported_node(self, node: Node) -> bool:
        return all(
            isinstance(draft, PortDraft) and draft.is_ported(token) for draft, token in self.spellings(node.token)
        )

    def device_functions(self, among: Container[Declaration]) -> list[Declaration]:
        """Those of this file that are ported, and that the device's compiler may be given."""
        found = (
            each
            for each in self.functions
            if each in among and each.outermost.is_live <= each.outermost.is_live_on_device
        )
        return [each for each in found if self.is_ported(each.text.sites[each.brace])]

    def need(self, header: str, token: int) -> None:
        if header and not self.opt_outs.ignores(token):
            self.needs[header].append(token)

    @property
    def headers(self) -> set[str]:
        """The compatibility headers that it includes."""
        return {*(name for name, tokens in self.needs.items() if tokens), *self.compat_includes.values()}

    def mentions(
        self, is_wanted: Callable[[Declaration], bool], skipped: Container[int] = ()
    ) -> Iterator[tuple[range, list[Declaration]]]:
        """Where a name means wanted declarations of a namespace, from its first qualifier on, and which they are."""
        source, words = self.source, self.words
        names = {word for word in source.vocabulary if self.program.may_be_declared(word)}
        names = {word for word in names if any(map(is_wanted, self.program.candidates(word, source)))}
        for token in source.find(names):
            if (
                words[token - 1] in (".", "->", "#", "##")
                or words[token + 1] in ("##", "::")
                or token in skipped
                or not self.is_ported(token)
            ):
                continue
            if found := list(filter(is_wanted, self._meant(token))):
                start = token
                while words[start - 1] == "::" and self.program.is_namespace(words[start - 2]):
                    start -= 2
                yield range(start - (words[start - 1] == "::"), token + 1), found

    def _meant(self, token: int) -> tuple[Declaration, ...]:
        if uses := self.uses(token):
            meanings = [
                self.analysis.meanings.of(use) for use in uses if self.program.text.words[use] == self.words[token]
            ]
            return () if not meanings or any(each.is_declaration for each in meanings) else meanings[0].declarations
        if not self.is_in_macro(token) or self.is_macro_parameter(token):
            return ()
        return tuple(self.global_declarations(self.words[token]))

    def is_own(self, token: int) -> bool:
        """Whether the name is the author's own, though CUDA has one like it."""
        name = self.words[token]
        if name in self.settings.keep or self.is_macro_parameter(token):
            return True
        if name in NVCC_OVERLOADS:
            return False
        uses = [use for use in self.uses(token)[:_MOST_USES] if self.program.text.words[use] == name]
        if not uses:
            # No reading has it, so it is taken to mean what the name does elsewhere in its declaration.
            around = self.program.around(self.source, token)[:1] if token in self.source.code else []
            uses = [use for each in around for use in each.text.among([name], each.tokens)[:1]]
        if not uses:
            return self.is_own_global(name)
        meanings = map(self.analysis.meanings.of, uses if self.source.directive_at(token) else uses[:1])
        return all(each.is_local or any(self._hides(one, name) for one in each.declarations) for each in meanings)

    def is_own_global(self, name: str) -> bool:
        return any(self._hides(each, name) for each in self.global_declarations(name))

    def global_declarations(self, name: str) -> list[Declaration]:
        found = self.program.candidates(name, self.source)
        return [each for each in found if each.is_live and not any(each.namespaces) and name in each.names]

    def is_overload(self, token: int) -> bool:
        """Whether a qualified name is the author's overload of a device function, which is renamed along with it."""
        name, uses = self.words[token], self.uses(token)[:1]
        found = [
            each
            for use in uses
            if self.program.may_be_declared(name)
            for each in self.analysis.meanings.of(use).declarations
        ]
        return bool(found) and not any(self._hides(each, name) for each in found)

    def _hides(self, declaration: Declaration, name: str) -> bool:
        """If an included header declares the name too, this may be an overload, a forward declaration or a shim."""
        row, is_provided, libraries = self.tables.names.get(name), name in self.tables.provided, self.shared.libraries
        if declaration.kind in ("prototype", "alias") and not declaration.owner and _announces_handle(declaration):
            return row is None and not is_provided
        if self.analysis.scopes.class_of(declaration) or (
            declaration.kind == "variable" and not declaration.has("extern")
        ):
            return True
        is_function = declaration.kind in ("function", "prototype") and declaration.is_on_device
        if any(declaration.namespaces) and not (is_function and is_provided):
            return True
        if row is None:
            return not (is_provided and libraries)
        is_included = row.library in libraries or (row.library in IMPLICIT and bool(libraries))
        return not (is_included and (row.ported or is_provided))

    def is_macro_parameter(self, token: int) -> bool:
        directive = self.source.directive_at(token)
        if directive is None or directive.keyword != "define":
            return False
        return self.words[token] in self.words[directive.tokens.start + 1 : body_of(self.source, directive).start]


def _announces_handle(declaration: Declaration) -> bool:
    """A header may spare itself CUDA's with `struct CUstream_st;` or `typedef struct CUstream_st* cudaStream_t;`."""
    return "(" not in declaration.vocabulary and any(map(_HANDLE.fullmatch, declaration.vocabulary))
