"""A translation unit as the device compiler sees it. The units of a project share one prelude, and their headers."""

import functools
import importlib.resources
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.graphs import reachable
from portkit.translators.frontend.macros import given_macros
from portkit.translators.frontend.model import Source
from portkit.translators.frontend.preprocessor import Preprocessor
from portkit.translators.frontend.program import Program
from portkit.translators.frontend.scopes import Scopes
from portkit.translators.frontend.syntax import Name
from portkit.translators.lift.refusal import MISSING_FLAGS, Refusal, unsupported
from portkit.translators.project.loading import Project


@functools.cache
def _prelude() -> Source:
    folder = importlib.resources.files(__package__)
    names = ("prelude.h", "mathematics.h", "narrow_floats.h", "matrices.h")
    text = "".join(folder.joinpath(name).read_text(encoding="utf-8") for name in names)
    return Source(text, Path("<portkit's CUDA>"))


def is_builtin(declaration: Declaration) -> bool:
    return declaration.source is _prelude()


def read_units(project: Project, files: Mapping[Source, Sequence[Source]], cuda_arch: int) -> Iterator["Unit"]:
    """`files` has those of each unit that is wanted."""
    arch = given_macros([f"__CUDA_ARCH__={cuda_arch}", f"__CUDA_ARCH_LIST__={cuda_arch}"])
    given = {root: given_macros(project.flags[root].defines) for root in files}
    preprocessor = Preprocessor(
        [_prelude(), *project.sources.values()],
        [*arch, *(name for macros in given.values() for name in macros)],
        lambda source, include: project.includes[source].get(include) or (),
        is_read_anyway=lambda _: False,
    )
    program = Program(preprocessor, {root: [_prelude(), *unit] for root, unit in files.items()})
    program.read(_prelude(), arch, on_device=True)
    start = len(program.text.words)
    for root in files:
        reading = program.read(root, arch | given[root], on_device=True)
        yield Unit(program, root, list(program.declared_by(reading)), start)


class Unit:
    def __init__(self, program: Program, root: Source, declarations: list[Declaration], start: int) -> None:
        self.program, self.root, self.text, self.words = program, root, program.text, program.text.words
        # The author's, in order, and the first token that is not the prelude's.
        self.declarations, self.start = declarations, start
        own = set(declarations)
        self._scopes = Scopes(program, lambda each: each in own or is_builtin(each))
        self._visible: dict[tuple[int, str, bool], list[Declaration]] = {}

    def named(self, word: str) -> list[Declaration]:
        """In any namespace."""
        found = self._scopes.named(word, self.declarations[0]) if self.declarations else []
        return [each for each in found if not each.owner and not self._scopes.class_of(each)]

    def mentioning(self, word: str) -> list[Declaration]:
        """The author's declarations and members that hold the word."""
        holders = reachable(self.declarations, lambda each: each.members if word in each.vocabulary else ())
        return [each for each in holders if not each.members and word in each.vocabulary]

    def is_type(self, word: str) -> bool:
        return any(
            each.kind in ("class", "alias") or (each.kind, each.name) == ("enum", word) for each in self.named(word)
        )

    def visible(self, name: Name, is_cudas: bool) -> list[Declaration]:
        """The definitions that a name can mean. `is_cudas` if the lifter knows it with no declaration."""
        key = name.token, name.word, is_cudas
        if key not in self._visible:
            self._visible[key] = self._look_up(name, is_cudas)
        return self._visible[key]

    def _look_up(self, name: Name, is_cudas: bool) -> list[Declaration]:
        found = [each for each in self.named(name.word) if each.kind != "prototype"]
        found = [each for each in found if not (each.kind == "variable" and each.has("extern") and len(found) > 1)]
        ours, theirs = [*filter(is_builtin, found)], [each for each in found if not is_builtin(each)]
        near = self._scopes.in_namespaces(name, self.program.holding(name.token), theirs)
        if name.owner and name.owner.word:
            near = near or (ours if ours or is_cudas else [each for each in theirs if each.namespaces])
        else:
            # A namespace may have been opened in a way that is not followed, such as from within another.
            near = [*near, *ours] if near or ours or is_cudas else theirs
        for each in near:
            if each.shape != "function":
                self.check_readable(each)
        return near

    def check_readable(self, declaration: Declaration) -> None:
        if token := declaration.head.stuck:
            raise unsupported(f"the C++ at `{self.words[token]}`", token)
        if declaration.unknown_specifiers:
            token = declaration.unknown_specifiers[0]
            raise Refusal("unknown", f"`{self.words[token]}` is not declared in what was read", MISSING_FLAGS, token)
        if contested := {each.first for each in self.program.undecided if each.previous in self.program.undecided}:
            for token in declaration.tokens:
                if declaration.source.branch_at(self.text.sites[token]).first in contested:
                    raise unsupported("code under an #if that cannot be decided", token)
