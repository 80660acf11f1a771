"""Agents of each framework over a real `openai` client, for a scripted endpoint to answer."""

import agents
import pydantic_ai as pai
from langchain_openai import ChatOpenAI
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from liminate_adapters import langchain, openai, openai_agents, pydantic_ai

CAP = "require amount is not above 100"


def chat(client, /, **options):
    clients = {"root_async_client": client, "async_client": client.chat.completions}
    return ChatOpenAI(model="m", api_key="none", **clients, **options)


def pydantic_agent(client, *, responses=False, **options):
    kind = OpenAIResponsesModel if responses else OpenAIChatModel
    return pai.Agent(kind("m", provider=OpenAIProvider(openai_client=client)), **options)


def sdk_agent(client, *, responses=False, name="a", **options):
    kind = agents.OpenAIResponsesModel if responses else agents.OpenAIChatCompletionsModel
    return agents.Agent(name, model=kind("m", client), **options)


CHAT = {
    "client": lambda c: openai.from_client(c, model="m"),
    "langchain": lambda c: langchain.from_runnable(chat(c)),
    "pydantic": lambda c: pydantic_ai.from_agent(pydantic_agent(c)),
    "agents": lambda c: openai_agents.from_agent(sdk_agent(c)),
}
RESPONSES = {
    "langchain": lambda c: langchain.from_runnable(chat(c, use_responses_api=True)),
    "pydantic": lambda c: pydantic_ai.from_agent(pydantic_agent(c, responses=True)),
    "agents": lambda c: openai_agents.from_agent(sdk_agent(c, responses=True)),
}
