"""Whole programs of several languages."""

import subprocess

import pytest

from portkit.backends.hip.executor.preamble import runtime_preamble
from portkit.backends.programs import build_program
from portkit.support.errors import InputError

# Not C++: `new` is a name, and a void pointer converts by itself.
IN_C = "#include <stdlib.h>\nint answer(void) { int* new = malloc(4); *new = sizeof 'a' + 38; return *new; }\n"


@pytest.mark.parametrize(
    "name",
    [pytest.param(f"main.{end}", marks=pytest.mark.needs(end.partition(".")[0])) for end in ("hip", "sycl.cpp")],
)
def test_a_c_file_is_compiled_as_c(tmp_path, name):
    (tmp_path / name).write_text('extern "C" int answer(void);\nint main() { return answer(); }\n')
    (tmp_path / "answer.c").write_text(IN_C)
    assert build_program([tmp_path / "answer.c", tmp_path / name], tmp_path / "build").run().exit_status == 42


def test_a_source_opens_with_the_runtime_however_an_editor_saved_it(tmp_path):
    saved = b"\xef\xbb\xbf// Gr\xfc\xdfe\r\n#include <hip/hip_runtime.h>\r\n"
    (source := tmp_path / "main.hip").write_bytes(saved)
    assert runtime_preamble(source, []) == "#include <hip/hip_runtime.h>\n"


@pytest.mark.needs("cuda")
def test_an_object_file_is_linked_and_a_source_that_is_no_text_is_named(tmp_path):
    (main := tmp_path / "main.cu").write_text('extern "C" int answer(void);\nint main() { return answer(); }\n')
    subprocess.run(["gcc", "-c", "-xc", "-", "-o", tmp_path / "answer.o"], input=IN_C, text=True, check=True)
    program = build_program([main, tmp_path / "answer.o"], tmp_path / "build")
    assert subprocess.run([program.executable]).returncode == 42
    main.write_text(main.read_text(), "utf-16-le")
    with pytest.raises(InputError, match=r"main\.cu is binary, or UTF-16"):
        build_program([main], tmp_path / "build")
