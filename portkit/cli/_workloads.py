"""The options that say what `bench` and `tune` work on."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from portkit.support.errors import InputError

if TYPE_CHECKING:
    from portkit.benchmarking.workloads import Workload

_Command = TypeVar("_Command", bound=Callable[..., Any])


def workload_options(command: _Command) -> _Command:
    targets = click.Choice(("cuda", "hip", "sycl", "triton"))
    for option in (
        click.option("--backward", is_flag=True, help="Also each kernel's derived backward."),
        click.option("--target", "targets", type=targets, multiple=True, help="Repeatable. [default: the chip's own]"),
        click.option("--set", "scalars", multiple=True, metavar="NAME=VALUE", help="The value of a scalar."),
        click.option(
            "--dtype",
            "dtypes",
            multiple=True,
            metavar="[TENSOR=]D",
            help="The dtype of every input, or of one. Repeatable.",
        ),
        click.option(
            "--shape",
            "shapes",
            multiple=True,
            metavar="m=4096,k=512",
            help="One shape; repeat it for more. [default: those of the case's `ship`]",
        ),
    ):
        command = option(command)
    return command


def read_workloads(
    sources: Sequence[str], shapes: Sequence[str], dtypes: Sequence[str], scalars: Sequence[str], backward: bool = False
) -> list["Workload"]:
    from portkit.benchmarking.workloads import backward_workload, workloads_of
    from portkit.checking.recipes import case_options
    from portkit.cli._settings import read_settings
    from portkit.loading.sources import find_kernels

    kernels = {name: kernel for source in sources for name, kernel in find_kernels(source).items()}
    specs = [kernel.spec for kernel in kernels.values()]
    options = {
        source: {name for case in kernel.cases for name, value in case_options(case).items() if type(value) is int}
        for source, kernel in kernels.items()
    }
    workloads: list[Workload] = []
    for shape in shapes or [""]:
        settings = read_settings(specs, dtypes, [shape, *scalars], set().union(*options.values()))
        for source, kernel in kernels.items():
            numbers = settings.numbers(kernel.spec, options[source])
            found = workloads_of(source, kernel, settings.usual_dtypes, settings.named_dtypes, numbers)
            workloads += [workload for workload in found if workload not in workloads]
    for source, kernel in kernels.items():
        if all(workload.source != source for workload in workloads):
            example = ",".join(f"{name}=4096" for name in kernel.spec.sizes)
            message = f"{kernel.spec.name} has no shape to work at"
            if not workloads:
                raise InputError(message, f"add --shape {example}, or give its case `ship=[dict(...)]`")
            click.echo(f"{message}, and is left out", err=True)
    for workload in workloads:
        if empty := [name for name, size in workload.sizes.items() if size < 1]:
            raise InputError(
                f"`{empty[0]}` is {workload.sizes[empty[0]]}, so there is nothing to time", "give 1 or more"
            )
    return workloads + list(filter(None, map(backward_workload, workloads if backward else ())))
