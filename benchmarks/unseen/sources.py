"""Finds cases by name, and makes their tensors.

`kernels:0:100` and `shapes:0:60` are generated from those seeds. `FILE.py` is a module in which
`CASES[name](device, small)` gives a kernel, its arguments, its scalars, and a torch function or a dict of ready ones.
`library` is the cases of suite.py and workloads.py, which have no peer here. `:WORD` keeps those with that in the name.
"""

import functools
import sys
from dataclasses import dataclass
from pathlib import Path

import families

from portkit.loading.sources import import_file

sys.path.append(str(Path(__file__).resolve().parents[1]))


@dataclass(frozen=True)
class Ready:
    label: str
    family: str
    kernel: object
    tensors: tuple
    scalars: dict
    # By name, each with whether torch.compile is to be tried on it too.
    peers: dict


def expand(selections):
    """Each case as its source and its key there."""
    for selection in selections:
        name, *seeds = selection.split(":")
        if name in families.SETS:
            yield from ((name, seed) for seed in range(*map(int, seeds)))
        else:
            keys = _library() if name == "library" else import_file(Path(name)).CASES
            yield from ((name, key) for key in keys if not seeds or any(part in key for part in seeds))


def make(source, key, device, small=False):
    if source in families.SETS:
        case = families.draw(source, key, (lambda size: min(size, 9 + size % 16)) if small else int)
        shapes = " ".join("x".join(map(str, one.shape)) for one in list(case.inputs.values())[:2])
        label = f"{source} {key}: {case.family}, {case.label}, {shapes} {next(iter(case.inputs.values())).dtype}"
        peers = {
            body.partition("backend='")[2].partition("_")[0].lower() or f"torch{n or ''}": (
                function,
                "sdpa" not in body and body != "a @ b",
            )
            for n, (body, function) in enumerate(zip(case.torch, case.functions(), strict=True))
        }
        return Ready(
            label,
            case.family,
            case.kernel(),
            tuple(x.as_torch(device) for x in case.inputs.values()),
            case.scalars,
            peers,
        )
    if source == "library":
        workload = _library()[key]
        arguments = workload.arguments(device)
        tensors = tuple(arguments.pop(one.name) for one in workload.kernel.spec.tensors if one.name in arguments)
        return Ready(key, source, workload.kernel, tensors, arguments, {})
    kernel, tensors, scalars, peer = import_file(Path(source)).CASES[key](device, small)
    peers = {name: (one, False) for name, one in peer.items()} if isinstance(peer, dict) else {"torch": (peer, True)}
    return Ready(key, Path(source).stem, kernel, tensors, scalars, peers)


def kernel_of(source, key):
    if source in families.SETS:
        return families.draw(source, key).kernel()
    return _library()[key].kernel if source == "library" else make(source, key, "cpu", small=True).kernel


def in_worker(function, *arguments):
    """torch is imported there alone."""
    import timing

    *others, settings = arguments
    return getattr(timing, function)(*others, timing.Settings(**settings))


@functools.cache
def _library():
    import suite
    import workloads

    return {one.name: one.workload for one in suite.benchmarks()} | {one.source: one for one in workloads.WORKLOADS}
