"""The author's AMD code sees a wave of 64 lanes, and ported code a warp of 32. One unit must not have both."""

import re
from collections.abc import Sequence

from portkit.translators.frontend import syntax
from portkit.translators.frontend.analysis import Analysis
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.graphs import reachable
from portkit.translators.frontend.values import WARP, constant
from portkit.translators.hip.draft import HipDraft
from portkit.translators.hip.sides import Side
from portkit.translators.porting.shared_facts import WARP_HEADER, own_warp_functions

_SEES_THE_WAVE = re.compile(
    r"warpSize|__shfl\w*|__ballot\w*|__any|__all|__activemask|__lane_id|__lanemask_\w+|__AMDGCN_WAVEFRONT_SIZE_*"
    r"|__builtin_amdgcn_(?:ds_b?permute|ds_swizzle|\w*lane\w*|\w*dpp\w*|ballot\w*|mbcnt\w*|wavefrontsize|mfma\w*)"
)
_SHUFFLES = frozenset({"__shfl", "__shfl_xor", "__shfl_up", "__shfl_down"})
_HELP = "let the CUDA branch serve both vendors, or add `// portkit: allow mixed-warp` if the two never meet"


def check_mixed_warps(units: Sequence[Sequence[HipDraft]]) -> None:
    """A switch that a build could turn on is held off, if it would bring 64-lane code to the 32-lane code of a port."""
    drafts = dict.fromkeys(draft for unit in units for draft in unit)
    waves = {draft: _wave_tokens(draft) for draft in drafts}
    ported = {draft: next(filter(draft.is_live, draft.needs.get(WARP_HEADER, ())), 0) for draft in drafts}
    held: dict[HipDraft, None] = {}
    for unit in units:
        if (user := next((draft for draft in unit if ported[draft]), None)) is None:
            continue
        where = user.source.locate(ported[user])
        message = f"this AMD code sees 64 lanes, while the code ported at {where.path}:{where.line} keeps 32"
        for draft in unit:
            for token in waves[draft]:
                if not draft.is_live(token) and (
                    draft.side is Side.AMD or draft.source.branch_at(token) in draft.sides.switched
                ):
                    held |= dict.fromkeys(unit)
                elif not draft.is_live(token) or token == next(filter(draft.is_live, waves[draft])):
                    draft.report("error", "mixed-warp", token, message, _HELP)
    _hold_off(list(held))


def _hold_off(drafts: list[HipDraft]) -> None:
    noted = set()
    for draft in drafts:
        for token in draft.sides.switch_tokens:
            if (name := draft.words[token]) in draft.surroundings.macros:
                continue
            draft.replace(token, f"PORTKIT_HOLDS_OFF_{name}", "switch")
            if name not in noted and draft.is_live(token):
                noted.add(name)
                message = f"`{name}` has no effect on the port, since its code sees 64 lanes where ported code keeps 32"
                draft.report("note", "mixed-warp", token, message, f"to use that code, translate with -D{name}")


def _wave_tokens(draft: HipDraft) -> list[int]:
    """Where the author's own AMD code depends on the width of a wave."""
    source, words = draft.source, draft.words
    if draft.is_native or (draft.side is not Side.AMD and Side.AMD not in draft.sides.of_branch.values()):
        return []
    found = [token for token in own_warp_functions(draft) if not draft.is_live(token)]
    for token in source.find({word for word in source.vocabulary if word == "64" or _SEES_THE_WAVE.fullmatch(word)}):
        if draft.side_at(token) is not Side.AMD or words[token - 1] in (".", "->"):
            continue
        if (
            _stands_for_32(draft, token)
            if words[token] == "64"
            else not (draft.is_own(token) or _keeps_to_a_warp(draft, token))
        ):
            found.append(token)
    return [token for token in sorted(found) if not draft.opt_outs.allows(token, "mixed-warp")]


def _stands_for_32(draft: HipDraft, token: int) -> bool:
    """Whether a branch that is not AMD's has 32 in its place. A macro for it counts unless it has some other value."""
    source, words, line = draft.source, draft.words, draft.source.directive_at(token)
    if line and line.keyword == "define" and len(line.tokens) == 2:
        macros = (each for each in draft.program.preprocessor.definitions[source] if each.name == words[token - 1])
        return all(each.body in (("32",), ("64",)) for each in macros)
    before = [word for word in words[token - 2 : token] if word not in (";", "{", "}")]
    twins = (other for other in source.find({"32"}) if words[other - len(before) : other] == before)
    around = _chains(draft, token)
    return any(draft.side_at(other) is not Side.AMD and around & _chains(draft, other) for other in twins)


def _chains(draft: HipDraft, token: int) -> set[object]:
    """The #ifs around a token that tell the vendors apart."""
    found, branch = set[object](), draft.source.branch_at(token)
    while branch.parent:
        if (
            branch in draft.sides.switched
            or branch in draft.sides.aware
            or draft.sides.of_branch[branch] is not Side.SHARED
        ):
            found.add(branch.first)
        branch = branch.parent
    return found


def _keeps_to_a_warp(draft: HipDraft, token: int) -> bool:
    """A shuffle whose width is at most 32, or a lane's number within its warp."""
    words = draft.words
    if words[token] == "__lane_id":
        return words[token + 3 : token + 5] in (["%", "32"], ["&", "31"])
    if words[token] not in _SHUFFLES:
        return False
    widths: list[int | None] = []
    for use in draft.uses(token):
        if function := draft.analysis.function_at(use):
            calls = (each.arguments for each in function.find(syntax.Call) if each.token == use)
            for arguments in calls:
                widths += _values(draft.analysis, function, arguments[2]) if len(arguments) == 3 else [None]
    return bool(widths) and all(width is not None and width <= WARP for width in widths)


def _values(analysis: Analysis, function: Declaration, node: syntax.Node) -> list[int | None]:
    """Of a constant, or of a parameter in each call."""

    def passed(callee: Declaration, value: syntax.Node | None) -> list[tuple[Declaration, syntax.Node | None]]:
        value = value.base if isinstance(value, syntax.TypeName) and isinstance(value.base, syntax.Name) else value
        if not (isinstance(value, syntax.Name) and (parameter := value.local)):
            return []
        found = []
        for site in analysis.calls.callers(callee):
            explicit = getattr(getattr(site.node, "callee", None), "arguments", None) or ()
            for declared, given in ((callee.signature.parameters, site.arguments), (callee.template, explicit)):
                if parameter in declared:
                    at = declared.index(parameter)
                    found.append((site.caller, given[at]) if given[at:] else (callee, parameter.initial))
        return found

    start: tuple[Declaration, syntax.Node | None] = function, node
    ends = (place for place in reachable([start], lambda place: passed(*place)) if not passed(*place))
    return [None if value is None else constant(analysis.scopes, value, at) for at, value in ends]
