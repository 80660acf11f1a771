"""The gate's decisions on lists, searches and optional values, against the judge."""

import importlib.util
import itertools
import random
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

from liminate_invariant import gate
from tests.unchecked import unchecked

pytestmark = pytest.mark.slow

CASES = 80


def lists(items, longest):
    sizes = range(longest + 1)
    return [list(c) for n in sizes for c in itertools.combinations_with_replacement(items, n)]


# Each has a first claim that settles the kinds, small values, conditions, and rules on each item.
THEMES = {
    "totals": (
        "remember a number called scaled from n multiplied by count xs\n"
        "require sum xs is above scaled or sum xs is not above scaled",
        {"xs": [*lists([-1, 0, 1, 3], 4), [1] * 6, [3] * 6, [-1] * 6], "n": [-1, 0, 2, 4.5]},
        [
            *("sum xs is above 2", "sum xs is n", "sum xs is below 0", "count xs is above 3"),
            *("count xs is 1", "xs is empty", "highest of xs is above 1", "lowest of xs is n"),
            *("xs includes 3", "xs includes n", "scaled is above 2"),
            "n is above 6 divided by count xs",
        ],
        ["x in xs x is above 0", "x in xs x is below n", "x in xs x is 1 unless xs is empty"],
    ),
    "searches": (
        'require s contains t or s not contains t or s is "ab" or s matches "x" or s is empty',
        {
            "s": ["", "-", "ab", "AB", " ab", "a_b", "ab cd", "cd", "CD", "b", "7", "ab7", "x"],
            "t": ["ab", "b", "cd", "CD", "7", "y"],
        },
        [
            *('s is "ab"', "s is not empty", 's contains "ab"', 's contains "b"', "s contains t"),
            *('s not contains "ab cd"', 's matches "[a-z]+"', 's matches "cd"', 't contains "b"'),
            *('s matches "^ab$"', 't is "cd"'),
        ],
        [],
    ),
    "items": (
        'remember a list called paid from keep the rows where kind is "paid"\n'
        "require n exists or n is 1 or sum cost of rows is 1 or count paid is not below 0\n"
        'require tags includes "hot" or known includes "paid" or tags includes "paid"\n'
        "require each t in tags known includes t or t is not empty",
        {
            "rows": lists([{"kind": k, "cost": c} for k in ("paid", "hot") for c in (0, 2)], 3),
            "tags": [[], ["hot"], ["HOT"], ["paid"], ["hot", "paid"]],
            "known": [[], ["hot"], ["paid", "hot"]],
            "n": [None, 0, 2],
        },
        [
            *("count paid is above 1", "paid is empty", "count rows is below 2", "n exists"),
            *("sum cost of paid is above 1", "sum cost of rows is n", "n is above 1"),
            *('tags includes "hot"', "known is empty", "n is not above count paid"),
        ],
        [
            *("r in rows cost is above n", "r in paid cost is 0", 'r in rows kind is "hot"'),
            "t in tags known includes t",
        ],
    ),
}


@cache
def passing(theme, claim):
    """The numbers of the theme's answers that the judge passes under this claim."""
    prelude, domain, _, _ = THEMES[theme]
    contract = unchecked(f"{prelude}\n{claim}")
    answers = (dict(zip(domain, v, strict=True)) for v in itertools.product(*domain.values()))
    line = len(prelude.splitlines()) + 1
    failed = ({f["line"] for f in contract.check(answer).failures} for answer in answers)
    return {number for number, lines in enumerate(failed) if line not in lines}


@pytest.mark.parametrize("theme", THEMES)
def test_no_small_values_refute_a_proof(theme):
    prelude, _, conditions, walks = THEMES[theme]
    rules = [f"{verb} {condition}" for verb in ("require", "forbid") for condition in conditions]
    rules += [f"require each {walk}" for walk in walks * 2]
    chance, codes = random.Random(0), Counter()
    for _ in range(CASES):
        *claims, body = chance.sample(rules, 3)
        guard = chance.choice(conditions)
        proposal = f"when {guard}\n  {body}"
        decision = gate(proposal, unchecked("\n".join([prelude, *claims])))
        codes[decision.code] += 1
        allowed = passing(theme, claims[0]) & passing(theme, claims[1])
        fires, holds = passing(theme, f"require {guard}"), passing(theme, body)
        refutes = set()
        if decision.advisory:
            refutes = allowed & fires - holds
        elif decision.message == "No value can fail it.":
            # An absent value or an empty list may fail it all the same.
            refutes = set() if "each" in body or theme == "items" else fires - holds
        elif decision.message.startswith("Its body"):
            refutes = allowed & holds
        elif decision.code == "CONTRADICTION":
            refutes = allowed & fires & holds
        assert not refutes, (claims, proposal, decision.message)
    assert codes.keys() - {"UNDECIDABLE"} == {"ADMITTED", "CONTRADICTION"}
    assert codes["UNDECIDABLE"] <= CASES // 5


def test_proposals_on_the_examples_are_decided():
    path = Path(__file__).parents[2] / "benchmarks" / "gate_decisions.py"
    spec = importlib.util.spec_from_file_location("gate_decisions", path)
    benchmark = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(benchmark)
    results, _ = benchmark.measure(seed=1, count=20, steps=50)
    reviews = Counter(result.review for result in results)
    assert reviews["wrong"] == 0
    assert reviews["undecided"] <= 1
    assert reviews["upheld"] >= 15
