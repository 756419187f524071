"""The process that imports a wheel's modules, under their real names, and compiles their kernels."""

import pickle
import sys
from collections import Counter
from pathlib import Path

from portkit.packaging.binaries import Compiler, destinations_of
from portkit.packaging.contents import Contents
from portkit.packaging.wheels import KernelReport, Order
from portkit.profiles import load_profile
from portkit.runtime.wheels.manifest import ShippedKernel
from portkit.support.errors import PortkitError


def fill(order: Order) -> tuple[list[KernelReport], list[str]]:
    """What was shipped, and the warnings."""
    profiles = {profile.name: profile for profile in map(load_profile, order.profiles)}
    warnings: list[str] = []
    sys.path.insert(0, str(order.site))
    items = Contents(order.project, order.site, warnings).gather(order.sources)
    kernels = Compiler(destinations_of(list(profiles.values())), warnings).write(items, order.tree)
    return list(map(_report, kernels)), list(dict.fromkeys(warnings))


def _report(kernel: ShippedKernel) -> KernelReport:
    binaries = kernel.binaries
    files = dict.fromkeys(binary.path for binary in binaries)
    return KernelReport(
        kernel.source or f"{kernel.module}:{kernel.name}",
        list(dict.fromkeys(binary.flavour for binary in binaries)),
        [dict(shape) for shape in dict.fromkeys(binary.shape for binary in binaries if binary.shape)],
        dict(Counter("triton" if path.suffix == ".py" else path.suffix[1:] for path in files)),
        sum("-tuned-" in path.name for path in files),
    )


if __name__ == "__main__":
    exchange = Path(sys.argv[1])
    answer: object
    try:
        answer = fill(pickle.loads(exchange.read_bytes()))
    except PortkitError as error:
        answer = error
    exchange.write_bytes(pickle.dumps(answer))
