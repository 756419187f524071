"""Gathers what a unit declares, as far as SYCL's rules depend on it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from portkit.translators.frontend.macros import Expansion, reaching
from portkit.translators.frontend.outline import Function
from portkit.translators.sycl.barriers import barriers_in
from portkit.translators.sycl.declarators import ATTRIBUTES
from portkit.translators.sycl.draft import Facts, SyclDraft
from portkit.translators.sycl.qualifiers import device_functions
from portkit.translators.sycl.spaces import survey_variables


def survey_units(units: Iterable[Sequence[SyclDraft]]) -> None:
    """Each unit comes as its files, the one that a compiler is given first."""
    units = list(units)
    drafts = dict.fromkeys(draft for unit in units for draft in unit)
    own = {draft: _survey(draft) for draft in drafts}
    declared = {draft: list(device_functions(draft)) for draft in drafts}
    linked = {name for facts in own.values() for name in facts.externs}
    for unit in units:
        # A header's prototype may serve a unit that is translated some other time.
        bodies = {draft.words[name] for draft in unit for _, name, has_body in declared[draft] if has_body}
        for draft in unit:
            prototypes = {draft.words[name] for _, name, has_body in declared[draft] if not has_body}
            linked |= prototypes - bodies if draft is unit[0] else prototypes
    for unit in units:
        together = Facts(linked=linked)
        for draft in unit:
            together.absorb(own[draft])
        functions = [(draft, function) for draft in unit for function in draft.outline.functions]
        counts = Counter(one.name for draft, one in functions if not one.is_macro and draft.is_live(one.body.start))
        together.overloaded = {name for name, count in counts.items() if count > 1}
        mentioned: dict[str, set[str]] = {}
        for draft, function in functions:
            if function.is_macro or function.on_device:
                mentioned.setdefault(function.name, set()).update(_words(draft, function))
        macros = {function.name for _, function in functions if function.is_macro}
        together.device_words = _spread(together.device_words, {name: mentioned[name] for name in macros})
        callers: dict[str, set[str]] = {}
        for name, words in mentioned.items():
            for word in words & mentioned.keys():
                callers.setdefault(word, set()).add(name)
        together.waiting = _spread(together.waiting, callers) - together.kernels
        indexing = {name for name, words in mentioned.items() if words & {"threadIdx", "thread_rank"}}
        together.per_thread = _spread(indexing, callers) - together.kernels - together.waiting
        for draft in unit:
            draft.facts.absorb(together)


def _words(draft: SyclDraft, function: Function) -> list[str]:
    return draft.words[function.body.start : function.body.stop]


def _spread(seeds: set[str], leads_to: Mapping[str, set[str]]) -> set[str]:
    found, pending = set(seeds), list(seeds)
    while pending:
        fresh = leads_to.get(pending.pop(), set()) - found
        found |= fresh
        pending += fresh
    return found


def _declared_by_macro(draft: SyclDraft, call: int) -> Iterator[str]:
    words = Expansion(draft.surroundings.macros).expand(draft.words[call : draft.source.partner[call + 1] + 1])
    is_in_head = False
    for word, following in pairwise(words):
        is_in_head |= word == "__global__"
        if is_in_head and following == "(" and word.isidentifier() and word not in ATTRIBUTES:
            is_in_head = False
            yield word


def _survey(draft: SyclDraft) -> Facts:
    source, words, outline = draft.source, draft.words, draft.outline
    facts = survey_variables(draft)
    facts.namespaces = {words[token + 1] for token in source.find({"namespace"})}
    for function in outline.functions:
        if not function.is_macro:
            facts.functions.add(function.name)
        if function.on_device:
            facts.device_words.update(_words(draft, function))
        elif not function.is_macro:
            for mark in source.find({"__device__"}, function.body):
                body = next((i for i in source.level(mark) if words[i] == "{"), mark)
                facts.device_words.update(words[body : source.partner[body]])
    facts.waiting = {function.name for function in map(outline.function_at, barriers_in(draft)) if function}
    macros = draft.surroundings.macros
    marks = {"__global__", *reaching([macros[word] for word in source.vocabulary if word in macros], {"__global__"})}
    signatures: dict[str, set[int]] = {}
    for mark in source.find(marks, source.code):
        if words[mark + 1] == "(":
            facts.kernels.update(_declared_by_macro(draft, mark))
            continue
        opener = next((i for i in source.level(mark + 2) if words[i] == "(" and words[i - 1] not in ATTRIBUTES), 0)
        name = words[opener - 1]
        if opener and name.isidentifier():
            facts.kernels.add(name)
            has_body = words[source.partner[opener] + 1] == "{" and draft.is_live(mark)
            signatures.setdefault(name, set()).update([mark] if has_body else [])
            if len(signatures[name]) > 1 or any(words[i] == "template" for i in outline.head(mark)):
                facts.generic_kernels.add(name)
    for start in source.find({"typedef", "using"}):
        openers = [i for i in source.level(start, outline.statement_end(start)) if words[i] == "("]
        if len(openers) > 1 and words[openers[0] + 1] == "*":
            facts.function_pointer_types.add(words[openers[0] + 2 if words[start] == "typedef" else start + 1])
    return facts
