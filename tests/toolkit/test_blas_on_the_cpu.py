import shlex
from pathlib import Path

import numpy as np
import pytest


def matrix(values, rows, columns, lead):
    return values[: lead * columns].reshape(columns, lead).T[:rows]


@pytest.mark.needs("hip")
def test_cublas_agrees_with_numpy_and_is_kept_in_bounds(under_exec):
    done = under_exec("c++ -std=c++17 blas.cpp -lcublas -lcudart; ./a.out", status=134)
    x, y = np.arange(24) % 7 - 2, np.arange(24) % 5 + 1
    gemm = 2 * matrix(x, 4, 2, 5).T @ matrix(y, 4, 3, 4)
    geam = 2 * matrix(x, 2, 3, 2) + 2 * matrix(y, 3, 2, 3).T
    results = [
        gemm,
        2 * matrix(x, 3, 2, 3).T @ y[4::-2] + 2 * gemm[:, 0],
        geam,
        geam + 2 * np.outer(x[:2], y[:6:2]),
        np.hstack([2 * matrix(x[start:], 2, 3, 2) @ matrix(y, 2, 3, 2).T + 2 for start in (0, 6)]),
        2 * matrix(x[1:], 2, 2, 2) @ y[:2],
    ]
    expected = [[0, *result.ravel("F")] for result in results]
    expected += [[x[::3] @ y[:8], 5, 13, 7, 3], [0, -3, 17, 3, 7], [1]]
    assert [list(map(float, line.split())) for line in done.stdout.splitlines()] == expected
    assert "100 bytes at offset 0 of an allocation of 96" in done.stderr


@pytest.mark.needs("hip")
def test_the_interface_with_no_handles(under_exec):
    Path("old.c").write_text("""#include <cublas.h>
        #include <stdio.h>
        int main(void) {
          float host[] = {1, -4, 3, 2}, *a, *c;
          cublasAlloc(4, 4, (void**)&a), cublasAlloc(4, 4, (void**)&c), cublasSetVector(4, 4, host, 1, a, 1);
          cublasSgemm('T', 'n', 2, 2, 2, 2, a, 2, a, 2, 0, c, 2);
          printf("%g %g %d ", cublasSasum(4, c, 1), cublasSnrm2(2, a + 1, 1), cublasIsamax(4, a, 1));
          cublasSgemv('x', 2, 2, 1, a, 2, a, 1, 0, c, 1);
          cublasStatus first = cublasGetError();
          printf("%d %d", first != CUBLAS_STATUS_SUCCESS, cublasGetError() || cublasFree(a) || cublasShutdown());
        }""")
    a = np.array([[1, 3], [-4, 2]])
    assert under_exec("cc old.c -lcublas -lcudart; ./a.out").stdout == f"{abs(2 * a.T @ a).sum()} 5 2 1 0"


@pytest.mark.needs("hip")
def test_a_host_file_that_calls_cublaslt_prints_what_an_h200_did(under_exec):
    source = Path(__file__).parents[1] / "compat/libraries/layouts.cu"
    done = under_exec(f"c++ -std=c++17 -x c++ {shlex.quote(str(source))} -lcublasLt -lcudart; ./a.out")
    assert done.stdout == source.with_suffix(".expected").read_text()
