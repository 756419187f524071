"""Finds the views that a compiled graph cannot be trusted to write through.

torch gives a mutating operator a view as an absolute offset into its base. Inductor may then swap that base for an
equal tensor at another offset, as `x[1:]` for `x[1:].clone()`, and the wrong elements are read and written.
"""

import importlib
import operator
from typing import Any

from torch._subclasses.functional_tensor import FunctionalTensor


def has_movable_base(tensor: Any) -> bool:
    """Not if the base is an input of the graph, such as a cache, or what an earlier write has left of one."""
    if not isinstance(tensor, FunctionalTensor):
        return False
    # Imported late, since they bring SymPy.
    tracing = importlib.import_module("torch.fx.experimental.proxy_tensor")
    base = importlib.import_module("torch._higher_order_ops.auto_functionalize").get_base(tensor)
    if base is None or (mode := tracing.get_proxy_mode()) is None:
        return False
    slot = tracing.get_proxy_slot(base.from_functional(), mode.tracer, None)
    return slot is None or not (slot.proxy.node.op == "placeholder" or slot.proxy.node.target is operator.getitem)
