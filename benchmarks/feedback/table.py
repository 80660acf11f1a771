"""Prints the figures, with 95% intervals."""

from collections.abc import Sequence
from math import sqrt

from methods import BASELINE
from trials import Row

Z = 1.96
TARGET = 0.15


def share(hits: Sequence[bool]) -> str:
    """With Wilson's interval."""
    count = sum(hits)
    n = len(hits)
    middle = (count + Z**2 / 2) / (n + Z**2)
    reach = Z * sqrt(count * (n - count) / n + Z**2 / 4) / (n + Z**2)
    low = max(middle - reach, 0)
    return f"{count / n:.0%} ({100 * low:.0f} to {100 * (middle + reach):.0f})"


def gain(hits: Sequence[bool], baseline: Sequence[bool]) -> str:
    """In points, with Agresti and Min's interval for paired shares."""
    steps = [ours - theirs for ours, theirs in zip(hits, baseline, strict=True)]
    won = steps.count(1) + 0.5
    lost = steps.count(-1) + 0.5
    n = len(steps) + 2
    middle = 100 * (won - lost) / n
    reach = 100 * Z * sqrt(won + lost - (won - lost) ** 2 / n) / n
    return f"{100 * sum(steps) / len(steps):+.0f} ({middle - reach:+.0f} to {middle + reach:+.0f})"


def column(rows: Sequence[Row], method: str, field: str) -> list:
    return [getattr(row[method], field) for row in rows]


def show(title: str, rows: Sequence[Row]) -> None:
    if not rows:
        return
    print(f"\n{title}: {len(rows)} tasks\n")
    print("| method | right | gain | wrongly accepted | gain | declined | calls | tokens a task |")
    print("|---" * 8 + "|")
    for method in rows[0]:
        cells = [method]
        for field in "right", "wrongly_accepted":
            hits = column(rows, method, field)
            cells.append(share(hits))
            if method == BASELINE:
                cells.append("")
            else:
                cells.append(gain(hits, column(rows, BASELINE, field)))
        cells.append(share(column(rows, method, "declined")))
        cells.append(str(sum(column(rows, method, "calls"))))
        cells.append(f"{sum(column(rows, method, 'tokens')) / len(rows):.0f}")
        print("|", " | ".join(cells), "|")


def meets_target(rows: Sequence[Row]) -> bool:
    def lead(field: str) -> int:
        return sum(column(rows, "default", field)) - sum(column(rows, BASELINE, field))

    return lead("right") / len(rows) >= TARGET and lead("wrongly_accepted") <= 0
