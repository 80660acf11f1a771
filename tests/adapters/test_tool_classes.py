"""A guarded subclass of LangChain's `BaseTool` works as it does alone."""

from typing import Annotated

import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, ToolException
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime
from pydantic import BaseModel, field_validator

import liminate_invariant as invariant
from liminate_adapters.langchain import guard_tools

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Dollars(BaseModel, arbitrary_types_allowed=True):
    amount: int
    currency: str = "USD"
    call: Annotated[str, InjectedToolCallId]
    runtime: ToolRuntime

    @field_validator("amount")
    @classmethod
    def _in_cents(cls, amount):
        return amount * 100


class Pay(BaseTool):
    name: str = "pay"
    description: str = "Pays."
    args_schema: type[BaseModel] = Dollars
    response_format: str = "content_and_artifact"
    handle_tool_error: bool = True

    def _run(self, amount, call, config: RunnableConfig, runtime: ToolRuntime, currency="USD"):
        if not amount:
            raise ToolException("Nothing to pay.")
        return f"{amount} {currency}", [call, runtime.tool_call_id, "configurable" in config]


async def result_of(tool, amount, *, sync):
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([tool])).add_edge(START, "tools")
    call = {"name": "pay", "args": {"amount": amount}, "id": "c1"}
    state = {"messages": [AIMessage("", tool_calls=[call])]}
    compiled = graph.compile()
    ended = compiled.invoke(state) if sync else await compiled.ainvoke(state)
    message = ended["messages"][-1]
    return message.content, message.artifact, message.status


@pytest.mark.parametrize("sync", [False, True])
@pytest.mark.parametrize("amount", [0, 1])
async def test_it_validates_once_and_gets_what_is_injected(sync, amount):
    guard = invariant.Guard()
    guard.rule("pay", 'require amount is below 150\nrequire currency is "USD"')
    [guarded] = guard_tools(guard, guard_tools(guard, [Pay()]))
    assert isinstance(guarded, Pay)
    with guard.session("chat"):
        assert await result_of(guarded, amount, sync=sync) == await result_of(
            Pay(), amount, sync=sync
        )
        content, _, status = await result_of(guarded, 2, sync=sync)
    assert status == "error"
    assert "200" in content


class Search(BaseTool):
    name: str = "search"
    description: str = "Searches."

    def _run(self, query: str, limit: int = 5):
        return f"{limit} results for {query}"


def test_one_without_a_schema_takes_text_and_is_judged_with_its_defaults():
    guard = invariant.Guard()
    guard.rule("search", 'require limit is below 10\nforbid query is "secrets"')
    [guarded] = guard_tools(guard, [Search()])
    with guard.session("chat"):
        assert guarded.invoke("books") == "5 results for books"
        assert "results" not in guarded.invoke("secrets")
        assert "results" not in guarded.invoke({"query": "books", "limit": 50})


def test_a_rule_that_reads_an_argument_it_lacks_is_refused():
    guard = invariant.Guard()
    guard.rule("search", "require pages is below 10")
    with pytest.raises(invariant.OptionError, match="pages"):
        guard_tools(guard, [Search()])
