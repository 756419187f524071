"""Lines of Python while they are written. A value that is used once ends up inside the line that uses it."""

import ast
import re
from collections import Counter
from dataclasses import dataclass, field

from portkit.language.builder import unique_name

_REFERENCE = re.compile(r"\0(\d+)\0")
_LONGEST_INLINED = 60


@dataclass
class _Value:
    number: int
    text: str
    # With one, it has a line of its own.
    name: str


@dataclass(eq=False)
class Block:
    header: str = ""
    depth: int = 0
    lines: list["str | _Value | Block"] = field(default_factory=list)

    def texts(self) -> list[str]:
        inner = (
            [one] if isinstance(one, str) else one.texts() if isinstance(one, Block) else [one.text]
            for one in self.lines
        )
        return [self.header, *(text for texts in inner for text in texts)]


class Listing:
    def __init__(self, taken: set[str]) -> None:
        self.taken, self._count = set(taken), 0

    def name(self, hint: str) -> str:
        return unique_name(hint, self.taken)

    def value(self, block: Block, text: str, name: str = "") -> str:
        """What stands for it in later lines."""
        self._count += 1
        block.lines.append(_Value(self._count, text, name))
        return f"\0{self._count}\0"

    def printed(self, root: Block) -> list[str]:
        uses = Counter(number for text in root.texts() for number in _REFERENCE.findall(text))
        spellings: dict[str, str] = {}

        def spelled(text: str) -> str:
            return _REFERENCE.sub(lambda match: spellings[match[1]], text)

        def block(inner: Block) -> list[str]:
            lines = [ast.unparse(ast.parse(f"{spelled(inner.header)}: pass")).partition("\n")[0]]
            local = Counter(number for one in inner.lines for number in _REFERENCE.findall(_own_text(one)))
            for one in inner.lines:
                if isinstance(one, Block):
                    lines += [f"    {line}" for line in block(one)]
                    continue
                text = ast.unparse(ast.parse(spelled(_own_text(one))))
                if isinstance(one, _Value):
                    number = str(one.number)
                    if not one.name and uses[number] == local[number] == 1 and len(text) <= _LONGEST_INLINED:
                        spellings[number] = f"({text})"
                        continue
                    spellings[number] = self.name(one.name or "tmp")
                    text = f"{spellings[number]} = {text}"
                lines.append(f"    {text}")
            return lines

        return block(root)


def _own_text(line: str | _Value | Block) -> str:
    return line if isinstance(line, str) else line.header if isinstance(line, Block) else line.text
