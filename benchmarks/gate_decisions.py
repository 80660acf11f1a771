"""How many proposals on the contracts in examples/ does the gate decide, and is it right?

    python benchmarks/gate_decisions.py [--seed N] [--proposals N] [--steps N]

Each decision is then put to a search over small values, which knows only `Contract.check`.
Exits 1 if under 95% are decided, or if the search finds values that show a decision to be wrong.
"""

import argparse
import ast
import copy
import importlib
import random
import re
import statistics
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import liminate_invariant as invariant

EXAMPLES = Path(__file__).parents[1] / "examples"
TARGET = 0.95
SEED = 2027

NUMBERS = [0, 1, 2, 3, 5, 10, 50, 100, 500]
COUNTS = [0, 1, 1, 2, 2, 3, 4, 5, 6, 10]
DAYS = ["2026-01-01", "2026-03-02", "2026-12-31"]
WORDS = ["test", "unknown", "limit", "drop table", "refund"]
# Each with a text that it matches.
PATTERNS = {
    "[A-Z0-9]{6}": "ZFA04Y",
    "[a-z_]+": "some_text",
    "(19|20)[0-9]{2}-.*": "1990-01-01",
    "drop|delete": "delete",
    ".*[0-9].*": "a1",
    "(?i)select .* from .*": "select a from b",
}
ORDERINGS = ["is above", "is below", "is not above", "is not below"]


class Example(NamedTuple):
    text: str
    inputs: dict[str, str]

    def contract(self, *more: str) -> invariant.Contract:
        return invariant.Contract("\n".join([self.text, *more]), inputs=self.inputs)


class Proposal(NamedTuple):
    example: Example
    guard: str
    body: list[str]

    @property
    def text(self) -> str:
        return "\n  ".join([f"when {self.guard}", *self.body])


def examples() -> list[Example]:
    sys.path.insert(0, str(EXAMPLES / "airline"))
    try:
        policy = importlib.import_module("policy")
    finally:
        sys.path.pop(0)
        for name in ("policy", "lookups"):
            sys.modules.pop(name, None)
    found = []
    for text in policy.CONTRACTS.values():
        kinds = {name: kind for name, kind in policy.KINDS.items() if name in text.split()}
        found.append(Example(text, kinds))
    found.append(Example((EXAMPLES / "demo" / "contract.limn").read_text(), {}))
    programs = ["data/cited_answer", "data/invoice", "data/query"]
    for name in (*programs, "payments/payments", "service/app", "temporal/start"):
        for node in ast.walk(ast.parse((EXAMPLES / f"{name}.py").read_text())):
            if isinstance(node, ast.Constant) and str(node.value).strip().startswith("require "):
                found.append(Example(re.sub(r"(?m)^ {4}", "", str(node.value)), {}))
    return found


def places(path: str, kind: Any) -> Iterator[tuple[str, Any]]:
    """A value, or each of its fields."""
    if kind.shape != "record":
        yield path, kind
        return
    for name, field in kind.fields.items():
        yield from places(f"{name} of {path}", field)


class Proposer:
    """Writes rules on a contract's own inputs. It heeds their kinds, and nothing else."""

    def __init__(self, example: Example, chance: random.Random) -> None:
        self.example = example
        self.chance = chance
        self.places = []
        for name, kind in example.contract().inputs.items():
            self.places += [place for place in places(name, kind) if place[1].shape != "any"]

    def proposal(self) -> Proposal:
        body = [self.rule() for _ in range(self.chance.choice([1, 1, 2]))]
        return Proposal(self.example, self.condition(), body)

    def rule(self) -> str:
        path, kind = self.chance.choice(self.places)
        if kind.shape == "list" and self.chance.random() < 0.5:
            fields = [place for place in places("item", kind.item) if place[1].shape != "any"]
            if fields:
                return f"require each item in {path} {self.test(*self.chance.choice(fields))}"
        rule = f"{self.chance.choice(['require', 'forbid'])} {self.condition()}"
        if self.chance.random() < 0.1:
            rule += f" unless {self.condition()}"
        return rule

    def condition(self) -> str:
        condition = self.test(*self.chance.choice(self.places))
        if self.chance.random() < 0.25:
            other = self.test(*self.chance.choice(self.places))
            condition += f" {self.chance.choice(['and', 'or'])} {other}"
        return condition

    def test(self, path: str, kind: Any) -> str:
        choice = self.chance.choice
        if kind.optional and self.chance.random() < 0.3:
            return f"{path} exists"
        if kind.shape == "list":
            return self.list_test(path, kind.item)
        if kind.shape == "text":
            return self.text_test(path)
        others = [other for other, like in self.places if like == kind and other != path]
        if others and self.chance.random() < 0.25:
            return f"{path} {choice(ORDERINGS)} {choice(others)}"
        if kind.shape == "time":
            return f'{path} {choice(ORDERINGS)} "{choice(DAYS)}T12:00Z"'
        return f"{path} {choice([*ORDERINGS, 'is'])} {choice(NUMBERS)}"

    def list_test(self, path: str, item: Any) -> str:
        choice = self.chance.choice
        tests = [f"count {path} {choice([*ORDERINGS, 'is'])} {choice(COUNTS)}"] * 2
        tests.append(f"{path} {choice(['is empty', 'is not empty'])}")
        if item.shape == "text":
            tests += [f"{path} {choice(['includes', 'not includes'])} {self.word(path)}"] * 3
        for field, kind in places(path, item):
            if kind.shape == "number":
                for total in ("sum", "sum", "sum", choice(["highest", "lowest"])):
                    tests.append(f"{total} {field} {choice(ORDERINGS)} {choice(NUMBERS)}")
        return choice(tests)

    def text_test(self, path: str) -> str:
        if re.search(rf"\b{path.split()[0]} is true", self.example.text):
            return f"{path} is {self.chance.choice(['true', 'false'])}"
        tests = [
            f"is {self.word(path)}",
            f"is not equal to {self.word(path)}",
            f"contains {self.word(path)}",
            f'matches "{self.chance.choice(list(PATTERNS))}"',
            self.chance.choice(["is empty", "is not empty"]),
        ]
        return f"{path} {self.chance.choices(tests, [4, 1, 2, 2, 1])[0]}"

    def word(self, path: str) -> str:
        """Mostly one that the contract compares the value with."""
        compared = rf'\b{path.split()[0]}(?: of \w+)? (?:is|includes) "([^"]+)"'
        words = sorted(set(re.findall(compared, self.example.text)))
        if not words or self.chance.random() < 0.25:
            words = WORDS
        return f'"{self.chance.choice(words)}"'


def proposals(seed: int) -> Iterator[Proposal]:
    """A contract gets proposals in proportion to the values that it reads."""
    chance = random.Random(seed)
    proposers = [Proposer(example, chance) for example in examples()]
    weights = [len(proposer.places) for proposer in proposers]
    while True:
        yield chance.choices(proposers, weights)[0].proposal()


def on_trial(rules: list[str]) -> str:
    """The rules in a block that reads `trial` and `tried`, so that it can fail, as a claim must."""
    return "\n  ".join(["when trial is 1", *rules, "require tried is 1"])


class Search:
    """Changes one small value at a time, and keeps each change that fails no more claims."""

    def __init__(self, proposal: Proposal, steps: int) -> None:
        self.steps = steps
        self.chance = random.Random(0)
        guard = on_trial([f"require {proposal.guard}"])
        body = on_trial(proposal.body)
        self.contract = proposal.example.contract(guard, body)
        lines = self.contract.text.splitlines()
        first, second = (n for n, line in enumerate(lines, 1) if line == "when trial is 1")
        self.parts = {first: "guard", second: "body"}
        self.kinds = proposal.example.contract().inputs
        rules = re.sub(r' because "[^"]*"', "", self.contract.text)
        written = [float(n) for n in re.findall(r" (\d+)\b", rules)]
        nearby = set()
        for number in written:
            nearby.update(number + step for step in (-1, -0.5, 0, 0.5, 1))
        self.numbers = sorted(nearby)
        self.lengths = [0, 1, 1, 2, 3, *(int(n) for n in self.numbers if 0 <= n <= 11)]
        quoted = re.findall(r'(?<!matches) "([^"]+)"', rules)
        self.own = re.findall(r'(?<!matches) "([^"]+)"', proposal.text)
        self.own += [text for pattern, text in PATTERNS.items() if pattern in proposal.text]
        self.texts = [*quoted, *self.own, "", "true", "false", "x", "y", "2100-01-01", "select 1"]

    def value(self, kind: Any) -> Any:
        choice = self.chance.choice
        if kind.optional and self.chance.random() < 0.3:
            return None
        if kind.shape == "record":
            return {name: self.value(field) for name, field in kind.fields.items()}
        if kind.shape == "list":
            item = self.value(kind.item)
            return [copy.deepcopy(item) for _ in range(choice(self.lengths))]
        if kind.shape == "number":
            return choice([0, choice(self.numbers), choice(self.numbers)])
        if kind.shape == "time":
            return f"{choice(DAYS)}T{choice([11, 12, 13])}:00Z"
        text = choice(self.texts)
        if self.own and self.chance.random() < 0.4:
            own = choice(self.own)
            return choice([own, f"{text} {own}", own.upper()])
        return text

    def changed(self, value: Any, kind: Any) -> Any:
        if isinstance(value, dict):
            name = self.chance.choice(list(value))
            return value | {name: self.changed(value[name], kind.fields[name])}
        if not isinstance(value, list) or not value or self.chance.random() < 0.15:
            return self.value(kind)
        at = self.chance.randrange(len(value))
        item = self.changed(value[at], kind.item)
        changes = [[*value[:at], item, *value[at + 1 :]], [item] * len(value), [*value, item]]
        return self.chance.choice([*changes, value[:-1], [value[at]] * self.length()])

    def length(self) -> int:
        return self.chance.choice(self.lengths)

    def faults(self, values: dict[str, Any], wanted: set[str]) -> list[list[str]]:
        """For each claim that has the wrong verdict, its inputs."""
        faults = []
        broken = False
        for failure in self.contract.check(values | {"trial": 1, "tried": 1}).failures:
            part = self.parts.get(failure["line"], "claims")
            if failure["status"] == "INVALID_VALUE":
                faults += [failure["inputs"]] * 2
            elif part in wanted:
                faults.append(failure["inputs"])
            broken |= part == "body"
        if "broken" in wanted and not broken:
            faults.append(list(self.kinds))
        return faults

    def finds(self, *wanted: str) -> bool:
        for step in range(self.steps):
            if step % 500 == 0:
                values = {name: self.value(kind) for name, kind in self.kinds.items()}
                faults = self.faults(values, set(wanted))
            if not faults:
                return True
            names = [name for name in self.chance.choice(faults) if name in self.kinds]
            name = self.chance.choice(names)
            other = values | {name: self.changed(values[name], self.kinds[name])}
            others = self.faults(other, set(wanted))
            if len(others) <= len(faults) or self.chance.random() < 0.02:
                values, faults = other, others
        return False


def review(proposal: Proposal, decision: invariant.Decision, steps: int) -> str:
    """A decision is wrong if the search refutes it, and unconfirmed if it lacks the values."""
    search = Search(proposal, steps)
    if not decision.admitted:
        consistent = search.finds("claims", "guard", "body") and search.finds("guard", "broken")
        return "wrong" if consistent else "upheld"
    if decision.advisory and search.finds("claims", "guard", "broken"):
        return "wrong"
    search.steps *= 10
    if search.finds("claims", "guard", "body"):
        return "upheld"
    # Advice may be about answers that the contract already fails.
    search.steps = steps
    if decision.advisory and not search.finds("claims", "guard"):
        search.steps *= 10
        if search.finds("claims", "body"):
            return "upheld"
    return "unconfirmed"


class Result(NamedTuple):
    proposal: Proposal
    decision: invariant.Decision
    seconds: float
    review: str


def measure(seed: int, count: int, steps: int) -> tuple[list[Result], int]:
    """The proposals that reach the solver, and how many others were refused for their form."""
    results: list[Result] = []
    refused = 0
    for proposal in proposals(seed):
        if len(results) == count:
            break
        contract = proposal.example.contract()
        began = time.perf_counter()
        decision = invariant.gate(proposal.text, contract)
        seconds = time.perf_counter() - began
        if decision.code == "UNDECIDABLE":
            results.append(Result(proposal, decision, seconds, "undecided"))
        elif decision.code in ("ADMITTED", "CONTRADICTION"):
            results.append(Result(proposal, decision, seconds, review(proposal, decision, steps)))
        else:
            refused += 1
    return results, refused


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--proposals", type=int, default=200)
    parser.add_argument("--steps", type=int, default=150, help="for each search")
    options = parser.parse_args()
    results, refused = measure(options.seed, options.proposals, options.steps)
    for result in results:
        if result.review != "upheld":
            print(f"{result.review}: {result.decision.message}\n{result.proposal.text}\n")
    print(f"{len(results)} proposals, and {refused} more that were refused for their form")
    for form in ("sum ", "count ", " contains ", " matches ", " each ", " includes ", " of "):
        having = sum(form in result.proposal.text for result in results)
        print(f"  with '{form.strip()}': {having}")
    tally: Counter[tuple[str, str]] = Counter()
    for result in results:
        label = result.decision.message if result.decision else result.decision.code
        tally[label, result.review] += 1
    for (decision, verdict), number in sorted(tally.items()):
        print(f"{number:>4} {verdict:<12} {decision}")
    reviews = Counter(result.review for result in results)
    decided = 1 - reviews["undecided"] / len(results)
    times = [result.seconds * 1e3 for result in results]
    print(f"Decided: {decided:.1%} (target: at least {TARGET:.0%})")
    print(f"Median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")
    return int(decided < TARGET or reviews["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
