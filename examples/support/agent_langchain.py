"""The agent in LangChain, which builds it as a LangGraph."""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from policy import get_order, refund
from settings import INSTRUCTIONS, MODEL, MODEL_KEY, MODEL_URL

from liminate_adapters.langchain import from_runnable

model = ChatOpenAI(model=MODEL, base_url=MODEL_URL, api_key=MODEL_KEY)
agent = from_runnable(create_agent(model, [get_order, refund], system_prompt=INSTRUCTIONS))
