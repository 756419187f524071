"""Results as a Markdown table and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from portkit.benchmarking.results import Machine, Result, Score


def as_data(machine: Machine, results: Sequence[Result]) -> dict[str, Any]:
    def score_data(result: Result, score: Score) -> dict[str, Any]:
        speedup = result.speedup(score.contender) if score.is_ours else None
        return asdict(score) | {"share_of_ceiling": _share(result, score), "speedup": speedup}

    return {
        "machine": asdict(machine) | {"versions": dict(machine.versions)},
        "results": [asdict(one) | {"scores": [score_data(one, score) for score in one.scores]} for one in results],
    }


def caption(machine: Machine) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in machine.versions)
    return f"{machine.evidence}: {machine.device}; {versions}"


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in ruled)


def as_markdown(machine: Machine, results: Sequence[Result]) -> str:
    """One table for each run of results that have peers in common."""
    groups: list[list[Result]] = []
    for result in (result for result in results if result.scores):
        if not groups or not _peers(groups[-1]) & _peers([result]):
            groups += [] if groups and _peers(groups[-1]) == _peers([result]) else [[]]
        groups[-1].append(result)
    heading = (
        f"Median microseconds, and the share of the measured ceiling ({machine.copy_tb_per_s:.3g} TB/s copied, "
        f"{machine.bf16_tflops:.3g} bf16 TFLOP/s). A * marks a tuned schedule.\nIt {caption(machine)}."
    )
    problems = problems_of(results)
    return "\n\n".join([heading, *map(_table, groups), *(["\n".join(problems)] if problems else [])])


def problems_of(results: Sequence[Result]) -> list[str]:
    """As the lines of a list."""
    whole = [f"- {result.name}: {result.problem}" for result in results if result.problem]
    return whole + [f"- {r.name}, {s.contender}: {s.problem}" for r in results for s in r.scores if s.problem]


def _peers(results: Sequence[Result]) -> set[str]:
    return {score.contender for result in results for score in result.scores if not score.is_ours}


def _share(result: Result, score: Score) -> float | None:
    return result.floor_microseconds / score.microseconds if result.floor_microseconds and score.microseconds else None


def _table(results: Sequence[Result]) -> str:
    scores = sorted((score for result in results for score in result.scores), key=lambda score: not score.is_ours)
    names = list(dict.fromkeys(score.contender for score in scores))
    rows = [["case", *names, f"{names[0]} over the best peer"]]
    for result in results:
        cells = {score.contender: _cell(result, score) for score in result.scores}
        speedup = result.speedup(names[0])
        rows.append([result.name, *(cells.get(name, "") for name in names), f"{speedup:.2f}x" if speedup else ""])
    return markdown_table(rows if _peers(results) else [row[:-1] for row in rows])


def _cell(result: Result, score: Score) -> str:
    if score.microseconds is None:
        return "failed"
    share = _share(result, score)
    return f"{score.microseconds:.1f}{'*' * (score.schedule == 'tuned')}{f' ({share:.0%})' if share else ''}"
