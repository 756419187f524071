"""One function's or kernel's exchange with the model: the question, and a bounded number of repairs."""

import re
from collections.abc import Callable
from typing import Generic, TypeVar

from portkit.translators.llm.client import Client, Message, NoReply

Answer = TypeVar("Answer")

_THOUGHTS = re.compile(r"\A.*</think>", re.DOTALL)
_BLOCK = re.compile(r"^[ \t]*```[^`\n]*\n(.*?)^[ \t]*```", re.DOTALL | re.MULTILINE)
_LONGEST_REPLY = 100_000
_LONGEST_REASON = 1500


class Rejected(Exception):
    """The answer is wrong. The text goes back to the model, so it must never tell what the program should print."""


class Unproven(Exception):
    """The answer may be right, but nothing shows it."""


class Conversation(Generic[Answer]):
    """`read` makes an answer of the code in a reply, or raises `Rejected`."""

    def __init__(self, client: Client, question: list[Message], repairs: int, read: Callable[[str], Answer]) -> None:
        self._client, self._messages, self._repairs, self._read = client, question, repairs, read
        self._answer: Answer | None = None
        self._is_over = False
        self.replies = 0
        # Why there is no answer.
        self.failure = ""

    def answer(self) -> Answer | None:
        """The answer that stands, after asking for one if need be. None once the repairs are used up."""
        while self._answer is None and not self._is_over:
            try:
                self._answer = self._read(self._ask())
            except Rejected as rejection:
                self.reject(str(rejection))
            except NoReply as fault:
                self._is_over, self.failure = True, str(fault)
        return self._answer

    def reject(self, reason: str) -> None:
        reason = reason[:_LONGEST_REASON]
        self._answer, self._is_over = None, self.replies > self._repairs
        self.failure = f"{'its answer' if self.replies == 1 else f'the last of {self.replies} answers'} {reason}"
        self._messages.append(Message("user", f"Your answer {reason}\nSend the whole of it again, corrected."))

    def _ask(self) -> str:
        reply = self._client.ask(self._messages)
        self.replies += 1
        whole = _THOUGHTS.sub("", reply.text)
        text = whole[:_LONGEST_REPLY].replace("\r\n", "\n").strip()
        self._messages.append(Message("assistant", text or "(nothing)"))
        if reply.is_cut_off or len(whole) > _LONGEST_REPLY:
            limit = self._client.endpoint.max_tokens or "the server's limit of"
            raise Rejected(f"was cut off at {limit} tokens, reasoning included (--llm-max-tokens)")
        blocks: list[str] = _BLOCK.findall(text)
        if len(blocks) > 1:
            raise Rejected(f"has {len(blocks)} code blocks, and must have one")
        return blocks[0] if blocks else text
