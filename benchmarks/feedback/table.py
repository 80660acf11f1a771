"""Prints the figures, with 95% intervals."""

from collections.abc import Mapping, Sequence
from math import sqrt

from trials import Trial

Z = 1.96
BASELINE = "plain retrying"
TARGET = 0.10


def share(hits: Sequence[bool]) -> str:
    """With Wilson's interval."""
    count, n = sum(hits), len(hits)
    middle = (count + Z**2 / 2) / (n + Z**2)
    reach = Z * sqrt(count * (n - count) / n + Z**2 / 4) / (n + Z**2)
    low, high = 100 * max(middle - reach, 0), 100 * (middle + reach)
    return f"{count / n:.0%} ({low:.0f} to {high:.0f})"


def gain(hits: Sequence[bool], baseline: Sequence[bool]) -> str:
    """In points, with Agresti and Min's interval for paired shares."""
    steps = [ours - theirs for ours, theirs in zip(hits, baseline, strict=True)]
    won, lost, n = steps.count(1) + 0.5, steps.count(-1) + 0.5, len(steps) + 2
    middle, reach = 100 * (won - lost) / n, 100 * Z * sqrt(won + lost - (won - lost) ** 2 / n) / n
    return f"{100 * sum(steps) / len(steps):+.0f} ({middle - reach:+.0f} to {middle + reach:+.0f})"


def column(trials: Sequence[Trial], name: str) -> list:
    return [getattr(trial, name) for trial in trials]


def show(title: str, methods: Mapping[str, Sequence[Trial]]) -> None:
    baseline = methods[BASELINE]
    print(f"\n{title}: {len(baseline)} tasks\n")
    print("| method | right | gain | wrongly accepted | gain | declined | calls | tokens a task |")
    print("|---" * 8 + "|")
    for name, trials in methods.items():
        cells = [name]
        for kind in "right", "wrongly_accepted":
            hits = column(trials, kind)
            cells += [share(hits), "" if name == BASELINE else gain(hits, column(baseline, kind))]
        cells += [share(column(trials, "declined")), str(sum(column(trials, "calls")))]
        print("|", " | ".join(cells), f"| {sum(column(trials, 'tokens')) / len(trials):.0f} |")


def meets_target(methods: Mapping[str, Sequence[Trial]]) -> bool:
    def lead(kind: str) -> int:
        return sum(column(methods["default"], kind)) - sum(column(methods[BASELINE], kind))

    return lead("right") / len(methods[BASELINE]) >= TARGET and lead("wrongly_accepted") <= 0
