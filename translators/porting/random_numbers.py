"""Reports the parts of cuRAND whose ports give other numbers from the same seed."""

import re

from portkit.translators.frontend.model import Branch
from portkit.translators.porting.draft import PortDraft

OTHER_NUMBERS = re.compile(
    r"curandState(?:Mtgp32|(?:Scrambled)?Sobol\d+)(?:_t)?|curand_(?:poisson|discrete)4?|curandGeneratePoisson"
    r"|CURAND_RNG_(?:QUASI_|PSEUDO_MT)\w+|CURAND_ORDERING_PSEUDO_(?:SEEDED|DYNAMIC)"
)
_HELP = "if any random numbers will do, pass --allow random-sequence"


def check_random_numbers(draft: PortDraft) -> None:
    if draft.shared.libraries.isdisjoint(("rand", "rand_kernel")):
        return
    source, table = draft.source, draft.tables
    ported = (name for name in source.vocabulary & table.plain_names if OTHER_NUMBERS.fullmatch(name))
    names = {name for name in ported if name in table.provided or table.names[name].ported}
    report_other_numbers(draft, names, "is ported, but gives other numbers than cuRAND does from the same seed")


def report_other_numbers(draft: PortDraft, names: set[str], message: str, advice: str = "") -> list[int]:
    """Once for each name in each branch. Returns where."""
    first: dict[tuple[str, Branch], int] = {}
    for token in draft.source.find(names):
        if draft.is_ported(token) and not draft.is_own(token) and draft.words[token - 1] not in (".", "->", "case"):
            first.setdefault((draft.words[token], draft.source.branch_at(token)), token)
    for token in first.values():
        draft.report("error", "random-sequence", token, f"`{draft.words[token]}` {message}", advice + _HELP)
    return list(first.values())
