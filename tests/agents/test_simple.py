import pytest

from liminate_invariant._agents.prompt import render_prompt
from liminate_invariant._agents.simple import simple
from liminate_invariant._models.errors import OptionError
from liminate_invariant._models.exchange import AgentTask

pytestmark = pytest.mark.anyio

TASK = AgentTask(contract="", wanted={"build-status": "text"}, measured=["tests"])
REPLY = '{"build-status": "green"}'


async def model(prompt):
    return REPLY


@pytest.mark.parametrize("fn", [lambda prompt: REPLY, model, lambda prompt: model(prompt)])
async def test_the_function_may_be_sync_or_async(fn):
    assert (await simple(fn)(TASK)).claims == {"build-status": "green"}


async def test_the_function_gets_the_rendered_prompt():
    prompts = []
    response = await simple(prompts.append)(TASK)
    assert prompts == [render_prompt(TASK)]
    assert "no JSON object" in response.problem


@pytest.mark.parametrize(("source", "name"), [("Build_Status", "build-status"), ("tests", "tests")])
async def test_with_a_source_the_whole_reply_is_its_value(source, name):
    assert (await simple(lambda prompt: "green\n", source=source)(TASK)).claims == {name: "green"}


async def test_a_misspelt_source_is_named_before_the_model_is_called():
    prompts = []
    with pytest.raises(OptionError, match="Did you mean 'build-status'"):
        await simple(prompts.append, source="build-stats")(TASK)
    assert prompts == []


@pytest.mark.parametrize(("fn", "source"), [("text", None), (model, " "), (model, 3)])
def test_bad_arguments_are_refused_at_once(fn, source):
    with pytest.raises(OptionError):
        simple(fn, source)
