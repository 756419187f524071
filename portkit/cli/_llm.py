"""The options of `--llm`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from portkit.translators.llm.options import Options

_SECONDS = click.FloatRange(0, 1e6, min_open=True)


def llm_options(function: Any) -> Any:
    def number(name: str, kind: Any, default: int | None, metavar: str, help: str) -> Any:
        return click.option(name, type=kind, default=default, show_default=True, metavar=metavar, help=help)

    def from_environment(name: str, help: str) -> Any:
        variable = f"PORTKIT_LLM_{name.upper()}"
        return click.option(f"--llm-{name}", envvar=variable, show_envvar=True, metavar=name.upper(), help=help)

    options = (
        click.option("--llm", is_flag=True, help="Send what the rules cannot port to a language model."),
        from_environment("url", "The base URL of an OpenAI-compatible server. There is no default."),
        from_environment("model", "The model's name on that server."),
        from_environment("key", "The server's key. Other users can see an option, so prefer the variable."),
        number("--llm-repairs", click.IntRange(0, 20), 2, "N", "How often a wrong answer goes back to the model."),
        number(
            "--llm-timeout",
            _SECONDS,
            300,
            "SECONDS",
            "How long a reply may take, with its two retries after a 429 or a server's error.",
        ),
        number(
            "--llm-max-tokens",
            click.IntRange(1),
            None,
            "N",
            "The longest reply, reasoning included. One that is cut off is a wrong answer. [default: the server's]",
        ),
        number(
            "--llm-seed", click.IntRange(0, 2**31 - 1), 0, "N", "Another seed asks again, instead of using the cache."
        ),
        click.option(
            "--expect",
            type=click.Path(exists=True, dir_okay=False, path_type=Path),
            help="Test answers against this recording of the original's output.",
        ),
        click.option("--self-test", is_flag=True, help="Test answers by the program's own exit status."),
        click.option("--test-command", metavar="COMMAND", help="Test answers with this, run in a copy of the port."),
        click.option("--test-args", metavar="'A B'", help="The program's arguments in those tests."),
        number("--test-timeout", _SECONDS, 60, "SECONDS", "The time for each run of model-written code."),
        number("--test-memory", click.IntRange(1), 4096, "MB", "The memory for each run of model-written code."),
    )
    for option in reversed(options):
        function = option(function)
    return function


def chosen_llm(given: dict[str, Any], lifts: bool) -> "Options | None":
    tests = [f"--{name.replace('_', '-')}" for name in ("expect", "self_test", "test_command") if given[name]]
    if not given["llm"]:
        context = click.get_current_context()
        for name in given:
            is_ours = name.startswith(("llm_", "test_")) or name in ("expect", "self_test")
            if is_ours and context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE:
                raise click.UsageError(f"--{name.replace('_', '-')} goes with --llm")
        return None
    if len(tests) > 1:
        raise click.UsageError(f"{' and '.join(tests)} exclude each other")
    if tests and lifts:
        raise click.UsageError(f"a spec is tested against the original kernel, so {tests[0]} does not apply")
    try:
        arguments = tuple(shlex.split(given["test_args"] or ""))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--test-args") from None

    from portkit.translators.llm.options import Endpoint, Limits, Options, Reference, address

    url, key = address(given["llm_url"], given["llm_key"])
    return Options(
        Endpoint(url, given["llm_model"] or "", key, given["llm_timeout"], given["llm_max_tokens"], given["llm_seed"]),
        Reference(given["expect"], given["self_test"], given["test_command"], arguments),
        Limits(given["test_timeout"], given["test_memory"]),
        given["llm_repairs"],
        given["arch"],
    )
