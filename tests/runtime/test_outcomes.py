"""Rules that a probe could never trip, and timeouts that a blocked event loop could hide."""

import sys
import time

import pytest

import liminate_invariant as invariant
from liminate_invariant.testing import ScriptedAgent

FAILING = invariant.probes.command([sys.executable, "-c", "raise SystemExit(1)"], samples=1)


@pytest.mark.parametrize(
    "contract",
    [
        'forbid tests is "failed"',
        'forbid tests is "FAIL"',
        "forbid tests is false",
        'when tests is "failed"\n  forbid status is "done"',
    ],
)
def test_a_text_that_the_probe_never_gives_is_refused(contract):
    agent = ScriptedAgent({"status": "done"})
    with pytest.raises(invariant.OptionError, match='only "pass" or "fail"'):
        invariant.run_sync(contract, agent, probes={"tests": FAILING})
    assert agent.calls == 0


def test_other_inputs_texts_do_not_count_against_it():
    text = 'forbid tests is FAIL\nforbid lint is fail\nforbid lint is "dirty"'
    contract = invariant.Contract(text, strict=False)
    agent = ScriptedAgent({"lint": "clean"})
    result = invariant.run_sync(contract, agent, probes={"tests": FAILING}, max_cycles=1)
    assert [claim.status for claim in result.claims] == ["escalated", "verified", "verified"]


@pytest.mark.anyio
async def test_an_async_agent_that_blocks_past_its_timeout_is_late():
    async def agent(task):
        time.sleep(0.02)
        return {"x": 1}

    result = await invariant.run("require x is 1", agent, agent_timeout=0.005)
    assert result.claims[0].cause == "agent_error"
