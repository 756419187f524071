"""Typed reading of a TOML file, with errors that point at the key."""

import difflib
import math
import re
import tomllib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from portkit.support.diagnostics import Location
from portkit.support.errors import ProfileError


def suggestion(word: str, choices: Collection[str]) -> str:
    close = difflib.get_close_matches(word.lower(), choices, 1)
    return f"did you mean `{close[0]}`?" if close else f"choose from {', '.join(choices)}"


@dataclass(frozen=True)
class Table:
    entries: dict[str, Any]
    path: str
    lines: Sequence[str]
    # The table's dotted name, and the index of the line that it starts on.
    prefix: str = ""
    start: int = 0

    def __contains__(self, key: str) -> bool:
        return key in self.entries

    def _find(self, pattern: str) -> list[tuple[int, re.Match[str]]]:
        lines = ((number, line.partition("#")[0]) for number, line in enumerate(self.lines) if number >= self.start)
        return [(number, match) for number, line in lines if (match := re.search(pattern, line))]

    def _places(self, key: str) -> list[tuple[int, re.Match[str]]]:
        return self._find(rf"(?<![\w-]){re.escape(key)}(?=[\"']?\s*[=\].])")

    def fail(self, key: str, message: str, help: str = "") -> NoReturn:
        location = Location(self.path, self.start + 1)
        for number, match in self._places(key)[:1] if key in self else ():
            location = Location(self.path, number + 1, match.start() + 1, len(key), self.lines[number])
        raise ProfileError(f"`{self.prefix}{key}` {message}", help, location)

    def allow(self, keys: Collection[str]) -> None:
        for key in self.entries:
            if key not in keys:
                self.fail(key, "is not a key of a profile", suggestion(key, keys))

    def _get(self, key: str, kinds: tuple[type, ...], wanted: str) -> Any:
        if key not in self:
            self.fail(key, "is missing", f"set it to {wanted}")
        if type(self.entries[key]) not in kinds:
            self.fail(key, f"is {self.entries[key]!r}", f"set it to {wanted}")
        return self.entries[key]

    def text(self, key: str, choices: Collection[str] = ()) -> str:
        text: str = self._get(key, (str,), f"one of {', '.join(choices)}, in quotes" if choices else "text in quotes")
        if choices and text not in choices:
            self.fail(key, f"cannot be {text!r}", suggestion(text, choices))
        return text

    def flag(self, key: str) -> bool:
        return key in self and bool(self._get(key, (bool,), "true or false"))

    def count(self, key: str, power_of_two: bool = False) -> int:
        wanted = "a power of two" if power_of_two else "a positive integer"
        count: int = self._get(key, (int,), wanted)
        if count < 1 or (power_of_two and count & (count - 1)):
            self.fail(key, f"is {count}", f"set it to {wanted}")
        return count

    def figure(self, key: str) -> float:
        figure = float(self._get(key, (int, float), "a positive number"))
        if not 0 < figure < math.inf:
            self.fail(key, f"is {figure}", "set it to a positive number, or leave it out if it is not known")
        return figure

    def words(self, key: str, choices: Collection[str]) -> tuple[str, ...]:
        words = self._get(key, (list,), f"a list of some of {', '.join(choices)}")
        for word in words:
            if not isinstance(word, str) or word not in choices:
                self.fail(key, f"cannot hold {word!r}", suggestion(str(word), choices))
        return tuple(dict.fromkeys(words))

    def texts(self, key: str) -> tuple[str, ...]:
        texts = self._get(key, (list,), "a list of strings")
        if not all(isinstance(text, str) for text in texts):
            self.fail(key, f"is {texts}", "set it to a list of strings")
        return tuple(texts)

    def counts(self, key: str, lengths: Collection[int], wanted: str, power_of_two: bool = False) -> tuple[int, ...]:
        found = self._get(key, (list,), wanted)
        if len(found) not in lengths or any(type(n) is not int or n < 1 or (power_of_two and n & n - 1) for n in found):
            self.fail(key, f"is {found}", f"set it to {wanted}")
        return tuple(found)

    def shape(self, key: str) -> tuple[int, int, int]:
        m, n, k = self.counts(key, [3], "[m, n, k], each a power of two", power_of_two=True)
        return m, n, k

    def table(self, key: str) -> "Table":
        entries = self._get(key, (dict,), f"a table, as in [{self.prefix}{key}]")
        start = next((number for number, _ in self._places(key)), self.start)
        return Table(entries, self.path, self.lines, f"{self.prefix}{key}.", start)

    def tables(self, key: str) -> list["Table"]:
        wanted = f"tables, each headed [[{key}]]"
        items = self._get(key, (list,), wanted)
        if not all(isinstance(item, dict) for item in items):
            self.fail(key, f"is {items}", f"set it to {wanted}")
        starts = [number for number, _ in self._find(rf"^\s*\[\[\s*{key}\s*\]\]")] or [self.start] * len(items)
        return [
            Table(item, self.path, self.lines, f"{key}[{index}].", start)
            for index, (item, start) in enumerate(zip(items, starts, strict=False))
        ]


def parse(text: str, path: str) -> Table:
    lines = text.split("\n")
    try:
        return Table(tomllib.loads(text), path, lines)
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).rpartition(" (at ")
        line, column = map(int, re.findall(r"\d+", place) or (len(lines), 1))
        location = Location(path, line, column, 1, lines[line - 1])
        raise ProfileError(f"not valid TOML: {cause}", "text needs quotes; a number takes no unit", location) from None
