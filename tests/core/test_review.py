"""Edits that only a person can accept, through any probe that lists them."""

import pytest

import liminate_invariant as invariant
from liminate_invariant import Edit, Probe, Reading

pytestmark = pytest.mark.anyio
RULE = "require faults is 0"


class Ground:
    """One fault, which a person may accept."""

    def __init__(self, version="one", others=0):
        self.version, self.others, self.tasks = version, others, []

    def agent(self, task):
        self.tasks.append(task)
        return {}

    def measure(self):
        if self.version is None:
            return self.others
        edit = Edit(path="a.py", reasons=["It is odd."], diff="+odd", digest=self.version)
        return Reading(self.others + 1, edits=[edit], if_approved=Reading(self.others))

    @property
    def probes(self):
        return {"faults": Probe(self.measure)}


async def test_the_agent_is_told_once_and_then_the_run_waits_for_a_person():
    ground = Ground()
    result = await invariant.run(RULE, ground.agent, probes=ground.probes)
    assert result.converged is False
    assert result.needs_review is True
    assert result.total_cycles == 2
    assert [claim.status for claim in result.claims] == ["pending"]
    assert ground.tasks[1].failures
    assert result.review.token not in ground.tasks[1].model_dump_json()
    with pytest.raises(invariant.NotConvergedError, match=r"approve the edits to a\.py"):
        result.raise_for_status()


async def test_an_agent_that_takes_the_edit_back_needs_nobody():
    ground = Ground()

    def agent(task):
        ground.version = None if task.failures else ground.version
        return {}

    result = await invariant.run(RULE, agent, probes=ground.probes)
    assert result.converged
    assert result.review is None


async def test_a_resume_with_the_token_passes_without_the_agent_and_records_it():
    ground = Ground()
    waiting = await invariant.run(RULE, ground.agent, probes=ground.probes)
    token = waiting.review.token
    still = await invariant.resume(waiting.checkpoint, ground.agent, ground.probes)
    done = await invariant.resume(still.checkpoint, ground.agent, ground.probes, approve=token)
    assert still.needs_review
    assert done.converged is True
    assert done.review.approved is True
    assert done.values == {"faults": 0}
    assert len(ground.tasks) == 2
    assert invariant.InvariantResult.model_validate_json(done.model_dump_json()) == done


async def test_a_token_lapses_when_the_edit_changes():
    ground = Ground()
    waiting = await invariant.verify(RULE, probes=ground.probes)
    ground.version = "two"
    token = waiting.review.token
    again = await invariant.resume(waiting.checkpoint, ground.agent, ground.probes, approve=token)
    assert (again.needs_review, again.review.lapsed) == (True, True)
    assert again.review.token != token


async def test_an_approval_is_not_carried_into_a_resume():
    ground = Ground()
    token = (await invariant.verify(RULE, probes=ground.probes)).review.token
    built = [invariant.PENDING]
    probes = ground.probes | {"built": lambda: built[0]}
    first = await invariant.verify(f"{RULE}\nrequire built is 1", probes=probes, approve=token)
    built[0] = 1
    second = await invariant.resume(first.checkpoint, ground.agent, probes)
    assert first.review.approved
    assert second.needs_review


async def test_a_person_may_send_the_agent_back_with_a_hint():
    ground = Ground()
    waiting = await invariant.run(RULE, ground.agent, probes=ground.probes)
    await invariant.resume(waiting.checkpoint, ground.agent, ground.probes, hint="Undo it.")
    assert [task.hint for task in ground.tasks] == [None, None, "Undo it."]


async def test_a_fault_that_no_approval_would_mend_is_a_plain_failure():
    ground = Ground()
    token = (await invariant.verify(RULE, probes=ground.probes)).review.token
    ground.others = 1
    result = await invariant.verify(RULE, probes=ground.probes)
    approved = await invariant.verify(RULE, probes=ground.probes, approve=token)
    assert result.review is None
    assert result.escalated
    assert approved.escalated


async def test_a_token_of_another_form_is_refused():
    with pytest.raises(invariant.OptionError, match="token of a review"):
        await invariant.verify(RULE, probes=Ground().probes, approve="yes")
