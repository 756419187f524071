"""A function parameter travels as an integer, which variants, locks, wheels and torch's operators all take.

That token is a digest of all that the function says, and so is the same in every process.
"""

import hashlib
import json
from types import FunctionType
from typing import Any

from portkit.language import api
from portkit.language.constants import Constants
from portkit.language.description import describe_inline

_TOKEN_BYTES = 7
_FUNCTIONS: dict[int, Any] = {0: None}
_TOKENS: dict[Any, int] = {None: 0}


def token_of(function: Any) -> int | None:
    """None unless it is a @pk.inline function, one of pk's, or None."""
    is_inline = isinstance(function, api.Inline)
    is_ours = isinstance(function, FunctionType) and getattr(api, function.__name__, None) is function
    if not (is_inline or is_ours or function is None):
        return None
    if function not in _TOKENS:
        data = describe_inline(Constants(function.source), function) if is_inline else function.__name__
        token = int.from_bytes(hashlib.sha256(json.dumps(data).encode()).digest()[:_TOKEN_BYTES])
        _FUNCTIONS.setdefault(token, function)
        _TOKENS[function] = token
    return _TOKENS[function]


def is_token(number: object) -> bool:
    """Another process may have made it, from a function that this one has only defined."""
    if type(number) is int and number not in _FUNCTIONS:
        for function in (*api.INLINE_FUNCTIONS, *(getattr(api, name) for name in api.__all__)):
            token_of(function)
    return type(number) is int and number in _FUNCTIONS


def function_of(token: int) -> Any:
    return _FUNCTIONS[token]


def token_named(name: str, near: FunctionType) -> int | None:
    """For a command line: a function that the module of `near` can see, or one of pk's."""
    function = near.__globals__.get(name)
    if not isinstance(function, api.Inline):
        function = getattr(api, name.removeprefix("pk."), name)
    return token_of(None if name == "None" else function)
