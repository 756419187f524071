"""Runs Triton in a worker process.

Triton chooses between its interpreter and its compiler once, when it is imported, and the interpreter patches the
language for the whole process. A worker for each leaves the caller's own Triton as it is.
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from portkit.support.errors import PortkitError
from portkit.support.workers import Worker, WorkerError

_Result = TypeVar("_Result")


class TritonWorker:
    def __init__(self, interpreting: bool) -> None:
        self._worker = Worker({"TRITON_INTERPRET": str(int(interpreting)), "PYTHONWARNINGS": "ignore"})

    def call(self, error: type[PortkitError], what: str, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """`function(*arguments)`. `what` completes "Triton could not ..."."""
        try:
            return self._worker.call(function, *arguments)
        except WorkerError as failure:
            raise error("\n".join([f"Triton could not {what}: {failure.summary}", *_causes(failure.output)])) from None


def _causes(output: str) -> list[str]:
    """Triton's passes print why they failed, among pages of IR, and then raise an error that does not say."""
    return [line[:300] for line in output.splitlines() if re.search(r"[Ee]rror\b|ERROR|Assertion", line)][:5]


INTERPRETER = TritonWorker(interpreting=True)
COMPILER = TritonWorker(interpreting=False)
