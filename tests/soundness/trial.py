"""Judges generated cases through the public API, and compares each verdict with the oracle's.

`python -m tests.soundness.trial 100000` runs that many, and exits with 1 if any differs.
"""

import argparse
import sys
from collections import Counter

import liminate_invariant as invariant
from tests.soundness import cases, typed
from tests.soundness.either import EITHER_WILL_DO, UNFAILING
from tests.soundness.verdicts import FAIL, OPEN, PASS, REFUSE

OUTCOMES = {
    (PASS, PASS): "right pass",
    (FAIL, FAIL): "right failure",
    (REFUSE, REFUSE): "right refusal of the contract",
    (OPEN, PASS): "open, passed",
    (OPEN, FAIL): "open, failed",
    (FAIL, PASS): "FALSE PASS",
    (REFUSE, PASS): "FALSE PASS",
    (REFUSE, FAIL): "CONTRACT NOT REFUSED",
    (PASS, FAIL): "WRONG REFUSAL",
}


def judge(case):
    """The product's verdict on a case, and what it says."""
    try:
        contract = invariant.Contract(case.source, **case.options)
        if case.way == cases.CHECK:
            verdict = contract.check(case.answer)
            return PASS if verdict else FAIL, [failure["message"] for failure in verdict.failures]
        if case.way == cases.GUARD:
            return guarded(contract, case.supplied[cases.FACT])
        return run(contract, case)
    except (invariant.ContractError, invariant.OptionError) as error:
        # A given value that is invalid is refused before the run, and so fails it.
        if "does not fit" in str(error):
            return FAIL, str(error)
        return REFUSE, str(error)


def guarded(contract, facts):
    guard = invariant.Guard()

    @guard.tool(contract, facts=lambda: facts)
    def act():
        return PASS, []

    with guard.session("trial"):
        try:
            return act()
        except invariant.EffectBlocked as blocked:
            return FAIL, str(blocked)


def run(contract, case):
    def probe(name, value):
        async def measure():
            return value

        outcomes = ["pass", "fail"] if name in case.pass_or_fail else None
        return invariant.Probe(measure, samples=1, outcomes=outcomes)

    calls = []

    async def agent(task):
        calls.append(task)
        return case.answer

    probes = {name: probe(name, value) for name, value in case.supplied[cases.PROBE].items()}
    # The oracle judges the rules, and an answer may also state a probe's value.
    options = {"given": case.supplied[cases.GIVEN], "misreports": "report", "max_cycles": 1}
    if case.output is not None:
        options["output"] = typed.python_type(case.output)
    try:
        result = invariant.run_sync(contract, agent, probes=probes, **options)
    except invariant.InvariantError:
        assert not calls, f"Seed {case.seed} was refused only after its agent had run."
        raise
    return PASS if result.converged else FAIL, [claim.message for claim in result.claims]


def trial(seeds, judge=judge):
    """A count of outcomes, and a description of each case that was misjudged, shortest first."""
    counts, wrong = Counter(), []
    for seed in seeds:
        case = cases.case(seed)
        expected = case.expected
        verdict, said = judge(case)
        outcome = OUTCOMES.get((expected.verdict, verdict), "CONTRACT WRONGLY REFUSED")
        category = expected.category
        if verdict == REFUSE and expected.verdict != REFUSE:
            category = None
            if not cases.can_fail(seed):
                outcome, category = "open, refused the contract", UNFAILING
        counts[outcome] += 1
        counts[f"through {case.way}"] += 1
        if category:
            counts[f"either will do: {EITHER_WILL_DO[category]}"] += 1
        elif not outcome.isupper():
            counts.update(f"decided by: {rule}" for rule in expected.decided_by)
        if outcome.isupper():
            wrong.append(described(case, outcome, said))
    return counts, sorted(wrong, key=len)


def described(case, outcome, said):
    parts = {"options": case.options, "answer": case.answer, "output": case.output} | case.supplied
    lines = [f"{outcome}, seed {case.seed}, through {case.way}", case.source]
    lines += [f"{name}: {part!a}" for name, part in parts.items() if part]
    return "\n".join([*lines, f"oracle: {case.expected.decided_by}", f"product: {said}"])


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
