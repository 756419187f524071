"""Reads a model's spec. Importing a file runs it, so the file may hold nothing but the spec language."""

import ast
import keyword
import textwrap
from collections.abc import Iterator

from portkit.language import api
from portkit.translators.llm.conversation import Rejected

_IMPORTS = ("import math", "import portkit as pk", "from portkit import Tensor")
_BUILTINS = frozenset({"Tensor", "range", "min", "max", "abs", "int", "float", "bool"})
_OF_MODULES = {"pk": frozenset({*api.__all__, "kernel"}), "math": frozenset({"inf", "nan", "pi", "e", "log", "sqrt"})}
_OF_VALUES = frozenset({"shape", "dtype", "index", "start", "stop", "T", "to", "view"})
_NODES = (
    *(ast.Assign, ast.AugAssign, ast.For, ast.If, ast.Return, ast.Expr, ast.Pass, ast.arguments, ast.arg, ast.keyword),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Call, ast.Subscript, ast.Slice, ast.Tuple),
    *(ast.Starred, ast.Constant, ast.Name, ast.Attribute),
    *(ast.expr_context, ast.operator, ast.unaryop, ast.boolop, ast.cmpop),
)
_RESERVED = _BUILTINS | _OF_MODULES.keys()


def is_free(name: str) -> bool:
    """Whether a spec may be given this name."""
    return name not in (*_RESERVED, "torch", "triton", "tl") and not keyword.iskeyword(name)


def read_spec(code: str, name: str) -> str:
    """The text of a file that defines the spec `name`. It is printed anew, and so has none of the model's prose."""
    try:
        statements = ast.parse(textwrap.dedent(code)).body
        functions = [_function(one) for one in statements if ast.unparse(one) not in _IMPORTS]
        text = "\n\n\n".join(map(ast.unparse, functions))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise Rejected(f"does not parse as Python: {error}") from None
    if [function.name for function in functions if _is_kernel(function)] != [name]:
        raise Rejected(f"must define one `@pk.kernel`, named `{name}`")
    helpers = {function.name for function in functions}
    if len(helpers) < len(functions) or helpers & _RESERVED:
        raise Rejected("defines a name twice")
    for function in functions:
        if problem := next(_problems(function, helpers), None):
            raise Rejected(f"uses `{problem[:60]}`, which is not in the spec language")
    imports = ["import math\n"] * ("math." in text) + list(_IMPORTS[1:])
    return "\n".join([*imports, "\n", text, ""])


def _function(statement: ast.stmt) -> ast.FunctionDef:
    if not isinstance(statement, ast.FunctionDef):
        raise Rejected(f"has `{ast.unparse(statement)[:60]}`; only the spec and `@pk.inline` functions are allowed")
    if not _is_kernel(statement) and [ast.unparse(one) for one in statement.decorator_list] != ["pk.inline"]:
        raise Rejected(f'must decorate `{statement.name}` with `@pk.kernel("...")` or `@pk.inline` alone')
    # These are evaluated when the file is imported.
    arguments = statement.args
    annotations = [node.annotation for node in ast.walk(arguments) if isinstance(node, ast.arg)]
    for part in filter(None, (*arguments.defaults, *arguments.kw_defaults, *annotations, statement.returns)):
        if any(isinstance(node, ast.Call | ast.BinOp) for node in ast.walk(part)):
            raise Rejected(f"computes `{ast.unparse(part)[:60]}` in a signature")
    if ast.get_docstring(statement) is not None:
        statement.body = statement.body[1:] or [ast.Pass()]
    return statement


def _is_kernel(function: ast.FunctionDef) -> bool:
    match function.decorator_list:
        case [ast.Call(ast.Attribute(ast.Name("pk"), "kernel"), [ast.Constant(str())], [])]:
            return True
    return False


def _problems(function: ast.FunctionDef, helpers: set[str]) -> Iterator[str]:
    nodes = [node for node in ast.walk(function) if node is not function]
    local = {node.arg for node in nodes if isinstance(node, ast.arg)}
    local |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    signature = {node for part in (function.args, function.returns) if part for node in ast.walk(part)}
    yield from local & _OF_MODULES.keys()
    for node in nodes:
        if not isinstance(node, _NODES):
            yield ast.unparse(node)
        elif isinstance(node, ast.Name) and node.id not in _RESERVED | helpers | (
            set() if node in signature else local
        ):
            yield node.id
        elif isinstance(node, ast.Attribute):
            owner = node.value.id if isinstance(node.value, ast.Name) else ""
            if node.attr not in _OF_MODULES.get(owner, _OF_VALUES):
                yield ast.unparse(node)
        elif isinstance(node, ast.Call) and not _is_callable(node.func, helpers):
            yield ast.unparse(node.func)


def _is_callable(node: ast.expr, helpers: set[str]) -> bool:
    """Not a local: one that is called before it is set would be looked up among Python's builtins."""
    return isinstance(node, ast.Attribute) or (isinstance(node, ast.Name) and node.id in _BUILTINS | helpers)
