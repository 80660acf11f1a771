"""A support chat whose refunds follow a policy. README.md says how to run it."""

from collections.abc import AsyncIterator
from importlib import import_module

from fastapi import Depends, FastAPI
from fastapi.sse import EventSourceResponse
from policy import guard
from settings import FRAMEWORK, TURN_SECONDS
from telemetry import configure_logs, configure_spans
from web import Decision, Message, Session, conflict, staff_only

import liminate_invariant as invariant
from liminate_invariant.events import CallDecided, Replied

configure_logs()
configure_spans()
agent = import_module(f"agent_{FRAMEWORK}").agent
app = FastAPI(title="Support", exception_handlers={invariant.ApprovalError: conflict})


def chat(session: str) -> invariant.Chat:
    return invariant.Chat(agent, guard=guard, session=session, timeout=TURN_SECONDS)


@app.post("/chats/{session}")
async def say(session: Session, message: Message) -> dict[str, str]:
    return {"reply": (await chat(session).say(message.text)).reply}


@app.post("/chats/{session}/stream", response_class=EventSourceResponse)
async def stream(session: Session, message: Message) -> AsyncIterator[dict[str, str]]:
    """Events hold rules, results and the ids of approvals, so the customer gets chosen fields."""
    async with chat(session).stream(message.text) as events:
        async for event in events:
            if isinstance(event, CallDecided):
                yield {"trying": event.tool}
            elif isinstance(event, Replied):
                yield {"reply": event.text}


@app.get("/chats/{session}")
async def transcript(session: Session) -> list[dict[str, str]]:
    history = await chat(session).history()
    return [said for said in history if said["role"] != "tool" and "tool_calls" not in said]


@app.get("/approvals", dependencies=[Depends(staff_only)])
async def waiting() -> list[invariant.Approval]:
    return await guard.waiting()


@app.post("/approvals/{approval_id}", dependencies=[Depends(staff_only)])
async def decide(approval_id: str, decision: Decision) -> dict[str, str]:
    """The agent goes on at once, and the customer finds its reply in the transcript."""
    answer = guard.approve if decision.approve else guard.deny
    approval = await answer(approval_id, by=decision.by, note=decision.note)
    return {"reply": (await chat(approval.session).say()).reply}
