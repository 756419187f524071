import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from portkit.cli import main
from portkit.ir.variant import Range
from portkit.library import attention, softmax
from portkit.runtime.default_variants import fast_variant, general_variant, typed_program

SPECS = """
import portkit as pk
from portkit.library import softmax

@pk.kernel("words width, n -> n width")
def lookup(table, ids, out, *, scale: float, twice: bool = False):
    for i, j in pk.grid(*out.shape):
        out[i, j] = table[ids[i], j] * scale * (2 if twice else 1)

@pk.kernel("n -> n")
def shift(x, out, *, by: pk.Const[int]):
    pk.require(x.shape[0] % 2 == 0)
    for i in pk.grid(x.shape[0]):
        out[i] = x[i + by]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "specs.py").write_text(SPECS)
    return tmp_path


def render(line):
    return CliRunner().invoke(main, ["render", *line.split()], catch_exceptions=False)


def test_every_target_renders_with_no_optional_package(folder):
    script = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['torch', 'triton', 'cuda', 'hip', 'dpctl']))\n"
        "from portkit.cli import main\n"
        "for to in ('cuda', 'hip', 'sycl', 'triton'):\n"
        "    for _ in range(2):\n"
        "        main(['render', 'specs.py', '--set', 'by=2', '--to', to, '-o', 'out'], standalone_mode=False)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    suffixes = (".cu", ".hip", ".sycl.cpp", "_triton.py")
    assert {path.name for path in (folder / "out").iterdir()} == {k + s for k in ("lookup", "shift") for s in suffixes}


@pytest.mark.needs("triton")
def test_a_rendered_launcher_takes_sizes_in_and_out_of_its_fast_variant(folder):
    written = json.loads(render("specs.py:lookup --to triton --set twice=true --shape n=32,width=16 --json").stdout)
    assert written["kernels"] == [{"kernel": "lookup", "file": "lookup_triton.py"}]
    script = (
        "import os, torch\n"
        "os.environ['TRITON_INTERPRET'] = '1'\n"
        "from lookup_triton import lookup\n"
        "for n, width in ((32, 16), (5, 3)):\n"
        "    table, ids = torch.randn(16, width), torch.randint(16, (n,), dtype=torch.int32)\n"
        "    assert torch.equal(lookup(table, ids, scale=2.0), table[ids] * 4)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_variants_follow_the_shape_or_else_typical_sizes():
    program = typed_program(softmax.spec, None, {}, {})
    assert dict(fast_variant(program, {}).integers) == {"rows": Range(16, 1 << 30, 16), "cols": Range(16, 4096, 16)}
    assert fast_variant(program, {"cols": 1024}).integer("cols") == Range(1024, 1024, 1024)
    assert not fast_variant(program, {"cols": 1001}).tensor(program.tensors[0]).aligned
    assert general_variant(program).integer("cols") == Range(0, 1 << 62)
    program = typed_program(attention.spec, None, {}, {"causal": False})
    assert fast_variant(program, {}).integer("d") == Range(16, 128, 16)


@pytest.mark.parametrize(
    ("options", "types"),
    [("", "f32 i32 f32"), ("--dtype bfloat16", "bf16 i32 bf16"), ("--dtype ids=i64,out=f16", "f32 i64 f16")],
)
def test_dtypes_are_set_for_all_or_by_tensor(options, types):
    header = render(f"specs.py:lookup --ir {options}").stdout.splitlines()[0]
    assert [part.split()[-1] for part in header.split("[")[:-1]] == types.split()


def test_a_file_that_portkit_did_not_write_is_kept(folder):
    (folder / "softmax.cu").write_text("// mine")
    result = render("softmax --to cuda")
    assert (result.exit_code, (folder / "softmax.cu").read_text()) == (2, "// mine")


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("specs.py --to hip", 2, "add --set by=VALUE"),
        ("specs.py:shift --to hip --set by=1 --shape n=3", 2, "requires `(n % 2) == 0`"),
        ("specs.py:lokup --to hip", 2, "did you mean `lookup`"),
        ("absent.py --to hip", 2, "no file absent.py"),
        ("sofmax --to hip", 2, "did you mean `softmax`"),
        ("softmax", 2, "add --to"),
        ("softmax --to hip --shape cols=-1", 2, "from 0 to"),
        ("softmax --to hip --shape col=4", 2, "did you mean `cols`"),
        ("softmax --to hip --profile hopper", 2, "cannot be built for hip"),
        ("softmax --to hip -o specs.py/out", 2, "cannot write"),
        ("cross_entropy --to hip --dtype labels=i32", 2, "pins `labels`"),
        ("softmax --to triton --profile ascend --dtype e4m3", 1, "ascend lacks"),
    ],
)
def test_a_mistake_is_explained_and_nothing_is_written(folder, line, status, words):
    result = render(line)
    assert (result.exit_code, words in result.stderr) == (status, True), result.stderr
    assert [path.name for path in folder.iterdir()] == ["specs.py"]
