"""Deliberately broken versions of an answer. A test that passes with one of them says nothing about that line.

This is what catches a function that the test never runs, a branch that it never takes, and a result that it never
looks at.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from portkit.translators.frontend.constants import evaluate
from portkit.translators.frontend.edits import Edit, apply
from portkit.translators.frontend.model import Source
from portkit.translators.frontend.syntax import ASSIGNMENTS
from portkit.translators.frontend.tokens import is_name
from portkit.translators.llm.answer import Answer
from portkit.translators.llm.conversation import Unproven
from portkit.translators.llm.steps import Step

# Changes every byte of a value of any type, and leaves a bool valid.
_SPOIL = (
    "[](auto pk_value) { auto* pk_bytes = reinterpret_cast<unsigned char*>(&pk_value); "
    "for (unsigned pk_i = 0; pk_i < sizeof(pk_value); ++pk_i) pk_bytes[pk_i] = !pk_bytes[pk_i]; return pk_value; }("
)
_DECLARES_A_TYPE = frozenset({"typedef", "using", "static_assert", "struct", "union", "enum", "class"})
_LONGEST_QUOTE = 70


@dataclass(frozen=True)
class Mutant:
    # Completes "the test also passes ...".
    description: str
    # The function's body with its braces, or the spec's file.
    text: str


def mutants(answer: Answer) -> list[Mutant]:
    """One or more for each thing that the answer changed. Raises `Unproven` for a change that none can stand for."""
    _check_nothing_is_dropped(answer)
    _check_comparisons_stay(answer)
    _check_something_is_computed(answer)
    _check_stores_stand_alone(answer)
    found = [mutant for step in answer.changes.added for mutant in _of_step(answer, step)]
    if not found:
        raise Unproven("it computes nothing that a test could show to be right")
    return list({mutant.text: mutant for mutant in (*found, *_of_parameters(answer))}.values())


def _check_nothing_is_dropped(answer: Answer) -> None:
    changes, source = answer.changes, answer.source
    for old, new in changes.hunks:
        if not new and (gone := [step for step in old if not _is_bare_declaration(step)]):
            raise Unproven(
                f"it drops `{_quote(answer.excerpt.source.spelling(gone[0].tokens))}` with nothing in its place"
            )
    kept = [token for step in changes.kept for token in step.tokens]
    outer = {source.words[i] for i in (*range(source.code.start, answer.body.start), *kept) if answer.declares(i)}
    before, after = ({word for step in steps for word in step.words} for steps in (changes.removed, changes.added))
    if unused := sorted(word for word in before - after if word in outer or answer.excerpt.unit.is_variable(word)):
        raise Unproven(f"it no longer uses `{unused[0]}` where the original does")


def _check_comparisons_stay(answer: Answer) -> None:
    moved = {step.words for step in answer.changes.added}
    for step in answer.changes.removed:
        if {"==", "!="} & set(step.words) and step.words not in moved and not answer.excerpt.is_at_fault(step):
            comparison = _quote(answer.excerpt.source.spelling(step.tokens))
            raise Unproven(f"it changes `{comparison}`, which may be a part of the program's own test")


def _check_something_is_computed(answer: Answer) -> None:
    for _, new in answer.changes.hunks:
        if new and all(map(_gives_a_constant, new)):
            constant = _quote(answer.source.spelling(new[0].tokens))
            raise Unproven(f"`{constant}` gives a constant, which may be right for this test alone")


def _check_stores_stand_alone(answer: Answer) -> None:
    """An assignment within an expression gets no mutant, so it may change only the new code's own variables."""
    source, words = answer.source, answer.source.words
    own = {words[i] for step in answer.changes.added for i in step.tokens if answer.declares(i)} | {"["}
    for step in answer.changes.added:
        seen = {token for body in step.bodies for token in body}
        seen |= {_assignment(source, part) for part in source.split(step.tokens) if step.kind == "statement"}
        for mark in source.find(ASSIGNMENTS, step.tokens):
            if (
                mark not in seen
                and not answer.declares(mark - 1)
                and (words[mark - 1] not in own or words[mark - 2] == "*")
            ):
                raise Unproven(f"`{_quote(source.spelling(step.tokens))}` assigns within an expression")


def _assignment(source: Source, part: range) -> int:
    return next((i for i in source.level(part.start, part.stop) if source.words[i] in ASSIGNMENTS), 0)


def _gives_a_constant(step: Step) -> bool:
    mark = next((index for index, word in enumerate(step.words) if word in ("=", "return")), None)
    value = step.words[mark + 1 : -1] if step.kind == "statement" and mark is not None else ()
    return bool(value) and not any(is_name(word) and word not in ("true", "false") for word in value)


def _is_bare_declaration(step: Step) -> bool:
    return step.kind == "statement" and len(step.words) > 2 and all(map(_is_plain, step.words[:-1]))


def _is_plain(word: str) -> bool:
    return word == "," or (word.isidentifier() and word not in ("return", "goto", "delete", "throw"))


def _of_step(answer: Answer, step: Step) -> Iterator[Mutant]:
    source = answer.source
    for condition in [*[step.tokens] * (step.kind == "if"), *step.choices]:
        for value, joint in (("false", "&&"), ("true", "||")):
            description = f"if `{_quote(source.spelling(condition))}` is always {value}"
            yield _wrapped(answer, condition, "(", f") {joint} {value}", description)
    if step.kind == "statement" and step.words[0] not in _DECLARES_A_TYPE:
        yield from _of_statement(answer, step)


def _of_statement(answer: Answer, step: Step) -> Iterator[Mutant]:
    source = answer.source
    tokens = range(step.tokens.start, step.tokens.stop - 1)
    if step.words[0] == "return" and len(tokens) > 1:
        yield _spoiled(answer, tokens[1:])
        return
    inner = {token for body in step.bodies for token in body}
    for part in source.split(tokens):
        mark = _assignment(source, part)
        value = range(mark + 1, part.stop) if mark else range(0)
        declared = [i for i in range(part.start, mark or part.stop) if i not in inner and answer.declares(i)]
        if declared and _is_covered_by_its_uses(answer, step, declared[0], value):
            continue
        if value:
            yield _spoiled(answer, value)
        else:
            description = f"without `{_quote(source.spelling(tokens))}`"
            yield _mutant(answer, description, [_replaced(answer, tokens, "(void)0")])


def _is_covered_by_its_uses(answer: Answer, step: Step, declared: int, value: range) -> bool:
    """Whether the declaration needs no mutant, as all that it does goes through other new steps, which have theirs."""
    words, changes = answer.source.words, answer.changes
    if not value and words[declared + 1] not in ("(", "{"):
        return True
    in_new, in_kept = (
        any(words[declared] in other.words for other in steps if other.tokens.start > step.tokens.start)
        for steps in (changes.added, changes.kept)
    )
    is_constant = evaluate(words[value.start : value.stop], lambda _: None) is not None or len(value) == 1
    return in_new and (is_constant or not in_kept)


def _of_parameters(answer: Answer) -> Iterator[Mutant]:
    """A result that ignores an input is right for the test's inputs alone. Kernels' sizes are not safe to spoil."""
    source, words = answer.source, answer.source.words
    head = range(source.code.start, answer.body.start)
    if not answer.excerpt.on_device or "__global__" in words[head.start : head.stop]:
        return
    read = {word for step in answer.changes.removed for word in step.words}
    for token in head:
        name, is_value = words[token], words[token - 1] not in ("*", "&", "__restrict__") and words[token + 1] != "["
        if answer.declares(token) and is_value and name in read and words[source.parent[token]] == "(":
            uses = [i for i in source.find({name}, answer.body) if words[i - 1] not in (".", "->")]
            opening = range(answer.body.start - 1, answer.body.start)
            edits = [_replaced(answer, range(i, i + 1), "pk_input") for i in uses]
            edits.append(_replaced(answer, opening, f"{{ auto pk_input = {_SPOIL}{name});"))
            yield _mutant(answer, f"with another value for `{name}`", edits)


def _spoiled(answer: Answer, value: range) -> Mutant:
    return _wrapped(answer, value, _SPOIL, ")", f"with another value for `{_quote(answer.source.spelling(value))}`")


def _wrapped(answer: Answer, tokens: range, before: str, after: str, description: str) -> Mutant:
    text = f"({before}{answer.source.spelling(tokens)}{after})"
    return _mutant(answer, description, [_replaced(answer, tokens, text)])


def _replaced(answer: Answer, tokens: range, text: str) -> Edit:
    return Edit(answer.source.starts[tokens.start], answer.source.ends[tokens.stop - 1], text, "mutant")


def _mutant(answer: Answer, description: str, edits: list[Edit]) -> Mutant:
    return Mutant(description, apply(answer.source.text, edits, answer.source.starts[answer.body.start - 1]))


def _quote(code: str) -> str:
    text = " ".join(code.split())
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."
