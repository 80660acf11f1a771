"""Does feedback get more right answers from a small real model than asking again does?

Plain retrying has the same contract as its check and the same first reply, but is never told what
was wrong. `--tune` compares wordings on the other half of the tasks. There is no target.
"""

import argparse
import functools
import json
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import openai
from real_model_tasks import REPORTED, TUNING, Task
from real_model_wordings import TRIED, Wording, no_feedback, terse

import liminate_invariant as invariant
from tools import llama
from tools.install import Unavailable

MAX_CALLS = 3
TEMPERATURE = 0.7
MAX_TOKENS = 32

Model = Callable[[str, str, str, int], str]


@dataclass(frozen=True)
class Trial:
    task: Task
    calls: int
    accepted: bool
    right: bool
    """Accepted, and equal to the task's answer."""

    def cut(self, calls: int) -> "Trial":
        """As it would have ended with no more than this many calls."""
        return self if self.calls <= calls else Trial(self.task, calls, False, False)


def model_at(client: openai.OpenAI) -> Model:
    @functools.cache  # So that every method starts from the very same first reply.
    def complete(prompt: str, name: str, json_type: str, seed: int) -> str:
        schema = {"type": "object", "properties": {name: {"type": json_type}}}
        schema |= {"required": [name], "additionalProperties": False}
        reply = client.chat.completions.create(
            model=llama.MODEL,
            messages=[{"role": "user", "content": prompt}],
            response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": schema}},
            temperature=TEMPERATURE,
            max_tokens=MAX_TOKENS,
            seed=seed,
        )
        return reply.choices[0].message.content or ""

    return complete


def trial(model: Model, wording: Wording, task: Task, repeat: int) -> Trial:
    def agent(asked: invariant.AgentTask) -> invariant.AgentResponse:
        [(name, kind)] = asked.wanted.items()
        seed = zlib.crc32(f"{task.goal} {repeat} {asked.cycle}".encode())
        reply = model(wording(asked), name, "number" if kind == "number" else "string", seed)
        return invariant.parse_reply(reply, asked)

    result = invariant.run_sync(task.contract, agent, goal=task.goal, max_cycles=MAX_CALLS)
    if result.error:
        sys.exit(f"The model failed, so there is no figure: {result.error}")
    answers = [report.answer for report in result.history]
    print(json.dumps([wording.__name__, task.right, answers, result.converged]), file=sys.stderr)
    right = result.converged and result.values == task.right
    return Trial(task, result.total_cycles, result.converged, right)


def within(trials: list[Trial], budget: int) -> list[Trial]:
    """The trials if `budget` calls were dealt out in rounds to those not yet accepted."""
    dealt = sorted((call, n) for n, one in enumerate(trials) for call in range(1, one.calls + 1))
    calls = {n: call for call, n in dealt[:budget]}
    return [one.cut(calls[n]) for n, one in enumerate(trials)]


def show(title: str, methods: dict[str, list[Trial]], keep: Callable[[Task], bool]) -> None:
    row = "{:<28} {:>5} {:>6} {:>10} {:>17} {:>10}".format
    print("\n" + row(title, "runs", "calls", "right", "wrongly accepted", "escalated"))
    for name, trials in methods.items():
        kept = [one for one in trials if keep(one.task)]
        right, accepted = sum(one.right for one in kept), sum(one.accepted for one in kept)
        counts = right, accepted - right, len(kept) - accepted
        shares = (f"{count} ({count / len(kept):.0%})" for count in counts)
        print(row(name, len(kept), sum(one.calls for one in kept), *shares))


def measure(model: Model, tune: bool, repeats: int) -> dict[str, list[Trial]]:
    def trials(wording: Wording) -> list[Trial]:
        tasks = TUNING if tune else REPORTED
        return [trial(model, wording, task, n) for n in range(repeats) for task in tasks]

    if tune:
        methods = {name: trials(wording) for name, wording in TRIED.items()}
    else:
        methods, retry = {}, trials(no_feedback)
        for name, wording in ("default", invariant.render_prompt), ("terse", terse):
            methods[f"loop, {name}"] = loop = trials(wording)
            methods[f"retrying, {name}'s calls"] = within(retry, sum(one.calls for one in loop))
    return {"first reply": [one.cut(1) for one in next(iter(methods.values()))], **methods}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--repeats", type=int, choices=range(1, 21), default=2, metavar="1..20")
    options = parser.parse_args()
    try:
        with llama.serving() as url, openai.OpenAI(base_url=url, api_key="unused") as client:
            methods = measure(model_at(client), options.tune, options.repeats)
    except Unavailable as error:
        sys.exit(str(error))
    show("all", methods, lambda task: True)
    show("pinned", methods, lambda task: task.pinned)
    show("open", methods, lambda task: not task.pinned)
    for family in dict.fromkeys(task.family for task in REPORTED):
        show(family, methods, lambda task, family=family: task.family == family)


if __name__ == "__main__":
    main()
