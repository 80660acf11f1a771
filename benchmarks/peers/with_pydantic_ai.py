"""One agent, built once, whose async output validator raises `ModelRetry`."""

from contextvars import ContextVar

from job import FIELDS, GOAL, Job, faults
from pydantic import create_model
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

Form = create_model("Form", **dict.fromkeys(FIELDS, (str, ...)))
current: ContextVar[Job] = ContextVar("current")


async def model(messages, info):
    call = ToolCallPart(info.output_tools[0].name, current.get().answer())
    # Without a usage, FunctionModel would spend time on an estimate that no real model needs.
    return ModelResponse(parts=[call], usage=RequestUsage(input_tokens=1, output_tokens=1))


agent = Agent(FunctionModel(model), output_type=Form, name="form")


@agent.output_validator
async def check(form):
    if found := faults(vars(form)):
        raise ModelRetry("\n".join(found))
    return form


async def solve(job: Job):
    current.set(job)
    return vars((await agent.run(GOAL)).output)
