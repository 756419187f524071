"""Where clang is stricter than nvcc about `__host__` and `__device__`."""

from portkit.translators.frontend.declarations import Declaration
from portkit.translators.hip.draft import HipDraft
from portkit.translators.porting import leniency
from portkit.translators.porting.device_names import device_names

_INLINE = ("inline", "__forceinline__", "__inline__", "static")
_NOT_PLAIN = ("__device__", "__global__", "constexpr")
_SIDES = ("__host__", "__device__")
_UNUSED = "PK_UNUSED_ON_DEVICE "


def repeat_qualifiers(draft: HipDraft) -> None:
    """To clang, a function without the `__host__` or `__device__` of its prototype or its template is another one."""
    added: dict[int, str] = {}
    dropped: set[int] = set()
    for each in draft.program.within(draft.source):
        model = each.device_prototype if each.shape == "function" else None
        if (model := model or _template_of(draft, each)) is None:
            continue
        missing = [word for word in _SIDES if model.has(word) and not each.has(word)]
        # The host's compiler must then be spared a body that is the device's.
        missing += ["inline"] * (
            missing == ["__host__"]
            and each.is_template
            and each.shape == "function"
            and not each.has("inline", "__forceinline__", "__inline__")
        )
        start = (
            each.start + (each.text.words[each.start] == "template") + 2 * (each.text.words[each.start + 1][:1] == '"')
        )
        if missing and (written := draft.program.written(range(start, each.tokens.stop))):
            added[written.start] = "".join(f"{word} " for word in missing)
        if each.is_template and not model.has("__host__"):
            marks = each.text.among(["__host__"], range(each.start, each.brace))
            dropped.update(each.text.sites[use] for use in marks if not each.text.calls[use])
    for token in filter(draft.is_ported, added):
        draft.before(token, added[token], "qualifier")
    for token in filter(draft.is_ported, sorted(dropped)):
        draft.replace(token, "", "qualifier")


def _template_of(draft: HipDraft, declaration: Declaration) -> Declaration | None:
    """The device function that it specialises or instantiates, if the overloads of that name all run in one place."""
    words, first = declaration.text.words, declaration.tokens.start
    is_instance = words[first] == "template" and (words[first + 1] != "<" or words[first + 2] == ">")
    if not is_instance or declaration.owner or declaration.has("__global__", "struct", "class", "::"):
        return None
    named = (each for name in declaration.possible_names[-1:] for each in draft.program.candidates(name, draft.source))
    templates = [each for each in named if each.is_template and words[each.tokens.start + 2] != ">" and each.is_live]
    places = {(each.has("__host__"), each.has("__device__")) for each in templates}
    return templates[0] if len(places) == 1 and templates[0].has("__device__") else None


def qualify_prototypes(draft: HipDraft) -> None:
    """To nvcc, a prototype need not have both the `__host__` and the `__device__` of its definition."""
    marked = set()
    for each in draft.program.within(draft.source):
        missing = [word for word in _SIDES if not each.has(word)] if each.has("(") and not each.brace else []
        # A header with no such word may be for the host's compiler too.
        if not missing or not each.outermost.is_live or draft.source.vocabulary.isdisjoint(_SIDES):
            continue
        named = (one for name in each.possible_names for one in draft.program.candidates(name, draft.source))
        both = (one for one in named if one.shape == "function" and not one.owner and all(map(one.has, _SIDES)))
        is_defined = any(one.is_live and one.defines(each) for one in both)
        if is_defined and (site := each.text.sites[each.start]) not in marked:
            marked.add(site)
            _mark(draft, each, "".join(f"{word} " for word in missing))


def qualify_templates(draft: HipDraft) -> None:
    """To clang, a device function does not specialise a host's template."""
    declared = [each for each in draft.program.within(draft.source) if each.is_template and not each.owner]
    special = [each for each in declared if _is_specialisation(each) and each.has("__device__")]
    names = {name for each in special for name in each.possible_names}
    for each in declared:
        if names.isdisjoint(each.possible_names) or _is_specialisation(each) or each.has(*_NOT_PLAIN):
            continue
        if each.kind not in ("function", "prototype"):
            continue
        namesakes = [one for one in draft.program.candidates(each.name, draft.source) if one.is_template]
        if any(one.has("__device__") and not _is_specialisation(one) for one in namesakes):
            continue
        on_host = {one.has("__host__") for one in special if each.name in one.possible_names}
        if on_host == {True} or (on_host == {False} and not each.brace):
            _mark(draft, each, "__host__ __device__ " if True in on_host else "__device__ ")


def excuse_host_calls(draft: HipDraft) -> None:
    """nvcc lets a device function that no kernel uses call the host's. clang does so if it is inline and `__host__`."""
    program, declared = draft.program, device_names()

    def may_be_for_host(word: str) -> bool:
        return word not in declared and any(map(_is_for_host, program.candidates(word, draft.source)))

    excuses = {each: excuse for each in draft.functions if (excuse := _excuse(each))}
    on_host = set(filter(may_be_for_host, set[str]().union(*(each.body_words for each in excuses))))
    for each in (each for each in excuses if not on_host.isdisjoint(each.body_words)):
        words = each.text.words
        uses = each.text.among(on_host & each.body_words, range(each.brace, each.tokens.stop))
        calls = (use for use in uses if words[use + 1] in ("(", "<") and words[use - 1] not in (".", "->"))
        callees = (draft.analysis.meanings.of(use).declarations for use in calls)
        calls_host = any(found and all(map(_is_for_host, found)) for found in callees)
        if calls_host and not draft.analysis.is_used_by_kernels(each):
            _mark(draft, each, excuses[each])
            draft.need(leniency.HEADER * (excuses[each] == _UNUSED), each.text.sites[each.start])


def _is_for_host(declaration: Declaration) -> bool:
    return declaration.shape == "function" and not declaration.has(*_NOT_PLAIN)


def _excuse(function: Declaration) -> str:
    """What it lacks for that, if it can be given it."""
    if not function.has("__device__") or not function.outermost.is_live:
        return ""
    if function.has("__host__"):
        is_emitted = not (function.is_member or function.is_template or function.has(*_INLINE, "constexpr"))
        return _UNUSED * (is_emitted and function.is_live_on_device and not function.has("extern"))
    is_inline = function.has(*_INLINE) and not function.device_prototype and not function.has("::")
    return "__host__ " * ((function.is_member or is_inline) and not function.has("virtual", "operator"))


def _is_specialisation(declaration: Declaration) -> bool:
    return declaration.text.words[declaration.tokens.start + 2] == ">"


def _mark(draft: HipDraft, declaration: Declaration, qualifiers: str) -> None:
    written = draft.program.written(range(declaration.start, declaration.tokens.stop))
    if written and draft.is_ported(written.start):
        draft.before(written.start, qualifiers, "qualifier")
