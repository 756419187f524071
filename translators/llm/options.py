"""Which model to ask, and what its answers are held to."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from portkit.support.errors import InputError

_EXAMPLE = "give a server's base URL, such as http://127.0.0.1:8080/v1, with --llm-url or PORTKIT_LLM_URL"


@dataclass(frozen=True)
class Endpoint:
    url: str
    model: str
    key: str = field(default="", repr=False)
    # Seconds for one reply, retries included.
    timeout: float = 300
    # Reasoning counts against it, so by default the server's own limit holds.
    max_tokens: int | None = None
    # Part of the cache's key, and not sent.
    seed: int = 0

    def __post_init__(self) -> None:
        # No message quotes the URL, which may hold a secret.
        try:
            parts = urlsplit(self.url)
            is_usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            is_usable = False
        if not is_usable or not self.url.isprintable() or " " in self.url:
            raise InputError("the model's URL is not an http or https URL", _EXAMPLE)
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise InputError("the model's URL has a login, a query or a fragment", "pass the key in PORTKIT_LLM_KEY")
        if not self.model.strip() or not self.model.isprintable():
            raise InputError("--llm needs a model's name", "give it with --llm-model or PORTKIT_LLM_MODEL")
        if not (self.key.isascii() and self.key.isprintable()):
            raise InputError("the model's key has characters that HTTP cannot carry")


def address(url: str | None, key: str | None) -> tuple[str, str]:
    """The URL and the key to use. OpenAI's variables count as a pair, so that its key goes to no other server."""
    if not url and (url := os.environ.get("OPENAI_BASE_URL")):
        key = key or os.environ.get("OPENAI_API_KEY")
    if not url:
        raise InputError("--llm sends source code to a server, and has no default one", _EXAMPLE)
    return url, (key or "").strip()


@dataclass(frozen=True)
class Reference:
    """What shows the original's behaviour. With none of the first three, a run of it on an NVIDIA GPU."""

    expect: Path | None = None
    # The program checks its own results, and says so by its exit status.
    self_test: bool = False
    # A shell command that tests the port in the folder in which it is started.
    command: str | None = None
    arguments: tuple[str, ...] = ()


@dataclass(frozen=True)
class Limits:
    seconds: float = 60
    megabytes: int = 4096


@dataclass(frozen=True)
class Options:
    endpoint: Endpoint
    reference: Reference = Reference()
    limits: Limits = Limits()
    repairs: int = 2
    arch: str | None = None
