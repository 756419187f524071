"""Which declarations of namespaces and classes a name can mean. Those within a function are bound as it is parsed."""

from collections.abc import Callable
from dataclasses import replace

from portkit.translators.frontend import syntax
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.graphs import reachable
from portkit.translators.frontend.model import Source
from portkit.translators.frontend.program import Program
from portkit.translators.frontend.syntax import Name, TypeName, Using, Variable

_Path = tuple[str, ...]
_LONGEST_ALIAS = 32


class _Opening:
    """The namespaces and the names that some `using` open, each by its last words."""

    def __init__(self, usings: list[Using]) -> None:
        self.usings = usings
        self._aliases = {each.alias: _words(each.target) for each in reversed(usings) if each.alias}
        opened = (each for each in usings if not each.alias)
        self._opened = {
            self.path(each.target)[-1 if each.is_namespace else -2 :]
            for each in opened
            if each.is_namespace or each.target.owner
        }

    def path(self, name: Name) -> _Path:
        first, *rest = _words(name)
        return (*self._aliases.get(first, (first,)), *rest)

    def opens(self, space: str, word: str) -> bool:
        return (space,) in self._opened or (space, word) in self._opened


class Scopes:
    """`admits` picks the declarations that count, for a view of one unit. Code that is compiled sees no other."""

    def __init__(self, program: Program, admits: Callable[[Declaration], bool] = lambda _: True) -> None:
        self.program, self._admits = program, admits
        self._file_openings: dict[tuple[Source, bool], _Opening] = {}
        self._openings: dict[Declaration, _Opening] = {}
        self._homes: dict[Declaration, _Path | None] = {}
        self._has_neighbour: dict[Declaration, bool] = {}
        self._named: dict[tuple[str, Source, bool], list[Declaration]] = {}
        self._aliases: dict[tuple[str, Declaration, bool], Variable | None] = {}
        self._meanings: dict[tuple[str, Declaration], list[Declaration]] = {}
        self._classes: dict[Declaration, list[Declaration]] = {}

    def named(self, word: str, at: Declaration) -> list[Declaration]:
        """In any scope."""
        key = word, at.source, at.outermost.is_live
        if key not in self._named:
            found = [each for each in self.program.candidates(word, at.source) if self._admits(each.outermost)]
            live = [each for each in found if each.outermost.is_live and word in each.names]
            self._named[key] = live if live or key[2] else [each for each in found if word in each.names]
        return self._named[key]

    def look_up(self, name: Name, at: Declaration) -> list[Declaration]:
        """Nothing for a local name, or for one that nothing here declares."""
        found = [] if name.local else self.named(name.word, at)
        if not found:
            return []
        if name.owner or any(_comes_later(each, name, at) for each in found):
            return self._look_among(found, name, at)
        if (name.word, at) not in self._meanings:
            self._meanings[name.word, at] = self._look_among(found, name, at)
        return self._meanings[name.word, at]

    def _look_among(self, found: list[Declaration], name: Name, at: Declaration) -> list[Declaration]:
        if name.owner and name.owner.word:
            classes = self.classes(self.resolve(TypeName(name.token, name.owner)))
            return self.members(classes, name.word, at) or self.in_namespaces(name, at, found)
        members = [] if name.owner else self.members(self.classes_around(at), name.word, at)
        return members or self.in_namespaces(name, at, [each for each in found if not _comes_later(each, name, at)])

    def in_namespaces(self, name: Name, at: Declaration, found: list[Declaration]) -> list[Declaration]:
        """Of the declarations of that word."""
        for each in (each for each in found if each not in self._homes):
            self._homes[each] = None if each.owner or self.class_of(each) else self.home(each)
        homes = {each: home for each in found if (home := self._homes[each]) is not None}
        here = self.home(at)
        if name.owner and name.owner.word:
            path = self._opening(at).path(name.owner)
            here = here if path[0] else ()
            for depth in range(len(here), -1, -1):
                if near := [each for each, home in homes.items() if home == _named(here[:depth] + path)]:
                    return near
            return [each for each, home in homes.items() if path[-1] in home + each.names * (each.kind == "enum")]
        here = () if name.owner else here
        opened = [each for each, home in homes.items() if home and self._opening(at).opens(home[-1], name.word)]
        by_argument = [each for each, home in homes.items() if home and self._takes_a_neighbour(each)]
        for depth in range(len(here), -1, -1):
            if near := [each for each, home in homes.items() if home == here[:depth]]:
                overloads = (each for each in opened * (depth == 0) + by_argument if _is_function(each))
                return list(dict.fromkeys([*near, *overloads])) if _is_function(near[0]) else near
        return list(dict.fromkeys(opened + by_argument))

    def home(self, declaration: Declaration) -> _Path:
        """Its namespaces, with those that `void space::f() {}` names."""
        owner = declaration.signature.owner if declaration.shape == "function" else None
        if owner is None or self.class_of(declaration):
            return _named(declaration.namespaces)
        return _named(declaration.namespaces + _words(owner))

    def class_of(self, declaration: Declaration) -> list[Declaration]:
        """The class that it is a member of, in each of its readings and specialisations."""
        if declaration.is_member and declaration.owner:
            return [declaration.owner]
        owner = declaration.signature.owner if declaration.shape == "function" else None
        return [each for each in self.named(owner.word, declaration) if each.kind == "class"] if owner else []

    def classes_around(self, declaration: Declaration) -> list[Declaration]:
        if declaration not in self._classes:
            start = [declaration] if declaration.shape == "class" else self.class_of(declaration)
            self._classes[declaration] = reachable(start, self.class_of)
        return self._classes[declaration]

    def members(self, classes: list[Declaration], word: str, at: Declaration) -> list[Declaration]:
        """With those that the classes inherit, and the definitions that stand outside them."""
        if not classes:
            return []
        family = reachable(classes, self._bases)
        inside = [each for one in family for each in one.members if each.may_declare(word) and word in each.names]
        outside = (each for each in self.named(word, at) if not each.owner and each.shape == "function")
        return inside + [each for each in outside if not set(self.class_of(each)).isdisjoint(family)]

    def _bases(self, declaration: Declaration) -> list[Declaration]:
        head = declaration.class_head
        found = (self.named(base.word, declaration) for base in (head.bases if head else ()) if not base.local)
        return [each for named in found for each in named if each.kind == "class"]

    def classes(self, kind: TypeName) -> list[Declaration]:
        """The class that a resolved type names, with its specialisations. None for a template's parameter."""
        if not isinstance(base := kind.base, Name):
            return []
        at = self.program.holding(base.token)
        if base.local or not base.word.isidentifier():
            defined = base.local.token if base.local else base.token
            return (
                [at.local_classes[defined]]
                if defined in at.local_classes
                else [at] * (at.shape == "class" and not base.local)
            )
        return [each for each in self.named(base.word, at) if each.kind == "class"]

    def resolve(self, kind: TypeName) -> TypeName:
        """What an alias stands for in the end."""
        for _ in range(_LONGEST_ALIAS):
            if not isinstance(kind.base, Name) or (alias := self._alias(kind.base)) is None:
                break
            inner = alias.type
            kind = replace(
                kind,
                base=inner.base,
                pointers=kind.pointers + inner.pointers,
                lengths=kind.lengths + inner.lengths,
                qualifiers=kind.qualifiers | (inner.qualifiers - {"typedef"}),
                is_function=inner.is_function,
            )
        return kind

    def _alias(self, name: Name) -> Variable | None:
        if local := name.local:
            is_opaque = isinstance(local.type.base, syntax.Class) or (
                local.type.base == "auto" and not local.type.is_function
            )
            return local if "typedef" in local.type.qualifiers and not is_opaque else None
        # Its owner is not looked up, as that might be the alias itself.
        is_member = name.owner is not None and (name.owner.arguments is not None or name.owner.local is not None)
        if is_member or not self.program.may_be_declared(name.word):
            return None
        key = name.word, self.program.holding(name.token), name.owner is not None
        if key not in self._aliases:
            self._aliases[key] = self._declared_alias(*key)
        return self._aliases[key]

    def _declared_alias(self, word: str, at: Declaration, is_qualified: bool) -> Variable | None:
        near = [] if is_qualified else self.members(self.classes_around(at), word, at)
        found = near or [each for each in self.named(word, at) if not each.owner]
        aliases = [one for each in found if each.kind == "alias" for one in each.variables if one.name == word]
        return aliases[0] if len(aliases) == len(found) > 0 else None

    def _opening(self, at: Declaration) -> _Opening:
        """What the `using` outside all functions say, and those of this one."""
        if at not in self._openings:
            key = at.source, at.outermost.is_live
            if key not in self._file_openings:
                sources = self.program.visible_from(at.source)
                found = (each for source in sources for each in self.program.usings.get(source, ()))
                seen = (each for each in found if self._admits(each) and each.is_live >= key[1])
                self._file_openings[key] = _Opening([one for each in seen for one in each.nodes if type(one) is Using])
            has_any = at.shape == "function" and not at.vocabulary.isdisjoint(("using", "namespace"))
            own = [node for node in syntax.walk(at.function.body) if type(node) is Using] if has_any else []
            common = self._file_openings[key]
            self._openings[at] = _Opening(own + common.usings) if own else common
        return self._openings[at]

    def _takes_a_neighbour(self, declaration: Declaration) -> bool:
        """A call finds a function in the namespace of its arguments' types."""
        if declaration not in self._has_neighbour:
            kinds = (each.type.base for each in declaration.signature.parameters) if _is_function(declaration) else ()
            self._has_neighbour[declaration] = any(
                each.kind in ("class", "enum") and each.namespaces == declaration.namespaces
                for kind in kinds
                if isinstance(kind, Name)
                for each in self.named(kind.word, declaration)
            )
        return self._has_neighbour[declaration]


def _comes_later(declaration: Declaration, name: Name, at: Declaration) -> bool:
    """A function may have been announced in a header that was not read."""
    anchor = at.text.anchor
    is_near = declaration.source is at.source and declaration.kind == "variable"
    return is_near and anchor(declaration.start) > anchor(name.token) > 0


def _is_function(declaration: Declaration) -> bool:
    return declaration.kind in ("function", "prototype") and declaration.class_head is None


def _words(name: Name) -> _Path:
    return (*_words(name.owner), name.word) if name.owner else (name.word,)


def _named(namespaces: _Path) -> _Path:
    return tuple(filter(None, namespaces))
