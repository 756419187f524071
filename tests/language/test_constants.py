"""Whatever a spec reads from outside is fixed when it is decorated."""

from types import SimpleNamespace

import numpy as np
import pytest

import portkit as pk
from portkit.runtime.wheels.fingerprint import fingerprint


@pk.inline
def gain_of(settings):
    return settings.gain * settings.inner.factors[1]


class Layer:
    gain = 2.0

    def __init__(self):
        self.inner = SimpleNamespace(factors=[0.0, 3.0])

    @property
    def doubled(self):
        return 2 * self.gain


def kernel_reading(layer, table, taps):
    @pk.kernel("n -> n")
    def scaled(x, out):
        alias, total = table["layers"][0], 0.0
        for tap in taps:
            total += tap
        for i in pk.grid(len(x)):
            out[i] = x[i] * gain_of(layer) + layer.doubled * table["bias"] + alias.gain + total * len(taps)

    return scaled


@pytest.mark.parametrize(
    "change",
    [
        lambda layer, table, taps: setattr(layer, "gain", 9.0),
        lambda layer, table, taps: setattr(layer, "inner", None),
        lambda layer, table, taps: layer.inner.factors.reverse(),
        lambda layer, table, taps: table.update(bias=9.0),
        lambda layer, table, taps: table.clear(),
        lambda layer, table, taps: setattr(table["layers"][0], "gain", 9.0),
        lambda layer, table, taps: taps.append(9.0),
    ],
)
def test_a_later_change_reaches_no_variant(change):
    outside = Layer(), {"bias": 10.0, "layers": [Layer()]}, [100.0, 200.0]
    used, unused = kernel_reading(*outside), kernel_reading(*outside)
    x = np.ones(1, np.float32)
    assert used(x) == 6 + 40 + 2 + 600
    change(*outside)
    assert used(x.astype(np.float64)) == unused(x) == 648


def test_each_kernel_has_the_values_of_its_own_decoration():
    layer, kernels = Layer(), []
    for layer.gain in (1.0, 2.0):
        kernels.append(kernel_reading(layer, {"bias": 0.0, "layers": [layer]}, []))
    assert [kernel(np.ones(1)) for kernel in kernels] == [4, 8]
    assert fingerprint(kernels[0].spec) != fingerprint(kernels[1].spec)
