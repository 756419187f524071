"""Calls the example's kernels as if on an AMD GPU. Run as a script, with the installed wheel on the path.

portkit calls a fake libamdhip64, which calls back to here. AMD's code object manager reads each image that
is loaded, a launch's arguments are unpacked as its metadata says, and the CPU executor runs the source that compiles
to that very image. So all is real but the runtime and the GPU.
"""

import ctypes
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from portkit.backends.device import Entry
from portkit.backends.hip import executor
from portkit.backends.protocol import Job, Place, backend
from portkit.compiler.schedule import Schedule
from portkit.profiles import load_profile
from portkit.runtime.binding import bind
from portkit.runtime.routing import Choices, Router
from portkit.runtime.wheels.store import shipment_of

RUNTIME = """
#include <hip/hip_runtime_api.h>
#include <cstring>
extern "C" {
void* (*on_load)(const void*);
void* (*on_find)(void*, const char*);
int (*on_launch)(void*, unsigned, unsigned, unsigned, void*, void**);
}
hipError_t hipGetDeviceCount(int* count) { *count = 1; return hipSuccess; }
hipError_t hipGetDevice(int* index) { *index = 0; return hipSuccess; }
hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int) {
  strcpy(properties->name, "Fake GPU");
  strcpy(properties->gcnArchName, "gfx942:sramecc+:xnack-");
  return hipSuccess;
}
hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  return (*module = (hipModule_t)on_load(image)) ? hipSuccess : hipErrorInvalidImage;
}
hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  return (*function = (hipFunction_t)on_find(module, name)) ? hipSuccess : hipErrorNotFound;
}
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                                 unsigned by, unsigned bz, unsigned shared, hipStream_t stream, void** arguments,
                                 void** extra) {
  const bool is_flat = gy * gz * by * bz == 1 && !extra;
  return is_flat && on_launch(function, gx, bx, shared, stream, arguments) == 1 ? hipSuccess : hipErrorLaunchFailure;
}
"""
STREAM = 0x7000
_EXECUTABLE, _MAP, _LIST = 8, 2, 3


def metadata(library, image):
    """A code object's own description of its kernels, as ROCm's libamd_comgr reads it."""
    handle = ctypes.c_uint64

    def ask(function, *arguments, kind=handle):
        answer = kind()
        assert getattr(library, f"amd_comgr_{function}")(*arguments, ctypes.byref(answer)) == 0, function
        return answer

    def convert(node):
        kind = ask("get_metadata_kind", node, kind=ctypes.c_int).value
        if kind == _LIST:
            count = ask("get_metadata_list_size", node).value
            return [convert(ask("index_list_metadata", node, handle(index))) for index in range(count)]
        if kind == _MAP:
            items = {}
            add = ctypes.CFUNCTYPE(ctypes.c_int, handle, handle, ctypes.c_void_p)(
                lambda key, value, _: items.update({convert(handle(key)): convert(handle(value))}) or 0
            )
            assert library.amd_comgr_iterate_map_metadata(node, add, None) == 0
            return items
        text = ask(
            "get_metadata_string", node, ctypes.byref(handle(256)), kind=lambda: ctypes.create_string_buffer(256)
        )
        return int(text.value) if text.value.isdigit() else text.value.decode()

    data = ask("create_data", _EXECUTABLE)
    assert library.amd_comgr_set_data(data, handle(len(image)), image) == 0
    return convert(ask("get_data_metadata", data))


def explicit_arguments(kernel):
    return [one for one in kernel[".args"] if not one[".value_kind"].startswith("hidden")]


class FakeGpu:
    def __init__(self, runtime, comgr):
        self.comgr, self.cpu, self.objects, self.source = comgr, executor.open_device("gfx942"), [None], None
        pointer, count = ctypes.c_void_p, ctypes.c_uint
        self.callbacks = {
            "on_load": ctypes.CFUNCTYPE(pointer, pointer)(self.load),
            "on_find": ctypes.CFUNCTYPE(pointer, pointer, ctypes.c_char_p)(self.find),
            "on_launch": ctypes.CFUNCTYPE(ctypes.c_int, pointer, count, count, count, pointer, pointer)(self.launch),
        }
        for name, callback in self.callbacks.items():
            pointer.in_dll(runtime, name).value = ctypes.cast(callback, pointer).value

    def keep(self, value):
        self.objects.append(value)
        return len(self.objects) - 1

    def load(self, address):
        image = backend("hip").compile_source(self.source, "gfx942")
        assert ctypes.string_at(address, len(image)) == image
        return self.keep(metadata(self.comgr, image))

    def find(self, module, name):
        return self.keep(next(one for one in self.objects[module]["amdhsa.kernels"] if one[".name"] == name.decode()))

    def launch(self, function, blocks, threads, shared_bytes, stream, parameters):
        kernel = self.objects[function]
        assert stream == STREAM
        described = explicit_arguments(kernel)
        addresses = (ctypes.c_void_p * len(described)).from_address(parameters)
        bits = [ctypes.string_at(address, one[".size"]) for address, one in zip(addresses, described, strict=True)]
        entry = Entry(kernel[".name"], tuple({4: "i", 8: "q"}[len(one)] for one in bits), threads, shared_bytes)
        (run,) = self.cpu.load(self.source, "gfx942", [entry])
        run(blocks, [int.from_bytes(one, "little", signed=True) for one in bits], 0)
        return 1

    def call(self, kernel, *arrays):
        call = replace(bind(kernel.spec, arrays, {}), place=Place("cuda", 0))
        offer = shipment_of(kernel.spec).offer(call.program, "hip", call.place)
        binary = offer.ranked(call.geometries, call.values)[0]
        job = Job(call.program, binary.variant, load_profile("cdna3"), Schedule())
        self.source = backend("hip").kernels(job)[1]
        outputs = [np.full(one.shape, np.nan, one.dtype.array_name) for one in call.operands[len(arrays) :]]
        addresses = [self.cpu.allocate(one.nbytes) for one in (*arrays, *outputs)]
        for address, array in zip(addresses, (*arrays, *outputs), strict=True):
            self.cpu.upload(address, array.ctypes.data, array.nbytes)
        tensors = [SimpleNamespace(data_ptr=lambda address=address: address) for address in addresses]
        Router(kernel.spec, Choices()).runner(call)(tensors, call.values)
        for address, array in zip(addresses[len(arrays) :], outputs, strict=True):
            self.cpu.download(array.ctypes.data, address, array.nbytes)
        return outputs


def pretend_rocm_torch():
    """All that a launch asks of torch."""
    sys.modules["torch"] = SimpleNamespace(
        version=SimpleNamespace(hip="6.3"),
        device=lambda *_: None,
        _C=SimpleNamespace(_cuda_getCurrentRawStream=lambda index: STREAM),
    )


if __name__ == "__main__":
    from gated import kernels, reference

    pretend_rocm_torch()
    gpu, rng = FakeGpu(*map(ctypes.CDLL, sys.argv[1:])), np.random.default_rng(0)
    for name, matrices, shape in (("gated_norm", 2, (5, 64)), ("gated_norm_backward", 3, (7, 301))):
        arrays = [rng.standard_normal(one, np.float32) for one in (*[shape] * matrices, shape[1:])]
        expected = getattr(reference, name)(*(one.astype(np.float64) for one in arrays))
        found = gpu.call(getattr(kernels, name), *arrays)
        for ours, exact in zip(found, expected if isinstance(expected, tuple) else [expected], strict=True):
            np.testing.assert_allclose(ours, exact, rtol=1e-5, atol=1e-5)
