"""Real runs of a small shop's agent, with known outcomes, for the tests of `runs`."""

import contextlib
from datetime import UTC, datetime, timedelta

import liminate_invariant as invariant
from liminate_invariant.testing import ScriptedProbe

CAP, TESTS = "require refund is not above 100", 'require tests is "pass"'
CONTRACT = f"{CAP}\n{TESTS}\nrequire latency is below 500"
RULE = "require amount is below 130"
START = datetime(2026, 3, 1, tzinfo=UTC)


def shop_run(*refunds, flaky=None, note="Sorry.", **options):
    """The agent tries these refunds in turn. `flaky` names a test that fails every other time."""
    guard = invariant.Guard()

    @guard.tool(RULE)
    def pay(amount, note): ...

    def agent(task):
        refund = refunds[min(task.cycle, len(refunds)) - 1]
        with contextlib.suppress(invariant.EffectBlocked):
            pay(refund, note)
        return invariant.AgentResponse(claims={"refund": refund, "note": note}, usage=1000)

    readings = [invariant.Reading("fail", failing=[flaky])] if flaky else []
    probes = {
        "tests": ScriptedProbe("pass", *readings, loop=True),
        "latency": ScriptedProbe(100, 120, loop=True),
    }
    return invariant.run_sync(
        CONTRACT, agent, "Refund.", probes, guard=guard, max_cycles=2, **options
    )


def copies(groups):
    """From `(result, times, tags)`, that many runs, an hour apart."""
    runs = [(result, tags) for result, times, tags in groups for _ in range(times)]
    return [
        result.model_copy(
            update={"run_id": f"r{n}", "started_at": START + timedelta(hours=n), "tags": tags}
        )
        for n, (result, tags) in enumerate(runs)
    ]


def as_lines(results):
    return "".join(result.model_dump_json() + "\n" for result in results).encode()
