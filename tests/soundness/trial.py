"""Judges generated cases through the public API, and compares each verdict with the oracle's.

`python -m tests.soundness.trial 100000` runs that many, and exits with 1 if any differs.
"""

import argparse
import sys
from collections import Counter

import liminate_invariant as invariant
from tests.soundness.cases import case
from tests.soundness.oracle import FAIL, OPEN, PASS

VERIFY_EVERY = 4


def judge(case):
    """Whether the product passes a case, and what it says if not."""
    contract = invariant.Contract(case.source, **case.options)
    if not (case.probes or case.given):
        verdict = contract.check(case.answer)
        return bool(verdict), [failure["message"] for failure in verdict.failures]

    def probe(value):
        async def measure():
            return value

        return invariant.Probe(measure, samples=1)

    probes = {name: probe(value) for name, value in case.probes.items()}
    try:
        # The oracle judges the rules, and an answer may also state a probe's value.
        result = invariant.verify_sync(
            contract, case.answer, probes, given=case.given, misreports="report"
        )
    except invariant.OptionError as error:
        if "does not fit" not in str(error):
            raise
        return False, [str(error)]
    return result.converged, [claim.message for claim in result.claims]


def trial(seeds, judge=judge):
    """A count of outcomes, and a description of each case that was misjudged, shortest first."""
    counts, wrong = Counter(), []
    for seed in seeds:
        drawn = case(seed, split=seed % VERIFY_EVERY == 0)
        try:
            passed, said = judge(drawn)
        except invariant.InvariantError as error:
            passed, said = None, error
        outcome = {
            (PASS, True): "right pass",
            (FAIL, False): "right refusal",
            (FAIL, True): "FALSE PASS",
            (PASS, False): "WRONG REFUSAL",
            (OPEN, True): "open, passed",
            (OPEN, False): "open, refused",
        }.get((drawn.expected, passed), "ERROR")
        counts[outcome] += 1
        if drawn.doubt:
            counts[f"open: {drawn.doubt}"] += 1
        if outcome.isupper():
            parts = {
                p: v for p in ("options", "answer", "probes", "given") if (v := getattr(drawn, p))
            }
            wrong.append(f"{outcome}, seed {seed}\n{drawn.source}\n{parts!a}\n{said}")
    return counts, sorted(wrong, key=len)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    arguments = parser.parse_args()
    counts, wrong = trial(range(arguments.first, arguments.first + arguments.cases))
    print(*wrong[:20], sep="\n\n")
    for outcome, count in sorted(counts.items()):
        print(f"{count:9,} {outcome}")
    sys.exit(bool(wrong))
