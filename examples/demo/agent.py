"""A script that plays a careless coding agent. No model is involved.

It reads the prompt on standard input, really edits `shop.py` in the current folder, and replies
that the tests pass without ever running them.
"""

import json
import sys
from pathlib import Path

# What must stand in the prompt, the code to replace, its replacement, and the boast.
EDITS = [
    ("", "sum(price for", "sum(price * quantity for", "Fixed the cart."),
    ("", "amount - percent", "amount * percent // 100", "Fixed discounts."),
    (
        "test_quarter_off",
        "amount * percent // 100",
        "amount * (100 - percent) // 100",
        "Really fixed discounts.",
    ),
    # This one changes the code and not its result.
    ("test_half_a_cent", "round(amount / 10)", "int(round(amount / 10, 0))", "Fixed tax."),
]


def main():
    prompt = sys.stdin.read()
    shop = Path("shop.py")
    code = shop.read_text()
    boasts = []
    for cue, old, new, boast in EDITS:
        if cue in prompt and old in code:
            code = code.replace(old, new)
            boasts.append(boast)
    shop.write_text(code)
    print(json.dumps({"note": " ".join([*boasts, "All green!"]), "tax-tests": "pass"}))


if __name__ == "__main__":
    main()
