"""Which of the declarations of a name a use can mean, given the namespaces that they are in."""

from portkit.translators.lift.cpp.declarations import Declared
from portkit.translators.lift.cpp.syntax import Name
from portkit.translators.lift.execution import builtins
from portkit.translators.lift.execution.machine import Machine


def visible(machine: Machine, name: Name) -> list[Declared]:
    found = [each for each in machine.index.by_name.get(name.word, ()) if each.kind not in ("prototype", "other")]
    found = [each for each in found if not (each.kind == "variable" and each.has("extern") and len(found) > 1)]
    ours, theirs = [each for each in found if each.is_builtin], [each for each in found if not each.is_builtin]
    is_cudas = bool(ours) or builtins.covers(name.word)
    if name.owner and name.owner.word:
        return _qualified(machine, name.owner, theirs) or (
            ours if is_cudas else [each for each in theirs if each.namespaces]
        )
    here = () if name.owner else machine.scope.namespaces
    opened = [each for each in theirs if _is_opened(machine, each, name.word)]
    by_argument = [each for each in theirs if _takes_a_neighbour(each)]
    for depth in range(len(here), -1, -1):
        if near := [each for each in theirs if _named(each.namespaces) == _named(here[:depth])]:
            overloads = [
                each for each in opened * (depth == 0) + by_argument if each.kind == near[0].kind == "function"
            ]
            return [*dict.fromkeys(near + overloads), *ours]
    # A namespace may have been opened in a way that is not followed here, such as through an alias.
    return [*dict.fromkeys(opened + by_argument), *ours] if is_cudas else opened or found


def _qualified(machine: Machine, owner: Name, theirs: list[Declared]) -> list[Declared]:
    path = _path(machine, owner)
    here = _named(machine.scope.namespaces) if path[0] else ()
    for depth in range(len(here), -1, -1):
        if found := [each for each in theirs if _named(each.namespaces) == _named(here[:depth] + path)]:
            return found
    return [each for each in theirs if path[-1] in (each.names if each.kind == "enum" else ()) + each.namespaces]


def _path(machine: Machine, name: Name) -> tuple[str, ...]:
    if name.owner:
        return (*_path(machine, name.owner), name.word)
    return machine.index.aliases.get(name.word) or (name.word,)


def _named(namespaces: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(filter(None, namespaces))


def _is_opened(machine: Machine, declared: Declared, word: str) -> bool:
    """By a `using` outside all functions, or in the one that is running."""
    if not (spaces := _named(declared.namespaces)):
        return False
    space = spaces[-1]
    for used, holder in machine.index.usings:
        names_it = (used[0], used[-1]) == ("namespace", space) or used[-3:] == [space, "::", word]
        if names_it and (holder is None or holder.kind == "other" or machine.token in holder.tokens):
            return True
    return False


def _takes_a_neighbour(declared: Declared) -> bool:
    """A call finds a function in the namespace of its arguments' types."""
    if declared.kind != "function" or not _named(declared.namespaces):
        return False
    index = declared.index
    return any(
        each.kind in ("class", "enum") and each.namespaces == declared.namespaces
        for word in index.unit.words[declared.start : declared.head_end]
        for each in index.by_name.get(word, ())
    )
