import os

import pytest

from portkit.backends import cache
from portkit.translators.llm import client


@pytest.fixture(autouse=True)
def reply_cache(monkeypatch, tmp_path_factory):
    """Replies go to a cache of the test's own, and no server or key comes from the developer's environment."""
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "PORTKIT_LLM_"))]:
        monkeypatch.delenv(name)
    folder = tmp_path_factory.mktemp("replies")

    def cached(*arguments):
        with monkeypatch.context() as patch:
            patch.setenv("PORTKIT_CACHE_DIR", str(folder))
            return cache.cached(*arguments)

    monkeypatch.setattr(client, "cached", cached)
    return folder
