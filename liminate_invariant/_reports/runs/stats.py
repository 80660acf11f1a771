"""Describes the figures of `Totals.as_data` as a `Document`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..._support.text import clip, count, dollars, one_line
from ..document import Document, Headline, Table, TableCell, Tone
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


def describe_stats(data: Data, most_rows: int) -> Document:
    tables = [
        _claims(data["claims"]),
        _probes(data["probes"]),
        _tests(data["tests"]),
        _rules(data["rules"]),
        _waiting_calls(data["waiting_calls"]),
    ]
    if data["by"]:
        tables.insert(0, _groups(data["by"]))
    shown = [_cut_short(table, most_rows) for table in tables if table.rows]
    closing = ""
    if any(table.left_out for table in shown):
        closing = "--json lists the rows that are left out."
    return Document("runs", _headline(data), tables=shown, closing=closing)


def _cut_short(table: Table, most_rows: int) -> Table:
    return replace(table, rows=table.rows[:most_rows], left_out=len(table.rows[most_rows:]))


def _headline(data: Data) -> Headline:
    if not data["runs"]:
        return Headline("none", "No runs", "There is no such run.", lead="No runs.")
    first, last = data["first"][:10], data["last"][:10]
    summary = f"On {last}" if first == last else f"From {first} to {last}"
    others = []
    for standing in STANDINGS:
        number = data[standing.replace(" ", "_")]
        if number and standing != "converged":
            others.append(f"{number:,} {standing}")
    if others:
        summary += f": {', '.join(others)}"
    summary += "."
    if data["waiting"]:
        summary += f" Of the pending runs, {data['waiting']:,} ended waiting for approval."
    finished = data["finished"]
    if finished["runs"]:
        spent = f"{finished['cycles']['mean']:.2f} cycles"
        if finished["tokens"]["mean"]:
            spent += f" and {finished['tokens']['mean']:,.0f} tokens"
        summary += f" A finished run took {spent} on average."
    if data["cost"]:
        summary += f" They cost {dollars(data['cost'])} in all."
    tone: Tone = "good" if data["converged"] == data["runs"] else "open"
    title = f"{data['converged']:,} of {count(data['runs'], 'run')} converged"
    return Headline(tone, title, summary, lead=f"{title}.")


def _claims(claims: list[Data]) -> Table:
    tones: dict[str, Tone] = {"verified": "none", "corrected": "none", "escalated": "bad"}
    if any(claim["pending"] for claim in claims):
        tones["pending"] = "open"
    means = []
    for name in MEANS:
        if any(claim[name] for claim in claims):
            means.append(name)
    rows = []
    for claim in claims:
        row = [TableCell(clip(claim["claim"]), below=_causes(claim["causes"]))]
        row += [_share(claim[status], claim["runs"], tone) for status, tone in tones.items()]
        row += [TableCell(_amount(name, claim[name])) for name in means]
        rows.append(row)
    legend = "Cycles and tokens are what a run had spent, on average, when the claim was settled."
    return Table("Claims, worst first", ["Claim", *map(str.title, (*tones, *means))], rows, legend)


def _causes(causes: dict[str, int]) -> str:
    if not causes:
        return ""
    listed = ", ".join(f"{number:,} {cause.replace('_', ' ')}" for cause, number in causes.items())
    return f"escalated: {listed}"


def _probes(probes: list[Data]) -> Table:
    rows = []
    for probe in probes:
        if probe["flaky"] or probe["errors"]:
            flaky = _share(probe["flaky"], probe["runs"], "flaky")
            errors = _share(probe["errors"], probe["runs"], "bad")
            rows.append([TableCell(clip(probe["probe"])), flaky, errors, _number(probe["runs"])])
    legend = "A probe is flaky in a run if its samples of one answer both passed and failed."
    return Table("Flakiest probes", ["Probe", "Flaky", "Errors", "Runs"], rows, legend)


def _tests(tests: list[Data]) -> Table:
    rows = []
    for test in tests:
        name = TableCell(clip(test["test"]), below=clip(test["probe"]))
        rows.append([name, _share(test["flaky"], test["runs"], "flaky")])
    return Table("Flakiest tests", ["Test", "Flaky"], rows)


def _rules(rules: list[Data]) -> Table:
    columns = {"blocked": "Calls blocked", "shadow": "Would block", "runs": "Runs"}
    if not any(rule["shadow"] for rule in rules):
        del columns["shadow"]
    rows = []
    for rule in rules:
        numbers = [_number(rule[key]) for key in columns]
        rows.append([TableCell(clip(rule["rule"]), below=rule["tool"] or ""), *numbers])
    return Table("Rules that block most", ["Rule", *columns.values()], rows)


def _waiting_calls(tools: list[Data]) -> Table:
    rows = []
    for tool in tools:
        rows.append([TableCell(clip(tool["tool"])), _number(tool["calls"]), _number(tool["runs"])])
    legend = "They waited when their run was saved. `approvals list` shows those still undecided."
    return Table("Calls that wait for approval", ["Tool", "Calls", "Runs"], rows, legend)


def _groups(by: Data) -> Table:
    names = list(_TITLES)
    if not any(group["tokens"]["mean"] for group in by["groups"]):
        names.remove("tokens")
    rows = []
    for group in by["groups"]:
        estimates = [_estimate(name, group[name]) for name in names]
        rows.append([TableCell(_value(group["value"])), _number(group["runs"]), *estimates])
    legend = "Each figure has its 95% interval."
    comparisons = len(by["comparisons"])
    if comparisons > 1:
        legend += f" Those of the differences are widened to allow for {comparisons} comparisons."
    if by["left_out"]:
        left_out = count(by["left_out"], "run")
        legend += f" Left out: {left_out} without the tag, or with a rare value."
    headings = ["Value", "Runs", *(_TITLES[name] for name in names)]
    return Table("By", headings, rows, legend, list(_findings(by)), subject=by["tag"])


def _findings(by: Data) -> Iterator[TableCell]:
    """Of two groups, every comparison. Of more, the real differences, and a word on the rest."""
    comparisons = by["comparisons"]
    if not comparisons:
        yield TableCell("There is only one value, so nothing to compare.")
    elif len(by["groups"]) == 2:
        yield from map(_finding, comparisons)
    else:
        real = [comparison for comparison in comparisons if comparison["verdict"] == "real"]
        yield from map(_finding, real)
        if len(real) < len(comparisons):
            which = "Every other difference" if real else "Every difference"
            yield TableCell(f"{which} is within the noise of so many runs.")


def _finding(comparison: Data) -> TableCell:
    name, gap = comparison["measure"], comparison["difference"]
    new, old = _value(comparison["value"]), _value(comparison["against"])
    if comparison["interval"] is None:
        return TableCell(f"{_TITLES[name]}: too few runs to tell. Each needs {LEAST_FOR_MEANS}.")
    low, high = comparison["interval"]
    unit = " points" if name in RATES else ""
    aside = f"{_gap(name, gap)}{unit}, between {_gap(name, low)} and {_gap(name, high)}"
    if comparison["verdict"] == "noise":
        text = f"{_TITLES[name]}: the difference of {new} from {old} may be noise."
        return TableCell(text, aside=aside)
    less, more = _DOES[name]
    does = more if gap > 0 else less
    # A higher rate is better, and a higher cost is worse.
    tone: Tone = "good" if (gap > 0) == (name in RATES) else "bad"
    return TableCell(f"{new} {does} than {old}. That is more than noise.", tone, aside)


def _value(value: str) -> str:
    return one_line(value, 80) or '""'


def _number(number: int) -> TableCell:
    return TableCell(f"{number:,}")


def _estimate(name: str, found: Data) -> TableCell:
    interval = " to ".join(_amount(name, bound) for bound in found["interval"] or ())
    return TableCell(_amount(name, found["mean"]), below=interval)


def _share(part: int, whole: int, tone: Tone) -> TableCell:
    if not part:
        return _number(0)
    share = percent(part / whole) if whole else ""
    return TableCell(f"{part:,}", tone, share)


def percent(share: float) -> str:
    """A share that is neither all nor none is never rounded to either."""
    if 0 < share < 1:
        return f"{min(max(share, 0.001), 0.999):.1%}"
    return f"{share:.0%}"


def _amount(name: str, number: float) -> str:
    if name in RATES:
        return percent(number)
    if name == "tokens":
        return f"{number:,.0f}"
    return f"{number:.2f}"


def _gap(name: str, number: float) -> str:
    if name in RATES:
        return f"{number * 100:+.1f}"
    if name == "tokens":
        return f"{number:+,.0f}"
    return f"{number:+.2f}"
