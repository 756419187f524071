"""All that the frontend can tell of a program. Each part is worked out when it is first asked for."""

from functools import cached_property

from portkit.translators.frontend import syntax
from portkit.translators.frontend.calls import CallGraph
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.graphs import reachable
from portkit.translators.frontend.meanings import Meanings
from portkit.translators.frontend.program import Program
from portkit.translators.frontend.scopes import Scopes
from portkit.translators.frontend.synchronization import Synchronization
from portkit.translators.frontend.uniformity import Uniformity


class Analysis:
    def __init__(self, program: Program) -> None:
        self.program, self.text = program, program.text
        self.scopes = Scopes(program)
        self.meanings = Meanings(self.scopes)
        self.calls = CallGraph(self.scopes)
        self.uniformity = Uniformity(self.calls)
        self.synchronization = Synchronization(self.calls)

    def function_at(self, token: int) -> Declaration | None:
        """The function whose body holds a token of the preprocessed text."""
        found = self.program.holding(token)
        return found if found.shape == "function" and token > found.brace else None

    def is_on_device(self, token: int) -> bool:
        """Whether it is in a device function, or in a device lambda."""
        if (function := self.function_at(token)) is None:
            return False
        if function.is_on_device or "__device__" not in function.vocabulary:
            return function.is_on_device
        return any(token in each.tokens for each in self._device_lambdas(function))

    def _device_lambdas(self, function: Declaration) -> list[syntax.Lambda | Declaration]:
        """With the device methods of its own classes."""
        words = self.text.words
        found = [
            each
            for each in function.find(syntax.Lambda)
            if "__device__" in words[each.token : each.function.body.token]
        ]
        return [*found, *(each for one in function.local_classes.values() for each in one.members if each.is_on_device)]

    @cached_property
    def _roots(self) -> set[Declaration]:
        """An operator or a device lambda may reach a kernel as a template's argument, so those always count."""
        return {
            each
            for each in self.calls.functions
            if each.is_kernel or each.has("operator") or not (each.is_on_device or each.has("constexpr"))
        }

    @cached_property
    def used_by_kernels(self) -> set[Declaration]:
        """Going by names alone, which needs no parse."""
        return self.calls.used_by(list(self._roots))

    def is_used_by_kernels(self, function: Declaration) -> bool:
        """This tells the methods of different classes apart."""
        named = self.used_by_kernels
        users = reachable(
            [function], lambda each: () if each in self._roots else filter(named.__contains__, self.calls.users(each))
        )
        return not self._roots.isdisjoint(users)
