import json
import logging

import pytest
import structlog
from structlog.testing import LogCapture

import liminate_invariant as invariant
from liminate_invariant.testing import EventRecorder, ScriptedAgent, ScriptedProbe

pytestmark = pytest.mark.anyio

CONTRACT = 'forbid amount is above 100\nrequire tests is "pass"'


@pytest.fixture
def lines():
    capture = LogCapture()
    structlog.configure(processors=[capture])
    yield capture.entries
    structlog.reset_defaults()


def job():
    agent = ScriptedAgent({"amount": 120, "notes": ["a"]}, {"amount": 1})
    return {"contract": CONTRACT, "agent": agent, "probes": {"tests": ScriptedProbe("pass")}}


@pytest.mark.parametrize("log_values", [False, True])
async def test_each_event_is_one_line_of_plain_data(lines, log_values):
    recorder = EventRecorder()
    await recorder.run(**job(), log_values=log_values)
    assert [(line["event"], line["run_id"], line["cycle"]) for line in lines] == [
        (event.type, event.run_id, event.cycle) for event in recorder.events
    ]
    assert json.loads(json.dumps(lines)) == lines
    assert (lines[-1]["converged"], lines[-1]["total_cycles"]) == (True, 2)


async def test_a_logger_whose_methods_are_async_gets_every_line(lines):
    structlog.configure(wrapper_class=structlog.stdlib.AsyncBoundLogger)
    recorder = EventRecorder()
    await recorder.run(**job())
    assert lines[-1]["event"] == "run.finished"
    assert [line["event"] for line in lines] == [event.type for event in recorder.events]


async def test_lines_are_written_as_things_happen(lines):
    seen = []

    def agent(task):
        seen.extend(line["event"] for line in lines)
        return {"x": 1}

    await invariant.run("require x is 1", agent)
    assert seen == ["run.started", "cycle.started"]


async def test_lines_carry_the_callers_context_which_cannot_replace_our_fields(lines):
    with structlog.contextvars.bound_contextvars(request="r1", cycle="theirs", event="theirs"):
        await invariant.run(**job())
        invariant.run_sync(**job())
    assert {line["request"] for line in lines} == {"r1"}
    assert {line["cycle"] for line in lines} == {0, 1, 2}


async def test_without_structlog_set_up_lines_go_to_logging(caplog):
    with caplog.at_level(logging.INFO, "liminate_invariant"):
        result = await invariant.run(**job())
    name, _, text = caplog.messages[-1].partition(" ")
    assert name == "run.finished"
    assert json.loads(text) == caplog.records[-1].invariant
    assert json.loads(text)["run_id"] == result.run_id


async def test_an_observer_that_raises_is_logged(lines):
    await invariant.run(**job(), on_cycle=lambda report: 1 / 0)
    warnings = [line for line in lines if line["log_level"] == "warning"]
    assert [(line["event"], line["cycle"], line["error_type"]) for line in warnings] == [
        ("observer.failed", cycle, "ZeroDivisionError") for cycle in (1, 2)
    ]


async def test_a_processor_that_edits_and_raises_does_not_touch_the_run(lines):
    def vandal(logger, method, line):
        line.get("answer", {}).get("notes", []).clear()
        raise OSError("disk full")

    structlog.configure(processors=[vandal])
    result = await invariant.run(**job(), log_values=True)
    assert result.converged
    assert result.history[0].answer["notes"] == ["a"]
