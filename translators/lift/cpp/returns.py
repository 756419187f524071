"""Rewrites a loop that returns as one that breaks, and returns afterwards."""

from dataclasses import replace

from portkit.translators.frontend import syntax
from portkit.translators.frontend.syntax import Block, If, Jump, Literal, Loop, Name, Node, TypeName, Variable

# The name under which the executor keeps a function's type. No C++ name has a space in it.
RESULT_TYPE = "result type"


def holds_return(node: Node | None) -> bool:
    match node:
        case Block():
            return any(map(holds_return, node.statements))
        case If():
            return holds_return(node.if_true) or holds_return(node.if_false)
        case Loop():
            return holds_return(node.body)
    return isinstance(node, Jump) and node.keyword == "return"


def breaking(loop: Loop, has_result: bool) -> Block:
    token = loop.token
    done, result = Name(token, f"returned {token}"), Name(token, f"result {token}")

    def rewritten(node: Node) -> Node:
        match node:
            case Block():
                return replace(node, statements=tuple(map(rewritten, node.statements)))
            case If():
                return replace(
                    node, if_true=rewritten(node.if_true), if_false=node.if_false and rewritten(node.if_false)
                )
            case Loop() if holds_return(node):
                *inner, last = breaking(node, has_result).statements
                return Block(token, (*inner, rewritten(last)))
            case Jump(keyword="return"):
                value = node.value and (syntax.Binary(token, "=", result, node.value) if has_result else node.value)
                steps = value, syntax.Binary(token, "=", done, Literal(token, "true")), Jump(token, "break")
                return Block(token, tuple(filter(None, steps)))
        return node

    variables = [Variable(token, done.word, TypeName(token, "bool"), Literal(token, "false"))]
    variables += [Variable(token, result.word, TypeName(token, Name(token, RESULT_TYPE)))] * has_result
    leave = If(token, done, Jump(token, "return", result if has_result else None), None)
    return Block(token, (*variables, replace(loop, body=rewritten(loop.body)), leave))
