"""Which expressions of a function are sure to have one value in all the threads of a block."""

from itertools import pairwise

from portkit.translators.frontend.declarations import declarations
from portkit.translators.frontend.macros import Expansion
from portkit.translators.frontend.outline import ASSIGNMENTS, Function
from portkit.translators.frontend.tokens import is_name
from portkit.translators.sycl.draft import SyclDraft

_PURE = frozenset(
    {"sizeof", "alignof", "min", "max", "abs", "int", "unsigned", "long", "size_t", "float", "double", "bool"}
    | {"static_cast", "reinterpret_cast", "const_cast", "if", "for", "while"}
)
# Cooperative groups' handles and sizes, which cost nothing to work out and touch no memory.
_DESCRIBES_GROUP = frozenset(
    {"this_thread_block", "this_grid", "tiled_partition", "thread_rank", "size", "num_threads"}
    | {"meta_group_rank", "meta_group_size", "group_index", "thread_index", "group_dim"}
)


def _called(words: list[str]) -> set[str]:
    """Templates that are called appear as `>`."""
    return {word for word, after in pairwise(words) if after == "(" and (is_name(word) or word == ">")}


def is_harmless(draft: SyclDraft, tokens: range) -> bool:
    """Whether a thread that should have left may work it out: it reads no memory and changes nothing."""
    words = Expansion(draft.surroundings.macros).expand(draft.words[tokens.start : tokens.stop])
    for before, word in pairwise(["", *words]):
        follows_operand = is_name(before) or before[:1].isdigit() or before == ")"
        if word in ("[", "->", "++", "--") or word in ASSIGNMENTS or (word == "*" and not follows_operand):
            return False
    calls = _called(words)
    if ">" in calls:
        calls |= {word for word, after in pairwise(words) if after == "<"}
    # A cast may hide what a `*` does.
    has_cast_pointer = any(words[i : i + 3] == ["*", ")", "*"] for i in range(len(words)))
    return calls <= _PURE | _DESCRIBES_GROUP | {">"} and not has_cast_pointer


class Uniformity:
    def __init__(self, draft: SyclDraft, function: Function) -> None:
        self._draft, self._function = draft, function

    def holds(self, tokens: range, for_idle_threads: bool = False, assumed: frozenset[str] = frozenset()) -> bool:
        """With `for_idle_threads`, also in the threads that skip whatever is not harmless."""
        draft = self._draft
        words = Expansion(draft.surroundings.macros).expand(draft.words[tokens.start : tokens.stop])
        if "threadIdx" in words or not _called(words) <= _PURE:
            return False
        if for_idle_threads and {"[", "->"}.intersection(words):
            return False
        names = {word for before, word in pairwise(["", *words]) if is_name(word) and before != "."}
        return all(self._of_name(name, for_idle_threads, assumed | {name}) for name in names - assumed - _PURE)

    def _of_name(self, name: str, for_idle_threads: bool, assumed: frozenset[str]) -> bool:
        draft, source, words = self._draft, self._draft.source, self._draft.words
        mentions = [i for i in source.find({name}, self._function.body) if words[i - 1] not in (".", "->")]
        if self._function.name not in draft.facts.kernels and source.find({name}, self._function.parameters):
            return False
        if not mentions:
            return True
        declared = {one.token for one in declarations(draft.outline, {name}, draft.tree.is_declared_at)}
        if any(words[i] == "__shared__" for i in draft.outline.head(mentions[0])):
            return not for_idle_threads
        for i in mentions:
            is_written = words[i + 1] in ASSIGNMENTS or {"++", "--"} & {words[i - 1], words[i + 1]}
            is_lent = words[i - 1] == "&" and words[i - 2] in ("(", ",", "=") and words[i + 1] != "["
            if not (i in declared or is_written or is_lent):
                continue
            opener = source.parent[i]
            if words[opener - 1] == "for" and source.find({name}, source.inside(opener))[0] in declared:
                value = source.inside(opener)
            elif i in declared and words[i + 1] == "=":
                end = next((j for j in source.level(i) if words[j] == ";"), i)
                value = [*source.split(range(i + 2, end)), range(0)][0]
                if for_idle_threads and not is_harmless(draft, value):
                    return False
            else:
                return False
            if not self.holds(value, for_idle_threads, assumed):
                return False
        return True
