"""What nvcc accepts is ported, and prints the same. The programs are built as one, to spare the compilers."""

import json
import re
from pathlib import Path

import pytest
from support.porting import make_files, portkit

FOLDER = Path(__file__).parent / "accepted"
# It declares a name at file scope, so it comes last and in no namespace.
GLOBAL = FOLDER / "own_warp_size.cu"


def as_one_program():
    paths = [*sorted(set(FOLDER.glob("*.cu")) - {GLOBAL}), GLOBAL]
    texts = {path.stem: path.read_text().replace("int main()", "void run()") for path in paths}
    includes = sorted({line for text in texts.values() for line in re.findall(r"#include <c\w+(?:\.h)?>", text)})
    parts = [text if name == GLOBAL.stem else f"namespace {name} {{\n{text}}}" for name, text in texts.items()]
    calls = " ".join("run();" if name == GLOBAL.stem else f"{name}::run();" for name in texts)
    expected = "".join(path.with_suffix(".expected").read_text() for path in paths)
    return {"all.cu": "\n".join([*includes, *parts, f"int main() {{ {calls} }}"]), "all.txt": expected}


@pytest.mark.parametrize("target", [pytest.param(name, marks=pytest.mark.needs(name)) for name in ("hip", "sycl")])
def test_each_program_prints_what_it_should(target, tmp_path):
    make_files(tmp_path, as_one_program())
    result = portkit("verify", tmp_path / "all.cu", "--to", target, "--expect", tmp_path / "all.txt", "--json")
    report = json.loads(result.stdout)
    assert (report.get("differences"), report.get("ok"), result.exit_code) == ([], True, 0), result.output
