"""What reaches the CUDA driver, seen by a stand-in for it."""

import ctypes
import gc
from unittest import mock

from portkit.backends.cuda.device import CudaDevice
from portkit.backends.device import Entry

_SETUP = ("cuDeviceGet", "cuDevicePrimaryCtxRetain", "cuDeviceGetAttribute", "cuCtxGetCurrent")
_LOADING = ("cuModuleLoadData", "cuModuleGetFunction", "cuFuncSetAttribute")


def test_a_launchs_parameters_outlive_the_loading_of_its_kernel():
    tables = []
    driver = mock.Mock(**{name: mock.Mock(return_value=(0, 1)) for name in _SETUP + _LOADING})
    driver.cuLaunchKernel = lambda *arguments: tables.append(arguments[-2]) or (0,)
    [launch] = CudaDevice(driver, 0).load_binary(b"", [Entry("kernel", ("P", "i", "d"), 128)])
    gc.collect()
    # These would take the place of a table that had been freed.
    others = [(ctypes.c_void_p * 3)() for _ in range(10_000)]
    launch(4, (0x1000, -7, 2.5), 0)

    assert tables[0] not in map(ctypes.addressof, others)
    table = (ctypes.c_void_p * 3).from_address(tables[0])
    kinds = (ctypes.c_uint64, ctypes.c_int, ctypes.c_double)
    assert [kind.from_address(at).value for kind, at in zip(kinds, table, strict=True)] == [0x1000, -7, 2.5]
