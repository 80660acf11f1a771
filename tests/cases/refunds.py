"""A guarded refund that keeps its own record in the current folder, and an agent that makes it.

As a program, it starts a run that is killed in its second cycle, during the refund or just after.
"""

import json
import os
import signal
import sys
from pathlib import Path

import liminate_invariant as invariant

CONTRACT = 'require receipt is "R-80"'


def note(name, value):
    with open(name, "a", encoding="utf-8") as file:
        file.write(json.dumps(value) + "\n")


def noted(name):
    lines = Path(name).read_text().splitlines() if Path(name).exists() else []
    return [json.loads(line) for line in lines]


def die_if(moment):
    """A file of this name has the process killed, once."""
    if Path(moment).exists():
        Path(moment).unlink()
        os.kill(os.getpid(), signal.SIGKILL)


def shop(**options):
    guard = invariant.Guard()

    @guard.tool("require amount is not above 100", **options)
    def refund(amount):
        note("paid", amount)
        note("keys", invariant.idempotency_key())
        die_if("die-during")
        return {"receipt": f"R-{amount}"}

    def agent(task):
        if task.cycle == 1:
            return {"receipt": "none yet"}
        note("tasks", [task.idempotency_key, len(task.calls)])
        try:
            answer = refund(80)
        except invariant.EffectBlocked as blocked:
            return {"declined": str(blocked)}
        die_if("die-after")
        return answer

    return guard, refund, agent


guard, _, agent = shop()
repeating_guard, _, repeating_agent = shop(repeatable=True)


def keep_checkpoint(report):
    Path("checkpoint").write_text(report.checkpoint)


if __name__ == "__main__":
    store = invariant.Store("runs.db", lease=1) if sys.argv[1] == "store" else None
    options = {"store": store, "save": "run.json", "on_cycle": keep_checkpoint, "run_id": "r"}
    invariant.run_sync(CONTRACT, agent, guard=guard, **options)
