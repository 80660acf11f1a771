"""The agent in pydantic-ai."""

from policy import get_order, refund
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from settings import INSTRUCTIONS, MODEL, MODEL_KEY, MODEL_URL

from liminate_adapters.pydantic_ai import from_agent

model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=MODEL_URL, api_key=MODEL_KEY))
agent = from_agent(Agent(model, instructions=INSTRUCTIONS, tools=[get_order, refund]))
