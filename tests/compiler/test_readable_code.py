"""Generated code fits 120 columns, and breaking its lines changes nothing else."""

import ast
import re

import pytest
from click.testing import CliRunner

from portkit.cli import main
from portkit.library import KERNELS
from portkit.support.wrapping import WIDTH, wrap_cpp, wrap_python

TARGETS = ["cuda", "hip", "sycl", "triton"]
TERMS = [f"operand_{n}[index_{n} + 1]" for n in range(14)]


def rendered(name, target, folder):
    kernel = KERNELS[name]
    fixed = [f"--set={one.name}=64" for one in kernel.spec.scalars if one.is_compile_time and one.default is None]
    result = CliRunner().invoke(main, ["render", name, "--to", target, "--dtype", "bf16", "-o", folder, *fixed])
    assert result.exit_code == 0, result.output
    (path,) = folder.iterdir()
    return path.read_text()


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.slow
def test_a_library_kernel_has_short_lines_and_telling_names(name, tmp_path):
    # Each target has a quarter of the library, but all have attention, which has the longest expressions.
    for target in TARGETS if name == "attention" else [TARGETS[list(KERNELS).index(name) % 4]]:
        source = rendered(name, target, tmp_path / target)
        assert [line for line in source.splitlines() if len(line) > WIDTH] == []
        assert not re.search(r"\btile\d|!\(\w+ != 0\)|\+= 132\b", source)


@pytest.mark.parametrize(
    "line",
    [
        f"total = {' + '.join(TERMS)}",
        f"total, other = f({', '.join(TERMS)}), 'a, b'",
        f"if {' and '.join(TERMS)}: pass",
        f'call({", ".join(TERMS)}, text="{"a + b, " * 5}")  # {"why " * 40}',
        f"total = {' if flag else '.join(TERMS)}",
    ],
)
def test_python_means_the_same(line):
    wrapped = wrap_python(line.replace(": pass", ":\n    pass"))
    assert max(map(len, wrapped.splitlines())) <= WIDTH
    assert ast.dump(ast.parse(wrapped)) == ast.dump(ast.parse(line))


def test_cpp_keeps_its_tokens_and_the_text_of_its_strings():
    text = "mma {" + ", ".join(f"%{n}" for n in range(64)) + r"}; \" // not a comment"
    line = f'  asm("{text}" : {", ".join(TERMS)});'
    wrapped = wrap_cpp(line)
    assert max(map(len, wrapped.splitlines())) <= WIDTH
    joined = re.sub(r'"\n *"', "", wrapped)
    assert text in joined
    assert "".join(joined.split()) == "".join(line.split())


def test_a_long_comment_stays_a_comment():
    assert all(line.startswith("  // ") for line in wrap_cpp("  // " + "out[i] = x; " * 30).splitlines())


def test_a_long_requirement_is_valid_python(tmp_path):
    source = rendered("top_k_top_p_sample", "triton", tmp_path)
    messages = [node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant)]
    assert any(re.fullmatch(r"\w+ requires \(k > 0\) .* \(temperature >= 0\)+", str(one)) for one in messages)
    assert max(map(len, source.splitlines())) <= WIDTH
