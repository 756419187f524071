"""llama.cpp with a model too small to port anything: this tests the protocol and the rejection of real answers."""

import json

import pytest
from support.llama_server import MODEL, llama_server
from support.llm_programs import PRINTED, PROGRAM
from support.porting import make_files, port, translate

from portkit.backends.programs import run_program
from portkit.translators.llm.client import Client, Message, NoReply
from portkit.translators.llm.options import Endpoint

KEY = "made-up-for-this-test"


@pytest.mark.needs("hip")
def test_a_small_model_on_a_real_server(tmp_path):
    make_files(tmp_path, {"main.cu": PROGRAM, "main.txt": PRINTED})
    question = [Message("user", "What is the capital of France?")]
    with llama_server(KEY) as url:
        assert "Paris" in Client(Endpoint(url, MODEL, KEY, max_tokens=20)).ask(question).text
        assert Client(Endpoint(url, MODEL, KEY, max_tokens=2)).ask(question).is_cut_off
        with pytest.raises(NoReply, match="refused the key"):
            Client(Endpoint(url, MODEL, "another")).ask(question)
        arguments = [tmp_path / "main.cu", "--json", "--expect", tmp_path / "main.txt", "--llm", "--llm-url", url]
        arguments += ["--llm-model", MODEL, "--llm-key", KEY, "--llm-repairs", 1, "--llm-max-tokens", 160]
        result = translate(*arguments)
    [assist] = json.loads(result.stdout)["llm"]
    print(assist["reason"])
    if assist["status"] == "applied":
        assert run_program([tmp_path / "main.hip"]).stdout == PRINTED
    else:
        assert (result.exit_code, assist["replies"] > 0) == (1, True)
        assert (tmp_path / "main.hip").read_text() == port(tmp_path / "without", PROGRAM).text
