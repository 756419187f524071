"""Results as an SVG chart: one bar a benchmark, from level with the fastest peer to where portkit is."""

import math
from collections.abc import Sequence
from html import escape

from portkit.benchmarking.report import caption
from portkit.benchmarking.results import Machine, Result

_WIDTH, _LABELS, _NOTES, _TOP, _ROW = 920, 340, 190, 66, 18
_FASTER, _SLOWER, _INK, _FAINT = "#2a7ab8", "#d1722a", "#222222", "#777777"


def as_svg(machine: Machine, results: Sequence[Result]) -> str:
    return bar_chart(caption(machine), [_row(result) for result in results])


def bar_chart(subtitle: str, rows: Sequence[tuple[str, float | None, str]]) -> str:
    """Each row has a name, a speedup and a note."""
    doublings = [math.log2(speedup) for _, speedup, _ in rows if speedup]
    low, high = math.floor(min([-1, *doublings])), math.ceil(max([1, *doublings]))
    bottom = _TOP + _ROW * len(rows)

    def x(doubling: float) -> float:
        return round(_LABELS + (doubling - low) / (high - low) * (_WIDTH - _LABELS - _NOTES), 1)

    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        _text(12, 22, "Speed of portkit over the fastest peer", extra='font-size="15" font-weight="bold"'),
        _text(12, 40, subtitle, _FAINT),
    ]
    for doubling in range(low, high + 1):
        colour = "#dddddd" if doubling else _INK
        parts.append(f'<path d="M{x(doubling)} {_TOP - 4}V{bottom}" stroke="{colour}"/>')
        if doubling % math.ceil((high - low) / 6) == 0:
            parts.append(_text(x(doubling), _TOP - 8, f"{2.0**doubling:.3g}x", _FAINT, 'text-anchor="middle"'))
    for number, (name, speedup, note) in enumerate(rows):
        y = _TOP + _ROW * number
        parts += [_text(_LABELS - 8, y + 12, name, extra='text-anchor="end"'), _text(x(high) + 8, y + 12, note)]
        if speedup:
            left, right = sorted((x(0), x(math.log2(speedup))))
            colour, width = _FASTER if speedup >= 1 else _SLOWER, max(right - left, 1)
            parts.append(f'<rect x="{left}" y="{y + 2}" width="{width:.1f}" height="{_ROW - 5}" fill="{colour}"/>')
    size = f'width="{_WIDTH}" height="{bottom + 12}" viewBox="0 0 {_WIDTH} {bottom + 12}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([start, *parts, "</svg>\n"])


def _row(result: Result) -> tuple[str, float | None, str]:
    ours = next((score for score in result.scores if score.is_ours), None)
    if ours is None or ours.microseconds is None:
        return result.name, None, "failed"
    peers = [
        (score.microseconds, score.contender) for score in result.scores if score.microseconds and not score.is_ours
    ]
    if not peers:
        return result.name, None, f"{ours.microseconds:.1f} µs, no peer"
    speedup = min(peers)[0] / ours.microseconds
    return result.name, speedup, f"{speedup:.2f}x {min(peers)[1]}"


def _text(x: float, y: float, text: str, colour: str = _INK, extra: str = "") -> str:
    return f'<text x="{x}" y="{y}" fill="{colour}" {extra}>{escape(text)}</text>'
