"""A kernel as the PyTorch integration sees it, and every kernel by its token."""

import abc
import weakref
from typing import Any

from portkit.compiler.schedule import Schedule
from portkit.profiles import ProfileLike
from portkit.runtime.callee import Callee


class KernelBase(abc.ABC):
    callee: Callee

    @abc.abstractmethod
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...

    @abc.abstractmethod
    def using(self, *, target: str | None, profile: ProfileLike | None, schedule: Schedule | None) -> "KernelBase": ...


# A graph of torch.compile's can hold a string, but not a kernel.
KERNELS_BY_TOKEN: "weakref.WeakValueDictionary[str, KernelBase]" = weakref.WeakValueDictionary()
