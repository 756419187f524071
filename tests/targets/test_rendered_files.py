"""A rendered file builds with the vendor's compiler alone, and its launcher gives right answers from C++."""

import ctypes
import subprocess
import sys

import numpy as np
import pytest

from portkit.backends.programs import run_program
from portkit.backends.toolchains import cuda

SPEC = """
import portkit as pk

@pk.kernel("rows cols -> cols")
def centred_sums(x: pk.Tensor, out: pk.Tensor, *, gain: float) -> None:
    pk.require(x.shape[0] < 100)
    means = pk.scratch((x.shape[0],), pk.f32)
    for r in pk.grid(x.shape[0]):
        means[r] = pk.sum(x[r, :], axis=1) / x.shape[1]
    for r, c in pk.grid(*x.shape):
        pk.atomic_add(out, (c,), pk.sum(x[r, c] - means[r][:, None], axis=0) * (2 * gain))
"""
MAIN = """
#include <cstdio>
int main() {
  SETUP;
  const int shapes[][2] = {{32, 64}, {7, 13}, {100, 1}};
  for (auto [rows, cols] : shapes) {
    for (int n = 0; n < rows * cols; ++n) x[n] = n * n % 17;
    const int status = launch_centred_sums(x, x + 4096, rows, cols, 0.25, QUEUE);
    WAIT;
    for (int n = 0; n < cols && !status; ++n) std::printf("%f ", x[4096 + n]);
    std::printf("\\n");
  }
}
"""
HOSTS = {
    "cuda": ("float* x; cudaMallocManaged(&x, 32768)", "0", "cudaDeviceSynchronize()"),
    "hip": ("float* x; (void)hipMallocManaged(&x, 32768)", "0", "(void)hipDeviceSynchronize()"),
    "sycl": ("sycl::queue queue; float* x = sycl::malloc_shared<float>(8192, queue)", "queue", "queue.wait()"),
}


def render(spec, target, folder, *options):
    command = [sys.executable, "-m", "portkit", "render", spec, "--to", target, "-o", folder / "out", *options]
    subprocess.run(command, check=True)
    (path,) = (folder / "out").iterdir()
    return path


@pytest.mark.parametrize(
    "target",
    [
        pytest.param(target, marks=pytest.mark.gpu if target == "cuda" else pytest.mark.needs(target))
        for target in HOSTS
    ],
)
def test_the_launcher_takes_any_size_and_keeps_the_requirements(target, tmp_path):
    (tmp_path / "spec.py").write_text(SPEC)
    path = render(tmp_path / "spec.py", target, tmp_path)
    setup, queue, wait = HOSTS[target]
    path.write_text(path.read_text() + MAIN.replace("SETUP", setup).replace("QUEUE", queue).replace("WAIT", wait))
    *lines, refused = run_program([path], capture=True).stdout.splitlines()
    for line, shape in zip(lines, [(32, 64), (7, 13)], strict=True):
        x = (np.arange(np.prod(shape)) ** 2 % 17).reshape(shape)
        expected = (x - x.mean(axis=1, keepdims=True)).sum(axis=0) / 2
        np.testing.assert_allclose(np.array(line.split(), float), expected, atol=1e-4)
    assert not refused


def build_with_nvcc(path, *flags):
    command = [*cuda.require().command("sm_90a"), "-std=c++17", "-Werror=all-warnings", path, *flags]
    subprocess.run([*command, "-o", path.with_suffix(".out")], check=True)
    return path.with_suffix(".out")


@pytest.mark.needs("cuda")
def test_a_product_with_tensor_maps_builds_with_nvcc(tmp_path):
    built = build_with_nvcc(render("matmul", "cuda", tmp_path, "--dtype", "bf16"), "-c")
    assert b"launch_matmul" in built.read_bytes()


@pytest.mark.gpu
def test_python_calls_a_rendered_product(tmp_path):
    torch = pytest.importorskip("torch")
    built = build_with_nvcc(render("matmul", "cuda", tmp_path, "--dtype", "f16"), "-shared", "-Xcompiler=-fPIC")
    launch = ctypes.CDLL(built).launch_matmul
    launch.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_longlong] * 3 + [ctypes.c_void_p]
    for m, k, n in ((400, 272, 528), (33, 65, 17)):
        a, b, out = (torch.randint(-2, 3, shape, device="cuda").half() for shape in ((m, k), (k, n), (m, n)))
        assert launch(a.data_ptr(), b.data_ptr(), out.data_ptr(), m, k, n, None) == 0
        assert torch.equal(out.double(), a.double() @ b.double())
