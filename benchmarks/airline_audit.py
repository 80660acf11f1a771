"""What do the rules of `examples/airline` find in tau-bench's recorded airline conversations?

The folder holds tau-bench's `users.json`, `reservations.json` and `flights.json`, and
`conversations.jsonl`, with `id`, `reward` and `messages` on each line. If it has a `flagged.jsonl`,
with `id` and `message` on each line, this exits 1 unless every one of those calls is found.
"""

import argparse
import asyncio
import json
import random
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import liminate_invariant as invariant

sys.path.insert(0, str(Path(__file__).parent.parent / "examples" / "airline"))
import lookups
import policy

Flags = dict[tuple[str, int], list[invariant.AuditFinding]]


def read_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


async def audit_all(folder: Path, conversations: list[dict[str, Any]]) -> tuple[Flags, int, int]:
    facts = lookups.lookups(lambda calls: lookups.as_recorded(lookups.load(folder), calls))
    flags: Flags = {}
    ruled = unjudged = 0
    for talk in conversations:
        report = await invariant.audit(policy.guard, talk["messages"], facts=facts)
        ruled += sum(call.tool in policy.guard.tools for call in report.calls)
        unjudged += len({found.index for found in report.unjudged})
        for found in report.violations:
            flags.setdefault((talk["id"], found.index), []).append(found)
    return flags, ruled, unjudged


def show_shares(title: str, flags: Flags, conversations: list[dict[str, Any]]) -> None:
    flagged = {name for name, _ in flags}
    seen = Counter((talk["reward"] == 1, talk["id"] in flagged) for talk in conversations)
    print(f"{title}: {len(flags)} calls")
    for word, succeeded in ("failed", False), ("successful", True):
        hit = seen[succeeded, True]
        total = hit + seen[succeeded, False]
        print(f"  {word} conversations: {hit} of {total} ({hit / max(total, 1):.0%})")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    conversations = read_lines(folder / "conversations.jsonl")
    flags, ruled, unjudged = asyncio.run(audit_all(folder, conversations))
    accepted = {key: found for key, found in flags.items() if found[0].outcome == "succeeded"}
    print(f"{len(conversations)} conversations, {ruled} calls with a rule, {unjudged} unjudged")
    show_shares("Flagged, and accepted by the tool", accepted, conversations)
    show_shares("Flagged, accepted or not", flags, conversations)

    known = folder / "flagged.jsonl"
    rows = read_lines(known) if known.exists() else []
    expected = {(row["id"], row["message"]) for row in rows}
    missed = sorted(expected - flags.keys())
    print(f"Found {len(expected) - len(missed)} of the {len(expected)} calls in {known.name}")
    for name, index in missed:
        print(f"  missed: {name}, message {index}")

    # Accepted calls come first: where the tool refused too, it has confirmed the flag already.
    further = sorted(flags.keys() - expected)
    random.Random(0).shuffle(further)
    further.sort(key=lambda key: key not in accepted)
    print(f"Ten of the {len(further)} further flags, to be read:")
    for name, index in further[:10]:
        for found in flags[name, index]:
            print(f"  {name}, message {index}, {found.tool} {found.outcome}: {found.message}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
