"""Removes the statements on which no store depends."""

from dataclasses import replace
from typing import TypeAlias

from portkit.ir import nodes as ir

Body: TypeAlias = tuple[ir.Statement, ...]


def without_dead_values(body: Body) -> Body:
    needs: dict[ir.Value, tuple[ir.Value, ...]] = {}
    pending: list[ir.Value] = []

    def visit(statements: Body, controls: tuple[ir.Value, ...]) -> None:
        for statement in statements:
            match statement:
                case ir.Let():
                    needs[statement.result] = ir.uses(statement)
                case ir.Store():
                    pending.extend(ir.uses(statement) + controls)
                case ir.Loop():
                    bounds = (statement.start, statement.stop)
                    for carry in statement.carries:
                        needs[carry.inside] = (carry.initial, carry.updated, *bounds)
                        needs[carry.result] = (carry.inside,)
                    visit(statement.body, controls + bounds)
                case ir.Branch():
                    for merge in statement.merges:
                        needs[merge.result] = (merge.if_true, merge.if_false, statement.condition)
                    visit(statement.if_true + statement.if_false, (*controls, statement.condition))

    visit(body, ())
    live: set[ir.Value] = set()
    while pending:
        if (value := pending.pop()) not in live:
            live.add(value)
            pending += needs.get(value, ())
    return _only(body, live)


def _only(body: Body, live: set[ir.Value]) -> Body:
    kept: list[ir.Statement] = []
    for statement in body:
        match statement:
            case ir.Loop():
                inner, carries = (
                    _only(statement.body, live),
                    [each for each in statement.carries if each.inside in live],
                )
                if inner or carries:
                    kept.append(replace(statement, body=inner, carries=tuple(carries)))
            case ir.Branch():
                if_true, if_false = _only(statement.if_true, live), _only(statement.if_false, live)
                merges = tuple(merge for merge in statement.merges if merge.result in live)
                if if_true or if_false or merges:
                    kept.append(replace(statement, if_true=if_true, if_false=if_false, merges=merges))
            case ir.Store():
                kept.append(replace(statement, old=None) if statement.old and statement.old not in live else statement)
            case _ if statement.result in live:
                kept.append(statement)
    return tuple(kept)
