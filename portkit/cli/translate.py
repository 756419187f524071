"""`portkit translate`: port CUDA source."""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from portkit.cli._json import json_option, print_json
from portkit.cli._llm import chosen_llm, llm_options
from portkit.cli._reports import HTML, SARIF, Format, ReportPath
from portkit.support.errors import InputError, OutputError
from portkit.support.outputs import Writer, is_stream
from portkit.support.paths import real
from portkit.support.progress import showing_progress
from portkit.translators.targets import TARGETS

if TYPE_CHECKING:
    from portkit.translators.result import Port

_PATH = click.Path(path_type=Path)


def _cuda_arch(_context: click.Context, _parameter: click.Parameter, text: str) -> int:
    if match := re.fullmatch(r"(?:sm_|compute_)(\d{2,3})[af]?|(\d\d)|(\d{1,2}\.\d)|(\d{2,3})0", text):
        return int(match[match.lastindex or 0].replace(".", "")) * 10
    raise click.BadParameter("give it as 800, sm_80 or 8.0")


def source_options(function: Any) -> Any:
    """The options that say how the source is compiled."""
    for option in (
        click.option(
            "--cuda-arch",
            default="800",
            show_default=True,
            callback=_cuda_arch,
            metavar="N",
            help="The value of __CUDA_ARCH__.",
        ),
        click.option("-D", "defines", multiple=True, metavar="NAME[=VALUE]", help="A macro that the build defines."),
        click.option(
            "-I",
            "include_dirs",
            multiple=True,
            type=click.Path(exists=True, file_okay=False, path_type=Path),
            help="A folder of included headers.",
        ),
        click.option("--to", "target", type=click.Choice(list(TARGETS)), required=True, help="What to port to."),
    ):
        function = option(function)
    return function


@click.command()
@click.argument("paths", nargs=-1, required=True, type=_PATH)
@source_options
@click.option("-o", "--output", type=_PATH, help="The output folder. For one file, also a file name, or - to print it.")
@click.option("--in-place", "-inplace", is_flag=True, help="Change the files themselves, keeping each as FILE.prehip.")
@click.option("--force", is_flag=True, help="Replace output files that were edited, or that portkit did not write.")
@click.option("--include-ignored", is_flag=True, help="In a folder, also take the files that git ignores.")
@click.option("--dry-run", "--no-output", "-no-output", is_flag=True, help="Write no port.")
@click.option("--diff", is_flag=True, help="Print the changes as a unified diff, and write no port.")
@click.option(
    "--check/--no-check",
    default=None,
    help="Compile the port. Lifted kernels are run against the originals unless this is off.",
)
@click.option("--arch", help="The GPU of --check and of ported build files, if not gfx942 for HIP.")
@click.option(
    "-p",
    "--compile-commands",
    type=click.Path(exists=True, path_type=Path),
    help="Take each file's -I and -D from this compile_commands.json.",
)
@click.option(
    "--exclude-dirs",
    "-exclude-dirs",
    multiple=True,
    metavar="A,B",
    help="Folders to copy unchanged: paths, names or patterns.",
)
@click.option(
    "--exclude-files",
    "-exclude-files",
    multiple=True,
    metavar="A,B",
    help="Files to copy unchanged: paths, names or patterns.",
)
@click.option(
    "--keep",
    "--whitelist",
    "-whitelist",
    multiple=True,
    metavar="A,B",
    help="Names to leave as they are, and not report.",
)
@click.option("--allow", multiple=True, metavar="CODE,CODE", help="Give these errors of a port as warnings.")
@click.option(
    "--max-size", type=click.IntRange(1), default=16, show_default=True, metavar="MB", help="The largest source file."
)
@click.option("--print-stats", "-print-stats", is_flag=True, help="Count the changes by file, kind and name.")
@click.option("--examine", "-examine", is_flag=True, help="Both --dry-run and --print-stats.")
@click.option("--quiet-warnings", "-quiet-warnings", is_flag=True, help="Print errors only.")
@click.option("--sarif", type=ReportPath(), help="Write the diagnostics to this file as SARIF.")
@click.option("--html", type=ReportPath(), help="Write a page with the original and the port side by side.")
@llm_options
@json_option
def command(paths: tuple[Path, ...], output: Path | None, in_place: bool, as_json: bool, **options: Any) -> None:
    """Port CUDA files, folders or a compile_commands.json.

    The port computes what the original did, or an error points at the line that stands in the way.

    \b
    Examples:
      portkit translate saxpy.cu --to hip --check
      portkit translate src/ --to sycl -o src-sycl -I include -D FAST
      portkit translate saxpy.cu --to spec -o lifted
    """
    from portkit.support.text import MEGABYTE
    from portkit.translators.hip.draft import Settings
    from portkit.translators.project.compile_commands import Flags
    from portkit.translators.project.in_place import undo_unfinished
    from portkit.translators.project.layout import Placement
    from portkit.translators.project.loading import Request
    from portkit.translators.project.walk import Scope
    from portkit.translators.writing import write

    target = TARGETS[options["target"]]
    if output and str(output).startswith("="):  # hipify-perl's -o=FILE
        output = Path(str(output)[1:])
    prints = output == Path("-")
    writes = not (prints or options["dry_run"] or options["diff"] or options["examine"])
    if in_place and output:
        raise click.UsageError("--in-place and --output exclude each other")
    if in_place and target.lifts:
        raise click.UsageError(f"--to {target.name} writes Python, so it cannot go with --in-place")
    if options["check"] and not writes and not target.lifts:
        raise click.UsageError("--check compiles the written port, so it cannot go with an option that writes none")
    if prints + options["diff"] + as_json > 1:
        raise click.UsageError("only one of `-o -`, --diff and --json can have standard output")
    if prints and (len(paths) > 1 or paths[0].is_dir()):
        raise click.UsageError("`-o -` prints the port of one file")
    if not (in_place or output):
        paths = tuple(path for path in paths if not _is_earlier_output(path, target.name)) or paths
    reports = {kind: path for kind, path in ((SARIF, options["sarif"]), (HTML, options["html"])) if path}
    request = Request(
        paths,
        Flags(options["include_dirs"], options["defines"]),
        options["compile_commands"],
        _listed(options["exclude_dirs"] + options["exclude_files"]),
        options["max_size"] * MEGABYTE,
        scope=Scope(tuple(reports.values()), options["include_ignored"], follows_links=not in_place),
    )
    placement = Placement(None if prints else output, in_place)
    keep, allowed = (frozenset(_listed(options[name])) for name in ("keep", "allow"))
    settings = Settings(options["cuda_arch"], keep, options["arch"], allowed=allowed)
    llm = chosen_llm(options, target.lifts)
    with showing_progress(f"porting to {target.name}"):
        port = target.port(request, placement, settings)
        if in_place and writes and undo_unfinished(port.roots):
            port = target.port(request, placement, settings)
    if not port.files and all(found.severity == "note" for found in port.problems):
        notes = "; ".join(f"{found.message}; {found.help}" for found in port.problems)
        raise InputError(f"there is no C++ or CUDA source to port in {', '.join(map(str, paths))}", notes)
    writer = _writer_for(port, paths, output, reports, options)
    if target.lifts and options["check"] is not False:
        with showing_progress("running each spec beside its original"):
            port = target.check(port, options["arch"], is_required=bool(options["check"]))
    if llm:
        from portkit.translators.llm.assist import assisted
        from portkit.translators.llm.job import Job

        with showing_progress("asking the model, and testing its answers"):
            port = assisted(Job(target, request, placement, settings, llm), port)
    if writes:
        port = replace(port, problems=(*port.problems, *write(port, writer)))
    if options["check"] and not target.lifts:
        with showing_progress("compiling the port"):
            port = target.check(port, options["arch"])
    if prints and port.files:
        click.echo(port.files[0].encoding.encode(port.files[0].after), nl=False)
    _save_reports(port, reports, writer)
    _report(port, writes, as_json, options)
    sys.exit(port.exit_status)


def _is_earlier_output(path: Path, target: str) -> bool:
    """The second time, `*.cuh` also names the ports that the first run put beside their originals."""
    from portkit.translators.project.layout import SUPPORT_FOLDER
    from portkit.translators.project.record import Record

    if path.name == SUPPORT_FOLDER:
        return all(map(Record(path.parent).is_unedited, path.glob("*")))
    return f".{target}" in path.suffixes and Record(path.parent).is_unedited(path)


def _listed(values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(part for value in values for part in value.split(",") if part)


def _report(port: "Port", written: bool, as_json: bool, options: dict[str, Any]) -> None:
    from portkit.translators.reports import data, text

    if options["diff"]:
        for file in port.files:
            click.echo(
                text.diff(file).encode(errors="replace" if file.encoding.is_wide else "surrogateescape"), nl=False
            )
    if as_json:
        print_json(data.as_json(port))
    else:
        for diagnostic in port.diagnostics:
            if diagnostic.severity == "error" or not options["quiet_warnings"]:
                click.echo(str(diagnostic), err=True)
    if options["print_stats"] or options["examine"]:
        click.echo(text.statistics(port), err=True)
    if not as_json:
        click.echo(text.summary(port, written), err=True)


def _writer_for(
    port: "Port", paths: tuple[Path, ...], output: Path | None, reports: dict[Format, Path], options: dict[str, Any]
) -> Writer:
    """Raises OutputError, before anything is written, if a report has no place."""
    from portkit.translators.project.record import RECORD
    from portkit.translators.writing import inputs_of

    given = [*paths, *filter(None, [options["compile_commands"], options["expect"]])]
    # `-o *.cu` and `--html *` make an output of a file that was meant as an input.
    mistaken = [path for kind, path in reports.items() if not kind.suits(path)]
    mistaken += [output] if output and output.is_file() and output.suffix in {path.suffix for path in paths} else []
    writer = Writer(
        inputs_of(port) + [path for path in given if path.absolute() not in port.support],
        options["force"],
        sheltered=[*filter(Path.is_dir, given), *mistaken],
    )
    outputs = [*(file.destination for file in port.files), *port.support, *port.copies, *port.links, *port.roots]
    taken = set(map(real, [*outputs, *(root / RECORD for root in port.roots)])) if reports else set()
    for kind, path in reports.items():
        kind.check(writer, path)
        if real(path) in taken and not is_stream(path):
            raise OutputError(f"{path} is another of the outputs", "give the report a name of its own")
        taken.add(real(path))
    return writer


def _save_reports(port: "Port", reports: dict[Format, Path], writer: Writer) -> None:
    from portkit.translators.reports.data import as_sarif

    if SARIF in reports:
        SARIF.write(writer, reports[SARIF], json.dumps(as_sarif(port), indent=2))
    if HTML in reports:
        from portkit.translators.reports.page import as_html

        HTML.write(writer, reports[HTML], as_html(port))
