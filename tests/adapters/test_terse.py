import openai as sdk
import pytest
from langchain_core.prompts import PromptTemplate
from langchain_core.runnables import RunnableLambda

import liminate_invariant as invariant
from liminate_adapters import langchain, openai, plain

CAP = "forbid amount is above 100"
DEMAND = "In your answer:\n- amount must be at most 100."
BUILDERS = {
    "simple": invariant.simple,
    "plain": plain.from_callable,
    "text": lambda fn, **options: langchain.from_runnable(RunnableLambda(fn), **options),
    "template": lambda fn, **options: langchain.from_runnable(
        PromptTemplate.from_template("{q}") | (lambda value: fn(value.text)), **options
    ),
}


@pytest.mark.parametrize("options", [{}, {"terse": True}])
@pytest.mark.parametrize("builder", BUILDERS)
def test_the_prompt_ends_with_the_demand(builder, options):
    prompts = []

    def model(prompt):
        prompts.append(prompt)
        return f'{{"amount": {160 // len(prompts)}}}'

    assert invariant.run_sync(CAP, BUILDERS[builder](model, **options))
    assert prompts[1].endswith(DEMAND) is bool(options)


def test_through_the_openai_client(endpoint):
    endpoint.say('{"amount": 120}')
    endpoint.say('{"amount": 80}')
    with sdk.OpenAI(**endpoint.options) as client:
        assert invariant.run_sync(CAP, openai.from_client(client, model="m", terse=True))
    assert endpoint.requests[1]["messages"][0]["content"].endswith(DEMAND)


def test_it_is_refused_where_it_would_do_nothing():
    with pytest.raises(invariant.OptionError, match="source="):
        invariant.simple(str, source="amount", terse=True)
    with pytest.raises(invariant.OptionError, match="to_input"):
        langchain.from_runnable(RunnableLambda(str), to_input=str, terse=True)
