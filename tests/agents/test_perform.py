import contextlib
import sys
from dataclasses import dataclass

import anyio
import pytest

from liminate_invariant import AgentResponse, AgentTask, OptionError, Probe, Reading
from liminate_invariant._agents.calling import ask, describe_probe, measure
from liminate_invariant._core.messages import Measure
from liminate_invariant._models.values import why_unreadable

pytestmark = pytest.mark.anyio

TASK = AgentTask(contract="require x is 1", wanted={"x": "number"})


@dataclass
class Answer:
    x: int


@pytest.mark.parametrize("answer", [{"x": 1}, Answer(1), AgentResponse({"x": 1})])
async def test_the_forms_of_an_answer(answer):
    assert (await ask(lambda task: answer, TASK, None)).response.claims == {"x": 1}


async def sample_of(probe):
    return (await measure(probe, Measure("x", None))).sample


async def test_text_is_an_error_only_where_a_value_is_wanted():
    assert "simple()" in (await ask(lambda task: "done", TASK, None)).error.message
    assert (await ask(lambda task: "done", AgentTask(contract=""), None)).response.claims == {}


async def test_values_put_into_a_response_later_are_checked_like_the_others():
    response = AgentResponse(usage=5)
    response.claims["x"] = float("nan")
    taken = (await ask(lambda task: response, TASK, None)).response
    assert (why_unreadable(taken.claims["x"]), taken.usage.total_tokens) == ("NaN", 5)


async def test_sys_exit_does_not_end_the_host():
    assert (await ask(lambda task: sys.exit(2), TASK, None)).error.type == "SystemExit"
    assert (await sample_of(Probe(lambda: sys.exit(2)))).error.type == "SystemExit"


async def test_a_probe_that_swallows_its_timeout_gives_no_value():
    async def stubborn():
        with contextlib.suppress(anyio.get_cancelled_exc_class()):
            await anyio.sleep_forever()
        return "pass"

    sample = await sample_of(Probe(stubborn, timeout=0.01))
    assert sample.value is None
    assert str(sample.error) == "TimeoutError: The probe did not finish within 0.01 s."


async def test_a_long_detail_keeps_both_ends():
    reading = Reading("fail", "head" + "x" * 100_000 + "tail", failing=["b", "a"])
    sample = await sample_of(Probe(lambda: reading))
    assert sample.detail[:4] == "head"
    assert sample.detail[-4:] == "tail"
    assert sample.failing == ["a", "b"]
    assert len(sample.detail) < 17_000


async def test_one_failing_name_is_not_split_into_letters():
    sample = await sample_of(Probe(lambda: Reading("fail", failing="test_a")))
    assert sample.failing == ["test_a"]


async def test_an_empty_answer_is_still_handed_to_the_probe():
    assert (await measure(Probe(len), Measure("x", {}))).sample.value == 0


@pytest.mark.parametrize(
    ("fn", "takes_answer"),
    [
        (lambda: 1, False),
        (lambda answer: 1, True),
        (lambda n=3: 1, False),
        (lambda *args, **kwargs: 1, False),
        (lambda answer, n=3: 1, True),
        (int, False),
    ],
)
def test_one_required_parameter_asks_for_the_answer(fn, takes_answer):
    assert describe_probe("p", Probe(fn)).takes_answer is takes_answer


def test_a_required_keyword_is_refused():
    with pytest.raises(OptionError, match="'p' requires path"):
        describe_probe("p", Probe(lambda *, path: 1))
