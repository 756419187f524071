"""Moves loads up above the reduction before them, so that they arrive while the warps meet.

It pays in a cluster, whose barrier empties the first-level cache of the vectors that every row reads.
"""

from dataclasses import replace

from portkit.compiler.passes.survey import Survey
from portkit.ir import nodes as ir


def hoist_loads(grid: ir.Grid) -> ir.Grid:
    survey, body = Survey(grid), grid.body
    reductions = [
        place for place, let in enumerate(body) if isinstance(let, ir.Let) and isinstance(let.expression, ir.Reduce)
    ]
    if not reductions or not all(isinstance(statement, ir.Let | ir.Store) for statement in body):
        return grid
    before, after = body[: reductions[-1]], body[reductions[-1] :]
    moved: set[ir.Value] = set()
    for let in after:
        if isinstance(let, ir.Let) and isinstance(let.expression, ir.Load):
            sources = survey.sources(let.result)
            if all(_can_move(survey, survey.definitions.get(source)) for source in sources):
                moved |= sources
    early = [let for let in after if isinstance(let, ir.Let) and let.result in moved]
    return replace(grid, body=(*before, *early, *(statement for statement in after if statement not in early)))


def _can_move(survey: Survey, expression: ir.Expression | None) -> bool:
    is_changing = isinstance(expression, ir.Load) and expression.tensor in survey.written
    return not is_changing and not isinstance(expression, ir.Reduce | ir.Scan | ir.Dot)
