"""A translation unit as the device compiler sees it: one text, with headers included and macros expanded."""

import functools
import importlib.resources
from collections.abc import Iterator, Mapping
from pathlib import Path

from portkit.support.diagnostics import Location
from portkit.translators.frontend.macros import Expansion, Macro, definition, given_macro
from portkit.translators.frontend.model import Source
from portkit.translators.frontend.outline import Outline
from portkit.translators.frontend.preprocessor import Preprocessor
from portkit.translators.frontend.tokens import PADDING
from portkit.translators.project.loading import Project

# Stands before an arm of an #if that may or may not be compiled. Nothing parses it.
UNDECIDED = "@"


@functools.cache
def _prelude() -> Source:
    folder, names = importlib.resources.files(__package__), ("prelude.h", "mathematics.h", "narrow_floats.h")
    text = "".join(folder.joinpath(name).read_text(encoding="utf-8") for name in names)
    return Source(text, Path("<portkit's CUDA>"))


class Unit:
    def __init__(self, project: Project, root: Source, cuda_arch: int) -> None:
        self.root, self._project = root, project
        defines = (f"__CUDA_ARCH__={cuda_arch}", f"__CUDA_ARCH_LIST__={cuda_arch}", *project.flags[root].defines)
        self._macros: dict[str, Macro] = {macro.name: macro for macro in map(given_macro, defines)}
        self._words: list[str] = []
        self._origins: list[tuple[Source, int]] = []
        # By token: the text of each string, which `words` has as "".
        self.strings: dict[int, str] = {}
        self._seen = {root}
        self._live = {_prelude().whole}
        self._include(_prelude())
        # The first token that is not the prelude's.
        self.start = PADDING + len(self._words)
        preprocessor = Preprocessor(lambda source, include: project.includes[source].get(include) or (), ())
        self._live = preprocessor.run(root, self._macros)[0]
        self.problems = list(preprocessor.problems)
        self._include(root)
        self.source = Source(" ".join(self._words))
        self.words = self.source.words
        self.outline = Outline(self.source)

    def origin(self, token: int) -> tuple[Source, int]:
        """The token as it was written. What a macro gave is at the macro's name."""
        return self._origins[min(token - PADDING, len(self._origins) - 1)]

    def locate(self, token: int) -> Location:
        source, written = self.origin(token)
        return source.locate(written)

    def _include(self, source: Source) -> None:
        headers = {line.directive.start: header for line, header in self._project.includes[source].items()}
        position, arm = source.code.start, source.whole
        for directive, following in zip(source.directives, source.branches, strict=True):
            if arm in self._live:
                self._add(source, range(position, directive.next_code))
                header = headers.get(directive.start)
                if directive.keyword == "define":
                    macro = definition(source, directive)
                    self._macros[macro.name] = macro
                elif directive.keyword == "undef":
                    self._macros.pop(source.words[directive.tokens.start], None)
                elif header and header.whole in self._live and header not in self._seen:
                    self._seen.add(header)
                    self._include(header)
                elif following.previous is arm and following.directive is directive and following in self._live:
                    self._words.append(UNDECIDED)
                    self._origins.append((source, directive.next_code))
            position, arm = directive.next_code, following
        if arm in self._live:
            self._add(source, range(position, source.code.stop))

    def _add(self, source: Source, tokens: range) -> None:
        for token, words in _expanded(source, tokens, self._macros):
            # Only the places of strings matter here, and what is left of an odd one must not swallow its neighbours.
            kept = [word for word in words if word not in "#\\'"]
            for word in kept:
                if '"' in (word[0], word[-1]):
                    self.strings[PADDING + len(self._words)], word = word, '""'
                self._words.append(word)
            self._origins += [(source, token)] * len(kept)


def _expanded(source: Source, tokens: range, macros: Mapping[str, Macro]) -> Iterator[tuple[int, list[str]]]:
    token, words = tokens.start, source.words
    while token < tokens.stop:
        end = token + 1
        if macro := macros.get(words[token]):
            last = macros.get(macro.body[-1]) if macro.body and macro.parameters is None else macro
            if last and last.parameters is not None and words[end] == "(":
                end = max(source.partner[end], end) + 1
        yield token, Expansion(macros).expand(words[token:end]) if macro else [words[token]]
        token = end
