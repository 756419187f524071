"""Hosted services, each refusing what the real one does, in the form that it does."""

import json

import pytest
from support.llm_server import Response, completion, failure, serving

from portkit.translators.llm.client import Client, Message, NoReply
from portkit.translators.llm.options import Endpoint

REASONING_TOKENS = 9000


def after_reasoning(request, response):
    limit = request.get("max_tokens") or request.get("max_completion_tokens") or 64_000
    return response if limit > REASONING_TOKENS else completion(None, "length")


def claude(request, response):
    if "temperature" in request:
        return failure(400, "`temperature` is deprecated for this model.")
    return after_reasoning(request, response)


def gemini_failure(message):
    return Response(json.dumps([{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}]), 400)


def gemini(request, response):
    if "seed" in request:
        return gemini_failure('Invalid JSON payload received. Unknown name "seed": Cannot find field.')
    return after_reasoning(request, response)


def openai(request, response):
    for name in {"max_tokens", "temperature"} & request.keys():
        return failure(400, f"Unsupported parameter: '{name}' is not supported with this model.", name)
    return after_reasoning(request, response)


def gateway(request, response):
    """One that passes on OpenAI's words, and loses `param`."""
    if "max_tokens" in request:
        return failure(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    return after_reasoning(request, response)


def mistral(request, response):
    if {"seed", "max_completion_tokens"} & request.keys():
        return failure(422, "Extra inputs are not permitted")
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}, {"type": "text", "text": "Yes."}]
    return after_reasoning(request, completion(parts))


def ask(server, **options):
    return Client(Endpoint(server.url, "model", **options)).ask([Message("user", "Well?")])


@pytest.mark.parametrize("vendor", [claude, gemini, openai, gateway, mistral])
def test_a_reasoning_model_answers_by_default_and_keeps_to_a_given_limit(vendor):
    with serving(completion("Yes."), vendor=vendor) as server:
        assert (ask(server).text, len(server.requests)) == ("Yes.", 1)
        assert ask(server, max_tokens=REASONING_TOKENS + 100, seed=1).text == "Yes."
        assert ask(server, max_tokens=4096).is_cut_off


def test_geminis_reason_is_shown():
    with serving(gemini_failure("No such model.")) as server, pytest.raises(NoReply, match=r"400\) No such model\.$"):
        ask(server)
