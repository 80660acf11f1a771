"""Agents whose framework asks a person before `pay`. As a program, it resumes stored chats."""

import asyncio
import contextlib
import sys
from pathlib import Path

import agents
import pydantic_ai as pai
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.sqlite import SqliteSaver
from openai import AsyncOpenAI, OpenAI

import liminate_invariant as invariant
from liminate_adapters import langchain, openai_agents, pydantic_ai
from tests.adapters.real_agents import chat, pydantic_agent, sdk_agent

SYSTEM = "You work for a shop."


class Shop:
    def __init__(self, client, saver, model):
        self.client, self.saver, self.model, self.done = client, saver, model, []

        def look(card: str = "") -> str:
            """Look the order up."""
            self.done.append("look")
            return "It is order 12345678."

        def pay(amount: float, password: str = "") -> str:
            """Pay money back."""
            self.done.append(f"{amount:g}{password}")
            return "paid"

        self.look, self.pay = look, pay

    def middleware(self, mode="batched", **options):
        asking = HumanInTheLoopMiddleware({"pay": True}, interrupt_mode=mode)
        graph = create_agent(
            self.model,
            [self.look, self.pay],
            system_prompt=SYSTEM,
            middleware=[asking],
            checkpointer=self.saver,
        )
        return langchain.from_runnable(graph, **options)

    def per_call(self, **options):
        return self.middleware("per_call", **options)

    def requires_approval(self, **options):
        return self._pydantic(pai.Tool(self.pay, requires_approval=True), options)

    def approval_required(self, **options):
        def pay(ctx: pai.RunContext, amount: float, password: str = "") -> str:
            if not ctx.tool_call_approved:
                raise pai.ApprovalRequired
            return self.pay(amount, password)

        return self._pydantic(pay, options)

    def _pydantic(self, pay, options):
        agent = pydantic_agent(
            self.client,
            tools=[self.look, pay],
            system_prompt=SYSTEM,
            output_type=[str, pai.DeferredToolRequests],
        )
        return pydantic_ai.from_agent(agent, **options)

    def needs_approval(self, **options):
        tools = [
            agents.function_tool(self.look),
            agents.function_tool(self.pay, needs_approval=True),
        ]
        agent = sdk_agent(self.client, tools=tools, instructions=SYSTEM)
        return openai_agents.from_agent(agent, **options)


@contextlib.contextmanager
def shop_on_disk(client, folder):
    """Its checkpointer is only sync, so its graphs need a sync client."""
    with (
        SqliteSaver.from_conn_string(str(folder / "graph.db")) as saver,
        OpenAI(base_url=client.base_url, api_key="none") as sync,
    ):
        yield Shop(client, saver, chat(client, root_client=sync, client=sync.chat.completions))


async def go_on(url, folder, kinds):
    async with AsyncOpenAI(base_url=url, api_key="none") as client:
        with shop_on_disk(client, folder) as shop:
            for kind in kinds:
                shop.done.clear()
                store = invariant.Store(folder / "chats.db")
                turn = await invariant.Chat(getattr(shop, kind)(), store=store, session=kind).say()
                print(turn.reply, *turn.problems, *shop.done)


if __name__ == "__main__":
    asyncio.run(go_on(sys.argv[1], Path(sys.argv[2]), sys.argv[3:]))
