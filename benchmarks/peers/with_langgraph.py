"""A two-node loop, compiled once. Sync nodes or a sync router would each cost a thread hop."""

from typing import TypedDict

from job import Job, faults
from langgraph.graph import END, START, StateGraph


class State(TypedDict, total=False):
    job: Job
    answer: dict[str, str]
    faults: list[str]


async def ask(state: State):
    return {"answer": state["job"].answer()}


async def check(state: State):
    return {"faults": faults(state["answer"])}


async def route(state: State):
    return "ask" if state["faults"] else END


builder = StateGraph(State)
builder.add_node(ask)
builder.add_node(check)
builder.add_edge(START, "ask")
builder.add_edge("ask", "check")
builder.add_conditional_edges("check", route, ["ask", END])
graph = builder.compile()


async def solve(job: Job):
    return (await graph.ainvoke({"job": job}))["answer"]
