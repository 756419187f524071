"""One Markdown table of kernels by profiles, with the evidence in each cell."""

import html
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from portkit.workflows.results import Gap, Result


@dataclass(frozen=True)
class Table:
    kernels: tuple[str, ...]
    profiles: tuple[str, ...]
    # One for each kernel, profile and target, and one more for a wheel's.
    results: tuple[Result, ...]
    gaps: tuple[Gap, ...]
    # The jobs that built a CUDA project and succeeded.
    builds: tuple[str, ...] = ()

    @classmethod
    def merge(
        cls, results: Sequence[Result], gaps: Sequence[Gap], kernels: Iterable[str] = (), profiles: Iterable[str] = ()
    ) -> Self:
        """Of several results for one place, a failure stands, and else the strongest evidence."""
        places: dict[tuple[str, str, bool, str], list[Result]] = {}
        for one in results:
            places.setdefault((one.kernel, _column(one), one.is_of_wheel, one.target), []).append(one)
        kept = [
            max(rivals, key=lambda one: (one.status == "failed", one.evidence, not one.is_quick))
            for rivals in places.values()
        ]
        return cls(
            tuple(dict.fromkeys([*kernels, *(one.kernel for one in results)])),
            tuple(dict.fromkeys([*profiles, *map(_column, results)])),
            tuple(sorted(kept, key=lambda one: (one.is_of_wheel, one.target))),
            tuple(gaps),
        )

    @property
    def has_passed(self) -> bool:
        passed = {one.kernel for one in self.results if one.status == "passed"}
        has_failure = any(one.status == "failed" for one in self.results)
        return bool(passed or self.builds) and passed == set(self.kernels) and not has_failure and not self.gaps

    def as_data(self) -> dict[str, Any]:
        cases = [vars(one) | {"evidence": one.evidence.name.lower()} for one in self.results]
        return {"passed": self.has_passed, "cells": cases, "gaps": list(map(vars, self.gaps)), "builds": self.builds}

    def as_markdown(self) -> str:
        rows = [["kernel", *map(_plain, self.profiles)], ["---"] * (1 + len(self.profiles))]
        rows += [[f"`{name}`", *(self._cell(name, profile) for profile in self.profiles)] for name in self.kernels]
        blocks = ["\n".join(f"| {' | '.join(row)} |" for row in rows)] if self.kernels else []
        blocks += [] if self.kernels or self.builds else ["There are no results."]
        if any(one.is_quick for one in self.results):
            blocks.append("\\* with `--quick`")
        notes = [f"- {name}: succeeded" for name in self.builds]
        notes += [f"- **{_plain(gap.name)}**: {_plain(gap.what)}" for gap in self.gaps]
        reasons: dict[tuple[str, str, str], list[str]] = {}
        for one in self.results:
            if one.status != "passed":
                verdict = "**failed**" if one.status == "failed" else one.status
                why = _plain(one.message) + (f" (`{one.reproduce}`)" if one.reproduce else "")
                reasons.setdefault((one.kernel, verdict, why), []).append(f"{_label(one)}/{_column(one)}")
        notes += [f"- `{name}` {verdict} on {', '.join(on)}: {why}" for (name, verdict, why), on in reasons.items()]
        return "\n\n".join(filter(None, [*blocks, "\n".join(notes)])) + "\n"

    def _cell(self, kernel: str, profile: str) -> str:
        lines = []
        for one in self.results:
            if (one.kernel, _column(one)) == (kernel, profile):
                verdict = "**FAILED**" if one.status == "failed" else str(one.evidence)
                star = "\\*" * (one.is_quick and one.status == "passed")
                lines.append(f"{_label(one)}: {verdict}{star}" if one.profile else verdict + star)
        lines += [f"**{gap.name}: {gap.what.partition(':')[0]}**" for gap in self.gaps if gap.profile == profile]
        return "<br>".join(lines) or "not run"


def _column(result: Result) -> str:
    """The interpreter has no profile, and nor has a target that could not start."""
    return result.profile or result.target


def _label(result: Result) -> str:
    return f"{result.target} wheel" if result.is_of_wheel else result.target


def _plain(text: str) -> str:
    line = text.strip().partition("\n")[0]
    pieces = re.split(r"(`[^`]*`)", line)
    pieces[::2] = [re.sub(r"([|*\[])", r"\\\1", html.escape(piece, quote=False)) for piece in pieces[::2]]
    return "".join(pieces)
