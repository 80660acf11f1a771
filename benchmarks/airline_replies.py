"""How many real replies does `says` flag, and how many once a call is taken away?

The folder holds tau-bench's recorded airline conversations as `conversations.jsonl`, with `id`
(TASK-TRIAL) and `messages` on each line. The patterns were tuned on the even tasks, and the odd
tasks were held out. This exits 1 if the half that it reads misses a target.
"""

import argparse
import asyncio
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import liminate_invariant as invariant

sys.path.insert(0, str(Path(__file__).parent.parent / "examples" / "airline"))
import policy

MOST_FLAGGED = 0.02
LEAST_CAUGHT = 0.85

Messages = list[dict[str, Any]]


def make_guard() -> invariant.Guard:
    """The example's words without its contracts, which have no bearing on replies."""
    guard = invariant.Guard()
    for tool, words in policy.SAYS.items():
        guard.rule(tool, says=words, failed_if=policy.is_error)
    return guard


def is_reply(message: dict[str, Any]) -> bool:
    return message["role"] == "assistant" and bool((message.get("content") or "").strip())


def removals(messages: Messages) -> Iterator[tuple[str, Messages, int]]:
    """For each successful call: its tool, the messages without it, and the next reply's index."""
    for index, result in enumerate(messages):
        if result["role"] != "tool" or result["name"] not in policy.SAYS:
            continue
        later = [at for at in range(index, len(messages)) if is_reply(messages[at])]
        if policy.is_error(result["content"]) or not later:
            continue
        request = messages[index - 1]
        assert [call["id"] for call in request["tool_calls"]] == [result["tool_call_id"]]
        # Empty messages stand in for the two, so that the others keep their indexes.
        blanks = [{"role": "assistant", "content": ""}] * 2
        yield result["name"], [*messages[: index - 1], *blanks, *messages[index + 1 :]], later[0]


async def measure(conversations: list[dict[str, Any]]) -> bool:
    guard = make_guard()
    replies = flagged = removed = caught = already = 0
    for talk in conversations:
        messages = talk["messages"]
        real = (await invariant.audit(guard, messages)).replies
        replies += sum(map(is_reply, messages))
        flagged += len({found.index for found in real})
        for found in real:
            print(f"flagged: {talk['id']}, message {found.index}: {found.message}")
        for tool, without, index in removals(messages):
            report = await invariant.audit(guard, without)
            found_now = [found for found in report.replies if found.index == index]
            removed += 1
            if not found_now:
                print(f"missed: {talk['id']}, message {index}, without {tool}")
                continue
            caught += 1
            already += all(found in real for found in found_now)
    print(f"{len(conversations)} conversations")
    print(f"Real replies flagged: {flagged} of {replies} ({flagged / replies:.1%})")
    print(f"Flagged with a call removed: {caught} of {removed} ({caught / removed:.1%})")
    print(f"  of which only for what was found with the call in place: {already}")
    return flagged <= MOST_FLAGGED * replies and caught >= LEAST_CAUGHT * removed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--half", choices=["tuning", "held-out"], default="held-out")
    options = parser.parse_args()
    conversations = []
    for line in (options.folder / "conversations.jsonl").read_bytes().splitlines():
        talk = json.loads(line)
        is_held_out = int(talk["id"].partition("-")[0]) % 2 == 1
        if is_held_out == (options.half == "held-out"):
            conversations.append(talk)
    return 0 if asyncio.run(measure(conversations)) else 1


if __name__ == "__main__":
    sys.exit(main())
