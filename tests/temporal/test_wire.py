"""A worker refuses what only a newer release knows, so that it drops none of a run's safeguards."""

import json

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from liminate_invariant import InvariantError, temporal
from liminate_invariant._core.messages import AgentReply, Answered
from liminate_invariant.temporal import _wire
from liminate_invariant.temporal._payloads import as_json, unpack
from liminate_invariant.temporal._requests import new_request
from liminate_invariant.testing import ScriptedAgent

REQUEST = new_request("require amount is not above 100", "agent", None, None, {})
BEGIN = _wire.WorkflowInput(REQUEST, None, None)


def with_key(record, path):
    *parents, key = path.split(".")
    inner = data = json.loads(as_json(record))
    for parent in parents:
        inner = inner[parent]
    inner[key] = 1
    return RawValue(Payload(metadata={"encoding": b"json/plain"}, data=json.dumps(data).encode()))


@pytest.mark.parametrize(
    "path", ["veto", "request.veto", "request.policy.max_cost", "request.contract.recipe.units"]
)
def test_an_unknown_key_is_refused_by_name(path):
    with pytest.raises(InvariantError, match=rf"does not know: {path}\. "):
        unpack(_wire.WorkflowInput, with_key(BEGIN, path))


def test_only_the_unknown_key_of_an_outcome_is_named():
    outcome = _wire.CommandOutcome(Answered(AgentReply({"amount": 1})), None)
    with pytest.raises(InvariantError, match=r"does not know: observation\.Answered\.calls\. "):
        unpack(_wire.CommandOutcome, with_key(outcome, "observation.calls"))


@pytest.mark.anyio
async def test_a_newer_run_fails_before_its_agent_is_called(serving, client, queue):
    agent, begin = ScriptedAgent({"amount": 1}), with_key(BEGIN, "request.veto")
    async with serving(agent):
        await client.start_workflow(_wire.WORKFLOW, begin, id=queue, task_queue=queue)
        with pytest.raises(InvariantError, match=r"does not know: request\.veto"):
            await temporal.Run(client, queue).result()
    assert not agent.tasks
