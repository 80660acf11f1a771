import pytest

from liminate_invariant import AgentTask, OptionError
from liminate_invariant.testing import EventRecorder, ScriptedAgent, ScriptedProbe

pytestmark = pytest.mark.anyio


async def test_an_agent_goes_by_the_cycle_and_repeats_its_last():
    agent = ScriptedAgent({"x": 1}, {"x": 2})
    tasks = [AgentTask(contract="", cycle=cycle) for cycle in (2, 1, 5)]
    assert [(await agent(task))["x"] for task in tasks] == [2, 1, 2]
    assert (agent.tasks, agent.calls) == (tasks, 3)


@pytest.mark.parametrize(("loop", "values"), [(False, [1, 2, 2, 2]), (True, [1, 2, 1, 2])])
async def test_a_probe_goes_by_the_call(loop, values):
    probe = ScriptedProbe(1, 2, loop=loop)
    assert [await probe() for _ in values] == values
    assert probe.calls == 4


@pytest.mark.parametrize("error", [OSError("down"), OSError])
async def test_an_exception_in_a_script_is_raised(error):
    with pytest.raises(OSError):
        await ScriptedProbe(error)()
    with pytest.raises(OSError):
        await ScriptedAgent(error)(AgentTask(contract=""))


@pytest.mark.parametrize("scripted", [ScriptedAgent, ScriptedProbe])
def test_an_empty_script_is_refused(scripted):
    with pytest.raises(OptionError, match="at least one step"):
        scripted()


async def test_the_recorder_keeps_every_event_and_returns_the_result():
    recorder = EventRecorder()
    result = await recorder.run("require x is 2", ScriptedAgent({"x": 1}, {"x": 2}))
    assert result.converged
    assert (recorder.types[0], recorder.types[-1]) == ("run.started", "run.finished")
    states = [event.state for event in recorder.of_type("claim.judged")]
    assert states == ["stable-fail", "stable-pass"]


def test_a_misspelled_event_type_is_refused_rather_than_never_found():
    with pytest.raises(OptionError, match=r"Did you mean 'claim\.judged'"):
        EventRecorder().of_type("claim_judged")
