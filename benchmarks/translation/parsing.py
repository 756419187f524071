"""How many functions of the open projects tree-sitter fails to read, and what it would cost to parse them all."""

import time
from collections import Counter
from collections.abc import Iterator

import tree_sitter_cuda
from corpus_projects import Project, projects
from tree_sitter import Language, Node, Parser

from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.limits import room_to_recurse
from portkit.translators.frontend.macros import given_macros
from portkit.translators.frontend.preprocessor import Preprocessor
from portkit.translators.frontend.program import Program
from portkit.translators.porting.translation import without_collector
from portkit.translators.project.compile_commands import Flags
from portkit.translators.project.loading import Request, load


def read(project: Project) -> Program:
    loaded = load(Request(tuple(project.sample()), Flags(tuple(project.include_dirs))), lambda _: False)
    macros, units = (
        given_macros([*project.defines, "__CUDACC__", "__CUDA_ARCH__=800", "__cplusplus=201703L"]),
        loaded.units(),
    )
    preprocessor = Preprocessor(
        loaded.sources.values(),
        macros,
        lambda source, line: loaded.includes[source].get(line) or (),
        (),
        lambda _: False,
    )
    program = Program(preprocessor, units)
    for root in units:
        program.read(root, dict(macros), on_device=True)
    return program


def text_of(declaration: Declaration) -> str:
    return " ".join(declaration.text.words[declaration.tokens.start : declaration.tokens.stop])


def clean_functions(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        if (node := pending.pop()).type != "function_definition":
            pending += node.named_children
        elif not node.has_error:
            yield node


def count_failures(declarations: list[Declaration], tally: Counter[str]) -> None:
    parser = Parser(Language(tree_sitter_cuda.language()))
    whole = parser.parse("\n".join(map(text_of, declarations)).encode()).root_node
    found = {node.text or b"" for node in clean_functions(whole)}
    for function in (each for each in declarations if each.shape == "function" and each.is_on_device):
        tally["device functions outside classes"] += 1
        tally["are not read in a whole preprocessed file"] += not any(map(text_of(function).encode().endswith, found))
        tally["are not read as portkit shows them"] += bool(function.head.stuck or function.body.stuck)


def main() -> None:
    tally, splitting, parsing = Counter[str](), 0.0, 0.0
    for project in (each for each in projects() if not each.held_out):
        start = time.process_time()
        program = read(project)
        splitting += (middle := time.process_time()) - start
        for declaration in (each for source in program.declarations for each in program.within(source)):
            _ = declaration.head, declaration.shape == "function" and declaration.body
        parsing += time.process_time() - middle
        for declarations in program.declarations.values():
            count_failures(declarations, tally)
    for what, count in tally.items():
        print(f"{count:6} {what}")
    print(f"{splitting:6.1f} s of CPU to read, preprocess and split the files")
    print(f"{parsing:6.1f} s more to make the syntax tree of every declaration")


if __name__ == "__main__":
    with room_to_recurse(), without_collector():
        main()
