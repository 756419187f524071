"""Which functions a call can reach, and which functions the kernels do."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from portkit.translators.frontend import syntax
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.expression_types import classes_of, is_dependent, type_of
from portkit.translators.frontend.graphs import reachable
from portkit.translators.frontend.scopes import Scopes
from portkit.translators.frontend.syntax import Call, Member, Name, Node, TypeName, Variable


@dataclass(frozen=True)
class CallSite:
    caller: Declaration
    # A call, or a variable that a constructor makes.
    node: Call | Variable
    # Each overload and specialisation that it may be.
    targets: tuple[Declaration, ...]

    @property
    def arguments(self) -> Sequence[Node]:
        return arguments_of(self.node)


def arguments_of(node: Call | Variable) -> Sequence[Node]:
    given = node.arguments if isinstance(node, Call) else [node.initial] if node.initial else []
    is_list = len(given) == 1 and (isinstance(node, Variable) or node.callee.tokens.stop == given[0].tokens.start)
    return given[0].items if is_list and isinstance(given[0], syntax.Braces) else given


class CallGraph:
    """Of the functions that may run on the device. Their words narrow each question, so that few need to be parsed."""

    def __init__(self, scopes: Scopes) -> None:
        self.scopes, self.program = scopes, scopes.program
        self._targets: dict[Node, tuple[Declaration, ...]] = {}
        self._by_callee: dict[Declaration, dict[str, list[Call | Variable]]] = {}
        self._callers: dict[Declaration, list[CallSite]] = {}

    @cached_property
    def functions(self) -> list[Declaration]:
        """With the host's functions that hold a device lambda."""
        found = (each for source in self.program.declarations for each in self.program.functions(source))
        return [each for each in found if each.is_on_device or each.has("constexpr") or "__device__" in each.vocabulary]

    @cached_property
    def words(self) -> set[str]:
        return set[str]().union(*(each.vocabulary for each in self.functions))

    @cached_property
    def _by_word(self) -> dict[str, list[Declaration]]:
        found = defaultdict(list)
        for function in self.functions:
            for word in _called_by(function):
                found[word].append(function)
        return dict(found)

    @cached_property
    def _mentioners(self) -> dict[str, list[Declaration]]:
        found, words = defaultdict(list), set(self._by_word)
        for function in self.functions:
            for word in words & function.vocabulary:
                found[word].append(function)
        return dict(found)

    def reaching(self, words: Set[str]) -> set[Declaration]:
        """The functions that hold one of these words, and all that may call one of those."""

        def step(node: Declaration | str) -> Sequence[Declaration | str]:
            return (
                self._mentioners.get(node, ()) if isinstance(node, str) else () if node.is_kernel else _called_by(node)
            )

        seeds: list[Declaration | str] = [each for each in self.functions if not words.isdisjoint(each.vocabulary)]
        return {each for each in reachable(seeds, step) if isinstance(each, Declaration)}

    def used_by(self, roots: Sequence[Declaration]) -> set[Declaration]:
        """The functions that these may call or take the address of, however indirectly."""
        words = set(self._by_word)

        def step(node: Declaration | str) -> Sequence[Declaration | str]:
            return self._by_word[node] if isinstance(node, str) else [*words.intersection(node.body_words)]

        start: list[Declaration | str] = [*roots]
        return {each for each in reachable(start, step) if isinstance(each, Declaration)}

    def sites(self, function: Declaration, words: Iterable[str] | None = None) -> list[CallSite]:
        """Its calls of the author's functions. With `words`, only of those so named and of its own objects."""
        if function not in self._by_callee:
            self._by_callee[function] = {}
            nodes: list[Call | Variable] = [*function.find(Call), *function.find(Variable)]
            for node in nodes:
                is_object = isinstance(node, Call) and isinstance(node.callee, Name) and node.callee.local
                self._by_callee[function].setdefault("" if is_object else callee_word(node), []).append(node)
        named = self._by_callee[function]
        found = (node for word in (named if words is None else ["", *words]) for node in named.get(word, ()))
        return [CallSite(function, node, targets) for node in found if (targets := self.targets(node, function))]

    def sites_among(self, function: Declaration, wanted: Set[Declaration]) -> list[CallSite]:
        """Those that may call one of these functions. The other calls are not looked into."""
        words = [word for word in function.body_words if not wanted.isdisjoint(self._by_word.get(word, ()))]
        return self.sites(function, sorted(words)) if words else []

    def callees(self, function: Declaration) -> list[Declaration]:
        return [target for site in self.sites(function) for target in site.targets]

    def callers(self, function: Declaration) -> list[CallSite]:
        """Code that is compiled is not called by code that is not."""
        if function not in self._callers:
            words = list(dict.fromkeys(_called_by(function)))
            self._callers[function] = [
                site
                for caller in dict.fromkeys(each for word in words for each in self._mentioners.get(word, ()))
                if caller.outermost.is_live >= function.outermost.is_live and self._is_named_in(caller, function)
                for site in self.sites(caller, words)
                if function in site.targets
            ]
        return self._callers[function]

    def launches(self, kernel: Declaration) -> Iterator[tuple[Declaration, syntax.Launch]]:
        """Those that name it, each with the function that holds it."""
        for host in self._launchers.get(kernel.name, ()) if kernel.is_kernel else ():
            for launch in host.find(syntax.Launch):
                yield from [(host, launch)] * (getattr(launch.kernel, "word", "") == kernel.name)

    @cached_property
    def _launchers(self) -> dict[str, list[Declaration]]:
        found = defaultdict(list)
        for host in (each for source in self.program.declarations for each in self.program.functions(source)):
            for word in host.vocabulary.intersection(self._by_word) if "<<<" in host.vocabulary else ():
                found[word].append(host)
        return dict(found)

    def users(self, function: Declaration) -> Iterator[Declaration]:
        """Those that mention it, unless each mention is a call that is known to reach something else."""
        for word in _called_by(function):
            for user in self._mentioners.get(word, ()):
                sites = [site for site in self.sites(user, [word]) if callee_word(site.node) == word]
                mentions = user.text.among([word], user.tokens)
                is_own_name = user.name == word
                if len(mentions) - is_own_name > len(sites) or any(self._may_reach(site, function) for site in sites):
                    yield user

    def _may_reach(self, site: CallSite, function: Declaration) -> bool:
        """A call of a method may reach any that overrides it, and making an object any of its operators."""
        is_method = function.is_member and not function.has("virtual", "override", "operator")
        return function in site.targets or not is_method or any(each.has("virtual") for each in site.targets)

    def _is_named_in(self, caller: Declaration, function: Declaration) -> bool:
        is_in_reach = function.source in self.program.visible_from(caller.source) or not function.has("static")
        return is_in_reach and any(word in caller.body_words for word in _called_by(function))

    def targets(self, node: Call | Variable, at: Declaration) -> tuple[Declaration, ...]:
        if node not in self._targets:
            count = len(arguments_of(node))
            is_pack = any(isinstance(each, syntax.Unreadable) for each in arguments_of(node))
            found = [each for each in self._candidates(node, at) if each.shape == "function"]
            self._targets[node] = tuple(each for each in dict.fromkeys(found) if is_pack or _takes(each, count))
        return self._targets[node]

    def _candidates(self, node: Call | Variable, at: Declaration) -> list[Declaration]:
        scopes = self.scopes
        if isinstance(node, Variable):
            kind = node.type
            is_object = isinstance(kind.base, Name) and not (
                kind.pointers or kind.is_reference or kind.qualifiers & _NO_OBJECT
            )
            return self._constructors(kind) if is_object and node.declarator else []
        callee = node.callee
        if isinstance(callee, Member):
            if callee.name.word not in self._by_word:
                return []
            if classes := classes_of(scopes, callee.owner, at):
                return scopes.members(classes, callee.name.word, at)
            return self._methods(callee.name.word, at) if is_dependent(type_of(scopes, callee.owner, at)) else []
        if not isinstance(callee, Name) or callee.local:
            return scopes.members(classes_of(scopes, callee, at), "operator()", at) or self._constructors(
                TypeName(callee.token, callee)
            )
        if callee.word not in self._by_word:
            return []
        found = scopes.look_up(callee, at)
        if not found and callee.owner:
            return self._methods(callee.word, at) if is_dependent(scopes.resolve(TypeName(0, callee.owner))) else []
        if any(each.kind in ("class", "alias") for each in found):
            return self._constructors(TypeName(callee.token, callee))
        if found and all(each.kind == "prototype" for each in found):  # Another unit has the body.
            return [each for each in self._by_word[callee.word] if each.name == callee.word and not each.has("static")]
        return found or [each for each in scopes.named(callee.word, at) if not scopes.class_of(each)]

    def _constructors(self, kind: TypeName) -> list[Declaration]:
        classes = self.scopes.classes(self.scopes.resolve(kind)) if isinstance(kind.base, Name) else []
        return [each for one in classes for each in self.scopes.members([one], one.name, one)]

    def _methods(self, word: str, at: Declaration) -> list[Declaration]:
        return [each for each in self.scopes.named(word, at) if self.scopes.class_of(each)]


_NO_OBJECT = frozenset({"typedef", "__shared__"})


def _called_by(function: Declaration) -> list[str]:
    """The words by which it is called. An operator has none but its class's."""
    return function.owner.possible_names[:1] if function.owner and function.has("operator") else function.possible_names


def callee_word(node: Call | Variable) -> str:
    named = node.callee if isinstance(node, Call) else node.type.base
    return named.name.word if isinstance(named, Member) else named.word if isinstance(named, Name) else ""


def _takes(function: Declaration, count: int) -> bool:
    """A prototype may have given its parameters defaults."""
    return function.arity is None or (count < function.arity.stop and (count in function.arity or not function.owner))
