"""A LangChain agent under the airline's policy. A scripted model stands in for yours."""

import asyncio

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from lookups import database, live
from policy import make_guard

import liminate_invariant as invariant
from liminate_adapters.langchain import from_runnable

# A run refuses a rule whose tool it lacks, so this guard has only the rules that this agent needs.
guard = make_guard(live, ["cancel_reservation"])


@guard.tool  # It has no rule, but the lookups need to know of its calls.
def get_reservation_details(reservation_id: str) -> dict:
    """Show a reservation."""
    return database()["reservations"][reservation_id]


@guard.tool
def cancel_reservation(reservation_id: str) -> dict:
    """Cancel a whole reservation."""
    booking = database()["reservations"][reservation_id]
    booking["status"] = "cancelled"
    return booking


class Scripted(GenericFakeChatModel):
    heard: list = []  # noqa: RUF012

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        # Each cycle starts a conversation, and the longest is the one with the calls.
        self.heard[:] = max(messages, self.heard, key=len)
        return super()._generate(messages, *args, **options)


def script():
    for reservation in ("BASIC", "FRESH"):
        for tool in ("get_reservation_details", "cancel_reservation"):
            call = {"name": tool, "args": {"reservation_id": reservation}, "id": "1"}
            yield AIMessage("", tool_calls=[call])
    yield AIMessage('{"cancelled": 1}')
    # A cycle with a blocked call does not converge. The agent is told so, and answers again.
    yield AIMessage('{"cancelled": 1}')


model = Scripted(messages=script())


async def main():
    result = await invariant.run(
        "require cancelled is equal to count cancel_reservation-calls",
        from_runnable(create_agent(model, [get_reservation_details, cancel_reservation])),
        goal="Cancel my reservations BASIC and FRESH.",
        guard=guard,
    )
    for call in result.calls:
        print(call.tool, call.arguments["reservation_id"], call.outcome, call.reason)
    return result


if __name__ == "__main__":
    asyncio.run(main())
