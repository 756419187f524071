"""A model's spec is applied only when it matches the original kernel, on inputs that could have shown otherwise."""

import runpy
import subprocess

import numpy as np
import pytest
from support.llm_programs import assisted

pytestmark = pytest.mark.needs("hip")

# The rules lift `twice`. They refuse `capped` for its assembly.
PROGRAM = """\
__global__ void twice(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2 * x[i];
}
__global__ void capped(const float* x, float* y, int n, float scale) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float v;  // A comment, which is not sent.
  asm("{ .reg .f32 t; abs.f32 t, %1; mul.f32 %0, t, %2; }" : "=f"(v) : "f"(x[i]), "f"(scale));
  y[i] = x[i] > 1.5f ? 0.0f : v;
}
void launch(const float* x, float* y, int n, float scale) {
  twice<<<(n + 63) / 64, 64>>>(x, y, n);
  capped<<<(n + 63) / 64, 64>>>(x, y, n, scale);
}
"""
VALUE = "pk.where(x[i] > 1.5, 0.0, pk.abs(x[i]) * scale)"


def spec(value=VALUE, scalars=", *, scale: float"):
    return f"""\
import portkit as pk
from portkit import Tensor

@pk.kernel("n:f32 -> n:f32")
def capped(x: Tensor, y: Tensor{scalars}) -> None:
    for i in pk.grid(x.shape[0]):
        y[i] = {value}
"""


def lifted(folder, *script, program=PROGRAM, target="spec", repairs=0, options=()):
    options = ["--llm-repairs", repairs, *options]
    return assisted(folder, *script, program=program, printed=None, target=target, options=options)


def test_wrong_specs_go_back_and_the_right_one_joins_the_rules_file(tmp_path):
    outside, wrong = f"import os\n{spec()}", spec(VALUE.replace("pk.abs(x[i])", "x[i]"))
    run = lifted(tmp_path, outside, wrong, spec(), repairs=2)
    assert (run.exit_status, run.assist["status"], run.assist["replies"]) == (0, "applied", 3)
    assert "does not match the original" in run.server.everything_sent
    assert "abs.f32" in run.server.everything_sent
    assert "A comment" not in run.server.everything_sent and "twice" not in run.server.everything_sent
    specs = runpy.run_path(str(run.folder / "main_spec.py"))
    x = np.linspace(-3, 3, 1001, dtype=np.float32)
    np.testing.assert_array_equal(specs["capped"](x, scale=0.5), np.where(x > 1.5, 0, np.abs(x) / 2))
    assert specs["capped"].spec.doc.startswith("Model-written (scripted), tested")
    assert "Model-written" not in specs["twice"].spec.doc


@pytest.mark.needs("triton")
def test_the_same_for_triton(tmp_path):
    run = lifted(tmp_path, spec(), target="triton")
    assert (run.exit_status, run.assist["status"]) == (0, "applied")
    assert {"twice", "capped"} <= runpy.run_path(str(run.folder / "main_triton.py")).keys()
    assert "# Model-written (scripted), tested" in run.text


@pytest.mark.parametrize(
    ("old", "new", "answer", "said"),
    [
        ("1.5f", "900.0f", spec("pk.abs(x[i]) * scale"), "compares nothing with 900.0f"),
        ("1.5f", "900.0f", spec("pk.where(x[i] > 900.0, 7.0, pk.abs(x[i]) * scale)"), "is always false"),
        ("1.5f ? 0.0f : v;", "scale * 900 ? 0.0f : fabsf(x[i]);", spec("pk.abs(x[i])", ""), "does not use `scale`"),
    ],
    ids=["a dropped branch", "a branch that is never taken", "a dropped parameter"],
)
def test_a_wrong_spec_that_matches_on_the_inputs_is_not_applied(tmp_path, old, new, answer, said):
    run = lifted(tmp_path, answer, program=PROGRAM.replace(old, new), options=["--no-check"])
    assert (run.exit_status, run.assist["status"]) == (1, "unverified")
    assert said in run.assist["reason"]
    assert "capped" not in run.text


def test_a_kernel_that_is_never_launched_gets_a_patch(tmp_path):
    kernel = PROGRAM[PROGRAM.index("__global__ void capped") : PROGRAM.index("void launch")]
    run = lifted(tmp_path, spec(), program=kernel)
    assert (run.exit_status, run.assist["status"], run.assist["evidence"]) == (1, "unverified", "compiled only")
    assert not (run.folder / "main_spec.py").exists()
    subprocess.run(["patch", "-p1", "-i", "main.spec.unverified.patch"], cwd=run.folder, check=True)
    assert "UNVERIFIED" in runpy.run_path(str(run.folder / "main_spec.py"))["capped"].spec.doc


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (spec("x[i, i]"), "does not compile"),
        (spec(scalars=", *, scale: float, extra: float"), "no such parameter"),
        (spec().replace("y[i] =", "for k in range(1 << 40):\n            y[i] ="), "ran for more than 1 s"),
    ],
    ids=["ill-typed", "another signature", "endless"],
)
def test_a_spec_that_cannot_stand_for_the_kernel(tmp_path, answer, said):
    run = lifted(tmp_path, answer, options=["--test-timeout", 1, "--no-check"])
    assert (run.exit_status, run.assist["status"]) == (1, "failed")
    assert said in run.assist["reason"]
