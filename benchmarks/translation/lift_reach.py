"""How many kernels of real projects lift to specs by rule, and on an NVIDIA GPU how many of those match.

A kernel counts once, however many files hold the same text. A template counts by its first instance.
"""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import lift_runs
from lift_runs import Pair

from portkit.translators.lift.checking import on_gpu


def lifted(names: Sequence[str]) -> Iterator[Pair]:
    for name in ("samples", "ggml"):
        corpus, seen, outcomes = lift_runs.corpus(name), set[str](), Counter[str]()
        for path in sorted(corpus.root.rglob("*.cu") if name == "samples" else corpus.root.glob("*.cu")):
            if names and not any(part in str(path) for part in names):
                continue
            lifter, kernels = corpus.kernels(path)
            for declared in kernels:
                text = " ".join(declared.text.words[declared.tokens.start : declared.tokens.stop])
                if text in seen:
                    continue
                seen.add(text)
                attempt = next(lifter.attempts(declared))
                title = f"{name} {path.name} {attempt.instance}"
                outcomes[attempt.refusal.code if attempt.refusal else "lifted"] += 1
                print(f"{title}: {attempt.refusal.message if attempt.refusal else 'lifted'}", flush=True)
                if attempt.lift:
                    yield Pair.of(title, attempt)
        print(f"{name}, {outcomes.total()} kernels: {', '.join(f'{n} {what}' for what, n in outcomes.most_common())}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the files whose path holds one of these")
    parser.add_argument("--store", type=Path, help="keeps what was lifted, for a machine with a GPU and no network")
    parser.add_argument("--jobs", type=int, default=4)
    options = parser.parse_args()
    pairs = lift_runs.stored(options.store, lambda: lifted(options.names))
    if not on_gpu.is_present():
        return print("there is no NVIDIA GPU to check them on")
    outcomes = Counter[str]()
    for pair, verdict in lift_runs.verdicts(pairs, "spec", options.jobs):
        outcomes["match" if verdict.matches else "differ" if verdict.evidence else "could not be run"] += 1
        print(f"{pair.title} {verdict}", flush=True)
    print(", ".join(f"{count} {what}" for what, count in outcomes.most_common()))


if __name__ == "__main__":
    main()
