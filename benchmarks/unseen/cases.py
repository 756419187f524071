"""A benchmark case: a spec, the same thing in torch, and the shapes of their inputs."""

import math
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

from portkit.testing.random_specs import define

HEADER = "import math\nimport portkit as pk\nfrom portkit import Tensor\n\n"


@dataclass(frozen=True)
class Input:
    shape: tuple[int, ...]
    dtype: str = "bfloat16"
    # Integers are drawn below this. If it is the length, they are a permutation.
    below: int | None = None
    # The axes in the order in which they lie in memory, if that is not their own.
    order: tuple[int, ...] | None = None
    scale: float = 1.0

    def as_numpy(self, rng=None):
        """With no `rng` its memory is never touched, which serves for compiling."""
        order = self.order or range(len(self.shape))
        shape, dtype = [self.shape[axis] for axis in order], getattr(ml_dtypes, self.dtype, None) or self.dtype
        if rng is None:
            array = np.empty(shape, dtype)
        elif self.below is None:
            array = (rng.standard_normal(shape) * self.scale).astype(dtype)
        else:
            is_permutation = self.shape == (self.below,)
            array = (rng.permutation(self.below) if is_permutation else rng.integers(self.below, size=shape)).astype(
                dtype
            )
        return array.transpose(np.argsort(order))

    def as_torch(self, device):
        import torch

        order, dtype = self.order or range(len(self.shape)), getattr(torch, self.dtype)
        shape = [self.shape[axis] for axis in order]
        if self.below is None:
            tensor = torch.randn(shape, device=device) * self.scale
        elif self.shape == (self.below,):
            tensor = torch.randperm(self.below, device=device)
        else:
            tensor = torch.randint(self.below, shape, device=device)
        return tensor.to(dtype).permute(*np.argsort(order).tolist()) if shape else tensor.to(dtype)


@dataclass(frozen=True)
class Case:
    family: str
    label: str
    # It defines the kernel `spec`.
    source: str
    # The body of a lambda, or several that are the same, whose parameters are the spec's inputs and scalars.
    torch: tuple[str, ...]
    inputs: dict[str, Input]
    scalars: dict[str, object] = field(default_factory=dict)

    def kernel(self):
        return define(HEADER + self.source, "spec")

    def functions(self):
        import torch
        from torch.nn.attention import SDPBackend, sdpa_kernel

        def sdpa(*operands, backend, **options):
            with sdpa_kernel(getattr(SDPBackend, backend)):
                return torch.nn.functional.scaled_dot_product_attention(*operands, **options)

        names = {"torch": torch, "F": torch.nn.functional, "math": math, "sdpa": sdpa}
        return [eval(f"lambda {', '.join([*self.inputs, *self.scalars])}: {body}", names) for body in self.torch]


def spec(signature, parameters, lines):
    """`parameters` are the tensors, and after a `*` the scalars with their types."""
    tensors, _, scalars = parameters.partition(" * ")
    declared = ", ".join(f"{name}: Tensor" for name in tensors.split()) + (f", *, {scalars}" if scalars else "")
    return "\n".join([f'@pk.kernel("{signature}")', f"def spec({declared}):", *indented(lines), ""])


def indented(lines):
    return [f"    {line}" for line in lines]


def in_grid(indices, lines):
    """`indices` gives each loop variable its extent."""
    head = f"for {', '.join(indices)} in pk.grid({', '.join(indices.values())}):"
    return [head, *indented(lines)] if indices else lines
