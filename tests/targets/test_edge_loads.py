"""The last, partial vector of a row is read element by element in the binary too."""

import re

import numpy as np
import pytest
from support.disassembly import disassembled

from portkit.backends.cuda import nvrtc
from portkit.backends.protocol import backend
from portkit.library import layernorm, rmsnorm


@pytest.mark.needs("cuda")
@pytest.mark.needs("triton")
@pytest.mark.parametrize(("kernel", "vectors"), [(rmsnorm, 1), (layernorm, 2)], ids=["rmsnorm", "layernorm"])
def test_the_assembler_widens_no_guarded_load(tmp_path, kernel, vectors):
    x = np.zeros((37, 301), np.float32)
    job = kernel.using(target="cuda", profile="hopper").job(x, *[x[0].copy()] * vectors)
    ptx = nvrtc.ptx(backend("cuda").kernels(job)[1], "compute_90a").decode()
    binary = disassembled(backend("cuda").compile(job), tmp_path)
    assert binary.count("LDG.E.128") == len(re.findall(r"ld\.global\S*\.v4\.", ptx)) > 0
