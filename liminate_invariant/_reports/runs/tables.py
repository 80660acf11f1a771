"""Puts the figures of `Totals.as_data` into words, for the terminal and the page alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..._support.text import clip, count, dollars, one_line
from ..document import Headline, Tone
from .comparison import LEAST_FOR_MEANS, MEANS, RATES
from .totals import STANDINGS

Data = dict[str, Any]

_TITLES = {
    "converged": "Converged",
    "first_cycle": "In one cycle",
    "cycles": "Cycles",
    "tokens": "Tokens",
}
_DOES = {
    "converged": ("converges less often", "converges more often"),
    "first_cycle": ("converges in one cycle less often", "converges in one cycle more often"),
    "cycles": ("takes fewer cycles", "takes more cycles"),
    "tokens": ("spends fewer tokens", "spends more tokens"),
}


@dataclass(frozen=True)
class Figure:
    text: str
    aside: str = ""
    tone: Tone = "none"


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Figure]]
    """The first figure of a row is its name."""
    legend: str = ""
    findings: Sequence[Figure] = ()


def headline(data: Data) -> Headline:
    if not data["runs"]:
        return Headline("none", "No runs", "There is no such run.")
    numbers = {name: data[name.replace(" ", "_")] for name in STANDINGS}
    others = ", ".join(f"{n:,} {name}" for name, n in numbers.items() if n and name != "converged")
    first, last = data["first"][:10], data["last"][:10]
    summary = f"On {last}" if first == last else f"From {first} to {last}"
    summary += f": {others}." if others else "."
    if data["waiting"]:
        summary += f" Of the pending runs, {data['waiting']:,} ended waiting for approval."
    if (finished := data["finished"])["runs"]:
        spent = f"{finished['cycles']['mean']:.2f} cycles"
        if tokens := finished["tokens"]["mean"]:
            spent += f" and {tokens:,.0f} tokens"
        summary += f" A finished run took {spent} on average."
    if data["cost"]:
        summary += f" They cost {dollars(data['cost'])} in all."
    tone: Tone = "good" if data["converged"] == data["runs"] else "open"
    return Headline(
        tone, f"{data['converged']:,} of {count(data['runs'], 'run')} converged", summary
    )


def tables(data: Data) -> list[Table]:
    """Those that have a row."""
    found = [_groups(data["by"])] if data["by"] else []
    found += [_claims(data["claims"]), _probes(data["probes"]), _tests(data["tests"])]
    found += [_rules(data["rules"]), _waiting_calls(data["waiting_calls"])]
    return [table for table in found if table.rows]


def _claims(claims: list[Data]) -> Table:
    tones: dict[str, Tone] = {"verified": "none", "corrected": "none", "escalated": "bad"}
    if any(claim["pending"] for claim in claims):
        tones["pending"] = "open"
    means = [name for name in MEANS if any(claim[name] for claim in claims)]
    rows = [
        [
            Figure(clip(claim["claim"]), _causes(claim["causes"])),
            *(_share(claim[status], claim["runs"], tone) for status, tone in tones.items()),
            *(Figure(_amount(name, claim[name])) for name in means),
        ]
        for claim in claims
    ]
    legend = "Cycles and tokens are what a run had spent, on average, when the claim was settled."
    return Table("Claims, worst first", ["Claim", *map(str.title, (*tones, *means))], rows, legend)


def _causes(causes: dict[str, int]) -> str:
    listed = ", ".join(f"{number:,} {cause.replace('_', ' ')}" for cause, number in causes.items())
    return listed and f"escalated: {listed}"


def _probes(probes: list[Data]) -> Table:
    rows = [
        [
            Figure(clip(p["probe"])),
            _share(p["flaky"], p["runs"], "flaky"),
            _share(p["errors"], p["runs"], "bad"),
            Figure(f"{p['runs']:,}"),
        ]
        for p in probes
        if p["flaky"] or p["errors"]
    ]
    legend = "A probe is flaky in a run if its samples of one answer both passed and failed."
    return Table("Flakiest probes", ["Probe", "Flaky", "Errors", "Runs"], rows, legend)


def _tests(tests: list[Data]) -> Table:
    rows = [
        [Figure(clip(t["test"]), clip(t["probe"])), _share(t["flaky"], t["runs"], "flaky")]
        for t in tests
    ]
    return Table("Flakiest tests", ["Test", "Flaky"], rows)


def _rules(rules: list[Data]) -> Table:
    columns = {"blocked": "Calls blocked", "shadow": "Would block", "runs": "Runs"}
    if not any(rule["shadow"] for rule in rules):
        del columns["shadow"]
    rows = [
        [Figure(clip(r["rule"]), r["tool"] or ""), *(Figure(f"{r[key]:,}") for key in columns)]
        for r in rules
    ]
    return Table("Rules that block most", ["Rule", *columns.values()], rows)


def _waiting_calls(tools: list[Data]) -> Table:
    rows = [
        [Figure(clip(t["tool"])), Figure(f"{t['calls']:,}"), Figure(f"{t['runs']:,}")]
        for t in tools
    ]
    legend = "They waited when their run was saved. `approvals list` shows those still undecided."
    return Table("Calls that wait for approval", ["Tool", "Calls", "Runs"], rows, legend)


def _groups(by: Data) -> Table:
    groups = by["groups"]
    names = [n for n in _TITLES if n != "tokens" or any(group[n]["mean"] for group in groups)]
    rows = [
        [Figure(_value(g["value"])), Figure(f"{g['runs']:,}"), *(_estimate(n, g[n]) for n in names)]
        for g in groups
    ]
    legend = "Each figure has its 95% interval."
    if (made := len(by["comparisons"])) > 1:
        legend += f" Those of the differences are widened to allow for {made} comparisons."
    if by["left_out"]:
        legend += (
            f" Left out: {count(by['left_out'], 'run')} without the tag, or with a rare value."
        )
    headings = ["Value", "Runs", *(_TITLES[name] for name in names)]
    return Table(f"By {by['tag']}", headings, rows, legend, list(_findings(by)))


def _findings(by: Data) -> Iterator[Figure]:
    """Of two groups, every comparison. Of more, the real differences, and a word on the rest."""
    comparisons = by["comparisons"]
    if not comparisons:
        yield Figure("There is only one value, so nothing to compare.")
    elif len(by["groups"]) == 2:
        yield from map(_finding, comparisons)
    else:
        yield from (real := [_finding(c) for c in comparisons if c["verdict"] == "real"])
        if len(real) < len(comparisons):
            which = "Every other difference" if real else "Every difference"
            yield Figure(f"{which} is within the noise of so many runs.")


def _finding(found: Data) -> Figure:
    name, gap = found["measure"], found["difference"]
    new, old = _value(found["value"]), _value(found["against"])
    if found["interval"] is None:
        return Figure(f"{_TITLES[name]}: too few runs to tell. Each needs {LEAST_FOR_MEANS}.")
    by, low, high = (_gap(name, number) for number in (gap, *found["interval"]))
    aside = f"{by}{' points' if name in RATES else ''}, between {low} and {high}"
    if found["verdict"] == "noise":
        return Figure(f"{_TITLES[name]}: the difference of {new} from {old} may be noise.", aside)
    better = (gap > 0) == (name in RATES)
    text = f"{new} {_DOES[name][gap > 0]} than {old}. That is more than noise."
    return Figure(text, aside, "good" if better else "bad")


def _value(value: str) -> str:
    return one_line(value, 80) or '""'


def _estimate(name: str, found: Data) -> Figure:
    interval = " to ".join(_amount(name, bound) for bound in found["interval"] or ())
    return Figure(_amount(name, found["mean"]), interval)


def _share(part: int, whole: int, tone: Tone) -> Figure:
    return Figure(
        f"{part:,}", percent(part / whole) if part and whole else "", tone if part else "none"
    )


def percent(share: float) -> str:
    """Never rounded to all or none."""
    return f"{min(max(share, 0.001), 0.999):.1%}" if 0 < share < 1 else f"{share:.0%}"


def _amount(name: str, number: float) -> str:
    if name in RATES:
        return percent(number)
    return f"{number:,.0f}" if name == "tokens" else f"{number:.2f}"


def _gap(name: str, number: float) -> str:
    if name in RATES:
        return f"{number * 100:+.1f}"
    return f"{number:+,.0f}" if name == "tokens" else f"{number:+.2f}"
