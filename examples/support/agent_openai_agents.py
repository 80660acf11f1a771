"""The agent in the OpenAI Agents SDK."""

from agents import Agent, OpenAIChatCompletionsModel, function_tool, set_tracing_disabled
from openai import AsyncOpenAI
from policy import get_order, refund
from settings import INSTRUCTIONS, MODEL, MODEL_KEY, MODEL_URL

from liminate_adapters.openai_agents import from_agent

set_tracing_disabled(True)  # Otherwise the SDK sends each conversation to OpenAI.
model = OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=MODEL_URL, api_key=MODEL_KEY))
tools = [function_tool(get_order), function_tool(refund)]
agent = from_agent(Agent("support", instructions=INSTRUCTIONS, model=model, tools=tools))
