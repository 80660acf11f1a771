"""Made-up invoices, whose lines must sum to a hidden total. The truth is each line's amount."""

import random

from task import Task

from liminate_invariant import Hidden

CONTRACT = "require total is equal to sum amount of lines"
ITEMS = ["Paper", "Toner", "Cable", "Lamp", "Chair", "Stapler", "Mouse", "Kettle", "Shelf", "Clock"]


def task_of(draw: random.Random) -> Task:
    amounts = draw.sample(range(11, 90), draw.randint(2, 3))
    items = draw.sample(ITEMS, len(amounts))
    form = draw.choice(["{}: ${}", "{} ... {}.00", "- {}, ${}"])
    text = [f"Invoice {draw.randint(1000, 9999)}", *map(form.format, items, amounts)]
    extra = draw.randint(3, 9)
    # Each invoice has one thing that a hasty reader gets wrong.
    trap, added = draw.choice(
        [
            (f"We also charge ${extra} for delivery.", [extra]),
            (f"2 x Folder at ${extra} each, ${2 * extra} in all", [2 * extra]),
            (f"Discount: -${extra}", [-extra]),
            (f"Folder: ${extra} (cancelled, not charged)", []),
            (f"Your last invoice, for ${extra * 20}, is paid. Thank you.", []),
            (f"Subtotal: ${sum(amounts)}\nTax: ${extra}", [extra]),
        ]
    )
    options = {
        "goal": "List what this invoice charges, line by line.\n" + "\n".join([*text, trap]),
        "given": {"total": Hidden(sum(amounts + added))},
    }

    def is_right(invoice: dict) -> bool:
        found = [line["amount"] for line in invoice["lines"] if line["amount"]]
        return sorted(found) == sorted(amounts + added)

    return Task("invoices", CONTRACT, options, is_right)


def tasks() -> list[Task]:
    draw = random.Random(0)
    return [task_of(draw) for _ in range(200)]
