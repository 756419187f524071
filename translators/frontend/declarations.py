"""One declaration of a namespace or a class. Its head, and a function's body, are parsed when they are first needed."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Literal, Protocol, TypeVar, cast

from portkit.support.lazy import cached_property
from portkit.translators.frontend import syntax
from portkit.translators.frontend.expanded import Expanded
from portkit.translators.frontend.limits import DEEPEST_SYNTAX
from portkit.translators.frontend.model import Source
from portkit.translators.frontend.parsing import Parse, parse
from portkit.translators.frontend.presenting import unknown_specifiers
from portkit.translators.frontend.splitting import Part, index_word, possible_names, split
from portkit.translators.frontend.syntax import Node, Variable
from portkit.translators.frontend.words import ATTRIBUTES, CLASS_KEYS, COORDINATES

N = TypeVar("N", bound=Node)
Kind = Literal["function", "prototype", "class", "enum", "alias", "variable", "using", "other"]

_DECLARES_TYPE = CLASS_KEYS | {"enum", "typedef", "using"}


class Index(Protocol):
    """What a declaration needs of the program that it belongs to."""

    text: Expanded

    def candidates(self, word: str, source: Source) -> Iterable["Declaration"]: ...

    def device_prototypes(self, word: str, source: Source) -> Iterable["Declaration"]: ...

    def note_depth(self, token: int, what: str, limit: int) -> None: ...


class Declaration:
    def __init__(
        self, index: Index, source: Source, part: Part, namespaces: tuple[str, ...], owner: "Declaration | None" = None
    ) -> None:
        self._index, self.text, self.source = index, index.text, source
        self.shape, self.tokens, self.start, self.brace = part.shape, part.tokens, part.start, part.brace
        # "" stands for an unnamed namespace. The owner is the class that holds it, or the function that holds a class.
        self.namespaces, self.owner = namespaces, owner
        self.outermost: Declaration = owner.outermost if owner else self
        self.depth: int = owner.depth + 1 if owner else 0
        self.possible_names = possible_names(self.text, part)
        # Whether the build compiles it as it reads here, and whether it does so for the device.
        self.is_live = self.is_live_on_device = False

    def __repr__(self) -> str:
        return f"<{self.shape} {' '.join(self.possible_names)} in {self.source.path}>"

    @cached_property
    def members(self) -> list["Declaration"]:
        if self.shape != "class":
            return []
        parts = split(self.text, self.text.inside(self.brace))
        return [Declaration(self._index, self.source, part, self.namespaces, self) for part in parts]

    @cached_property
    def local_classes(self) -> dict[int, "Declaration"]:
        """By the token of each one's node."""
        found = {}
        for node in self.body.classes if self.shape == "function" and self.vocabulary & CLASS_KEYS else ():
            assert node.body is not None
            part = Part("class", node.tokens, node.tokens.start, node.body.start - 1)
            found[node.token] = Declaration(self._index, self.source, part, self.namespaces, self)
        return found

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        found = frozenset(self.text.words[self.tokens.start : self.tokens.stop])
        return found | self._sides(self.tokens) if "__attribute__" in found else found

    def _sides(self, tokens: Iterable[int]) -> set[str]:
        """`__attribute__((device))` is what `__device__` stands for, and likewise `host` and `global`."""
        words, level = self.text.words, self.text.level
        lists = (level(i + 3) for i in tokens if words[i : i + 3] == ["__attribute__", "(", "("])
        return {f"__{words[i]}__" for each in lists for i in each if words[i] in ("host", "device", "global")}

    @cached_property
    def body_words(self) -> frozenset[str]:
        """With a constructor's initialisers, and the types of the parameters."""
        words = self.text.words
        opener = next(
            (i for i in self.text.level(self.start, self.brace) if words[i] == "(" and words[i - 1] not in ATTRIBUTES),
            self.brace,
        )
        return frozenset(words[opener : self.tokens.stop])

    @cached_property
    def head_words(self) -> frozenset[str]:
        """Those ahead of its body or its value, outside all brackets."""
        words, found = self.text.words, set()
        for i in self.text.level(self.start, self.brace or self.tokens.stop):
            if words[i] == "=" and words[i - 1] != "operator":
                break
            found.add(words[i])
            if words[i] == "__attribute__":
                found |= self._sides([i])
        return frozenset(found)

    def may_declare(self, word: str) -> bool:
        return index_word(word) in self.possible_names

    def has(self, *words: str) -> bool:
        return not self.head_words.isdisjoint(words)

    @property
    def is_template(self) -> bool:
        return self.start > self.tokens.start

    @property
    def is_member(self) -> bool:
        return self.owner is not None and self.owner.shape == "class"

    @cached_property
    def is_kernel(self) -> bool:
        return self.has("__global__")

    @cached_property
    def is_on_device(self) -> bool:
        """A macro that was not read may stand for `__device__`, so then what the function uses has to tell."""
        if self.has("__device__", "__global__") or self.device_prototype:
            return True
        return not self.vocabulary.isdisjoint(COORDINATES) and bool(self.unknown_specifiers)

    @cached_property
    def device_prototype(self) -> "Declaration | None":
        """For nvcc, a definition need not repeat the `__device__` that its prototype has."""
        names = self.possible_names if self.shape == "function" and not self.owner else []
        found = (each for name in names for each in self._index.device_prototypes(name, self.source))
        return next(filter(self.defines, found), None)

    def defines(self, prototype: "Declaration") -> bool:
        if not self._has_scope_of(prototype):
            return False
        words = self.text.words
        types = [
            [
                [word for word in words[one.tokens.start : one.tokens.stop] if word != one.name]
                for one in each.signature.parameters
            ]
            for each in (self, prototype)
        ]
        return prototype.kind == "prototype" and prototype.name == self.name and types[0] == types[1]

    def _has_scope_of(self, prototype: "Declaration") -> bool:
        """A definition stands in its prototype's namespace, or in one around it and names the rest."""
        mine, theirs = ([*filter(None, each.namespaces)] for each in (self, prototype))
        if theirs[: len(mine)] != mine:
            return False
        if (owner := self.signature.owner) is None or not owner.word:
            return theirs == mine and not prototype.owner
        return prototype.owner.may_declare(owner.word) if prototype.owner else theirs[-1:] == [owner.word]

    @cached_property
    def unknown_specifiers(self) -> list[int]:
        return unknown_specifiers(self.text, range(self.start, self.brace or self.tokens.stop))

    @cached_property
    def head(self) -> Parse:
        """All but what a function's or a class's braces hold."""
        hidden = [range(i, i + 1) for i in self.unknown_specifiers]
        tokens, end = self.tokens, ";" * (self.text.words[self.tokens.stop - 1] != ";")
        if self.shape == "function":
            tokens, end = range(tokens.start, self.brace), "{}"
        elif self.brace:
            hidden.append(self.text.inside(self.brace))
        around = ("struct x { ", f"{end} }};") if self.is_member else ("", end)
        return self._parse(tokens, self.owner.template_scope if self.owner else {}, around, hidden)

    @cached_property
    def body(self) -> Parse:
        return self._parse(range(self.brace, self.tokens.stop), self.head.scope, ("void x() ", ""))

    def _parse(
        self, tokens: range, scope: dict[str, Variable], around: tuple[str, str], hidden: Iterable[range] = ()
    ) -> Parse:
        found = parse(self.text, tokens, self, scope, around, hidden)
        if found.too_deep:
            self._index.note_depth(found.too_deep, "statements and expressions nest", DEEPEST_SYNTAX)
        return found

    @cached_property
    def template_scope(self) -> dict[str, Variable]:
        outer = self.owner.template_scope if self.owner else {}
        return outer | {each.name: each for each in self.template} if self.is_template else outer

    @property
    def template(self) -> tuple[Variable, ...]:
        return self.head.template if self.is_template else ()

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """The functions, variables and types that it declares, and its `using`."""
        found = (each.statements if isinstance(each, syntax.Block) else (each,) for each in self.head.nodes)
        return tuple(node for nodes in found for node in nodes)

    @cached_property
    def kind(self) -> Kind:
        words = self.text.words
        match self.nodes[0] if self.nodes and words[self.start] != "template" else None:
            case syntax.Function():
                return "function" if self.shape == "function" else "prototype"
            case syntax.Class(body=body):
                return "prototype" if body is None else "class"
            case syntax.Enumeration():
                return "enum"
            case Variable(type=kind):
                return "alias" if "typedef" in kind.qualifiers else "variable"
            case syntax.Using():
                return "using"
        return "other"

    @cached_property
    def names(self) -> tuple[str, ...]:
        if self.kind == "other":
            # What does not parse still has a name, by which it is found and refused.
            return tuple(self.possible_names[-1:]) if self.head.stuck else ()
        found = []
        for node in self.nodes:
            found.append(getattr(node, "name", ""))
            found += (each.name for each in node.enumerators) if isinstance(node, syntax.Enumeration) else ()
        return tuple(dict.fromkeys(filter(None, found)))

    @property
    def name(self) -> str:
        return self.names[0] if self.names else ""

    @property
    def variables(self) -> list[Variable]:
        return [node for node in self.nodes if isinstance(node, Variable)]

    @property
    def class_head(self) -> syntax.Class | None:
        return next((node for node in self.nodes if isinstance(node, syntax.Class)), None)

    @cached_property
    def signature(self) -> syntax.Function:
        """One whose head does not parse has no parameters."""
        found = next((node for node in self.nodes if isinstance(node, syntax.Function)), None)
        start = self.start
        return found or syntax.Function(start, self.name, syntax.TypeName(start, "auto"), (), syntax.Block(start, ()))

    @cached_property
    def arity(self) -> range | None:
        """How many arguments it takes, if that is limited and known."""
        parameters = self.signature.parameters
        if self.head.stuck or any(each.is_pack for each in parameters):
            return None
        return range(sum(each.initial is None for each in parameters), len(parameters) + 1)

    @cached_property
    def function(self) -> syntax.Function:
        """With its body."""
        nodes = self.body.nodes
        is_whole = len(nodes) == 1 and isinstance(nodes[0], syntax.Block)
        body = nodes[0] if is_whole else syntax.Unreadable(self.brace, "this function's body", nodes)
        return replace(
            self.signature, body=body if isinstance(body, syntax.Block) else syntax.Block(self.brace, (body,))
        )

    @cached_property
    def parents(self) -> dict[Node, Node]:
        """Of each node in a function's body."""
        found: dict[Node, Node] = {}
        pending: list[Node] = [self.function.body] if self.shape == "function" else []
        for node in pending:
            pending += (inner := syntax.children(node))
            found |= dict.fromkeys(inner, node)
        return found

    def find(self, kind: type[N]) -> list[N]:
        """The calls, casts, variables, loops, jumps, lambdas or asm statements of a function's body, in order."""
        return cast(list[N], self._noted.get(kind, []))

    @cached_property
    def _noted(self) -> dict[type[Node], list[Node]]:
        found = defaultdict(list)
        for node in sorted(self.body.noted, key=lambda node: node.token):
            found[type(node)].append(node)
        return found

    @cached_property
    def uses(self) -> dict[Variable, list[syntax.Name]]:
        """Of each of a function's variables, in the order of the text."""
        found = defaultdict(list)
        for _, node in sorted(self.body.names.items()):
            if isinstance(node, syntax.Name) and node.local:
                found[node.local].append(node)
        return found

    def node_at(self, token: int) -> Node | None:
        """The name that is used there, or what is declared."""
        is_in_body = self.shape == "function" and token > self.brace
        return (self.body if is_in_body else self.head).names.get(token)

    def is_type(self, word: str) -> bool:
        return any(map(_declares_type(word), self._in_reach(word)))

    def is_class(self, word: str) -> bool:
        """Whether it names a class or its constructor, and nothing else."""
        found = list(self._in_reach(word))
        return bool(found) and all(
            each.shape == "class" or (each.is_member and each.shape == "function") for each in found
        )

    def is_value(self, word: str) -> bool:
        return any(not each.owner for each in self._in_reach(word)) and not self.is_type(word)

    def is_template_name(self, word: str) -> bool:
        return any(each.is_template for each in self._index.candidates(word, self.source))

    def _in_reach(self, word: str) -> Iterator["Declaration"]:
        """Another class's member is in reach only by a longer name, for which it does not matter here."""
        found = self._index.candidates(word, self.source)
        return (each for each in found if not each.owner or each.outermost is self.outermost or not self.owner)


def _declares_type(word: str) -> Callable[[Declaration], bool]:
    """This needs no parse, which would ask the same of other names."""

    def test(declaration: Declaration) -> bool:
        text = declaration.text
        if declaration.shape == "function" or declaration.head_words.isdisjoint(_DECLARES_TYPE):
            return False
        named = (i for i in text.level(declaration.start, declaration.tokens.stop) if text.words[i] == word)
        if declaration.has("typedef"):
            return "enum" not in declaration.head_words or any(named)
        return any(text.words[i - 1] in _DECLARES_TYPE or i < declaration.brace for i in named)

    return test
