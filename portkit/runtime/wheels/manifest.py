"""`manifest.json`, which says what each binary beside it computes, which calls it takes, and how it is launched.

Wheels outlive releases of portkit. Whatever format 1 holds must keep its meaning; anything more needs format 2.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from portkit.backends.cpp.hostplan import HostPlan
from portkit.ir.dtypes import DTYPES, DType
from portkit.ir.variant import Geometry, Range, TensorFacts, Variant
from portkit.runtime.wheels.plans import plan_data, read_plan
from portkit.support.errors import LaunchError

NAME = "manifest.json"
FORMAT = 1
# The binaries of kernels.py are in kernels.portkit/.
FOLDER_SUFFIX = ".portkit"
# It ends the architecture of SPIR-V that needs them.
MATRIX_ENGINES = "+matrix"
_REINSTALL = "install the wheel again"


@dataclass(frozen=True, eq=False)
class Binary:
    path: Path
    sha256: str
    target: str
    profile: str
    # compute_NN for PTX.
    arch: str
    # One for each tensor parameter.
    dtypes: tuple[DType, ...]
    constants: tuple[tuple[str, int | bool], ...]
    # The schedule that a call must ask for with `using`, which is usually none.
    schedule: Mapping[str, Any]
    # Its tensors' facts are those of the parameters, in order.
    variant: Variant
    # The sizes that it is meant to be fastest at, if any.
    shape: tuple[tuple[str, int], ...]
    # Triton source launches its own kernels, and has only their names here.
    plan: HostPlan | tuple[str, ...]

    @property
    def flavour(self) -> str:
        words = [*map(str, self.dtypes), *(f"{name}={value}" for name, value in self.constants)]
        return f"({', '.join(words)})" + f" with the schedule {self.schedule}" * bool(self.schedule)

    def takes(self, geometries: Sequence[Geometry], values: Mapping[str, int | float]) -> bool:
        """Whether all that its code assumes is true of a call."""
        return all(
            known.low <= values[name] <= known.high and values[name] % known.divisor == 0
            for name, known in self.variant.integers
        ) and all(map(_holds, (facts for _, facts in self.variant.tensors), geometries, self.dtypes))

    def read(self) -> bytes:
        try:
            content = self.path.read_bytes()
        except OSError as error:
            raise LaunchError(f"cannot read {self.path}: {error.strerror}", _REINSTALL) from None
        if digest(content) != self.sha256:
            raise LaunchError(f"{self.path} is damaged: it is not the file that was built", _REINSTALL)
        return content


@dataclass(frozen=True)
class ShippedKernel:
    # Where the spec's function is defined, and its name there.
    module: str
    name: str
    # How to import the kernel, if it can be: MODULE:NAME.
    source: str
    fingerprint: str
    # Where several take a call and their shapes are as near, the first is the best.
    binaries: tuple[Binary, ...]


def _holds(facts: TensorFacts, geometry: Geometry, dtype: DType) -> bool:
    """Format 1's own meaning of the facts, which must not follow `variant.classify` if that changes."""
    strides = geometry.strides
    others = (stride for axis, stride in enumerate(strides) if axis != facts.contiguous)
    is_aligned = geometry.misalignment % 16 == 0 and all(stride * dtype.bytes % 16 == 0 for stride in others)
    span = sum(abs(stride) * max(size, 1) for size, stride in zip(geometry.shape, strides, strict=True))
    return (
        (facts.contiguous is None or strides[facts.contiguous] == 1)
        and (is_aligned or not facts.aligned)
        and (span < 1 << 31 or not facts.small)
        and (all(stride > 0 for stride in strides) or not facts.forward)
    )


def storable(variant: Variant) -> Variant:
    """Without any fact that a manifest cannot hold, and so that no call would be checked for."""
    return replace(_variant(_variant_data(variant)), hints=variant.hints)


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write(folder: Path, kernels: Sequence[ShippedKernel], built_by: str) -> None:
    """A kernel is a line, and so is each of its binaries."""
    records = [
        {"module": one.module, "name": one.name, "source": one.source, "fingerprint": one.fingerprint}
        | {"binaries": list(map(_binary_data, one.binaries))}
        for one in kernels
    ]
    text = json.dumps({"format": FORMAT, "built_by": built_by, "sha256": _seal(records), "kernels": records})
    text = text.replace('{"module": ', '\n {"module": ').replace('{"file": ', '\n  {"file": ').replace(" \n", "\n")
    (folder / NAME).write_text(text + "\n", encoding="utf-8")


def read(folder: Path) -> tuple[ShippedKernel, ...]:
    path = folder / NAME
    try:
        data = json.loads(path.read_bytes())
        if data["format"] > FORMAT:
            message = f"{path} has format {data['format']}, and this portkit reads {FORMAT}"
            raise LaunchError(message, "upgrade portkit")
        if data["format"] != FORMAT or data["sha256"] != _seal(data["kernels"]):
            raise ValueError("it is not the file that was built")
        return tuple(
            ShippedKernel(
                one["module"],
                one["name"],
                one["source"],
                one["fingerprint"],
                tuple(_binary(folder, binary) for binary in one["binaries"]),
            )
            for one in data["kernels"]
        )
    except OSError as error:
        raise LaunchError(f"cannot read {path}: {error.strerror}", _REINSTALL) from None
    except (LookupError, RecursionError, TypeError, ValueError) as error:
        raise LaunchError(f"{path} is damaged: {error}", _REINSTALL) from None


def _seal(records: object) -> str:
    return digest(json.dumps(records, separators=(",", ":")).encode())


def _binary_data(binary: Binary) -> dict[str, Any]:
    return {
        "file": binary.path.name,
        "sha256": binary.sha256,
        "target": binary.target,
        "profile": binary.profile,
        "arch": binary.arch,
        "dtypes": [dtype.name for dtype in binary.dtypes],
        "constants": dict(binary.constants),
        "schedule": binary.schedule,
        "shape": dict(binary.shape),
        **_variant_data(binary.variant),
        **({"plan": plan_data(binary.plan)} if isinstance(binary.plan, HostPlan) else {"kernels": binary.plan}),
    }


def _binary(folder: Path, data: Mapping[str, Any]) -> Binary:
    return Binary(
        folder / data["file"],
        data["sha256"],
        data["target"],
        data["profile"],
        data["arch"],
        tuple(DTYPES[name] for name in data["dtypes"]),
        tuple(data["constants"].items()),
        data["schedule"],
        _variant(data),
        tuple(data["shape"].items()),
        read_plan(data["plan"]) if "plan" in data else tuple(data["kernels"]),
    )


def _variant_data(variant: Variant) -> dict[str, Any]:
    return {
        "integers": {name: [known.low, known.high, known.divisor] for name, known in variant.integers},
        "tensors": {
            name: {"contiguous": one.contiguous, "aligned": one.aligned, "small": one.small, "forward": one.forward}
            for name, one in variant.tensors
        },
    }


def _variant(data: Mapping[str, Any]) -> Variant:
    return Variant(
        tuple((name, Range(*known)) for name, known in data["integers"].items()),
        tuple((name, TensorFacts(**facts)) for name, facts in data["tensors"].items()),
    )
