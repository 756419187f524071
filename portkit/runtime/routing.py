"""Chooses the target, profile and variant of a call, and loads the code for them."""

import functools
import os
import sys
import threading
import warnings
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from portkit.backends import torch_gpus
from portkit.backends.protocol import Executable, Job, Place, Runner, backend, local_profile
from portkit.compiler.schedule import Schedule
from portkit.ir import interpreter
from portkit.ir.variant import classify
from portkit.language.spec import Spec
from portkit.profiles import Profile, require_dtypes, require_target
from portkit.runtime.arrays import HOST, place_name
from portkit.runtime.binding import Call
from portkit.runtime.default_target import prefers_triton
from portkit.runtime.locks import lookup
from portkit.runtime.mistakes import Mistake
from portkit.support.errors import CompileError, InputError, LaunchError, PortkitError, ToolchainError, UnsupportedError

if TYPE_CHECKING:
    from portkit.runtime.wheels.store import Offer

_ADD_IT = "build a wheel that ships it"


@dataclass(frozen=True)
class Choices:
    """What `Kernel.using` has fixed."""

    target: str | None = None
    profile: Profile | None = None
    schedule: Schedule = field(default_factory=Schedule)


def profile_for(target: str, profile: Profile | None, place: Place) -> Profile:
    profile = profile or local_profile(target, place)
    require_target(profile, target)
    return profile


def make_job(call: Call, choices: Choices) -> Job:
    chosen = replace(choices, target="triton") if _defaults_to_triton(call, choices) else choices
    return lookup.with_locked_schedule(*_job_and_target(call, chosen))


def _defaults_to_triton(call: Call, choices: Choices) -> bool:
    if choices.target or choices.schedule != Schedule() or call.place.kind != "cuda" or _compile_policy() == "never":
        return False
    return prefers_triton(call, _native_target(call.place), choices.profile)


def _job_and_target(call: Call, choices: Choices) -> tuple[Job, str]:
    target = _target(choices, call.place) or (choices.profile.targets[0] if choices.profile else None)
    if target is None:
        raise Mistake("host arrays with no target run in the interpreter", 'choose one with .using(target="hip")')
    profile = profile_for(target, choices.profile, call.place)
    require_dtypes(profile, call.program)
    return Job(call.program, classify(call.program, call.geometries, call.values), profile, choices.schedule), target


class Router:
    """Gives runners for one spec under fixed choices: from a wheel's binaries, or else compiling each variant once."""

    def __init__(self, spec: Spec, choices: Choices) -> None:
        self.spec, self.choices = spec, choices
        self._offers: dict[object, tuple[Offer, int]] = {}
        self._executables: dict[object, Executable] = {}
        self._lock = threading.Lock()
        # For each variant, whether Triton serves it although no target was named.
        self._takes_triton: dict[object, bool] = {}

    def runner(self, call: Call) -> Runner:
        executable, origin = self._resolve(call)
        if os.environ.get("PORTKIT_TRACE", "") not in ("", "0"):
            shapes = ", ".join(f"{operand.dtype}{list(operand.shape)}" for operand in call.operands)
            print(f"portkit: {call.program.name}({shapes}): {origin}", file=sys.stderr)
        if executable is None:
            return functools.partial(interpreter.run, call.program, tile=self.choices.schedule.tiles or None)
        return executable.prepare(call.geometries, call.values)

    def served_by(self, call: Call) -> str:
        return self._resolve(call)[1]

    def _resolve(self, call: Call) -> tuple[Executable | None, str]:
        program, target = call.program, _target(self.choices, call.place)
        if target is None:
            self.choices.schedule.require_loops_of(program)
            if self.choices.profile:
                require_dtypes(self.choices.profile, program)
            return None, "the interpreter"
        if (key := _variant_key(call)) not in self._takes_triton:
            self._takes_triton[key] = _defaults_to_triton(call, self.choices)
        if not self._takes_triton[key]:
            return self._resolve_for(call, target)

        def give_up(error: Exception) -> None:
            self._takes_triton[key] = False
            cause = error.diagnostic.message if isinstance(error, PortkitError) else error
            _warn(f"{program.name} runs as {target}, since Triton, which should be faster, cannot take it: {cause}")

        try:
            executable, origin = self._resolve_for(call, "triton")
        except PortkitError as error:
            resolved = self._resolve_for(call, target)
            give_up(error)
            return resolved
        return lookup.WithFallback(executable, lambda: self._resolve_for(call, target)[0], give_up), origin

    def _resolve_for(self, call: Call, target: str) -> tuple[Executable, str]:
        policy = _compile_policy()
        with self._lock:
            if policy == "always":
                return self._compiled(call, target)
            offer, failures = self._offer(call, target), []
            for binary in offer.ranked(call.geometries, call.values):
                try:
                    return offer.load(binary), str(binary.path)
                except (CompileError, LaunchError, UnsupportedError) as error:
                    failures.append(error.diagnostic.message)
                    _warn(f"{binary.path.name} is passed over: {error.diagnostic.message}")
            if failures:
                offer = replace(offer, holding=failures[0])
            if policy == "never":
                raise ToolchainError(offer.lack(call.values), f"{_ADD_IT}, or unset PORTKIT_COMPILE to compile it")
            try:
                return self._compiled(call, target)
            except ToolchainError as error:
                if not offer.is_from_wheel:
                    raise
                message = f"{offer.lack(call.values)}; it cannot be compiled here: {error.diagnostic.message}"
                raise ToolchainError(message, f"{_ADD_IT}, or {error.diagnostic.help}") from None

    def _offer(self, call: Call, target: str) -> "Offer":
        # The interpreter needs none of what this imports.
        from portkit.runtime.wheels.store import shipment_of

        key = (call.program.tensors, call.program.constants, call.place, target)
        offer, modules = self._offers.get(key, (None, 0))
        # A package that was imported since may hold this kernel.
        if offer is None or not (offer.is_from_wheel or modules == len(sys.modules)):
            shipment = shipment_of(self.spec)
            if shipment.problem:
                _warn(shipment.problem)
            choices = self.choices
            offer = shipment.offer(call.program, target, call.place, choices.profile, choices.schedule)
            self._offers[key] = offer, len(sys.modules)
        return offer

    def _compiled(self, call: Call, target: str) -> tuple[Executable, str]:
        if (key := (_variant_key(call), target)) not in self._executables:
            job, _ = _job_and_target(call, replace(self.choices, target=target))
            self._executables[key] = lookup.load(job, target, backend(target), call.place)
        return self._executables[key], f"compiled here for {target}"


def _variant_key(call: Call) -> object:
    program = call.program
    return program.tensors, program.constants, classify(program, call.geometries, call.values), call.place


def _compile_policy() -> str:
    policy = os.environ.get("PORTKIT_COMPILE") or "missing"
    if policy not in ("never", "missing", "always"):
        raise InputError(f"PORTKIT_COMPILE is {policy!r}", "set it to never, missing or always")
    return policy


def _warn(message: str) -> None:
    warnings.warn(f"portkit: {message}", RuntimeWarning, stacklevel=2)


def _native_target(place: Place) -> str:
    if place.kind != "cuda":
        return "triton"
    # ROCm's torch calls its GPUs "cuda" too.
    return "hip" if getattr(sys.modules["torch"].version, "hip", None) else "cuda"


def _target(choices: Choices, place: Place) -> str | None:
    if place == HOST:
        return choices.target
    native = _native_target(place)
    if choices.target not in (None, *torch_gpus.targets_beside(native)):
        raise Mistake(
            f"the tensors are on {place_name(place)}, which the {choices.target} target cannot reach",
            f'use target="{native}", or pass host tensors to run {choices.target} on the CPU',
        )
    return choices.target or native
