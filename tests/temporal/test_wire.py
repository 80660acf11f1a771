"""A worker refuses what only a newer release knows, so that it drops none of a run's safeguards."""

import base64
import json
from pathlib import Path

import pytest
from liminate_invariant._formats.checkpoint import dump_new, load_new
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from liminate_invariant import AgentResponse, InvariantError, temporal
from liminate_invariant._core.messages import Answered, Effects, Measured
from liminate_invariant._models.effects import EffectTotals, LedgerState
from liminate_invariant._models.evidence import Findings
from liminate_invariant.temporal import _wire
from liminate_invariant.testing import ScriptedAgent

EVENTS = json.loads(Path(__file__).with_name("history.json").read_text("utf-8"))["events"]


def recorded(event, field, having):
    """The first such payload of the recorded history that has this key."""
    found = (e[f"{event}EventAttributes"][field] for e in EVENTS if f"{event}EventAttributes" in e)
    payloads = (json.loads(base64.b64decode(part["payloads"][0]["data"])) for part in found)
    return next(payload for payload in payloads if having in payload)


def raw(data):
    return RawValue(Payload(metadata={"encoding": b"json/plain"}, data=json.dumps(data).encode()))


def with_key(data, path):
    *parents, key = path.split(".")
    inner = data
    for parent in parents:
        inner = inner[parent]
    inner[key] = 1
    return raw(data)


START = ("workflowExecutionStarted", "input", "job")
PREPARED = ("activityTaskCompleted", "result", "state")
ASK = ("activityTaskScheduled", "input", "task")


@pytest.mark.parametrize(
    ("kind", "where", "path"),
    [
        (_wire.WorkflowInput, START, "veto"),
        (_wire.WorkflowInput, START, "job.veto"),
        (_wire.WorkflowInput, START, "job.policy.max_cost"),
        (_wire.WorkflowInput, START, "job.terms.recipe.units"),
        (_wire.WorkflowInput, START, "course.spent"),
        (_wire.PreparedRun, PREPARED, "course.veto"),
        (_wire.AgentCall, ASK, "books.sessions"),
        (_wire.AgentCall, ASK, "task.veto"),
        (_wire.ProbeCall, ("activityTaskScheduled", "input", "command"), "command.veto"),
        (Measured, ("activityTaskCompleted", "result", "sample"), "veto"),
    ],
)
def test_an_unknown_key_is_refused_by_name(kind, where, path):
    assert isinstance(_wire.unpack(kind, raw(recorded(*where))), kind)
    with pytest.raises(InvariantError, match=rf"does not know: {path}\. "):
        _wire.unpack(kind, with_key(recorded(*where), path))


@pytest.mark.parametrize(
    ("path", "named"),
    [
        ("observation.calls", "observation.Answered.calls"),
        ("effects.books.surfaces.pay.window", "effects.books.surfaces.pay.window"),
    ],
)
def test_only_the_unknown_key_of_an_agents_outcome_is_named(path, named):
    effects = Effects(LedgerState({"pay": EffectTotals()}), Findings())
    outcome = _wire.AgentOutcome(Answered(AgentResponse({"amount": 1})), effects)
    data = json.loads(_wire.pack(outcome, "It").payload.data)
    with pytest.raises(InvariantError, match=rf"does not know: {named}\. "):
        _wire.unpack(_wire.AgentOutcome, with_key(data, path))


def only_keys_of(old, new):
    return {key: only_keys_of(old[key], new[key]) for key in old} if isinstance(old, dict) else new


def test_a_first_state_keeps_its_recorded_keys_and_takes_no_others():
    state = recorded(*PREPARED)["state"]
    assert only_keys_of(state, dump_new(load_new(state))) == state
    state["books"]["sessions"] = {}
    with pytest.raises(InvariantError, match=r'has the key "books\.sessions"'):
        load_new(state)


@pytest.mark.anyio
async def test_a_newer_run_fails_before_its_agent_is_called(serving, client, queue):
    agent, begin = ScriptedAgent({"amount": 1}), with_key(recorded(*START), "job.veto")
    async with serving(agent):
        await client.start_workflow(_wire.WORKFLOW, begin, id=queue, task_queue=queue)
        with pytest.raises(InvariantError, match=r"does not know: job\.veto"):
            await temporal.Run(client, queue).result()
    assert not agent.tasks
