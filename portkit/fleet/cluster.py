"""Slots on a Ray cluster that someone else has started: one for each accelerator, or else for each CPU."""

import contextlib
import importlib
import importlib.metadata
import logging
import os
import re
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from portkit.fleet.bundle import Bundle
from portkit.fleet.dispatch import Lost, Slot, answer
from portkit.profiles import Profile, load_profile
from portkit.support.errors import InputError, ProfileError, ToolchainError

# With these, joining a cluster contacts nothing but that cluster.
PRIVATE_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Even the refusal is reported, unless there is nowhere to send it.
    "RAY_USAGE_STATS_REPORT_URL": "",
    # Whatever its name says, this alone stops Ray from finding its own address by way of a public one.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
_KNOCK_SECONDS = 3
_JOIN_SECONDS = 45
_BUSY_SECONDS = 60
# Ray's names for accelerators, in its `accelerator_type:NAME` resources.
_MODELS = {
    r"G?H(20|100|200|800)": "hopper",
    r"G?B[12]00": "blackwell",
    r"RTX-PRO-6000": "sm_120",
    r"A(100|800|30)": "sm_80",
    r"A10G?|A40": "sm_86",
    r"L4|L40S?": "sm_89",
    r"T4": "sm_75",
    r"AMD-Instinct-MI3(00|08|25)[AX]": "cdna3",
    r"AMD-Instinct-MI2[15]0X?": "gfx90a",
    r"AMD-Instinct-MI35[05]X": "gfx950",
    r"Intel-GPU-Max": "xe-hpc",
    r"Ascend910B\d?": "ascend",
}


class _Guest:
    """The actor."""

    def enter(self, bundle: Bundle) -> str:
        self._scratch = tempfile.TemporaryDirectory(prefix="portkit-")
        bundle.enter(Path(self._scratch.name))
        return importlib.metadata.version("portkit")

    def run(self, request: bytes) -> bytes:
        return answer(request)

    def leave(self) -> None:
        self._scratch.cleanup()


class _RaySlot:
    def __init__(
        self, ray: Any, node: Mapping[str, Any], resource: str, bundle: Bundle, say: Callable[[str], None]
    ) -> None:
        self.name = f"the worker {node['NodeManagerAddress']} ({node['NodeID'][:6]})"
        self.archs = frozenset(profile.arch for profile in _profiles_of(node))
        self._ray, self._bundle, self._say = ray, bundle, say
        here = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        self._options = {
            "scheduling_strategy": here,
            "num_cpus": int(resource == "CPU"),
            "num_gpus": int(resource == "GPU"),
            "resources": {"NPU": 1} if resource == "NPU" else {},
        }
        self.actor: Any = None

    def start(self) -> None:
        ray = self._ray
        if self.actor:
            ray.kill(self.actor)
        self.actor = ray.remote(_Guest).options(**self._options).remote()
        entered = self.actor.enter.remote(self._bundle)
        if not ray.wait([entered], timeout=_BUSY_SECONDS)[0]:
            self._say(f"{self.name} is busy with other work, and will be used once it is free")
        if (theirs := self._get(entered)) != (ours := importlib.metadata.version("portkit")):
            raise Lost(f"it has portkit {theirs}, and this is {ours}")

    def run(self, request: bytes) -> bytes:
        reply: bytes = self._get(self.actor.run.remote(request))
        return reply

    def _get(self, reference: Any) -> Any:
        try:
            return self._ray.get(reference)
        except self._ray.exceptions.RayError as error:
            raise Lost(_gist(error)) from None


class Cluster:
    def __init__(self, ray: Any, bundle: Bundle, say: Callable[[str], None]) -> None:
        self._ray, self._slots = ray, list[_RaySlot]()
        nodes = [node for node in ray.nodes() if node["Alive"]]
        for node in nodes:
            resource = next((name for name in ("GPU", "NPU") if node["Resources"].get(name, 0) >= 1), "CPU")
            self._slots += [
                _RaySlot(ray, node, resource, bundle, say) for _ in range(int(node["Resources"].get(resource, 0)))
            ]
        self.profiles = list({profile.arch: profile for node in nodes for profile in _profiles_of(node)}.values())

    @property
    def slots(self) -> Sequence[Slot]:
        return self._slots

    def lack(self, profile: Profile) -> str:
        """Why no worker can run for the profile, or nothing if one can."""
        if any(profile.arch in slot.archs for slot in self._slots):
            return ""
        present = ", ".join(sorted(one.name for one in self.profiles)) or "none that portkit knows"
        return f"no worker has the accelerator of {profile.name} (the cluster has {present})"

    def leave(self) -> None:
        if leaving := [slot.actor.leave.remote() for slot in self._slots if slot.actor]:
            self._ray.wait(leaving, num_returns=len(leaving), timeout=1)


@contextlib.contextmanager
def join(address: str, bundle: Bundle, say: Callable[[str], None]) -> Iterator[Cluster]:
    if address != "auto":
        _knock(address)
    for name, value in PRIVATE_SETTINGS.items():
        os.environ.setdefault(name, value)
    try:
        ray = importlib.import_module("ray")
    except ImportError:
        raise ToolchainError("--ray needs Ray", "run `pip install ray`, in the version that the cluster has") from None
    _connect(ray, address)
    try:
        cluster = Cluster(ray, bundle, say)
        try:
            yield cluster
        finally:
            cluster.leave()
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    """Ray itself would try for many minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.scheme not in ("", "ray") or not parts.hostname or not parts.port:
            raise ValueError(address)
        socket.create_connection((parts.hostname, parts.port), _KNOCK_SECONDS).close()
    except ValueError:
        raise InputError(f"--ray {address!r} is not an address", "give HOST:PORT, ray://HOST:PORT or auto") from None
    except OSError as error:
        message = f"no Ray cluster answers at {address}: {error.strerror or error}"
        raise InputError(message, "check the address with `ray status` on the head node") from None


def _connect(ray: Any, address: str) -> None:
    joined: Future[None] = Future()

    def init() -> None:
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
            joined.set_result(None)
        except Exception as error:  # Its errors share no base class.
            joined.set_exception(error)

    # In a thread, since it has no time limit of its own.
    threading.Thread(target=init, daemon=True).start()
    try:
        joined.result(_JOIN_SECONDS)
    except Exception as error:
        cause = _gist(error) if joined.done() else f"no answer in {_JOIN_SECONDS} s"
        help = "run this on one of its nodes, with its versions of Ray and Python; from elsewhere, use ray://HOST:PORT"
        raise InputError(f"cannot join a Ray cluster at {address}: {cause}", help) from None


def _profiles_of(node: Mapping[str, Any]) -> list[Profile]:
    """Those that a `portkit:PROFILE` resource declares, or else that of the accelerator that Ray found."""
    resources = [str(name).partition(":") for name in node["Resources"]]
    models = [model for kind, _, model in resources if kind == "accelerator_type"]
    found = [name for model in models for pattern, name in _MODELS.items() if re.fullmatch(f"({pattern})(-.*)?", model)]
    profiles = []
    for name in [name for kind, _, name in resources if kind == "portkit"] or found:
        with contextlib.suppress(ProfileError):
            profiles.append(load_profile(name))
    return profiles


def _gist(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    return next((line for line in reversed(lines) if re.match(r"\w+Error: ", line)), lines[0])
