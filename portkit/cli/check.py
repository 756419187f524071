"""`portkit check`: the correctness matrix."""

import contextlib
import os
import sys
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from portkit.cli import json_option, print_json
from portkit.errors import InputError
from portkit.evidence import Evidence

_TARGETS = ("interpreter", "cuda", "hip", "sycl", "triton")


@click.command()
@click.argument("sources", metavar="[SPEC.py[:NAME]]...", nargs=-1)
@click.option("--target", "targets", multiple=True, type=click.Choice(_TARGETS), help="Repeatable. [default: all]")
@click.option("--profile", "profiles", multiple=True, help="A name, an architecture or a file. Repeatable.")
@click.option("--require", type=click.Choice(("device", "cpu", "compiled")), help="Fail on weaker evidence.")
@click.option("--dtype", "dtypes", multiple=True, metavar="[TENSOR=]D", help="[default: f32, bf16 and f16]")
@click.option("--shape", "shapes", multiple=True, metavar="m=4096,k=512", help="Fix these sizes in every trial.")
@click.option("--set", "scalars", multiple=True, metavar="NAME=VALUE", help="Fix a scalar.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Of the random inputs.")
@click.option("--timeout", type=click.FloatRange(0, 1e6, min_open=True), default=120.0, help="Seconds for one call.")
@click.option("--replay", metavar="TRIAL", help="Run one trial, as a failure's report gives it.")
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write JUnit XML to this file.")
@json_option
def command(
    sources: tuple[str, ...],
    targets: tuple[str, ...],
    profiles: tuple[str, ...],
    require: str | None,
    dtypes: tuple[str, ...],
    shapes: tuple[str, ...],
    scalars: tuple[str, ...],
    seed: int,
    timeout: float,
    replay: str | None,
    junit: Path | None,
    as_json: bool,
) -> None:
    """Check kernels on each target against float64 results.

    SPEC may also be the name of a library kernel, or `library` for all of them. Without one, the `specs` and
    `profiles` of [tool.portkit] in ./pyproject.toml are checked.
    """
    # The matrices are small, and idle BLAS threads would spin on the cores that the compilers need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from portkit.calls.loading import find_kernels
    from portkit.checking import report
    from portkit.checking.matrix import Matrix, Request, columns_for
    from portkit.checking.plan import make_plan
    from portkit.checking.recipes import Pins
    from portkit.cli._settings import read_settings

    if not sources:
        sources, listed = read_pyproject(Path("pyproject.toml"))
        profiles = profiles or (() if targets else listed)
    given = {"--dtype": dtypes, "--shape": shapes, "--set": scalars, "--seed": (str(seed),) if seed else ()}
    words = tuple(word for option, texts in given.items() for text in texts for word in (option, text))
    request = Request(Evidence[(require or "skipped").upper()], timeout, replay, words)
    columns = columns_for(targets, profiles)
    if junit:
        _write(junit, b"")

    cells = []
    # What the author's Python prints must not land in a JSON report.
    with contextlib.redirect_stdout(sys.stderr):
        kernels = {name: kernel for source in sources for name, kernel in find_kernels(source).items()}
        settings = read_settings([kernel.spec for kernel in kernels.values()], dtypes, shapes + scalars)
        with _progress() as show, contextlib.closing(Matrix(columns, request, show)) as matrix:
            for source, kernel in kernels.items():
                show(f"planning {kernel.spec.name}")
                pins = Pins(settings.named_dtypes, settings.numbers(kernel.spec), seed)
                for cell in matrix.check(source, make_plan(kernel, pins, settings.usual_dtypes)):
                    cells.append(cell)
                    place = f"[{len(cells)}/{len(kernels) * len(columns)}] {cell.kernel} on {report.column_name(cell)}"
                    print(f"{place}: {report.verdict(cell)}, {cell.seconds:.1f} s", file=sys.stderr)
    if junit:
        _write(junit, report.as_junit(cells))
    print_json(report.as_json(cells)) if as_json else click.echo(report.as_text(cells))
    sys.exit(0 if report.has_passed(cells) else 1)


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    """Shows the step in hand, on a terminal."""
    from rich.console import Console
    from rich.text import Text

    console = Console(file=sys.stderr)
    if not console.is_terminal:
        yield lambda text: None
        return
    with console.status("") as status:
        yield lambda text: status.update(Text(text))


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Appending nothing tries the path before a long run, and keeps the last report until there is a new one.
        with path.open("wb" if content else "ab") as file:
            file.write(content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def read_pyproject(path: Path) -> tuple[tuple[str, ...], tuple[str, ...]]:
    try:
        table = tomllib.loads(path.read_text("utf-8-sig")).get("tool", {}).get("portkit", {}) if path.is_file() else {}
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    specs, profiles = table.get("specs", []), table.get("profiles", [])
    if not all(isinstance(items, list) and all(isinstance(item, str) for item in items) for items in (specs, profiles)):
        raise InputError(f"`specs` and `profiles` in {path} must be lists of strings", 'write specs = ["kernels.py"]')
    if not specs:
        raise InputError("no kernel was given", f"name a SPEC.py, or list `specs` under [tool.portkit] in {path}")
    return tuple(specs), tuple(profiles)
