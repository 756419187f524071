"""Of the ports that exit 0, how many compile: on the projects of corpus.toml, as HIP, as SYCL and after hipify-clang.

Each .cu file is ported by itself, with its project's -I and -D. A port counts as compiled if the compiler's device pass
accepts it with -fsyntax-only. One that fails is left out if nvcc rejects the original too. Results are cached.
"""

import argparse
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import corpora
import hipify_clang
from corpus_projects import Project, projects
from syntax_check import compiler_for

from portkit.backends.toolchains import hip
from portkit.backends.toolchains.installing import install_once
from portkit.translators.project.compile_commands import Flags
from portkit.translators.project.loading import Request, load

# Of a file: "compiles", "refused" or "FAILS", and why.
_Verdict = tuple[str, str]


def _compiled(error: str) -> _Verdict:
    return "FAILS" if error else "compiles", error


def ours(target: str, project: Project, files: list[Path]) -> Iterator[_Verdict]:
    compiler = compiler_for(target)
    for path in files:
        output = corpora.WORK / f"corpus-{target}" / project.name / path.relative_to(project.root).with_suffix("")
        port = corpora.translate([path], project.include_dirs, output, target, project.defines)
        if errors := [found for found in port.diagnostics if found.severity == "error"]:
            yield "refused", f"{sorted({found.code for found in errors})} {errors[0].message}"
        else:
            unit = next(file for file in port.files if file.flags)
            assert unit.flags
            texts = [*(file.after for file in port.files), *sorted(map(bytes.decode, port.support.values()))]
            yield _compiled(compiler.error(unit.destination, unit.flags.include_dirs, unit.flags.defines, texts))


def peer(project: Project, files: list[Path]) -> Iterator[_Verdict]:
    """hipify-clang ports one file, and few headers parse by themselves. So hipify-perl is given the headers."""

    def port_headers(copy: Path) -> None:
        request = Request(tuple(project.sample()), Flags(tuple(project.include_dirs)))
        reached = [path for path in load(request, lambda _: False).sources if path.is_relative_to(project.root)]
        for path in reached:
            (copy / path.relative_to(project.root)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy / path.relative_to(project.root))
        corpora.hipify(*(copy / path.relative_to(project.root) for path in reached))

    copy = install_once(corpora.WORK / "corpus-hipify" / project.name, port_headers)
    compiler = compiler_for("hip", "gnu++17")  # Nearer to nvcc, which a port of ours does not need.
    own = [folder for folder in project.include_dirs if folder.is_relative_to(project.root)]
    folders = [*(copy / folder.relative_to(project.root) for folder in own), *project.include_dirs]
    # hipify names the libraries' headers without their folders.
    folders += [hip.require().root / f"include/hip{name}" for name in ("blas", "sparse", "rand", "fft", "solver")]
    for path in files:
        ported = (copy / path.relative_to(project.root)).with_suffix(".hip")
        ported.write_bytes(text := hipify_clang.convert(path, project.flags))
        texts = [str(ported), *map(str, folders), text.decode(errors="replace")]
        yield _compiled(compiler.error(ported, folders, project.defines, texts)) if text else ("refused", "")


TOOLS: dict[str, Callable[[Project, list[Path]], Iterator[_Verdict]]] = {
    "hip": partial(ours, "hip"),
    "sycl": partial(ours, "sycl"),
    "hipify-clang": peer,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the files whose project or path holds one of these")
    parser.add_argument("--tool", action="append", choices=TOOLS, help="only this one; it repeats")
    parser.add_argument("--part", choices=["open", "held-out"], help="only these projects")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only every Nth file of each project")
    options = parser.parse_args()
    tallies: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for project in projects():
        part = "held-out" if project.held_out else "open"
        sample = project.sample()[:: options.every] if options.part in (None, part) else []
        files = [path for path in sample if any(name in str(path) for name in options.names or [""])]
        for tool in (options.tool or TOOLS) if files else ():
            for path, (verdict, why) in zip(files, TOOLS[tool](project, files), strict=True):
                if verdict == "FAILS" and (error := project.nvcc_error(path)):
                    verdict, why = "invalid", error
                tallies[tool, part][verdict] += 1
                tallies[tool, "all"][verdict] += 1
                print(tool, verdict, project.name, path.relative_to(project.root), why[:240], flush=True)
    print(f"\n{'':22} files  left out  exit 0  compile")
    for (tool, part), tally in sorted(tallies.items()):
        accepted = tally["compiles"] + tally["FAILS"]
        share = tally["compiles"] / max(accepted, 1)
        counts = f"{tally.total():6}{tally['invalid']:10}{accepted:8}{tally['compiles']:9}"
        print(f"{tool:13}{part:9}{counts}  {share:.1%}")


if __name__ == "__main__":
    main()
