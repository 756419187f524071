"""A file on its way to SYCL."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, fields

from portkit.translators.draft import Surroundings
from portkit.translators.frontend.declarations import declarations
from portkit.translators.frontend.edits import Edit
from portkit.translators.frontend.model import Source
from portkit.translators.porting.draft import PortDraft, Settings
from portkit.translators.porting.language import Language
from portkit.translators.porting.names import is_qualified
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

_BUILT_IN = frozenset({"threadIdx", "blockIdx", "blockDim", "gridDim"})
# The C library has these for the host, and a kernel needs a stand-in.
C_LIBRARY = frozenset({"printf", "assert"}) | {
    name + suffix
    for names in ("exp10 sincos nearbyint nan", "lrint llrint lround llround", "ldexp scalbn scalbln ilogb")
    for name in names.split()
    for suffix in ("", "f")
}


@dataclass
class Facts:
    """What the files of a translation unit declare. All are sets of names."""

    kernels: set[str] = field(default_factory=set)
    # Kernels whose name alone is not one function.
    generic_kernels: set[str] = field(default_factory=set)
    functions: set[str] = field(default_factory=set)
    overloaded: set[str] = field(default_factory=set)
    namespaces: set[str] = field(default_factory=set)
    # Variables at namespace scope that kernels reach through a function; those that the host does too; and those that
    # have an `extern` declaration.
    variables: set[str] = field(default_factory=set)
    managed: set[str] = field(default_factory=set)
    externs: set[str] = field(default_factory=set)
    function_pointer_types: set[str] = field(default_factory=set)
    # All that device code mentions, through macros too.
    device_words: set[str] = field(default_factory=set)
    # Functions and macros that may hold a block's barrier.
    waiting: set[str] = field(default_factory=set)
    # Those that hold none, and work with the thread's index.
    per_thread: set[str] = field(default_factory=set)
    # Device functions that one unit defines and another calls.
    linked: set[str] = field(default_factory=set)

    def absorb(self, other: "Facts") -> None:
        for one in fields(self):
            getattr(self, one.name).update(getattr(other, one.name))


class SyclDraft(PortDraft):
    def __init__(self, source: Source, surroundings: Surroundings, settings: Settings) -> None:
        super().__init__(source, surroundings, SYCL, settings)
        self.facts = Facts()

    def is_own(self, token: int) -> bool:
        name = self.words[token]
        if name in C_LIBRARY:
            is_replaced = name in self.surroundings.macros or name in self.facts.functions
            if is_replaced or self.words[token + 1] != "(" or not self.runs_on_device(token):
                return True
        return (name in _BUILT_IN and self._is_hosts_variable(token)) or super().is_own(token)

    def _is_hosts_variable(self, token: int) -> bool:
        """A function that only reads the members is the device's, even if no qualifier can be seen."""
        function = self.outline.function_at(token)
        if function is None or not self.is_in_host_function(token):
            return False
        uses = self.source.find({self.words[token]}, range(function.parameters.start, function.body.stop))
        return any(self.words[use + 1] != "." for use in uses)

    def is_in_host_function(self, token: int) -> bool:
        function = self.outline.function_at(token)
        return function is not None and not function.is_macro and not self.outline.is_on_device(token)

    def runs_on_device(self, token: int) -> bool:
        function = self.outline.function_at(token)
        if function and function.is_macro and function.name in self.facts.device_words:
            return True
        on_host_only = self.is_live(token) and self.source.branch_at(token) not in self.surroundings.live_on_device
        return self.outline.is_on_device(token) and not on_host_only

    def mentions(self, names: Collection[str]) -> Iterator[range]:
        """Where one of these names of namespace scope is used, from its first qualifier, and is not hidden."""
        source, words = self.source, self.words
        present = source.vocabulary.intersection(names)
        if not present:
            return
        declared = list(declarations(self.outline, present, self.tree.is_declared_at))
        declaring = {one.token for one in declared}
        hiding = [one for one in declared if one.owner or not self._is_at_namespace_scope(one.token)]
        for token in source.find(present):
            function, start = self.outline.function_at(token), token
            if token in declaring or words[token - 1] in (".", "->", "#", "##") or words[token + 1] in ("##", "::"):
                continue
            if (source.directive_at(token) and not function) or not self.is_ported(token):
                continue
            while is_qualified(self, start) and words[start - 2] in self.facts.namespaces:
                start -= 2
            is_hidden = words[token - 1] != "::" and any(
                one.name == words[token]
                and (any(token in scope for scope in one.scopes) or (function and function.owner == one.owner != ""))
                for one in hiding
            )
            is_parameter = function and function.is_macro and source.find({words[token]}, function.parameters)
            if not (is_hidden or is_parameter or is_qualified(self, start)):
                yield range(start - (words[start - 1] == "::"), token + 1)

    def _is_at_namespace_scope(self, token: int) -> bool:
        head = self.outline.head(token)
        is_template_parameter = any(
            self.words[i] == "template" and self.source.after_template(i + 1) > token for i in head
        )
        in_brackets = self.words[self.source.parent[token]] == "("
        return not (self.outline.function_at(token) or in_brackets or is_template_parameter)

    def erase(self, first: int, rule: str, last: int | None = None) -> None:
        """With the blanks that follow."""
        text, start, end = self.source.text, self.source.starts[first], self.source.ends[last or first]
        while text[end : end + 1] in (" ", "\t"):
            end += 1
        if not self.opt_outs.ignores(first):
            self.edits.append(Edit(start, end, "", rule))

    def before(self, token: int, text: str, rule: str) -> None:
        self.wrap(range(token, token + 1), text, "", rule)

    def after(self, token: int, text: str, rule: str) -> None:
        self.wrap(range(token, token + 1), "", text, rule)
