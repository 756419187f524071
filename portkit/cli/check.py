"""`portkit check`: the correctness matrix."""

import contextlib
import os
import sys
from dataclasses import replace
from pathlib import Path

import click

from portkit.cli._json import json_option, print_json
from portkit.cli._reports import JUNIT, ReportPath
from portkit.packaging.project import read_project
from portkit.support.errors import InputError
from portkit.support.evidence import Evidence
from portkit.support.outputs import Writer
from portkit.support.progress import showing_progress, step

_TARGETS = ("interpreter", "cuda", "hip", "sycl", "triton")

ray_option = click.option(
    "--ray", "address", metavar="ADDRESS", help="Run each job on a worker of this Ray cluster that has its accelerator."
)


@click.command()
@click.argument("sources", metavar="[SPEC.py[:NAME]]...", nargs=-1)
@click.option(
    "--target",
    "targets",
    multiple=True,
    type=click.Choice(_TARGETS),
    help="A target to check. Repeatable. [default: all]",
)
@click.option(
    "--profile",
    "profiles",
    multiple=True,
    help="A chip: a profile's name or file, an architecture, or `all` for the built-in ones. Repeatable.",
)
@click.option(
    "--require",
    type=click.Choice(("device", "cpu", "compiled")),
    help="Fail a test case whose evidence is weaker than this.",
)
@click.option(
    "--dtype",
    "dtypes",
    multiple=True,
    metavar="[TENSOR=]D",
    help="Give this dtype every kind of trial. By default f32, or the case's own, gets all, and bf16 and f16 fewer.",
)
@click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="m=4096,k=512",
    help="Fix these sizes in every trial. A large shape gets only ordinary values and dense tensors.",
)
@click.option("--set", "scalars", multiple=True, metavar="NAME=VALUE", help="Fix a scalar in every trial.")
@click.option("--quick", is_flag=True, help="Try only two or three variants, a few times each.")
@click.option(
    "--jobs",
    "-j",
    type=click.IntRange(0),
    default=1,
    metavar="N",
    help="Check N test cases at a time; 0 for one on each core.",
)
@ray_option
@click.option("--wheel", metavar="FILE|NAME", help="Check the binaries of this installed wheel, and compile nothing.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="The seed of the random inputs.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 1e6, min_open=True),
    default=120.0,
    show_default=True,
    metavar="SECONDS",
    help="How long one call may take.",
)
@click.option("--replay", metavar="TRIAL", help="Run one trial, as a failure's report gives it.")
@click.option("--junit", type=ReportPath(), help="Also write JUnit XML to this file.")
@json_option
def command(
    sources: tuple[str, ...],
    targets: tuple[str, ...],
    profiles: tuple[str, ...],
    require: str | None,
    dtypes: tuple[str, ...],
    shapes: tuple[str, ...],
    scalars: tuple[str, ...],
    quick: bool,
    jobs: int,
    address: str | None,
    wheel: str | None,
    seed: int,
    timeout: float,
    replay: str | None,
    junit: Path | None,
    as_json: bool,
) -> None:
    """Check kernels on each target against float64 results.

    SPEC may also be the name of a library kernel, or `library` for all of them. Without one, the `specs` and
    `profiles` of [tool.portkit] in ./pyproject.toml are checked.

    \b
    Examples:
      portkit check kernels.py --quick
      portkit check softmax --target hip --shape rows=3,cols=70000
      portkit check --wheel dist/geglu-0.1.0-py3-none-any.whl
    """
    # The matrices are small, and idle BLAS threads would spin on the cores that the compilers need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from portkit.checking import report, running
    from portkit.checking.matrix import Request, Row, columns_for, shipped_columns
    from portkit.checking.recipes import Pins
    from portkit.checking.wheels import wheel_kernels
    from portkit.cli._settings import read_settings
    from portkit.fleet.bundle import bundle_for
    from portkit.fleet.cluster import join
    from portkit.packaging.listed import listed_kernels
    from portkit.packaging.needs import project_flavours
    from portkit.support.pool import spare_cores

    if address is not None and jobs != 1:
        raise InputError("--jobs does not go with --ray", "a cluster runs a job on each of its accelerators")
    if address is not None and wheel:
        raise InputError("--wheel does not go with --ray", "run it where the wheel is installed")
    is_of_project = not sources and not wheel
    # A trial of a call that [tool.portkit] ships is replayed by the kernel's name.
    project = read_project(Path("pyproject.toml")) if is_of_project or (replay or "").startswith("project") else None
    if project and is_of_project:
        sources, profiles = project.specs, profiles or (() if targets else project.profiles)
    given = {"--dtype": dtypes, "--shape": shapes, "--set": scalars, "--seed": (str(seed),) if seed else ()}
    words = [word for option, texts in given.items() for text in texts for word in (option, text)]
    words += ["--quick"] * quick + (["--wheel", wheel] if wheel else [])
    if junit:
        JUNIT.check(Writer(), junit)

    placed: list[running.Placed] = []
    # What the author's Python prints must not land in a JSON report.
    with contextlib.redirect_stdout(sys.stderr), contextlib.ExitStack() as stack:
        shipped = wheel_kernels(wheel) if wheel else {}
        kernels = listed_kernels(sources, with_library=is_of_project) or shipped
        columns = shipped_columns(kernels.values(), targets, profiles) if wheel else columns_for(targets, profiles)
        settings = read_settings([kernel.spec for kernel in kernels.values()], dtypes, shapes + scalars)
        rows = []
        for source, kernel in kernels.items():
            flavours = project_flavours(project, source, kernel) if project else ()
            pins = Pins(settings.named_dtypes, settings.numbers(kernel.spec), seed, flavours)
            rows.append(Row(source, kernel.spec.name, pins))
        required = Evidence[(require or "skipped").upper()]
        request = Request(columns, required, timeout, settings.usual_dtypes, quick, replay, wheel, tuple(words))
        stack.enter_context(showing_progress("checking"))
        if address is not None:
            cluster = stack.enter_context(join(address, bundle_for(kernels.values()), print))
            request = replace(request, columns=running.fleet_columns(columns, cluster))
            coming = running.check_on_cluster(rows, request, cluster, print)
        elif jobs != 1:
            coming = running.check_in_parallel(rows, request, jobs or spare_cores(), print)
        else:
            coming = running.check_in_turn(rows, request, step)
        for index, case in stack.enter_context(contextlib.closing(coming)):
            placed.append((index, case))
            place = f"[{len(placed)}/{len(rows) * len(request.columns)}] {case.kernel} on {report.column_name(case)}"
            print(f"{place}: {report.verdict(case)}, {case.seconds:.1f} s")
    cases = [case for _, case in sorted(placed, key=lambda one: one[0])]
    if junit:
        JUNIT.write(Writer(), junit, report.as_junit(cases).decode())
    print_json(report.as_json(cases, request)) if as_json else click.echo(report.as_text(cases))
    sys.exit(0 if report.has_passed(cases) else 1)
