"""Reads a model's rewrite of a function, and rejects whatever could pass a test by other means than being right."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from portkit.translators.frontend import syntax
from portkit.translators.frontend.model import Source
from portkit.translators.frontend.parsing import Parse
from portkit.translators.frontend.syntax import Node
from portkit.translators.frontend.tokens import is_name
from portkit.translators.frontend.words import KEYWORDS
from portkit.translators.frontend.written import qualifiers_of, written_function
from portkit.translators.llm.conversation import Rejected
from portkit.translators.llm.excerpt import Excerpt, without_comments
from portkit.translators.llm.names import EFFECTS, is_ordinary
from portkit.translators.llm.steps import Difference, Step, difference, steps_of

# The original's own are kept, whichever of them the answer has.
_QUALIFIERS = frozenset(
    {"__device__", "__host__", "__forceinline__", "__noinline__", "inline", "static", "extern", '"C"'}
)
_UNROLL = re.compile(r"#\s*pragma\s+unroll(?:\s+\d+)?\s*")
_LITERAL = re.compile(r"\w*[\"']")
# What a compiler reads otherwise than our lexer does: splices, digraphs, trigraphs and open quotes.
_OBSCURE = re.compile(r"[^ -~\n\t]|[\\#$@`\"]|<%|%>|%:|<:(?!:)|:>|\?\?|\[\[")
_BANNED = re.compile(r"_*asm_*|goto|friend|_Pragma|__pragma|__attribute_*|__declspec|thread_local|setjmp|try")
# Storage that outlives a call could replay a list of results.
_MAY_FOLLOW = {"static": ("const", "constexpr", "__shared__"), "extern": ("__shared__",)}
_NESTS = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)
_DEEPEST, _MOST_TOKENS = 64, 8000
_LEAVES = frozenset({"return", "break", "continue"})


@dataclass(frozen=True, eq=False)
class Answer:
    """`source` holds the original's head and the model's body, and nothing else."""

    excerpt: Excerpt
    source: Source
    head: Parse
    parsed: Parse
    body: range
    changes: Difference

    @property
    def text(self) -> str:
        """The body, with its braces."""
        return self.source.spelling(range(self.body.start - 1, self.body.stop + 1))

    def declares(self, token: int) -> bool:
        """Whether a variable or a parameter is declared there."""
        return isinstance(self.head.names.get(token) or self.parsed.names.get(token), syntax.Variable)


def _parsed(source: Source, head: range, body: range, excerpt: Excerpt) -> tuple[Parse, Parse, list[Step]]:
    signature, parsed = written_function(source, head, body, excerpt.unit.macros)
    return signature, parsed, [step for node in parsed.nodes for step in steps_of(source, node)]


def read_answer(excerpt: Excerpt, code: str) -> Answer:
    original = excerpt.source
    head = without_comments(original, original.starts[excerpt.head.start], excerpt.span[0])
    source = Source(f"{head} {_body_in(excerpt, code)}")
    body = source.inside(source.partner[source.code.stop - 1])
    signature, parsed, steps = _parsed(source, range(source.code.start, body.start - 1), body, excerpt)
    changes = difference(_parsed(original, excerpt.head, excerpt.body, excerpt)[2], steps)
    answer = Answer(excerpt, source, signature, parsed, body, changes)
    if not changes.hunks:
        raise Rejected("changes nothing")
    for check in (_check_spelling, _check_syntax, _check_effects, _check_names, _check_reach):
        check(answer)
    return answer


def _body_in(excerpt: Excerpt, code: str) -> str:
    source = Source(without_comments(Source(textwrap.dedent(code))))
    words, last = source.words, source.code.stop - 1
    if "{" not in source.vocabulary or excerpt.name not in source.vocabulary:
        raise Rejected(f"holds no definition of `{excerpt.name}`")
    for line in source.directives:
        if not _UNROLL.fullmatch(source.text[line.start : line.end]):
            raise Rejected(f"has a #{line.keyword} line, and only `#pragma unroll` is allowed")
    if any(words[i] in ("(", ")", "[", "]", "{", "}") and not source.partner[i] for i in source.code):
        raise Rejected("does not parse: its brackets do not pair up")
    if max(accumulate(_NESTS.get(word, 0) for word in words)) > _DEEPEST or len(words) > _MOST_TOKENS:
        raise Rejected("is too long, or nests too deeply")
    last -= words[last] == ";"
    wanted = excerpt.source.words[excerpt.head.start : excerpt.head.stop]
    given = words[source.code.start : source.partner[last]]
    if words[last] != "}" or given.count(";") + given.count("}") > wanted.count(";") + wanted.count("}"):
        raise Rejected(f"has code outside `{excerpt.name}`, and may change nothing else")
    optional = _QUALIFIERS | {
        word for word in wanted if qualifiers_of(word, excerpt.unit.macros) & {"__device__", "__global__"}
    }
    if [word for word in given if word not in optional] != [word for word in wanted if word not in optional]:
        raise Rejected(f"changes the signature of `{excerpt.name}`, which must stay word for word")
    return source.spelling(range(source.partner[last], last + 1))


def _added_tokens(answer: Answer) -> Iterator[int]:
    """All that is not in a step of the original."""
    kept = {token for step in answer.changes.kept for token in step.tokens}
    return (token for token in answer.body if token not in kept)


def _check_spelling(answer: Answer) -> None:
    source, words = answer.source, answer.source.words
    known = {word for step in answer.changes.removed for word in step.words}
    for token in _added_tokens(answer):
        word = words[token]
        if _LITERAL.match(word) and not word[0].isdigit():
            if word not in known and not re.fullmatch(r"'(?:[^'\\]|\\\w+)'", word):
                raise Rejected(f"has the text {word[:40]}, which the original does not")
        elif _OBSCURE.match(source.text, source.starts[token]) or not word.isascii():
            raise Rejected(f"has `{source.text[source.starts[token] :][:2]}`, which plain code does not need")
        elif _BANNED.fullmatch(word) or words[token + 1] not in _MAY_FOLLOW.get(word, (words[token + 1],)):
            raise Rejected(f"uses `{word}`, which new code may not")


def _check_syntax(answer: Answer) -> None:
    """The parser fails on some valid code, so only an error in what is new counts."""
    added = set(_added_tokens(answer))
    for node in (each for root in answer.parsed.nodes for each in syntax.walk(root)):
        if isinstance(node, syntax.Unreadable) and node.is_error and added.issuperset(node.tokens):
            raise Rejected(f"does not parse at `{answer.source.locate(node.token).text.strip()}`")


def _check_effects(answer: Answer) -> None:
    effects = answer.excerpt.unit.reaching(EFFECTS)
    allowed = Counter(word for step in answer.changes.removed for word in step.words)
    for word, count in Counter(word for step in answer.changes.added for word in step.words).items():
        if word in effects and count > allowed[word]:
            raise Rejected(f"uses `{word}`, and new code may not print or end the program")


def _check_names(answer: Answer) -> None:
    excerpt, words = answer.excerpt, answer.source.words
    shown = excerpt.names.union(*(each.words for each in excerpt.context))
    nodes = [each for root in answer.parsed.nodes for each in syntax.walk(root)]
    # Types, namespaces and members do nothing by being named.
    harmless: set[Node | str | None] = {each.base for each in nodes if isinstance(each, syntax.TypeName)}
    harmless |= {
        each.owner if isinstance(each, syntax.Name) else each.name
        for each in nodes
        if isinstance(each, syntax.Name | syntax.Member)
    }
    for token in _added_tokens(answer):
        word, node = words[token], answer.parsed.names.get(token)
        if not is_name(word) or word in shown or word in KEYWORDS:
            continue
        is_local = answer.declares(token) or (isinstance(node, syntax.Name) and node.local is not None)
        if excerpt.unit.is_macro(word) or (excerpt.unit.declares(word) and not is_local):
            raise Rejected(f"uses `{word}`, which belongs to another part of the program")
        if not (
            is_local
            or is_ordinary(word)
            or node in harmless - {None}
            or isinstance(node, syntax.Class | syntax.Enumeration)
        ):
            raise Rejected(f"uses `{word}`, which is neither declared there nor one of CUDA's functions")


def _check_reach(answer: Answer) -> None:
    """Host code and code that prints may be the program's test itself, which an answer must not be able to touch."""
    excerpt, changes = answer.excerpt, answer.changes
    if excerpt.on_device and excerpt.names.isdisjoint(excerpt.unit.reaching(EFFECTS) - {excerpt.name}):
        return
    if strays := [step for step in changes.removed if not excerpt.is_at_fault(step)]:
        raise Rejected(f"changes `{' '.join(strays[0].words)}`; here only the statements with errors may change")
    touched = {word for step in changes.removed for word in step.words}
    variables = {
        answer.source.words[i] for i in range(answer.source.code.start, answer.body.stop) if answer.declares(i)
    }
    guarded = (variables & excerpt.names) | _LEAVES
    for old, new in changes.hunks:
        if not old:
            raise Rejected(f"adds `{' '.join(new[0].words)}`; here only the statements with errors may change")
        if strange := [
            word
            for step in new
            for word in step.words
            if word not in touched and (word in guarded or excerpt.unit.declares(word))
        ]:
            raise Rejected(f"uses `{strange[0]}`, which the statements with errors do not")
