"""`portkit render`: a spec as one standalone source file."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from portkit.cli._json import json_option, print_json
from portkit.support.errors import InputError
from portkit.support.outputs import Writer
from portkit.support.seals import has_same_seal, sealed, sealed_state

if TYPE_CHECKING:
    from portkit.cli._settings import Settings
    from portkit.ir.nodes import Program
    from portkit.language.spec import Spec
    from portkit.runtime.derived import Derived


@click.command()
@click.argument("sources", metavar="SPEC.py[:NAME]...", nargs=-1, required=True)
@click.option("--to", "target", type=click.Choice(("cuda", "hip", "sycl", "triton")), help="The language to write.")
@click.option(
    "--profile",
    help="The chip: a profile's name or file, or an architecture. [default: hopper; cdna3 for hip, xe-hpc for sycl]",
)
@click.option(
    "--dtype",
    "dtypes",
    multiple=True,
    metavar="[TENSOR=]D",
    help="The dtype of each unpinned input, or of one tensor. [default: f32, or i32 where an integer is needed]",
)
@click.option("--shape", "shapes", multiple=True, metavar="m=4096,k=512", help="The sizes to be fastest at.")
@click.option(
    "--set", "scalars", multiple=True, metavar="NAME=VALUE", help="The value of a bool or pk.Const[int] parameter."
)
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    metavar="DIR",
    help="Where the files go.",
)
@click.option("--header", is_flag=True, help="Also write a C++ header that declares the launcher.")
@click.option("--cmake", is_flag=True, help="Also write the header, and CMake files that make a library.")
@click.option("--force", is_flag=True, help="Replace files that were edited, or that portkit did not write.")
@click.option("--backward", is_flag=True, help="Take the derived backward. With no --to, print it as a spec.")
@click.option("--ir", "show_ir", is_flag=True, help="Print the tile IR, and write no file.")
@click.option("--after", metavar="PASS", help="Print the IR as that pass leaves it for the target, or `all` of them.")
@json_option
def command(
    sources: tuple[str, ...],
    target: str | None,
    profile: str | None,
    dtypes: tuple[str, ...],
    shapes: tuple[str, ...],
    scalars: tuple[str, ...],
    folder: Path,
    header: bool,
    cmake: bool,
    force: bool,
    backward: bool,
    show_ir: bool,
    after: str | None,
    as_json: bool,
) -> None:
    """Write each kernel as one source file, launcher included.

    SPEC may also be the name of a library kernel, or `library` for all of them.

    \b
    Examples:
      portkit render kernels.py --to hip -o build
      portkit render kernels.py:norm --to cuda --dtype bf16 --shape cols=1024
      portkit render attention --to triton --set causal=true
    """
    from portkit.backends.cpp.backend import CppBackend
    from portkit.backends.cpp.source import render_companions
    from portkit.backends.protocol import Job, backend
    from portkit.cli._settings import read_settings
    from portkit.compiler.pipeline import traced
    from portkit.compiler.schedule import Schedule
    from portkit.ir.printer import format_program
    from portkit.loading.sources import find_kernels, imported_files
    from portkit.profiles import choose_profile, load_profile, require_dtypes, require_target
    from portkit.runtime.default_variants import fast_variant, general_variant
    from portkit.runtime.locks import lookup

    specs = list(dict.fromkeys(kernel.spec for source in sources for kernel in find_kernels(source).values()))
    settings = read_settings(specs, dtypes, shapes + scalars)
    programs = {spec: _program(spec, settings) for spec in specs}
    sizes_of = {spec: settings.numbers(spec) for spec in specs}
    if backward:
        found = [_derived(spec, program) for spec, program in programs.items()]
        if target is None and not show_ir:
            _print_specs({one.derivation.name: one.derivation.source for one in found}, as_json)
            return
        programs = {one.kernel.spec: one.own_program for one in found}
        sizes_of = {one.kernel.spec: sizes_of[one.forward] for one in found}
    if show_ir and not after:
        _print_ir({program.name: format_program(program) for program in programs.values()}, as_json)
        return
    if target is None:
        raise InputError("no target was given", "add --to cuda, --to hip, --to sycl or --to triton")
    chip = load_profile(profile) if profile else choose_profile(target)
    require_target(chip, target)
    chosen = backend(target)
    if (header or cmake) and not isinstance(chosen, CppBackend):
        raise InputError(f"--header and --cmake are for C++, and {target} is Python", "leave them out")

    files: dict[Path, tuple[str, str]] = {}
    companions: dict[Path, str] = {}
    listings: dict[str, str] = {}
    for spec, program in programs.items():
        require_dtypes(chip, program)
        sizes = {name: value for name, value in sizes_of[spec].items() if isinstance(value, int)}
        jobs = [
            Job(program, variant, chip, Schedule())
            for variant in (fast_variant(program, sizes), general_variant(program))
        ]
        if after:
            options = lookup.with_locked_schedule(jobs[0], target).options(target)
            listings[program.name] = traced(program, options).listing(after)
            continue
        path = folder / chosen.file_name(program.name)
        if path in files:
            raise InputError(f"two kernels are named {program.name}", "render them one at a time, to separate folders")
        files[path] = program.name, lookup.render(jobs, target)
        if (header or cmake) and isinstance(chosen, CppBackend):
            texts = render_companions(chosen.dialect, jobs[0], path.name, with_cmake=cmake)
            companions |= {folder / name: text for name, text in texts.items()}
    if after:
        _print_ir(listings, as_json)
        return
    _write({path: text for path, (_, text) in files.items()} | companions, Writer(imported_files(), force), force)
    if as_json:
        written = [{"kernel": name, "file": str(path)} for path, (name, _) in files.items()]
        print_json({"target": target, "profile": chip.name, "kernels": written, "also": list(map(str, companions))})
    else:
        click.echo("\n".join(map(str, files | companions)))


def _derived(spec: "Spec", program: "Program") -> "Derived":
    from portkit.runtime.derived import Derived, derived_of

    if not isinstance(derived := derived_of(spec, program), Derived):
        raise derived
    return derived


def _print_specs(sources: dict[str, str], as_json: bool) -> None:
    from portkit.differentiation.derive import IMPORTS

    if as_json:
        print_json({"kernels": [{"kernel": name, "source": text} for name, text in sources.items()]})
    else:
        click.echo(IMPORTS + "\n\n".join(text.removeprefix(IMPORTS) for text in sources.values()), nl=False)


def _print_ir(listings: dict[str, str], as_json: bool) -> None:
    if as_json:
        print_json({"kernels": [{"kernel": name, "ir": text} for name, text in listings.items()]})
    else:
        click.echo("\n\n".join(listings.values()))


def _program(spec: "Spec", settings: "Settings") -> "Program":
    from portkit.runtime.default_variants import typed_program

    if len(settings.usual_dtypes) > 1:
        raise InputError("a rendered file has one dtype", "give --dtype D once, or --dtype TENSOR=D for each tensor")
    numbers, constants = settings.numbers(spec), {}
    for scalar in spec.scalars:
        value = numbers.get(scalar.name, scalar.default)
        if scalar.is_compile_time and isinstance(value, int):
            constants[scalar.name] = value
        elif scalar.is_compile_time:
            message = f"`{scalar.name}` is fixed at compile time, and has no default"
            raise InputError(message, f"add --set {scalar.name}=VALUE", scalar.location)
        elif scalar.kind == "float" and scalar.name in numbers:
            raise InputError(f"`{scalar.name}` is a run-time scalar", "pass it to the launcher", scalar.location)
    return typed_program(spec, next(iter(settings.usual_dtypes), None), settings.named_dtypes, constants)


def _write(texts: dict[Path, str], writer: Writer, force: bool) -> None:
    files = {}
    for path, text in texts.items():
        text = sealed(text, "# %s" if path.suffix in (".py", ".cmake", ".txt") else "// %s")
        state = sealed_state(path, text)
        # It is the same for every kernel, so a user's additions to it need not stand in the way of the next one.
        if path.name == "CMakeLists.txt" and state == "edited" and not force and has_same_seal(path, text):
            click.echo(f"note: {path} was edited, and stays as it is", err=True)
        else:
            files[path] = text.encode(), state
    writer.write(files)
