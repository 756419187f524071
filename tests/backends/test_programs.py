"""Whole programs of several languages."""

import pytest

from portkit.backends.programs import build_program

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
