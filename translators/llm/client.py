"""Talks to one OpenAI-compatible server, through a cache of its replies."""

import asyncio
import functools
import importlib.util
import ipaddress
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal
from urllib.parse import urlsplit

from portkit.backends.cache import cached
from portkit.support.errors import ToolchainError
from portkit.translators.llm.options import Endpoint

_RETRIES = 2
_LONGEST_DETAIL = 300
# Shorter keys are placeholders, such as "none", and occur in ordinary text.
SHORTEST_SECRET = 8


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True)
class Reply:
    text: str
    is_cut_off: bool


class NoReply(Exception):
    """The server gave no usable reply. The text is for the user, and never holds the key."""


class Client:
    def __init__(self, endpoint: Endpoint) -> None:
        if not all(map(importlib.util.find_spec, ("openai", "psutil"))):
            raise ToolchainError("--llm needs packages that are not installed", "run `pip install openai psutil`")
        self.endpoint = endpoint
        # Set once the server is found to be down, so that the other functions do not wait for it too.
        self._outage = ""

    def ask(self, messages: Sequence[Message]) -> Reply:
        endpoint, listed = self.endpoint, [asdict(message) for message in messages]
        key = [endpoint.url, endpoint.model, str(endpoint.max_tokens), str(endpoint.seed), json.dumps(listed)]
        return Reply(**json.loads(cached("llm", key, lambda: json.dumps(asdict(self._fetch(listed))).encode())))

    def _fetch(self, messages: list[dict[str, Any]]) -> Reply:
        import openai

        if self._outage:
            raise NoReply(self._outage)
        try:
            # The client's own timeout is for each read, which a server that drips bytes never reaches.
            body = asyncio.run(asyncio.wait_for(self._post(messages), self.endpoint.timeout))
        except (TimeoutError, openai.APITimeoutError):
            self._outage = f"the server did not reply within {self.endpoint.timeout:g} s (--llm-timeout)"
        except openai.APIConnectionError:
            self._outage = f"cannot reach the server at {self.endpoint.url}"
        except openai.APIStatusError as error:
            refusal = self._refusal(error.status_code, error.body)
            if error.status_code in (400, 413, 422):  # About this prompt alone.
                raise NoReply(refusal) from None
            self._outage = refusal
        else:
            return self._reply(body)
        raise NoReply(self._outage)

    async def _post(self, messages: Any) -> str:
        import openai

        endpoint = self.endpoint
        # A redirect, or a proxy in front of a local server, would take the source where the user did not send it.
        transport = openai.DefaultAsyncHttpxClient(follow_redirects=False, trust_env=not _is_local(endpoint.url))
        # What the client takes from the environment was meant for another server.
        custom = (line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines())
        names = ("OpenAI-Organization", "OpenAI-Project", *custom)
        headers: dict[str, Any] = {name: openai.Omit() for name in names if name.lower() not in ("", "authorization")}
        headers["Authorization"] = f"Bearer {endpoint.key or 'none'}"
        async with openai.AsyncOpenAI(
            base_url=endpoint.url,
            api_key=endpoint.key or "none",
            timeout=endpoint.timeout,
            max_retries=_RETRIES,
            http_client=transport,
            default_headers=headers,
        ) as client:
            # No temperature and no seed: current models refuse one or the other, each in words of its own.
            create = functools.partial(
                client.chat.completions.with_raw_response.create, model=endpoint.model, messages=messages
            )
            if endpoint.max_tokens is None:
                return (await create()).text
            try:
                return (await create(max_tokens=endpoint.max_tokens)).text
            except openai.BadRequestError as error:
                # OpenAI's reasoning models take only the newer name, which other servers refuse or ignore.
                if error.param != "max_tokens" and "max_completion_tokens" not in str(error.body):
                    raise
            return (await create(extra_body={"max_completion_tokens": endpoint.max_tokens})).text

    def _reply(self, body: str) -> Reply:
        try:
            choice = json.loads(body)["choices"][0]
            content = choice["message"].get("content") or ""
            if isinstance(content, list):  # Mistral's reasoning models send their thoughts as further parts.
                content = "".join(part["text"] for part in content if part["type"] == "text")
            reply = Reply(content, choice.get("finish_reason") == "length")
            reply.text.encode()
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise NoReply(f"what {self.endpoint.url} sent is not a chat completion") from None
        if len(self.endpoint.key) >= SHORTEST_SECRET and self.endpoint.key in reply.text:
            raise NoReply("the reply holds the key, and was discarded")
        return reply

    def _refusal(self, status: int, body: object) -> str:
        if status in (401, 403):  # Servers quote a part of the key in these.
            return f"the server refused the key (HTTP {status}); give one in PORTKIT_LLM_KEY"
        if status == 429:
            return "the server is limiting requests (HTTP 429); try again later"
        if status // 100 == 3:
            return f"the server redirects (HTTP {status}), and source code goes only to the URL that you give"
        if isinstance(body, list) and body and isinstance(body[0], dict):  # Gemini's errors come in a list.
            body = body[0].get("error")
        detail = str((body.get("message", body) if isinstance(body, dict) else body) or "")
        detail = detail.replace(self.endpoint.key, "***") if self.endpoint.key else detail
        return f"the server failed (HTTP {status}) {detail[:_LONGEST_DETAIL]}".rstrip()


def _is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
