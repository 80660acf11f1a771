"""A service that decides refunds under a contract. README.md says how to run it."""

from collections.abc import AsyncIterator
from typing import Any

import anyio
import structlog
from connection import EventStream, while_connected
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from json_logs import configure_logs
from pydantic import BaseModel, Field

import liminate_invariant as invariant
from liminate_invariant import events

CONTRACT = invariant.Contract("require refund is not above 100\nrequire refund is not below 0")
TIMEOUT = 60


class Ticket(BaseModel):
    id: int
    complaint: str = Field(max_length=10_000)


async def stand_in(task: invariant.AgentTask) -> dict[str, int]:
    """In place of your agent: slow, and too generous until it is told."""
    await anyio.sleep(0.5)
    return {"refund": 80 if task.failures else 150}


def create_app(agent: Any = stand_in) -> FastAPI:
    configure_logs()
    app = FastAPI(title="Refunds")

    @app.post("/refunds")
    async def decide(ticket: Ticket, request: Request) -> Response:
        structlog.contextvars.bind_contextvars(ticket=ticket.id)
        async with while_connected(request.receive):
            result = await invariant.run(CONTRACT, agent, ticket.complaint, timeout=TIMEOUT)
            return JSONResponse(summary(result))
        return Response(status_code=499)  # The client has left, so nobody reads this.

    @app.post("/refunds/stream")
    async def watch(ticket: Ticket) -> Response:
        structlog.contextvars.bind_contextvars(ticket=ticket.id)
        run = invariant.stream(CONTRACT, agent, ticket.complaint, timeout=TIMEOUT)
        return EventStream(run, public)

    return app


def summary(result: invariant.InvariantResult) -> dict[str, Any]:
    """Not the whole result: that holds rejected answers, and the text of exceptions."""
    claims = []
    for claim in result.claims:
        claims.append({"name": claim.name, "status": claim.status, "cause": claim.cause})
    return {
        "run_id": result.run_id,
        "converged": result.converged,
        "values": result.values if result.converged else None,
        "claims": claims,
    }


async def public(run: AsyncIterator[events.Event]) -> AsyncIterator[tuple[str, dict[str, Any]]]:
    """The events that a client may see."""
    async for event in run:
        match event:
            case events.CycleStarted():
                yield event.type, {"cycle": event.cycle}
            case events.ClaimJudged():
                yield event.type, {"cycle": event.cycle, "claim": event.claim, "state": event.state}
            case events.RunFinished():
                yield event.type, summary(event.result)
