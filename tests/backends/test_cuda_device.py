"""What reaches the CUDA driver, seen by a fake one."""

import ctypes
import gc
import struct
from unittest import mock

import pytest

from portkit.backends.cuda.device import CudaDevice
from portkit.backends.device import Entry
from portkit.support.errors import LaunchError

_SETUP = ("cuDeviceGet", "cuDevicePrimaryCtxRetain", "cuDeviceGetAttribute", "cuCtxGetCurrent", "cuCtxPushCurrent")
_LOADING = ("cuModuleLoadData", "cuModuleGetFunction", "cuFuncSetAttribute")
_OURS = 1


def fake_driver(launch, current=_OURS):
    """`launch` gets the addresses that cuLaunchKernelEx does."""

    def read_context(context):
        context[0] = current
        return 0

    bare = {
        b"cuLaunchKernelEx": ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 4)(launch),
        b"cuCtxGetCurrent": ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_void_p))(read_context),
    }
    driver = mock.Mock(**{name: mock.Mock(return_value=(0, _OURS)) for name in _SETUP + _LOADING})
    driver.cuGetProcAddress = lambda name, *_: (0, ctypes.cast(bare[name], ctypes.c_void_p).value, 0)
    driver.cuDeviceGetName.return_value = (0, b"Fake GPU\0")
    [function] = CudaDevice(driver, 0).load_binary(b"", [Entry("kernel", ("P", "i", "d"), 128, 2048)])
    return driver, function


def test_a_launchs_parameters_outlive_the_loading_of_its_kernel():
    launches = []
    _, launch = fake_driver(lambda *addresses: launches.append(addresses) or 0)
    gc.collect()
    # These would take the place of a table that had been freed.
    others = [(ctypes.c_void_p * 3)() for _ in range(10_000)]
    launch(4, (0x1000, -7, 2.5), 1 << 40)

    [(config, _, parameters, extra)] = launches
    assert struct.unpack("7IPPI", ctypes.string_at(config, 52)) == (4, 1, 1, 128, 1, 1, 2048, 1 << 40, 0, 0)
    assert parameters not in map(ctypes.addressof, others)
    assert extra is None
    table = (ctypes.c_void_p * 3).from_address(parameters)
    kinds = (ctypes.c_uint64, ctypes.c_int, ctypes.c_double)
    assert [kind.from_address(at).value for kind, at in zip(kinds, table, strict=True)] == [0x1000, -7, 2.5]


@pytest.mark.parametrize(("current", "switches"), [(_OURS, 0), (2, 1), (None, 1)])
def test_a_launch_is_in_its_own_context_and_leaves_the_threads(current, switches):
    seen = []
    driver, launch = fake_driver(
        lambda *_: seen.append((driver.cuCtxPushCurrent.call_count, driver.cuCtxPopCurrent.call_count)) or 0, current
    )
    launch(1, (0, 0, 0), 0)
    assert (seen, driver.cuCtxPopCurrent.call_count) == ([(switches, 0)], switches)


def test_a_refused_launch_names_the_error_and_the_kernel():
    driver, launch = fake_driver(lambda *_: 701)
    driver.CUresult.return_value.name = "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"
    with pytest.raises(LaunchError, match=r"OUT_OF_RESOURCES \(kernel\)"):
        launch(1, (0, 0, 0), 0)
    driver.CUresult.assert_called_once_with(701)
