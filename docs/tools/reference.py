"""Writes docs/reference from the code: the command line, the Python API, the library and the diagnostics."""

import inspect
import itertools
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import click
import diagnostics

import portkit as pk
from portkit.cli import main
from portkit.ir.dtypes import DType
from portkit.language import api
from portkit.library import KERNELS
from portkit.support.atomic import replace_file

FOLDER = Path(__file__).parents[1] / "reference"
_FENCES = {".cu": "cuda", ".hip": "cuda", ".py": "python", ".toml": "toml"}


def commands(
    command: click.Command = main, parent: click.Context | None = None, name: str = "portkit"
) -> Iterator[click.Context]:
    context = click.Context(command, parent, name)
    yield context
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from commands(command.get_command(context, child), context, child)


def _command_line() -> Iterator[str]:
    yield "# Command line"
    yield "This is the text of each `--help`. On a terminal, long work shows its progress on standard error."
    for context in commands():
        command, name = context.command, " ".join(re.findall(r"\b[a-z]+\b", context.command_path))
        text, _, examples = inspect.cleandoc(command.help).partition("\b\n")
        yield f"## {name}"
        yield _fenced("text", " ".join([name, *command.collect_usage_pieces(context)]))
        yield _as_markdown(text.strip())
        yield _fenced("sh", textwrap.dedent(re.sub(r"^Examples?:\n", "", examples)))
        options = filter(
            None, (one.get_help_record(context) for one in command.params if isinstance(one, click.Option))
        )
        yield _table(("option", "meaning"), ((_code(names), _as_markdown(help)) for names, help in options))


def _python_api() -> Iterator[str]:
    yield "# Python API"
    yield "Every name here is in `portkit`, which the examples import as `pk`."
    yield "## Kernels"
    yield from _function("pk.kernel", pk.kernel)
    yield from _function("pk.inline", pk.inline)
    yield "### pk.Kernel"
    yield inspect.getdoc(pk.Kernel)
    for name, member in vars(pk.Kernel).items():
        if isinstance(member, property) and name[0] != "_":
            yield from (f"### kernel.{name}", inspect.getdoc(member))
        elif inspect.isfunction(member) and (name[0] != "_" or name == "__call__"):
            yield from _function("kernel" if name == "__call__" else f"kernel.{name}", member)
    yield "### pk.Schedule"
    yield f"{inspect.getdoc(inspect.getmodule(pk.Schedule))} {inspect.getdoc(pk.Schedule)}"
    fields = re.findall(r"((?:^    # .*\n)+)    (\w+):", inspect.getsource(pk.Schedule), re.MULTILINE)
    yield _table(("field", "meaning"), ((_code(name), comment.replace("    # ", "")) for comment, name in fields))

    yield "## Inside a spec"
    yield "These can be used only in a spec or an inline function. [The language](../language.md) has the rules."
    names = {name: getattr(api, name) for name in api.__all__ if name != "inline"}
    yield f"The dtypes are {', '.join(_code(f'pk.{name}') for name, one in names.items() if isinstance(one, DType))}."
    yield from ("### pk.Tensor", inspect.getdoc(pk.Tensor))
    yield from ("### pk.Const", "`pk.Const[int]` marks a parameter as fixed at compile time.")
    for name, member in sorted(names.items()):
        if inspect.isfunction(member):
            yield from _function(f"pk.{name}", member)

    yield "## Errors"
    yield "Each is a `pk.PortkitError`. Its `diagnostic` has the `code`, `message`, `location` and `help`."
    errors = (error for error in pk.PortkitError.__subclasses__() if error.__name__ in pk.__all__)
    yield _table(
        ("class", "raised when", "the command's exit status"),
        (
            (f"[`pk.{error.__name__}`](diagnostics.md#{error.code})", inspect.getdoc(error), str(error.exit_status))
            for error in errors
        ),
    )


def _library() -> Iterator[str]:
    yield "# Library kernels"
    yield (
        "Import these from `portkit.library`. Above each is its [signature](../language.md#the-signature), which gives "
        "the tensors' axes. Those after `->` are the outputs, which a call returns. [The library](../library.md) has "
        "the conventions that they share."
    )
    for module, kernels in itertools.groupby(sorted(KERNELS.values(), key=_module_of), _module_of):
        yield f"## {module.rpartition('.')[2].replace('_', ' ').capitalize()}"
        for kernel in kernels:
            yield f"### {kernel.__name__}"
            yield _fenced("python", f"# {kernel.spec.signature}\n{kernel.__name__}{_parameters(kernel.__wrapped__)}")
            yield inspect.getdoc(kernel)


def _module_of(kernel: pk.Kernel) -> str:
    return kernel.__module__


def _diagnostics() -> Iterator[str]:
    yield "# Diagnostics"
    yield (
        "Each message has a code in brackets, such as `error[spin-loop]`. In CUDA source, a comment can "
        "[accept one](../translate.md#diagnostics)."
    )
    for section, entries in itertools.groupby(diagnostics.entries(), lambda entry: entry.section):
        yield f"## {section}"
        for entry in entries:
            language = _FENCES.get(Path(entry.file).suffix, "text")
            output = ""
            if not entry.needs:
                output = diagnostics.first_with_code(entry.code, diagnostics.output_of(entry, entry.example))
                if output is None:
                    raise SystemExit(f"the example of `{entry.code}` in diagnostics.toml no longer gives that code")
            yield from (f"### {entry.code}", entry.means.strip())
            if entry.example:
                yield _fenced(f'{language} title="{entry.file}"', entry.example)
            yield _fenced("console", f"$ {entry.command}\n{output}")
            yield f"**Fix:** {entry.fix.strip()}"
            if entry.fixed:
                yield _fenced(language, entry.fixed)


def _function(name: str, function: Callable[..., Any]) -> tuple[str, ...]:
    title = "Calling a kernel" if name == "kernel" else name
    return f"### {title}", _fenced("python", name + _parameters(function)), inspect.getdoc(function) or ""


def _parameters(function: Callable[..., Any]) -> str:
    """Without `self` and the annotations, which say little of a tile."""
    given = inspect.signature(function).parameters.values()
    plain = [parameter.replace(annotation=parameter.empty) for parameter in given if parameter.name != "self"]
    return str(inspect.Signature(plain))


def _as_markdown(help: str) -> str:
    """Help is plain text but for its backquotes, and Markdown would take __CUDA_ARCH__ for bold."""
    return re.sub(r"(`[^`]*`)|([_*<])", lambda found: found[1] or {"<": "&lt;"}.get(found[2], f"\\{found[2]}"), help)


def _code(text: str) -> str:
    """A bar would end a table's cell."""
    return f"`{text.replace('|', '/')}`"


def _fenced(language: str, text: str) -> str:
    return f"```{language}\n{text.strip()}\n```"


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [header, ("---",) * len(header), *rows]
    return "\n".join(f"| {' | '.join(' '.join(cell.split()) for cell in line)} |" for line in lines)


PAGES = {"cli.md": _command_line, "api.md": _python_api, "library.md": _library, "diagnostics.md": _diagnostics}


def page(name: str) -> str:
    title, *parts = PAGES[name]()
    return "\n\n".join([title, "<!-- `make docs` writes this page from the code. Do not edit it. -->", *parts]) + "\n"


if __name__ == "__main__":
    for name in PAGES:
        replace_file(FOLDER / name, page(name).encode())
